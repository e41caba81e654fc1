"""Word channels that quantise ORB descriptors."""

import cv2
import numpy as np

from adrost_base.arrays import Array, Floats, Uint8s
from onboard.words.frame_words import FrameWords
from onboard.words.hamming_kernel import HammingIndex
from onboard.words.settings import WordSettings
from onboard.words.vocabulary import load_configured_centres
from onboard.words.working_image import GRID_SIZE, WorkingImage


def detect_orb_features(image: Array, max_features: int) -> tuple[Floats, Uint8s]:
    """Return each feature's position, as fractions of the image's width and height, and its descriptor."""
    # The FAST threshold is low and the patch is small because seabed images have low contrast.
    detector = cv2.ORB.create(max_features, 1.4, nlevels=4, edgeThreshold=19, patchSize=19, fastThreshold=5)
    keypoints, descriptors = detector.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), None)
    if not keypoints:
        return np.zeros((0, 2)), np.zeros((0, 32), np.uint8)
    xy_px = np.asarray(cv2.KeyPoint.convert(keypoints[:max_features]))
    return xy_px / image.shape[1::-1], np.asarray(descriptors[:max_features], np.uint8)


def _detect_visible_features(image: WorkingImage, max_features: int) -> tuple[Floats, Uint8s]:
    xy, descriptors = detect_orb_features(image.pixels, max_features)
    is_visible = image.visible_sites[(xy[:, 1] * GRID_SIZE).astype(int), (xy[:, 0] * GRID_SIZE).astype(int)]
    return xy[is_visible], descriptors[is_visible]


class OrbChannel:
    """Emits one token for each ORB feature: the nearest centre by Hamming distance."""

    def __init__(self, name: str, settings: WordSettings) -> None:
        centres = load_configured_centres(settings, name)
        self._index = HammingIndex(centres)
        self.vocabulary_size = len(centres)
        self.max_frame_tokens = settings.orb_features
        self.fingerprint = name.encode() + centres.tobytes()

    def extract_words(self, image: WorkingImage) -> FrameWords:
        xy, descriptors = image.compute_once(_detect_visible_features, self.max_frame_tokens)
        return FrameWords(self._index.find_nearest(descriptors), xy)
