"""Converts counts to distributions."""

import numpy as np

from adrost_base.arrays import Array, Floats


def normalize_rows(counts: Array) -> Floats:
    """Scale each row to sum to 1. A row of zeros stays zero."""
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-12))
