"""Estimates how image frames vary, as a linear map to the space in which a component has unit covariance."""

from dataclasses import dataclass

import numpy as np

from adrost_base.arrays import Bools, Floats, Ints

_MAX_DIMENSION_COUNT = 20
# A frame's scatter about its component sums to this many unit variances, at the reference scatter and resolution.
_INDEPENDENT_EVIDENCE = 15.0
_REFERENCE_SCATTER = 0.2  # a photograph's usual squared distance from the mean root histogram of its terrain
_REFERENCE_RESOLUTION = 0.03
_PRIOR_FRAME_COUNT = 30  # weight of the reference scatter, which is spherical
_VARIANCE_FLOOR = 0.012  # as a fraction of the scatter
_CORRELATION_LAG_COUNT = 8
_MAX_RESIDUAL_CORRELATION = 0.65  # more may be terrains that have not been separated yet
# Each of these corrections is applied in part: 0 would ignore the estimate, and 1 would trust it fully.
_CHANNEL_EXPONENT = 0.4  # equalises the word channels
_SHAPE_EXPONENT = 0.58  # discounts the directions in which a component's frames vary most
_SCATTER_EXPONENT = 0.35  # judges distances against the dive's own scatter
_TERRAIN_CORRELATION_EXPONENT = 0.15  # discounts frames where terrains persist
_RESIDUAL_CORRELATION_EXPONENT = 0.3  # discounts frames that resemble their neighbours within a component


@dataclass(frozen=True)
class Embedding:
    centre: Floats  # [word]
    projection: Floats  # [word, dimension]
    residual_correlation: float = 0.0  # between consecutive frames of one component

    @classmethod
    def create_empty(cls, vocabulary_size: int) -> Embedding:
        """Return the map for a dive without frames, which sends everything to zero."""
        shape = (vocabulary_size, min(_MAX_DIMENSION_COUNT, vocabulary_size))
        return cls(np.zeros(vocabulary_size, np.float32), np.zeros(shape, np.float32))

    def embed_roots(self, roots: Floats) -> Floats:
        """`roots` are square roots of word distributions, as [row, word]."""
        return np.asarray((roots - self.centre) @ self.projection, np.float64)


def _estimate_correlation_time(features: Floats, is_contiguous: Bools) -> float:
    """Return the integrated autocorrelation time in frames, which is 1 for shuffled frames."""
    deviations, segments = features - features.mean(axis=0), np.cumsum(~is_contiguous)
    variance_sum, correlation_time = float((deviations**2).sum()) + 1e-9, 1.0
    for lag in range(1, _CORRELATION_LAG_COUNT + 1):
        products = np.einsum("fd,fd->f", deviations[lag:], deviations[:-lag])
        correlation_time += 2 * max(float(products[segments[lag:] == segments[:-lag]].sum()) / variance_sum, 0.0)
    return correlation_time


def _estimate_residual_correlation(residuals: Floats, is_pair: Bools, scatter: float) -> float:
    """`is_pair` marks each frame after the first that directly follows a frame of the same component."""
    later, earlier = residuals[1:][is_pair], residuals[:-1][is_pair]
    return float(np.clip((later * earlier).sum() / ((later**2).sum() + 5 * scatter), 0, _MAX_RESIDUAL_CORRELATION))


def _estimate_covariance(residuals: Floats, component_count: int) -> tuple[Floats, Floats]:
    """Return the variances and their axes.

    A long residual weighs no more than the median one. Otherwise a few frames of an undiscovered terrain would inflate
    the variance in exactly the direction that separates them.
    """
    squared_norms = (residuals**2).sum(axis=1) + 1e-9
    weights = np.minimum(np.median(squared_norms) / squared_norms, 1)
    weights *= squared_norms.sum() / (weights @ squared_norms)
    variance_sums, axes = np.linalg.eigh((residuals.T * weights) @ residuals)
    prior_sum = _PRIOR_FRAME_COUNT * _REFERENCE_SCATTER / residuals.shape[1]
    return (variance_sums + prior_sum) / (len(residuals) - component_count + _PRIOR_FRAME_COUNT), axes


class EmbeddingFitter:
    def __init__(self, channel_sizes: tuple[int, ...], resolution: float) -> None:
        self._channel_sizes = channel_sizes
        self._evidence = _INDEPENDENT_EVIDENCE * _REFERENCE_RESOLUTION / resolution

    def _find_principal_axes(self, covariance: Floats) -> Floats:
        """Return [word, dimension], with the channels' weights included."""
        variances = np.diag(covariance) + 1e-9
        channel_variances = np.add.reduceat(variances, np.cumsum([0, *self._channel_sizes[:-1]]))
        weights = np.repeat(channel_variances + 0.01, self._channel_sizes) ** (-_CHANNEL_EXPONENT / 2)
        weights *= np.sqrt(variances.sum() / (variances @ weights**2))
        axes = np.linalg.eigh(covariance * weights * weights[:, None])[1][:, -_MAX_DIMENSION_COUNT:]
        return np.asarray(axes * weights[:, None], np.float32)

    def fit_embedding(
        self, roots: Floats, is_contiguous: Bools, assignments: Ints, anchor_roots: Floats, anchor_weights: Floats
    ) -> Embedding:
        """Fit the map to the frames' `roots` and their current component `assignments`.

        The anchors count toward the principal axes, so that topics which only peers have seen remain distinct.
        """
        total_weight = len(roots) + float(anchor_weights.sum())
        centre = ((roots.sum(axis=0) + anchor_weights @ anchor_roots) / total_weight).astype(np.float32)
        deviations, anchor_deviations = roots - centre, anchor_roots - centre
        covariance_sum = deviations.T @ deviations + (anchor_deviations.T * anchor_weights) @ anchor_deviations
        principal_axes = self._find_principal_axes(covariance_sum / total_weight)
        features = deviations @ principal_axes

        _, components, frame_counts = np.unique(assignments, return_inverse=True, return_counts=True)
        means = np.eye(len(frame_counts))[components].T @ features / frame_counts[:, None]
        residuals = features - means[components]
        variances, axes = _estimate_covariance(residuals, len(frame_counts))
        scatter = float(variances.sum())
        correlation = _estimate_residual_correlation(residuals, is_contiguous[1:] & (np.diff(components) == 0), scatter)
        evidence = (
            self._evidence
            * (scatter / _REFERENCE_SCATTER) ** (1 - _SCATTER_EXPONENT)
            * _estimate_correlation_time(features, is_contiguous) ** -_TERRAIN_CORRELATION_EXPONENT
            * ((1 - correlation) / (1 + correlation)) ** _RESIDUAL_CORRELATION_EXPONENT
        )
        precisions = (variances / scatter + _VARIANCE_FLOOR) ** -_SHAPE_EXPONENT
        precisions *= evidence / (precisions @ variances)
        return Embedding(centre, (principal_axes @ (axes * np.sqrt(precisions))).astype(np.float32), correlation)
