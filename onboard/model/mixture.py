"""Fits a mixture of fixed topics to one image frame's words."""

import numpy as np

from adrost_base.arrays import Array, Floats
from modem.counts.normalize import normalize_rows

_SMOOTHING_FRACTION = 0.03  # of each topic is spread over all words, so that no word has zero probability


def smooth_topics(counts: Array) -> Floats:
    """Return word distributions as [topic, word]."""
    return np.asarray((1 - _SMOOTHING_FRACTION) * normalize_rows(counts) + _SMOOTHING_FRACTION / counts.shape[-1])


def fit_mixture(phi: Floats, histogram: Array, iteration_count: int) -> tuple[Floats, float]:
    """Return the proportions of the topics `phi` by expectation-maximisation, and the words' perplexity under them."""
    word_ids = np.flatnonzero(histogram)
    likelihoods, weights = phi[:, word_ids], normalize_rows(histogram[word_ids])
    proportions = np.full(len(phi), 1 / len(phi))
    for _ in range(iteration_count):
        proportions *= likelihoods @ (weights / (proportions @ likelihoods))
    return proportions, float(np.exp(-weights @ np.log(proportions @ likelihoods)))
