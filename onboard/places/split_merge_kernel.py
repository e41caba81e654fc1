"""Metropolis moves that split one place in two or merge two, and so change the number of places.

Constants are passed as numpy scalars, since numba compiles a callee again for each literal.
"""

import math

import numpy as np

from adrost_base.arrays import Floats, Ints
from adrost_base.jit import kernel
from onboard.places.posterior_kernel import (
    assign_nodes,
    compute_log_evidence,
    compute_log_node_factors,
    compute_log_predictive,
    count_observation,
    sample_index,
    set_auxiliary,
)
from onboard.places.sampler_state import Graph, ModelParameters, NodeStatistics, Walk

_BUCKET_COUNT = 256  # of the hash table of adjacent nodes


@kernel
def _allocate_steps(
    walk: Walk,
    params: ModelParameters,
    pair_stats: NodeStatistics,
    steps: Ints,
    labels: Ints,
    pair: Ints,
    anchors: Ints,
    uniforms: Floats,
) -> float:
    """Allocate `steps` sequentially to the two nodes of `pair`, and return the allocation's log probability.

    The allocation is written to `labels`. If `uniforms` is empty, the allocation already in `labels` is scored.
    `pair_stats` is scratch space, empty on entry and on return.
    """
    xy, symbols, is_contiguous, nodes = walk
    # How often each side is adjacent to each other node, hashed. The last column is the sum.
    adjacency_counts = np.zeros((2, _BUCKET_COUNT + 1))
    for side in range(2):
        count_observation(pair_stats, xy, symbols, anchors[side], side, np.int64(1))
    log_probability, weights = 0.0, np.empty(2)
    for index in range(len(steps)):
        step = steps[index]
        assigned_side = int(step == anchors[1])
        is_anchor = step == anchors[0] or step == anchors[1]
        for side in range(2):
            weights[side] = pair_stats.observation_counts[side]
        for is_next in range(2):
            adjacent_node = nodes[step - 1 + 2 * is_next] if is_contiguous[step + is_next] else -1
            for side in range(2):
                if adjacent_node >= 0 and adjacent_node != pair[0] and adjacent_node != pair[1]:
                    adjacency_count = adjacency_counts[side, adjacent_node % _BUCKET_COUNT]
                    weights[side] *= (adjacency_count + 0.5) / (adjacency_counts[side, _BUCKET_COUNT] + 2)
                elif adjacent_node >= 0 and not is_next:
                    is_same_node = labels[index - 1] == pair[side]
                    weights[side] *= params.stay_probability if is_same_node else 1 - params.stay_probability
        if not is_anchor:
            log_odds = math.log(weights[1] / weights[0])
            for side in range(2):
                log_odds += (2 * side - 1) * compute_log_predictive(pair_stats, params, xy, symbols, step, side)
            log_odds = min(max(log_odds, -30.0), 30.0)
            if len(uniforms):
                assigned_side = int(uniforms[index] * (1 + math.exp(-log_odds)) < 1)
            else:
                assigned_side = int(labels[index] == pair[1])
            log_probability -= math.log1p(math.exp(-log_odds if assigned_side else log_odds))
            count_observation(pair_stats, xy, symbols, step, assigned_side, np.int64(1))
        labels[index] = pair[assigned_side]
        for is_next in range(2):
            adjacent_node = nodes[step - 1 + 2 * is_next] if is_contiguous[step + is_next] else -1
            if adjacent_node >= 0 and adjacent_node != pair[0] and adjacent_node != pair[1]:
                adjacency_counts[assigned_side, adjacent_node % _BUCKET_COUNT] += 1
                adjacency_counts[assigned_side, _BUCKET_COUNT] += 1
    for index in range(len(steps)):
        count_observation(pair_stats, xy, symbols, steps[index], int(labels[index] == pair[1]), np.int64(-1))
    return log_probability


@kernel
def _score_pair(
    stats: NodeStatistics,
    graph: Graph,
    params: ModelParameters,
    pair: Ints,
    resample_t: np.bool_,
    rng: np.random.Generator,
) -> float:
    """Return the log posterior factors of the two nodes of `pair`, minus the log proposal density of their `t`."""
    transition_counts, log_score = graph.transition_counts, 0.0
    for node in pair:
        m, degree = graph.departure_counts[node], 0
        for other_node in range(len(graph.b)):
            degree += transition_counts[node, other_node] > 0 or (
                params.is_undirected and transition_counts[other_node, node] > 0
            )
        shape = params.kappa * degree
        if resample_t:
            rate = 1.0 if not m else rng.standard_gamma(shape) if params.kappa else float(degree)
            set_auxiliary(graph, params, node, rng.standard_gamma(float(max(m, 1))) / rate)
        t = graph.t[node]
        if not m:
            log_score += t
        else:
            log_score -= (m - 1) * math.log(t) - math.lgamma(m)
            if params.kappa:
                log_score -= math.lgamma(m + shape) - math.lgamma(shape) - (m + shape) * math.log1p(t)
            else:
                log_score -= m * math.log(degree) - degree * t
    for side in range(2):
        log_evidence = compute_log_evidence(stats, params, pair[side])
        log_score += log_evidence + compute_log_node_factors(graph, params, pair[side], pair[0])
    return log_score


@kernel
def split_or_merge_places(
    walk: Walk,
    stats: NodeStatistics,
    graph: Graph,
    params: ModelParameters,
    pair_stats: NodeStatistics,
    first_anchors: Ints,
    rng: np.random.Generator,
) -> None:
    """Make one proposal for each step in `first_anchors`. The second anchor is the nearest of a few random steps."""
    xy, _, _, nodes = walk
    step_count, node_count = len(nodes), len(graph.b)
    member_steps = np.empty(step_count, np.int64)
    old_nodes, new_nodes = np.empty(step_count, np.int64), np.empty(step_count, np.int64)
    pair, anchors = np.empty(2, np.int64), np.empty(2, np.int64)
    free_weights, uniforms = np.empty(node_count), np.empty(step_count)
    for first_anchor in first_anchors:
        second_anchor, min_squared_distance = first_anchor, np.inf
        for _ in range(int(node_count ** math.sqrt(rng.random()))):
            step = int(rng.random() * step_count)
            squared_distance = (xy[step, 0] - xy[first_anchor, 0]) ** 2 + (xy[step, 1] - xy[first_anchor, 1]) ** 2
            if step != first_anchor and squared_distance < min_squared_distance:
                second_anchor, min_squared_distance = step, squared_distance
        is_split, free_mass = nodes[first_anchor] == nodes[second_anchor], 0.0
        for node in range(node_count):
            is_free = not stats.observation_counts[node] or (node == nodes[second_anchor] and not is_split)
            free_weights[node] = graph.b[node] if is_free else 0.0
            free_mass += free_weights[node]
        if second_anchor == first_anchor or not free_mass:
            continue
        anchors[0], anchors[1] = first_anchor, second_anchor
        first_node = nodes[first_anchor]
        second_node = sample_index(free_weights, node_count, rng.random()) if is_split else nodes[second_anchor]
        pair[0], pair[1], member_count = first_node, second_node, 0
        for step in range(step_count):
            if nodes[step] == first_node or nodes[step] == second_node:
                member_steps[member_count] = step
                old_nodes[member_count], new_nodes[member_count] = nodes[step], first_node
                uniforms[member_count] = rng.random()
                member_count += 1
        steps, first_t, second_t = member_steps[:member_count], graph.t[first_node], graph.t[second_node]
        log_node_choice = graph.log_b[second_node] - math.log(free_mass)
        # The log acceptance ratio minus the log of a uniform variate: the move is accepted if it ends positive.
        margin = -math.log(1 - rng.random()) - _score_pair(stats, graph, params, pair, np.bool_(False), rng)
        if is_split:
            log_allocation = _allocate_steps(walk, params, pair_stats, steps, new_nodes, pair, anchors, uniforms)
            margin -= log_node_choice + log_allocation
        assign_nodes(walk, stats, graph, steps, new_nodes)
        margin += _score_pair(stats, graph, params, pair, np.bool_(True), rng)
        if not is_split and margin > 0:  # the probability of the reverse split can only lower the margin
            log_allocation = _allocate_steps(walk, params, pair_stats, steps, old_nodes, pair, anchors, uniforms[:0])
            margin += log_node_choice + log_allocation
        if not margin > 0:
            assign_nodes(walk, stats, graph, steps, old_nodes)
            set_auxiliary(graph, params, first_node, first_t)
            set_auxiliary(graph, params, second_node, second_t)
