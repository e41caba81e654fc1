"""Uncollapsed updates: sample the graph's edges, then blocks of the walk along those sparse edges."""

import math

import numpy as np

from adrost_base.arrays import Floats, Ints
from adrost_base.jit import kernel
from onboard.places.posterior_kernel import assign_nodes, sample_index
from onboard.places.sampler_state import Graph, ModelParameters, NodeStatistics, Walk

_BLOCK_STEPS = 128  # sampled jointly, so that memory does not grow with the walk
_PRUNE_FRACTION = 1e-12  # of a step's total forward probability


@kernel
def sample_edges(
    graph: Graph, params: ModelParameters, places: Ints, node_rows: Ints, weights: Floats, rng: np.random.Generator
) -> None:
    """Fill `weights[node_rows[place], node]` with the edge indicator times W. `node_rows` is -1 for unvisited nodes."""
    transition_counts, b, q = graph.transition_counts, graph.b, graph.q
    for source in places:
        for target in range(len(b)):
            is_symmetric = params.is_undirected and node_rows[target] >= 0
            if target == source or (is_symmetric and target < source):
                continue
            if not (transition_counts[source, target] or (params.is_undirected and transition_counts[target, source])):
                prior = b[target] * b[source] if params.is_undirected else b[target]
                joint = prior * q[source] * q[target] if params.is_undirected else prior * q[source]
                if rng.random() * (1 - prior + joint) >= joint:
                    continue
            for is_reversed in range(1 + is_symmetric):
                tail, head = (target, source) if is_reversed else (source, target)
                weight = 1.0
                if params.kappa:
                    rate = 1 + graph.t[tail] * (graph.departure_counts[tail] > 0)
                    weight = rng.standard_gamma(params.kappa + transition_counts[tail, head]) / rate
                weights[node_rows[tail], head] = weight


@kernel
def resample_path(
    walk: Walk,
    stats: NodeStatistics,
    graph: Graph,
    params: ModelParameters,
    places: Ints,
    node_rows: Ints,
    transition_matrix: Floats,
    means: Floats,
    log_symbol_probabilities: Floats,
    allow_empty_places: bool,
    rng: np.random.Generator,
) -> None:
    """Resample the walk by forward filtering and backward sampling, block by block.

    A block that would leave a place unvisited is rejected, unless `allow_empty_places`.
    """
    xy, symbols, is_contiguous, nodes = walk
    place_count, step_count = len(places), len(nodes)
    neighbours, degrees = np.empty((place_count, place_count), np.int64), np.zeros(place_count, np.int64)
    for source in range(place_count):
        for target in range(place_count):
            if transition_matrix[source, target] > 0:
                neighbours[source, degrees[source]] = target
                degrees[source] += 1
    active_rows, forward = np.empty((_BLOCK_STEPS, place_count), np.int64), np.empty((_BLOCK_STEPS, place_count))
    active_counts, steps = np.empty(_BLOCK_STEPS, np.int64), np.empty(_BLOCK_STEPS, np.int64)
    old_nodes, new_nodes = np.empty(_BLOCK_STEPS, np.int64), np.empty(_BLOCK_STEPS, np.int64)
    predicted, weights, reachable_rows = np.zeros(place_count), np.empty(place_count), np.empty(place_count, np.int64)
    start, end = 0, min(step_count, 1 + int(rng.random() * _BLOCK_STEPS))
    while start < step_count:
        for offset in range(end - start):
            step, reachable_count = start + offset, 0
            steps[offset], old_nodes[offset] = step, nodes[step]
            if not is_contiguous[step]:
                for row in range(place_count):
                    reachable_rows[row], predicted[row] = row, graph.b[places[row]]
                reachable_count = place_count
            else:
                for index in range(active_counts[offset - 1] if offset else 1):
                    source = active_rows[offset - 1, index] if offset else node_rows[nodes[step - 1]]
                    source_probability = forward[offset - 1, index] if offset else 1.0
                    for edge in range(degrees[source]):
                        target = neighbours[source, edge]
                        if not predicted[target]:
                            reachable_rows[reachable_count] = target
                            reachable_count += 1
                        predicted[target] += source_probability * transition_matrix[source, target] + 1e-300
            max_log_likelihood = -np.inf
            for index in range(reachable_count):
                row = reachable_rows[index]
                squared_distance = (xy[step, 0] - means[row, 0]) ** 2 + (xy[step, 1] - means[row, 1]) ** 2
                log_likelihood = -squared_distance / (2 * params.position_variance)
                for sensor in range(symbols.shape[1]):
                    if symbols[step, sensor] >= 0:
                        log_likelihood += log_symbol_probabilities[row, symbols[step, sensor]]
                weights[index], max_log_likelihood = log_likelihood, max(max_log_likelihood, log_likelihood)
            total_weight, active_count = 0.0, 0
            for index in range(reachable_count):
                likelihood = math.exp(max(weights[index] - max_log_likelihood, -300.0))
                weights[index] = predicted[reachable_rows[index]] * likelihood + 1e-300
                predicted[reachable_rows[index]] = 0.0
                total_weight += weights[index]
            for index in range(reachable_count):
                if weights[index] > _PRUNE_FRACTION * total_weight or places[reachable_rows[index]] == nodes[step]:
                    active_rows[offset, active_count] = reachable_rows[index]
                    forward[offset, active_count] = max(weights[index] / total_weight, 1e-150)
                    active_count += 1
            active_counts[offset] = active_count
        next_row = node_rows[nodes[end]] if is_contiguous[end] else -1
        for offset in range(end - start - 1, -1, -1):
            has_next_step = is_contiguous[start + offset + 1]
            for index in range(active_counts[offset]):
                transition = transition_matrix[active_rows[offset, index], next_row] if has_next_step else 1.0
                weights[index] = forward[offset, index] * transition
            next_row = active_rows[offset, sample_index(weights, active_counts[offset], rng.random())]
            new_nodes[offset] = places[next_row]
        assign_nodes(walk, stats, graph, steps[: end - start], new_nodes)
        for offset in range(end - start):
            if not (allow_empty_places or stats.observation_counts[old_nodes[offset]]):
                assign_nodes(walk, stats, graph, steps[: end - start], old_nodes)
                break
        start, end = end, min(step_count, end + _BLOCK_STEPS)
