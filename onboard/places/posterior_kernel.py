"""The factors of the collapsed posterior, and the counts that they are computed from."""

import math

import numpy as np

from adrost_base.arrays import Floats, Ints
from adrost_base.jit import kernel
from onboard.places.sampler_state import Graph, ModelParameters, NodeStatistics, Walk


@kernel
def count_observation(
    stats: NodeStatistics, xy: Floats, symbols: Ints, step: int, node: int, sign: int | np.int64
) -> None:
    """Add (`sign` 1) or remove (`sign` -1) the observation at `step` in the statistics of `node`."""
    stats.observation_counts[node] += sign
    stats.position_sums[node, 0] += sign * xy[step, 0]
    stats.position_sums[node, 1] += sign * xy[step, 1]
    for sensor in range(symbols.shape[1]):
        if symbols[step, sensor] >= 0:
            stats.symbol_counts[node, symbols[step, sensor]] += sign
            stats.reading_counts[node, sensor] += sign


@kernel
def count_transitions(walk: Walk, graph: Graph, step: int, sign: int) -> None:
    """Add (`sign` 1) or remove (`sign` -1) the transitions into and out of `step`."""
    node = walk.nodes[step]
    if not walk.is_contiguous[step]:
        graph.start_counts[node] += sign
    for arrival_step in range(step, step + 2):
        if walk.is_contiguous[arrival_step] and walk.nodes[arrival_step - 1] != walk.nodes[arrival_step]:
            graph.transition_counts[walk.nodes[arrival_step - 1], walk.nodes[arrival_step]] += sign
            graph.departure_counts[walk.nodes[arrival_step - 1]] += sign


@kernel
def assign_nodes(walk: Walk, stats: NodeStatistics, graph: Graph, steps: Ints, nodes: Ints) -> None:
    """Assign `steps[i]` to `nodes[i]`, and update all counts."""
    for index in range(len(steps)):
        step = steps[index]
        if walk.nodes[step] != nodes[index]:
            for sign in range(-1, 2, 2):
                count_observation(stats, walk.xy, walk.symbols, step, walk.nodes[step], sign)
                count_transitions(walk, graph, step, sign)
                walk.nodes[step] = nodes[index]


@kernel
def compute_log_predictive(
    stats: NodeStatistics, params: ModelParameters, xy: Floats, symbols: Ints, step: int, node: int
) -> float:
    """Return the log predictive density of the observation at `step` under `node`, up to a constant."""
    shrinkage = 1 / (stats.observation_counts[node] + params.position_variance / params.place_variance)
    dx = xy[step, 0] - stats.position_sums[node, 0] * shrinkage
    dy = xy[step, 1] - stats.position_sums[node, 1] * shrinkage
    density = 1 / (1 + shrinkage)
    exponent = (dx * dx + dy * dy) * density / (2 * params.position_variance)
    for sensor in range(symbols.shape[1]):
        if symbols[step, sensor] >= 0:
            density *= stats.symbol_counts[node, symbols[step, sensor]] / stats.reading_counts[node, sensor]
    return float(math.log(density) - exponent)


@kernel
def compute_log_evidence(stats: NodeStatistics, params: ModelParameters, node: int) -> float:
    """Return the log marginal likelihood of the observations at `node`, up to terms that no assignment changes."""
    variance_ratio = params.position_variance / params.place_variance
    squared_sum = stats.position_sums[node, 0] ** 2 + stats.position_sums[node, 1] ** 2
    log_evidence = squared_sum / (2 * params.position_variance * (stats.observation_counts[node] + variance_ratio))
    log_evidence -= math.log(1 + stats.observation_counts[node] / variance_ratio)
    for symbol in range(stats.symbol_counts.shape[1]):
        log_evidence += math.lgamma(stats.symbol_counts[node, symbol])
    for sensor in range(stats.reading_counts.shape[1]):
        log_evidence -= math.lgamma(stats.reading_counts[node, sensor])
    return float(log_evidence)


@kernel
def set_auxiliary(graph: Graph, params: ModelParameters, node: int, t: float) -> None:
    """Set the auxiliary variable `t` of `node`, and the `q` derived from it."""
    graph.t[node] = t
    if not graph.departure_counts[node]:
        graph.log_q[node] = 0.0
    else:
        graph.log_q[node] = -params.kappa * math.log1p(t) if params.kappa else -t
    graph.q[node] = math.exp(graph.log_q[node])


@kernel
def compute_log_unused_edge(log_b: Floats, log_q: Floats, is_undirected: bool, source: int, target: int) -> float:
    """Return the log probability that an edge exists, given that it was never travelled."""
    log_prior = log_b[target] + is_undirected * log_b[source]
    log_joint = log_prior + log_q[source] + is_undirected * log_q[target]
    return float(log_joint - math.log(1e-300 - math.expm1(log_prior) + math.exp(log_joint)))


@kernel
def compute_log_node_factors(graph: Graph, params: ModelParameters, node: int, excluded_node: int) -> float:
    """Sum the log factors of the walk's probability that involve `node`, except its edges with `excluded_node`."""
    transition_counts, b, q = graph.transition_counts, graph.b, graph.q
    m, t, stay_probability = graph.departure_counts[node], graph.t[node], params.stay_probability
    log_total = graph.start_counts[node] * graph.log_b[node] + m * math.log((1 - stay_probability) / stay_probability)
    log_total += (m - 1) * math.log(t) - math.lgamma(m) - (params.kappa > 0) * m * math.log1p(t) if m else -t
    unused_product = 1.0
    for other_node in range(len(b)):
        if other_node in (node, excluded_node):
            continue
        for is_incoming in range(2):
            source, target = (other_node, node) if is_incoming else (node, other_node)
            if params.kappa and transition_counts[source, target]:
                log_total += math.lgamma(params.kappa + transition_counts[source, target]) - math.lgamma(params.kappa)
            if params.is_undirected and is_incoming:
                continue
            if transition_counts[source, target] or (params.is_undirected and transition_counts[target, source]):
                log_total += graph.log_b[target] + graph.log_q[source]
                log_total += params.is_undirected * (graph.log_b[source] + graph.log_q[target])
            elif params.is_undirected:
                unused_product *= 1 - b[source] * b[target] * (1 - q[source] * q[target])
            else:
                unused_product *= 1 - b[target] * (1 - q[source])
        if unused_product < 1e-200:  # before it underflows
            log_total, unused_product = log_total + np.log(unused_product), 1.0
    return float(log_total + np.log(unused_product))


@kernel
def sample_index(weights: Floats, count: int, uniform: float) -> int:
    """Return an index below `count`, drawn in proportion to `weights` with the variate `uniform` in [0, 1)."""
    remainder = 0.0
    for index in range(count):
        remainder += weights[index]
    remainder *= uniform
    sampled_index = 0
    for index in range(count):
        if weights[index] > 0:
            sampled_index = index
            remainder -= weights[index]
            if remainder < 0:
                break
    return sampled_index
