"""Distances between topics."""

import numpy as np

from adrost_base.arrays import Array, Floats
from modem.counts.normalize import normalize_rows


def compute_squared_hellinger(first_counts: Array, second_counts: Array) -> Floats:
    """Return the distance, 0 to 1, between each row of `first_counts` and each row of `second_counts`."""
    affinities = np.sqrt(normalize_rows(first_counts)) @ np.sqrt(normalize_rows(second_counts)).T
    return np.asarray(np.maximum(1 - affinities, 0))


def compute_squared_euclidean(first_counts: Array, second_counts: Array) -> Floats:
    """The same for the paper's Eq. 9, which is 0 to 2."""
    first, second = normalize_rows(first_counts), normalize_rows(second_counts)
    return np.asarray((first * first).sum(axis=1)[:, None] + (second * second).sum(axis=1) - 2 * first @ second.T)
