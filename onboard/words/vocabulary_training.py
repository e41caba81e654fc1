"""Trains a vocabulary from images."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.cluster.vq import vq

from adrost_base.arrays import Array, Uint8s
from adrost_base.errors import InputError
from onboard.words.channels.orb import detect_orb_features
from onboard.words.hamming_kernel import HammingIndex
from onboard.words.settings import WordSettings
from onboard.words.site_descriptors import compute_site_descriptors
from onboard.words.vocabulary import Vocabulary
from onboard.words.working_image import resize_to_working_size

_ORB_VOCABULARY_SIZES = {"orb": 6500, "coarse_orb": 24}
_SITE_VOCABULARY_SIZES = {"spectrum": 40, "grain": 16, "spots": 32, "mottle": 19, "brightness": 8}
_MAX_SAMPLE_COUNT = 400_000
_ITERATION_COUNT = 20


def _generate_crops(image: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield `image` and two random crops, since missions run at other altitudes than the training set."""
    yield image
    for zoom in (2, 4):
        height, width = (max(1, side // zoom) for side in image.shape[:2])
        top, left = rng.integers(image.shape[0] - height + 1), rng.integers(image.shape[1] - width + 1)
        yield image[top : top + height, left : left + width]


def _fit_centres(samples: Array, centre_count: int, rng: np.random.Generator) -> Array:
    """Run k-means. For packed bits (uint8), a centre is the bitwise majority and the distance is Hamming."""
    samples = np.unique(samples, axis=0)
    if len(samples) < centre_count:
        raise InputError(f"the images give {len(samples)} features for {centre_count} words: add more, with texture")
    samples = rng.permutation(samples)[: min(_MAX_SAMPLE_COUNT, 2000 * centre_count)]
    is_binary = samples.dtype == np.uint8
    columns = np.ascontiguousarray((np.unpackbits(samples, axis=1) if is_binary else samples).T)
    centres = samples[:centre_count].copy()
    for _ in range(_ITERATION_COUNT):
        assignments = HammingIndex(centres).find_nearest(samples) if is_binary else vq(samples, centres)[0]
        member_counts = np.bincount(assignments, minlength=centre_count)
        has_members = member_counts > 0
        sums = np.column_stack([np.bincount(assignments, column, centre_count) for column in columns])
        means = sums[has_members] / member_counts[has_members, None]
        centres[has_members] = np.packbits(means > 0.5, axis=1) if is_binary else means
    return centres


def _build_colour_centres() -> Array:
    """Return fixed rings of hues around grey. They are not trained, since no training set covers every colour."""
    rings = ((0.0, 1), (0.2, 6), (0.5, 10), (1.1, 12))
    points = np.concatenate([radius * np.exp(2j * np.pi * np.arange(count) / count) for radius, count in rings])
    return np.column_stack([points.real, points.imag]).astype(np.float32)


def train_vocabulary(images: Iterable[Array], seed: int = 0) -> Vocabulary:
    rng = np.random.default_rng(seed)
    side_px = WordSettings().image_px
    orb_samples: list[Uint8s] = []
    site_samples: dict[str, list[Array]] = {name: [] for name in _SITE_VOCABULARY_SIZES}
    for image in images:
        for crop in _generate_crops(image, rng):
            orb_samples.append(detect_orb_features(resize_to_working_size(crop, 2 * side_px), 400)[1])
            descriptors = compute_site_descriptors(resize_to_working_size(crop, side_px))
            for name, samples in site_samples.items():
                samples.append(rng.permutation(descriptors.by_channel[name])[:64].copy())
    if not orb_samples:
        raise InputError("no readable image to train on")
    return {
        **{name: _fit_centres(np.vstack(orb_samples), size, rng) for name, size in _ORB_VOCABULARY_SIZES.items()},
        **{
            name: _fit_centres(np.vstack(site_samples[name]), size, rng)
            for name, size in _SITE_VOCABULARY_SIZES.items()
        },
        "colour": _build_colour_centres(),
    }
