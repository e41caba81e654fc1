"""Estimates the topic proportions of image frames, which may show a border between two terrains."""

import numpy as np

from adrost_base.arrays import Floats, Ints

_BORDER_PROBABILITY = 0.1  # prior, for a frame
_MINOR_FRACTIONS = np.array([0.09, 0.19, 0.29, 0.39, 0.49])  # of the second terrain; the label's always has more


def estimate_proportions(features: Floats, means: Floats, components: Ints, border_weights: Floats) -> Floats:
    """Return the expected fraction of each frame that each component covers, as [frame, component].

    A frame is either all of its own component in `components`, or lies on the line from that mean toward another.
    `border_weights` is the relative prior of each other component, as [frame, component].
    """
    rows, own_means = np.arange(len(features)), means[components]
    residuals = features - own_means
    projections = residuals @ means.T - np.einsum("fd,fd->f", residuals, own_means)[:, None]
    squared_distances = ((means[:, None] - means) ** 2).sum(axis=2)[components]
    log_ratios = _MINOR_FRACTIONS * (projections[..., None] - _MINOR_FRACTIONS * squared_distances[..., None] / 2)
    prior = _BORDER_PROBABILITY * border_weights / (border_weights.sum(axis=1, keepdims=True) + 1e-12)
    masses = np.exp(np.minimum(log_ratios, 300)) * (prior / len(_MINOR_FRACTIONS))[..., None]
    proportions = masses @ _MINOR_FRACTIONS / (1 - _BORDER_PROBABILITY + masses.sum(axis=(1, 2)))[:, None]
    proportions[rows, components] = 1 - proportions.sum(axis=1)
    return np.asarray(proportions)
