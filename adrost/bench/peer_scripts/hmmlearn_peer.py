"""The map benchmark's hmmlearn peer: a Gaussian HMM whose number of states is selected by BIC."""

import logging
from typing import Any

import numpy as np
from hmmlearn.hmm import GaussianHMM
from numpy.typing import NDArray
from sklearn.cluster import KMeans

logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def _fit_model(points: NDArray[np.float64], state_count: int) -> Any:
    """Initialise from k-means, since hmmlearn's default initialisation scores far worse."""
    k_means = KMeans(state_count, n_init=10, random_state=0).fit(points)
    model = GaussianHMM(state_count, "spherical", n_iter=100, tol=0.1, init_params="", implementation="scaling")
    model.means_ = k_means.cluster_centers_
    model.covars_ = np.full(state_count, k_means.inertia_ / points.size)
    model.startprob_ = np.full(state_count, 1 / state_count)
    model.transmat_ = np.full((state_count, state_count), 1 / state_count)
    return model.fit(points)


def label_points(points: NDArray[np.float64], true_place_count: int) -> dict[str, Any]:
    """Fit every second state count from 0.5 to 1.5 times `true_place_count`, and decode with the lowest BIC."""
    state_counts = range(true_place_count // 2, true_place_count * 3 // 2 + 1, 2)
    models = [_fit_model(points, state_count) for state_count in state_counts]
    return {"labels": min(models, key=lambda model: model.bic(points)).predict(points)}
