"""Baseline maps: cluster the observations, then connect the clusters of consecutive observations."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from adrost.bench.comparison import import_peer
from adrost.bench.maps.scores import count_wrong_edges
from adrost.bench.maps.synthetic import SPACING_M, PlaceGraph
from adrost.bench.peer_process import HMMLEARN, call_peer
from adrost_base.arrays import Floats, Ints
from onboard.places.track import Track

_EDGE_THRESHOLDS = np.arange(0, 1, 0.05)  # as fractions of the highest transition count


def iter_feature_sets(track: Track, noise_m: float) -> Iterator[Floats]:
    """Yield the positions; then, if there are wall sensors, the positions with those scaled to `noise_m` of noise."""
    yield track.xy_m
    if not np.isnan(track.clearance_m).all():
        yield np.column_stack([track.xy_m, (track.clearance_m > SPACING_M) * noise_m / 0.3])


def count_min_wrong_edges(labels: Ints, xy_m: Floats, true_graph: PlaceGraph) -> int:
    """Score a clustering, dropping its rarest edges at the threshold that scores best against `true_graph`."""
    _, labels = np.unique(labels, return_inverse=True)
    centres_m = np.array([xy_m[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    counts = np.zeros((len(centres_m),) * 2)
    np.add.at(counts, (labels[:-1], labels[1:]), 1)
    counts = np.triu(counts + counts.T, 1)
    edge_lists = (np.argwhere(counts > threshold * counts.max()).tolist() for threshold in _EDGE_THRESHOLDS)
    return min(count_wrong_edges(PlaceGraph(centres_m, {(i, j) for i, j in edges}), true_graph) for edges in edge_lists)


def _fit_k_means(points: Floats, cluster_count: int) -> Any:
    return import_peer("sklearn.cluster").KMeans(cluster_count, n_init=10, random_state=0).fit(points)


def cluster_with_k_means(points: Floats, cluster_count: int) -> Ints:
    return np.asarray(_fit_k_means(points, cluster_count).labels_)


def cluster_with_mixture(points: Floats, true_place_count: int) -> Ints:
    """The covariance prior comes from k-means, since scikit-learn's default scores far worse."""
    model = import_peer("sklearn.mixture").BayesianGaussianMixture(
        n_components=2 * true_place_count,
        covariance_type="spherical",
        covariance_prior=_fit_k_means(points, true_place_count).inertia_ / points.size,
        mean_precision_prior=0.01,
        max_iter=300,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.fit_predict(points))


def cluster_with_hmmlearn(points: Floats, true_place_count: int) -> tuple[Ints, float]:
    """Return the labels, and the CPU seconds of the search as measured inside the child process."""
    result = call_peer(HMMLEARN, "hmmlearn_peer", "label_points", points=points, true_place_count=true_place_count)
    return result["labels"], result["cpu_s"]
