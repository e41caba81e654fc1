"""The linear map from pooled network features to components that are stable between views."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adrost_base.arrays import Array, Floats


@dataclass(frozen=True)
class Projection:
    mean: Floats  # one value for each feature
    matrix: Floats  # features x components

    @classmethod
    def from_arrays(cls, mean: Array, matrix: Array) -> Self:
        """Raise ValueError unless the arrays are finite and their shapes agree."""
        if matrix.ndim != 2 or mean.shape != matrix.shape[:1] or not matrix.size:
            raise ValueError(f"mean of shape {mean.shape} does not fit matrix of shape {matrix.shape}")
        return cls(np.asarray_chkfinite(mean, np.float32), np.asarray_chkfinite(matrix, np.float32))

    def project_features(self, features: Floats) -> Floats:
        return (features - self.mean) @ self.matrix
