"""Runs an ONNX network through OpenCV, and pools its feature maps to one vector for each image."""

from collections.abc import Sequence
from queue import Empty, SimpleQueue

import cv2
import numpy as np

from adrost_base.arrays import Array, Bools, Floats
from onboard.words.working_image import compute_site_weights, resize_to_grid, resize_to_working_size

# Projections are trained on this normalisation, so a change to it needs a new learned words file format.
_ILLUMINATION_SIGMA = 2.5  # in sites
_NOISE_LEVEL = 4.0  # grey levels below which contrast is sensor noise
_MIN_CONTRAST = 0.03  # limits the gain applied to a featureless image
_INPUT_MEAN = 0.45
_INPUT_STD = 0.1575


def _normalize_image(pixels: Array) -> tuple[Floats, Floats]:
    """Divide out lamp fall-off, colour cast and contrast. Return the NCHW RGB input and each site's illumination."""
    image = pixels.astype(np.float32)
    background: Array = cv2.GaussianBlur(resize_to_grid(image), (0, 0), _ILLUMINATION_SIGMA)
    offset = np.float32(_NOISE_LEVEL + 0.08 * background.mean())
    ratio = (image + offset) / cv2.resize(background + offset, image.shape[1::-1]) - 1
    gain = np.float32(_INPUT_STD / np.sqrt(ratio.var() + _MIN_CONTRAST**2))
    normalized = np.clip(_INPUT_MEAN + gain * ratio, 0, 1)
    return np.ascontiguousarray(normalized.transpose(2, 0, 1)[None, ::-1]), background.mean(axis=2) + 1


class FeatureNetwork:
    """Thread-safe: a `cv2.dnn.Net` is not, so each concurrent call takes its own from a pool."""

    def __init__(self, onnx_model: bytes, output_names: Sequence[str], side_px: int) -> None:
        self.onnx_model, self.output_names, self.side_px = onnx_model, tuple(output_names), side_px
        self._idle_nets: SimpleQueue[cv2.dnn.Net] = SimpleQueue()

    def compute_feature_maps(self, network_input: Floats) -> list[Floats]:
        """Return one NCHW array for each output."""
        try:
            net = self._idle_nets.get_nowait()
        except Empty:
            net = cv2.dnn.readNetFromONNX(np.frombuffer(self.onnx_model, np.uint8))
        net.setInput(network_input)
        feature_maps = [np.asarray(output, np.float32) for output in net.forward(self.output_names)]
        self._idle_nets.put(net)
        return feature_maps

    def compute_features(self, pixels: Array, visible_sites: Bools | bool = True) -> Floats:
        """Return every output channel's mean over the visible, well-lit part of the 8-bit BGR image `pixels`."""
        network_input, illumination = _normalize_image(resize_to_working_size(pixels, self.side_px))
        site_weights = compute_site_weights(illumination * visible_sites)
        features = []
        for feature_map in self.compute_feature_maps(network_input):
            _, channel_count, height, width = feature_map.shape
            weights = cv2.resize(site_weights, (width, height), interpolation=cv2.INTER_AREA).ravel()
            features.append(feature_map.reshape(channel_count, -1) @ (weights / weights.sum()))
        return np.concatenate(features)
