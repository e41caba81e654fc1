"""Fits the weights that `predictor_kernel` uses. Only the sender runs this, so it may use floating point."""

import numpy as np

from adrost_base.arrays import Floats, Ints
from modem.counts.predictor_kernel import WEIGHT_OCTAVES, WEIGHT_STEPS_PER_OCTAVE

SCALE_TERM_COUNT = 4
_OCTAVE_BASES = 2.0 ** np.arange(-WEIGHT_OCTAVES, WEIGHT_OCTAVES)
_WEIGHT_BY_CODE = np.append(
    0, np.outer(_OCTAVE_BASES, 1 + np.arange(WEIGHT_STEPS_PER_OCTAVE) / WEIGHT_STEPS_PER_OCTAVE)
)
_MIN_TERM_FRACTION = 0.03  # of the residual scale; a smaller term saves fewer bits than its weight costs


def _quantize_weights(weights: Floats) -> Ints:
    return np.asarray(np.abs(_WEIGHT_BY_CODE - np.abs(weights)[:, None]).argmin(axis=1) * np.sign(weights), np.int64)


def fit_weight_codes(features: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return the codes of the weights that predict each word's change, and of those that predict its residual scale."""
    float_features, changes = features.astype(np.float64), counts - features[0]
    scales = np.sqrt(np.abs(changes).mean() + features[0] / (features[0].mean() + 1) + 1e-3)
    for _ in range(2):
        scaled_features = float_features / scales
        gram = scaled_features @ scaled_features.T
        ridge = np.diag(1e-6 * gram.diagonal() + 1e-12)
        mean_weights = np.linalg.solve(gram + ridge, scaled_features @ (changes / scales))
        mean_weights[mean_weights**2 * gram.diagonal() < _MIN_TERM_FRACTION**2 * len(counts)] = 0
        predictions = np.maximum(mean_weights @ float_features, -float_features[0])
        magnitudes = np.abs(predictions)
        scale_terms = np.stack([np.ones(len(counts)), np.sqrt(float_features[0]), np.sqrt(magnitudes), magnitudes])
        residuals = np.abs(changes - predictions) + 1e-3
        scale_weights = residuals.mean() / SCALE_TERM_COUNT / (scale_terms.mean(axis=1) + 1e-9)
        for _ in range(8):  # maximum-likelihood Laplace scale; multiplicative updates keep the weights non-negative
            scales = scale_weights @ scale_terms
            scale_weights *= scale_terms @ (residuals / scales**2) / (scale_terms @ (1 / scales) + 1e-12)
    scale_weights[scale_weights * (scale_terms @ (1 / scales)) < _MIN_TERM_FRACTION * len(counts)] = 0
    return _quantize_weights(mean_weights), _quantize_weights(scale_weights)
