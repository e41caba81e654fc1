"""The Markov chain over topological maps, for all three models."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adrost_base.arrays import Bools, Floats, Ints
from onboard.places.gibbs_kernel import resample_nodes, resample_weights
from onboard.places.observations import Observations
from onboard.places.path_kernel import resample_path, sample_edges
from onboard.places.sampler_state import MISSING_SYMBOL, Graph, ModelParameters, NodeStatistics, Walk
from onboard.places.split_merge_kernel import split_or_merge_places


class GraphModel(NamedTuple):
    is_undirected: bool
    kappa: float  # Gamma shape of the transition weights; 0 for uniform transitions


GRAPH_MODELS = {"idg": GraphModel(False, 0.0), "iug": GraphModel(True, 0.0), "ishmm": GraphModel(False, 1.0)}


class Prior(NamedTuple):
    """log c and the log odds of gamma / L are normal, with a standard deviation of 1."""

    node_count: int  # L, the truncation of the Beta process
    min_radius_m: float  # the lower bound of sigma; log((sigma / min_radius_m) ** 2) is exponential
    centre_m: tuple[float, float]  # mean of the place positions
    spread_m: float  # standard deviation of the place positions
    concentration: float = 10.0  # median of c
    mass: float = 4.0  # median of gamma


class MapChain:
    """The sampler's state and its updates. A place is a node with at least one observation."""

    def __init__(
        self, observations: Observations, nodes: Ints, model: GraphModel, prior: Prior, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self.params = ModelParameters(*model, stay_probability=0.5, position_variance=0.0, place_variance=0.0)
        self.log_c = math.log(prior.concentration)
        self.log_odds = self._prior_log_odds = math.log(prior.mass / (prior.node_count - prior.mass))
        b = np.full(prior.node_count, prior.mass / prior.node_count)
        # The fields of `Graph` from `b` on, which persist across `load_observations`.
        self._node_variables = (b, np.log(b), np.log1p(-b), np.ones_like(b), np.ones_like(b), np.zeros_like(b))
        self.load_observations(observations, nodes, prior)

    def load_observations(self, observations: Observations, nodes: Ints, prior: Prior) -> None:
        """Replace the observations and their nodes, and keep the other state. `prior.node_count` must not change."""
        self.prior = prior
        self.params = self.params._replace(
            position_variance=max(self.params.position_variance, float(prior.min_radius_m) ** 2),
            place_variance=float(prior.spread_m) ** 2,
        )
        self._alphabet_sizes = np.array(observations.alphabet_sizes, np.int64)
        self._alphabet_offsets = np.cumsum(self._alphabet_sizes) - self._alphabet_sizes
        has_reading = observations.symbols != MISSING_SYMBOL
        symbols = np.where(has_reading, observations.symbols + self._alphabet_offsets, MISSING_SYMBOL)
        symbols, nodes = symbols.astype(np.int64, order="C"), nodes.astype(np.int64)
        is_contiguous = np.concatenate([[False], observations.is_contiguous[1:], [False]])
        xy = np.array(observations.xy_m - prior.centre_m, np.float64, order="C")
        self.walk = Walk(xy, symbols, is_contiguous, nodes)

        self.stats, self._pair_stats = self._create_empty_stats(prior.node_count), self._create_empty_stats(2)
        np.add.at(self.stats.observation_counts, nodes, 1)
        np.add.at(self.stats.position_sums, nodes, xy)
        steps, sensors = np.nonzero(has_reading)
        np.add.at(self.stats.symbol_counts, (nodes[steps], symbols[steps, sensors]), 1)
        np.add.at(self.stats.reading_counts, (nodes[steps], sensors), 1)

        transition_counts = np.zeros((prior.node_count, prior.node_count), np.int32)
        np.add.at(transition_counts, (nodes[:-1][is_contiguous[1:-1]], nodes[1:][is_contiguous[1:-1]]), 1)
        np.fill_diagonal(transition_counts, 0)
        departure_counts = transition_counts.sum(axis=1, dtype=np.int64)
        start_counts = np.bincount(nodes[~is_contiguous[:-1]], minlength=prior.node_count)
        self.graph = Graph(transition_counts, departure_counts, start_counts, *self._node_variables)
        self._set_auxiliaries(self.graph.t)

    def _create_empty_stats(self, node_count: int) -> NodeStatistics:
        """Each sensor's Dirichlet prior has the weight of one reading."""
        return NodeStatistics(
            observation_counts=np.zeros(node_count, np.int64),
            position_sums=np.zeros((node_count, 2)),
            symbol_counts=np.tile(np.repeat(1 / self._alphabet_sizes, self._alphabet_sizes), (node_count, 1)),
            reading_counts=np.ones((node_count, len(self._alphabet_sizes))),
        )

    def _set_auxiliaries(self, t: Floats) -> None:
        graph, kappa = self.graph, self.params.kappa
        graph.t[:] = t
        graph.log_q[:] = np.where(graph.departure_counts > 0, -kappa * np.log1p(t) if kappa else -t, 0)
        graph.q[:] = np.exp(graph.log_q)

    def _resample_auxiliaries(self, rates: Floats) -> None:
        departure_counts = self.graph.departure_counts
        variates = self._rng.standard_gamma(np.maximum(departure_counts, 1))
        self._set_auxiliaries(variates / np.where(departure_counts > 0, rates, 1))

    def set_model(self, model: GraphModel) -> None:
        """Switch to `model`, and initialise t from the travelled edges. Call it after `load_observations` too."""
        self.params = self.params._replace(is_undirected=model.is_undirected, kappa=model.kappa)
        self._resample_auxiliaries(self.get_travelled_edges().sum(axis=1) * (model.kappa or 1.0))

    def get_places(self) -> Ints:
        """Return the visited nodes."""
        return np.flatnonzero(self.stats.observation_counts)

    def get_travelled_edges(self) -> Bools:
        """Return the adjacency matrix of the edges that the walk uses."""
        is_travelled: Bools = self.graph.transition_counts > 0
        return is_travelled | is_travelled.T if self.params.is_undirected else is_travelled

    def compute_edge_probabilities(self, places: Ints) -> Floats:
        """Return the probability that each edge between `places` exists, given the rest of the state."""
        b, q = self.graph.b[places], self.graph.q[places]
        prior, joint = (np.outer(b, b), np.outer(b * q, b * q)) if self.params.is_undirected else (b, np.outer(q, b))
        is_travelled = self.get_travelled_edges()[np.ix_(places, places)]
        probabilities: Floats = np.where(is_travelled, 1, joint / (1 - prior + joint + 1e-300))
        np.fill_diagonal(probabilities, 0)
        return probabilities

    def compute_position_posteriors(self, places: Ints) -> tuple[Floats, Floats]:
        """Return each place's mean relative to `prior.centre_m` and its variance per axis, given the assignments."""
        weights = self.stats.observation_counts[places] + self.params.position_variance / self.params.place_variance
        return self.stats.position_sums[places] / weights[:, None], self.params.position_variance / weights

    def run_sweep(self, proposal_count: int, first_step: int = 0) -> None:
        """Run every update once, with `proposal_count` splits or merges anchored at steps from `first_step` on."""
        self.update_nodes()
        self.split_or_merge_places(proposal_count, first_step)
        self.update_weights()
        self.update_scalars()
        self.update_path()

    def update_nodes(self) -> None:
        uniforms = self._rng.random(len(self.walk.nodes))
        resample_nodes(self.walk, self.stats, self.graph, self.params, self.get_places(), uniforms)

    def split_or_merge_places(self, proposal_count: int, first_step: int = 0) -> None:
        anchors = self._rng.integers(first_step, len(self.walk.nodes), proposal_count)
        split_or_merge_places(self.walk, self.stats, self.graph, self.params, self._pair_stats, anchors, self._rng)

    def update_weights(self) -> None:
        alpha, beta = compute_beta_shapes(self.log_c, self.log_odds)
        resample_weights(self.graph, self.params, self.get_places(), alpha, beta, self._rng)

    def update_scalars(self) -> None:
        """Resample c, gamma, the stay probability and sigma."""
        graph, walk, stats, rng, prior = self.graph, self.walk, self.stats, self._rng, self.prior
        sum_log_b, sum_log_one_minus_b = float(graph.log_b.sum()), float(graph.log_one_minus_b.sum())

        def compute_log_density(log_c: float, log_odds: float) -> float:
            alpha, beta = compute_beta_shapes(log_c, log_odds)
            log_normaliser = math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
            squared_z = (log_c - math.log(prior.concentration)) ** 2 + (log_odds - self._prior_log_odds) ** 2
            return prior.node_count * log_normaliser + alpha * sum_log_b + beta * sum_log_one_minus_b - squared_z / 2

        self.log_c = _sample_slice(lambda log_c: compute_log_density(log_c, self.log_odds), self.log_c, rng)
        self.log_odds = _sample_slice(lambda log_odds: compute_log_density(self.log_c, log_odds), self.log_odds, rng)
        transition_count = int(graph.departure_counts.sum())
        stay_probability = rng.beta(1 + np.count_nonzero(walk.is_contiguous) - transition_count, 1 + transition_count)
        places, min_variance = self.get_places(), prior.min_radius_m**2
        means = self._sample_means(places)
        squared_error = float(
            np.vdot(walk.xy, walk.xy)
            + np.vdot(means, means * stats.observation_counts[places, None] - 2 * stats.position_sums[places])
        )

        def compute_log_ratio_density(log_ratio: float) -> float:
            if log_ratio < 0:
                return -math.inf
            return -(len(walk.xy) + 1) * log_ratio - squared_error / (2 * min_variance * math.exp(log_ratio))

        log_ratio = max(math.log(self.params.position_variance / min_variance), 0.0)
        log_ratio = _sample_slice(compute_log_ratio_density, log_ratio, rng)
        self.params = self.params._replace(
            stay_probability=float(stay_probability), position_variance=min_variance * math.exp(log_ratio)
        )

    def _sample_means(self, places: Ints) -> Floats:
        means, variances = self.compute_position_posteriors(places)
        samples: Floats = means + np.sqrt(variances)[:, None] * self._rng.standard_normal(means.shape)
        return samples

    def update_path(self, rare_edge_penalty: float = 0.0) -> None:
        """Sample the edges and each place's parameters, then the walk given those, then t given the walk.

        A positive `rare_edge_penalty` lowers the weights of seldom travelled edges. It is only for the initial search,
        since it does not preserve the posterior.
        """
        graph, params, rng, places = self.graph, self.params, self._rng, self.get_places()
        node_rows = np.full(len(graph.b), -1)
        node_rows[places] = np.arange(len(places))
        weights = np.zeros((len(places), len(graph.b)))
        sample_edges(graph, params, places, node_rows, weights, rng)
        if rare_edge_penalty:
            counts = graph.transition_counts[places] + graph.transition_counts.T[places] * params.is_undirected
            typical_counts = (counts**2.0).sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            weights = (weights > 0) * (1e-3 + counts**2.0 / (counts + rare_edge_penalty * typical_counts + 1e-9))
        rates = np.ones(len(graph.b))
        rates[places] = np.maximum(weights.sum(axis=1), 1e-300)
        leave_probability = 1 - params.stay_probability
        transition_matrix = np.ascontiguousarray(weights[:, places] * leave_probability / rates[places, None])
        np.fill_diagonal(transition_matrix, params.stay_probability)
        symbol_probabilities = rng.standard_gamma(self.stats.symbol_counts[places]) + 1e-300
        if symbol_probabilities.size:
            sensor_sums = np.add.reduceat(symbol_probabilities, self._alphabet_offsets, axis=1)
            symbol_probabilities /= np.repeat(sensor_sums, self._alphabet_sizes, axis=1)
        resample_path(
            self.walk,
            self.stats,
            graph,
            params,
            places,
            node_rows,
            transition_matrix,
            self._sample_means(places),
            np.log(symbol_probabilities),
            rare_edge_penalty > 0,
            rng,
        )
        self._resample_auxiliaries(rates)
        if rare_edge_penalty:
            self.set_model(GraphModel(params.is_undirected, params.kappa))


def compute_beta_shapes(log_c: float, log_odds: float) -> tuple[float, float]:
    """Return alpha and beta of the Beta prior on each node's weight."""
    return math.exp(log_c) / (1 + math.exp(-log_odds)), math.exp(log_c) / (1 + math.exp(log_odds))


def _sample_slice(log_density: Callable[[float], float], current: float, rng: np.random.Generator) -> float:
    """Take one slice sampling step from `current`, shrinking an interval of width 2."""
    level = log_density(current) - rng.standard_exponential()
    low = current - 2 * rng.random()
    high = low + 2
    while log_density(proposal := low + (high - low) * rng.random()) < level:
        low, high = (proposal, high) if proposal < current else (low, proposal)
    return proposal
