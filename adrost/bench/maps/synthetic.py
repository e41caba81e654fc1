"""Generates tracks whose true maps are known."""

from typing import NamedTuple

import numpy as np

from adrost_base.arrays import Floats, Ints
from onboard.places.track import Track

SPACING_M = 10.0  # between adjacent places of a grid
_SIDE_DIRECTIONS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # in the order of `Track.clearance_m`


class PlaceGraph(NamedTuple):
    xy_m: Floats  # [place, 2]
    edges: set[tuple[int, int]]  # lower index first


class SyntheticSurvey(NamedTuple):
    track: Track
    true_terrains: Ints  # [fix]
    crossings: list[tuple[int, int]]  # pairs of fix indices with the same true position


def make_grid(column_count: int, row_count: int) -> PlaceGraph:
    points = [(column, row) for row in range(row_count) for column in range(column_count)]
    edges = {
        (i, j) for j, b in enumerate(points) for i, a in enumerate(points[:j]) if np.abs(np.subtract(a, b)).sum() == 1
    }
    return PlaceGraph(SPACING_M * np.array(points), edges)


def make_two_squares() -> PlaceGraph:
    return make_grid(3, 2)


def generate_maze(column_count: int, row_count: int, rng: np.random.Generator) -> PlaceGraph:
    """Return a random spanning tree of a grid, plus a third of the grid's other edges."""
    grid = make_grid(column_count, row_count)
    component_ids, edges = np.arange(len(grid.xy_m)), set()
    for i, j in rng.permutation(sorted(grid.edges)).tolist():
        if component_ids[i] != component_ids[j] or rng.random() < 1 / 3:
            edges.add((i, j))
            component_ids[component_ids == component_ids[j]] = component_ids[i]
    return PlaceGraph(grid.xy_m, edges)


def generate_random_walk(
    graph: PlaceGraph, step_count: int, noise_m: float, has_wall_sensors: bool, rng: np.random.Generator
) -> Track:
    """Each step moves to an adjacent place. Wall sensors report which sides are open, with a 10% error rate."""
    neighbours = [
        [i + j - place for i, j in sorted(graph.edges) if place in (i, j)] for place in range(len(graph.xy_m))
    ]
    path = [0]
    for uniform in rng.random(step_count - 1):
        path.append(neighbours[path[-1]][int(uniform * len(neighbours[path[-1]]))])
    track = Track.from_positions(graph.xy_m[path] + rng.normal(0, noise_m, (step_count, 2)))
    if not has_wall_sensors:
        return track
    is_open = np.array(
        [
            ((graph.xy_m[adjacent_places] - xy_m) @ _SIDE_DIRECTIONS.T > 1).any(axis=0)
            for xy_m, adjacent_places in zip(graph.xy_m, neighbours, strict=True)
        ]
    )
    is_error = rng.random((step_count, 4)) < 0.1
    return track._replace(clearance_m=np.where(is_open[path] ^ is_error, 5 * SPACING_M, SPACING_M / 4))


def add_drift(xy_m: Floats, drift_m: float, rng: np.random.Generator) -> Floats:
    """Add a random walk whose variance grows with distance travelled, scaled to a maximum error of `drift_m`."""
    strides_m = np.hypot(*np.diff(xy_m, axis=0, prepend=xy_m[:1]).T)
    errors_m = (rng.standard_normal(xy_m.shape) * np.sqrt(strides_m)[:, None]).cumsum(axis=0)
    drifted_m: Floats = xy_m + errors_m * drift_m / np.hypot(*errors_m.T).max()
    return drifted_m


def generate_survey(drift_m: float, rng: np.random.Generator) -> SyntheticSurvey:
    """Six 1 km lanes, then six across them, over six terrains. One label in ten is random."""
    lane_ends = [(x, 100.0 + 160 * lane) for lane in range(6) for x in ((0.0, 1000.0), (1000.0, 0.0))[lane % 2]]
    waypoints_m = np.array([*lane_ends, (0.0, 1000.0), *((y, 1000 - x) for x, y in lane_ends)])
    distances_m = np.append(0, np.hypot(*np.diff(waypoints_m, axis=0).T).cumsum())
    fix_distances_m = np.arange(0, distances_m[-1], 2.0)
    true_xy_m = np.column_stack([np.interp(fix_distances_m, distances_m, axis) for axis in waypoints_m.T])
    fix_count = len(true_xy_m)
    terrain_centres_m = (make_grid(3, 2).xy_m / SPACING_M + rng.uniform(0.2, 0.8, (6, 2))) * (333, 500)
    terrains = np.linalg.norm(true_xy_m[:, None] - terrain_centres_m, axis=2).argmin(axis=1)
    track = Track.from_positions(add_drift(true_xy_m, drift_m, rng))._replace(
        topics=np.where(rng.random(fix_count) < 0.1, rng.integers(6, size=fix_count), terrains),
        depth_m=30 + true_xy_m @ (0.02, 0.01) + rng.normal(0, 0.3, fix_count),
    )
    intersections_m = [(100.0 + 160 * i, 100.0 + 160 * j) for i in range(6) for j in range(6)]
    nearby_fixes = [np.flatnonzero(np.hypot(*(true_xy_m - point).T) < 1.5) for point in intersections_m]
    return SyntheticSurvey(track, terrains, [(int(indices[0]), int(indices[-1])) for indices in nearby_fixes])
