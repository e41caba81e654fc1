"""The initial node assignment and the prior for a track."""

from collections.abc import Mapping

import numpy as np

from adrost_base.arrays import Floats, Ints
from onboard.places.chain import Prior
from onboard.places.track import is_smooth_track

INITIAL_COVER_RADII = 3.0  # the initial assignment has a place within this distance of every observation
_SMOOTH_SPREAD_FACTOR = 1e5


def assign_initial_nodes(
    xy_m: Floats, max_distance_m: float, known_centres: Mapping[int, Floats], node_count: int
) -> Ints:
    """Assign each observation to its nearest place, adding a place wherever none is within `max_distance_m`."""
    nearest_m, nodes = np.full(len(xy_m), np.inf), np.zeros(len(xy_m), np.int64)
    for node in [*known_centres, *(node for node in range(node_count) if node not in known_centres)]:
        is_uncovered = nearest_m > max_distance_m
        if node not in known_centres and not is_uncovered.any():
            break
        distances_m = np.hypot(*(xy_m - known_centres.get(node, xy_m[is_uncovered.argmax()])).T)
        nodes[distances_m < nearest_m] = node
        nearest_m = np.minimum(nearest_m, distances_m)
    return nodes


def build_prior(xy_m: Floats, radius_m: float, node_count: int) -> Prior:
    """On a smooth track neighbouring observations are correlated, so a wider prior raises the cost of each place.

    Without that, a second place beside a junction would cost less than the edge that closes the loop.
    """
    east_m, north_m = xy_m.mean(axis=0).tolist()
    spread_factor = _SMOOTH_SPREAD_FACTOR if is_smooth_track(xy_m, radius_m) else 1.0
    spread_m = (np.sqrt(xy_m.var(axis=0).sum()) + 3 * radius_m) * spread_factor
    return Prior(node_count, radius_m, (east_m, north_m), float(spread_m))
