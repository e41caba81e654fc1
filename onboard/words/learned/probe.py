"""Checks that this machine's OpenCV computes a network correctly: its graph optimiser can fail silently."""

from collections.abc import Iterable

import cv2
import numpy as np

from adrost_base.arrays import Floats
from adrost_base.errors import InputError
from onboard.words.learned.feature_network import FeatureNetwork

_TOLERANCE = 1e-2  # times the largest feature; rounding differences are about 1e-6


def make_probe_input() -> Floats:
    """Return a fixed network input. Learned words files store its features, so it is part of their format."""
    return np.random.RandomState(0).random_sample((1, 3, 64, 96)).astype(np.float32)


def pool_probe_output(feature_maps: Iterable[Floats]) -> Floats:
    return np.concatenate([feature_map.mean(axis=(0, 2, 3)) for feature_map in feature_maps])


def verify_network(network: FeatureNetwork, expected: Floats, source: object) -> None:
    """Raise InputError, naming `source`, unless the pooled output for the probe input is close to `expected`."""
    try:
        actual = pool_probe_output(network.compute_feature_maps(make_probe_input()))
    except cv2.error as error:
        raise InputError(f"{source}: OpenCV {cv2.__version__} cannot run the network") from error
    if actual.shape != expected.shape or not np.allclose(actual, expected, 0, _TOLERANCE * np.abs(expected).max()):
        raise InputError(f"{source}: OpenCV {cv2.__version__} computes incorrect output for the network")
