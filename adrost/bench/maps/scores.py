"""Scores an inferred graph against the true graph, or against the track that it was inferred from."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from adrost.bench.maps.synthetic import SPACING_M, PlaceGraph, SyntheticSurvey
from adrost_base.arrays import Floats
from onboard.places.inference import TopologicalMap

_SAMPLE_SPACING_M = 0.1
_CROSSING_WINDOW_FIXES = 10  # on either side of a crossing: 20 m


def extract_graph(place_map: TopologicalMap) -> PlaceGraph:
    return PlaceGraph(place_map.xy_m, set(place_map.get_edges()))


def count_components_and_loops(graph: PlaceGraph) -> tuple[int, int]:
    adjacency = np.zeros((len(graph.xy_m),) * 2, bool)
    for edge in graph.edges:
        adjacency[edge] = True
    component_count = int(connected_components(adjacency, directed=False)[0])
    return component_count, len(graph.edges) - len(graph.xy_m) + component_count


def count_wrong_edges(graph: PlaceGraph, true_graph: PlaceGraph) -> int:
    """Count missing and spurious edges, after matching places one to one within half of `SPACING_M`."""
    distances_m = np.minimum(cdist(graph.xy_m, true_graph.xy_m), SPACING_M / 2)
    pairs = zip(*linear_sum_assignment(distances_m), strict=True)
    matches = {i: j for i, j in pairs if distances_m[i, j] < SPACING_M / 2}
    correct_count = sum(
        tuple(sorted((matches.get(i, -1), matches.get(j, -1)))) in true_graph.edges for i, j in graph.edges
    )
    return len(graph.edges) + len(true_graph.edges) - 2 * correct_count


def _sample_segments(segments: Floats) -> Floats:
    """Return evenly spaced points on `segments`, which is indexed [segment, end, axis]."""
    ends_m = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1).cumsum()
    distances_m = np.arange(0, ends_m[-1], _SAMPLE_SPACING_M)
    fractional_indices = np.interp(distances_m, np.append(0, ends_m), np.arange(len(ends_m) + 1))
    sampled = segments[fractional_indices.astype(int).clip(max=len(segments) - 1)]
    points: Floats = sampled[:, 0] + (fractional_indices % 1)[:, None] * (sampled[:, 1] - sampled[:, 0])
    return points


def compute_track_distances_m(graph: PlaceGraph, track_xy_m: Floats) -> tuple[Floats, Floats]:
    """Return the distances from points on the edges to the track, and from points on the track to the edges."""
    edge_points = _sample_segments(graph.xy_m[np.array(sorted(graph.edges))])
    track_points = _sample_segments(np.stack([track_xy_m[:-1], track_xy_m[1:]], axis=1))
    return KDTree(track_points).query(edge_points)[0], KDTree(edge_points).query(track_points)[0]


def is_correct_aces_map(place_map: TopologicalMap, track_xy_m: Floats, junctions_m: Floats) -> bool:
    """Return whether `place_map` meets the criteria for the ACES building that docs/maps.md states."""
    graph = extract_graph(place_map)
    return bool(
        count_components_and_loops(graph) == (1, 4)
        and len(graph.xy_m) <= 50
        and cdist(junctions_m, graph.xy_m).min(axis=1).max() <= 4
        and compute_track_distances_m(graph, track_xy_m)[0].max() <= 2
    )


def count_recognised_crossings(place_map: TopologicalMap, survey: SyntheticSurvey) -> int:
    """Count the crossings at which the two passes share a place."""
    places_by_pass = [
        [place_map.nodes[abs(place_map.fix_indices - fix_index) <= _CROSSING_WINDOW_FIXES] for fix_index in crossing]
        for crossing in survey.crossings
    ]
    return sum(np.intersect1d(first, second).size > 0 for first, second in places_by_pass)


def count_wrong_borders(place_map: TopologicalMap, survey: SyntheticSurvey) -> int:
    """Count the pairs of terrains that are adjacent on the true track or along an edge, but not both."""
    place_terrains, true_terrains = place_map.find_place_topics(), survey.true_terrains
    mapped_pairs = {frozenset(place_terrains[list(edge)].tolist()) for edge in place_map.get_edges()}
    true_pairs = set(map(frozenset, np.column_stack([true_terrains[:-1], true_terrains[1:]]).tolist()))
    return sum(len(pair) == 2 for pair in mapped_pairs ^ true_pairs)
