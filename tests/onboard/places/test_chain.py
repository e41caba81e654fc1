"""Tests the sampler against an independent, uncollapsed implementation of the model that docs/maps.md states."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, roots_jacobi
from scipy.stats import multivariate_normal

from onboard.places.chain import GRAPH_MODELS, GraphModel, MapChain, Prior, compute_beta_shapes
from onboard.places.observations import Observations

# A small kappa, so that the sparse HMM is far from the directed graph.
TEST_MODELS = {**GRAPH_MODELS, "ishmm": GraphModel(False, 0.3)}


def iter_all_graphs(node_count, is_undirected):
    pairs = list((itertools.combinations if is_undirected else itertools.permutations)(range(node_count), 2))
    for is_present in itertools.product((False, True), repeat=len(pairs)):
        edges = np.zeros((node_count, node_count), bool)
        edges[tuple(np.transpose(pairs))] = is_present
        yield edges | edges.T if is_undirected else edges, list(zip(pairs, is_present, strict=True))


def compute_log_emissions(observations, path, variance, place_variance):
    total = 0.0
    for node in set(path):
        is_at_node = np.array(path) == node
        covariance = variance * np.eye(is_at_node.sum()) + place_variance
        total += multivariate_normal(cov=covariance).logpdf(observations.xy_m[is_at_node].T).sum()
        counts = np.bincount(observations.symbols[is_at_node, 0], minlength=2)
        total += (gammaln(counts + 0.5) - gammaln(0.5)).sum() - gammaln(counts.sum() + 1)
    return total


def compute_walk_probability(path, edges, kappa, stay_probability):
    probability, transitions = 1.0, np.zeros(edges.shape)
    for i, j in itertools.pairwise(path):
        if i == j:
            probability *= stay_probability
        elif not edges[i, j]:
            return 0.0
        else:  # Gamma weights, normalised, are Dirichlet
            degree = edges[i].sum()
            probability *= (1 - stay_probability) * (
                (kappa + transitions[i, j]) / (kappa * degree + transitions[i].sum()) if kappa else 1 / degree
            )
            transitions[i, j] += 1
    return probability


def canonicalize_path(path):
    new_ids = {}
    return tuple(new_ids.setdefault(node, len(new_ids)) for node in path)


def compute_exact_posterior(observations, model, chain):
    """Enumerate the partitions of the steps and the graphs on three nodes, and integrate b by quadrature."""
    alpha, beta = compute_beta_shapes(chain.log_c, chain.log_odds)
    roots, weights = roots_jacobi(16, beta - 1, alpha - 1)
    b = np.array(list(itertools.product((roots + 1) / 2, repeat=3)))
    mass = np.prod(list(itertools.product(weights, repeat=3)), axis=1)
    graphs = []
    for edges, pairs in iter_all_graphs(3, model.is_undirected):
        probabilities = mass.copy()
        for (i, j), is_present in pairs:
            p = b[:, i] * b[:, j] if model.is_undirected else b[:, j]
            probabilities *= p if is_present else 1 - p
        graphs.append((edges, (probabilities * b[:, 0] / b.sum(axis=1)).sum()))  # canonical paths start at node 0
    paths = sorted({canonicalize_path(path) for path in itertools.product(range(3), repeat=len(observations.xy_m))})
    log_posteriors = [
        math.log(
            sum(
                probability * compute_walk_probability(path, edges, model.kappa, chain.params.stay_probability)
                for edges, probability in graphs
            )
        )
        + math.log(math.perm(3, len(set(path))))
        + compute_log_emissions(observations, path, chain.params.position_variance, chain.params.place_variance)
        for path in paths
    ]
    return dict(zip(paths, np.exp(log_posteriors - logsumexp(log_posteriors)), strict=True))


@pytest.mark.parametrize("model_name", TEST_MODELS)
def test_chain_matches_the_enumerated_posterior(model_name):
    xy_m = np.array([(0, 0), (2.5, 0), (0.4, 0.3), (1.8, 1.2), (0, 0.6), (1.5, 2.0)])
    observations = Observations(xy_m, np.array([[0], [1], [0], [1], [0], [0]]), (2,), np.ones(6, bool))
    prior = Prior(3, 0.8, (0.0, 0.0), 2.0, concentration=3.0, mass=1.5)
    chain = MapChain(observations, np.zeros(6, int), TEST_MODELS[model_name], prior, np.random.default_rng(0))
    chain.params = chain.params._replace(stay_probability=0.2)
    expected, sweep_count = compute_exact_posterior(observations, TEST_MODELS[model_name], chain), 12_000
    frequencies = dict.fromkeys(expected, 0.0)
    for _ in range(sweep_count):
        chain.update_nodes()
        chain.split_or_merge_places(6)
        chain.update_weights()
        chain.update_path()
        frequencies[canonicalize_path(chain.walk.nodes.tolist())] += 1 / sweep_count

    def compute_total_variation(posterior):
        return sum(abs(frequencies[path] - posterior[path]) for path in expected) / 2

    assert compute_total_variation(expected) < 0.025
    for other_name in TEST_MODELS.keys() - {model_name}:  # the test problem distinguishes the models
        assert compute_total_variation(compute_exact_posterior(observations, TEST_MODELS[other_name], chain)) > 0.04


PRIOR = Prior(4, 1.0, (0.0, 0.0), 1.5, concentration=5.0, mass=1.8)
IS_CONTIGUOUS = np.array([0, 1, 1, 1, 1, 1, 0, 1], bool)


def sample_observations(nodes, variance, rng):
    means, symbol_probabilities = rng.normal(0, PRIOR.spread_m, (4, 2)), rng.beta(0.5, 0.5, 4)
    xy_m = means[nodes] + rng.normal(0, math.sqrt(variance), (len(nodes), 2))
    return Observations(
        xy_m, (rng.random(len(nodes)) < symbol_probabilities[nodes]).astype(int)[:, None], (2,), IS_CONTIGUOUS
    )


def sample_prior(model, rng):
    """A sample whose walk would leave a node without edges is rejected entirely."""
    while True:
        log_c, log_odds = rng.normal([math.log(PRIOR.concentration), math.log(PRIOR.mass / (4 - PRIOR.mass))])
        b, stay_probability = rng.beta(*compute_beta_shapes(log_c, log_odds), 4) + 1e-300, rng.random()
        edges = rng.random((4, 4)) < (np.triu(np.outer(b, b), 1) if model.is_undirected else b * (1 - np.eye(4)))
        weights = (edges | edges.T if model.is_undirected else edges) * (
            rng.gamma(model.kappa, size=(4, 4)) if model.kappa else 1
        )
        nodes = []
        for is_contiguous in IS_CONTIGUOUS:
            probabilities = (
                (weights[nodes[-1]] if rng.random() > stay_probability else np.eye(4)[nodes[-1]])
                if is_contiguous
                else b
            )
            if not probabilities.any():
                break
            nodes.append(np.searchsorted(probabilities.cumsum(), rng.random() * probabilities.sum()))
        else:
            return (
                np.array(nodes),
                b,
                stay_probability,
                math.exp(rng.exponential()),
                log_c,
                log_odds,
                weights[nodes[0]] > 0,
            )


def compute_statistics(observations, nodes, b, stay_probability, variance, log_c, log_odds, first_edges):
    transitions = [
        (i, j)
        for (i, j), is_contiguous in zip(itertools.pairwise(nodes), IS_CONTIGUOUS[1:], strict=True)
        if is_contiguous and i != j
    ]
    stride = np.hypot(*(observations.xy_m[1] - observations.xy_m[0]))
    return (
        len(set(nodes)),
        len(transitions),
        len(set(transitions)),
        nodes[0] == nodes[-1],
        b[nodes[0]],
        b.sum(),
        stay_probability,
        math.log(variance),
        log_c,
        log_odds,
        first_edges.sum(),
        math.tanh(stride / 3) * (nodes[0] == nodes[1]),
        (observations.symbols[0, 0] == observations.symbols[1, 0]) * (nodes[0] == nodes[1]),
    )


@pytest.mark.parametrize("model_name", TEST_MODELS)
def test_forward_sampling_and_the_chain_give_the_same_joint_distribution(model_name):
    """Geweke's test, of every update at once."""
    model, rng, sample_count, batch_count = TEST_MODELS[model_name], np.random.default_rng(0), 10_000, 25
    forward_samples, chain_samples = [], []
    for _ in range(sample_count // 2):
        state = sample_prior(model, rng)
        forward_samples.append(compute_statistics(sample_observations(state[0], state[3], rng), *state))
    observations = sample_observations(state[0], 1.0, rng)
    chain = MapChain(observations, state[0], model, PRIOR, rng)
    for _ in range(sample_count):
        chain.run_sweep(6)
        nodes, params = chain.walk.nodes, chain.params
        first_edges = chain.compute_edge_probabilities(np.arange(4))[nodes[0]]
        scalars = params.stay_probability, params.position_variance, chain.log_c, chain.log_odds
        chain_samples.append(compute_statistics(observations, nodes, chain.graph.b, *scalars, first_edges))
        observations = sample_observations(nodes, params.position_variance, rng)
        chain.load_observations(observations, nodes, PRIOR)
    means = np.reshape(chain_samples, (batch_count, sample_count // batch_count, -1)).mean(axis=1)
    standard_errors = np.sqrt(
        means.var(axis=0, ddof=1) / batch_count + np.var(forward_samples, axis=0) / len(forward_samples)
    )
    z_scores = (means.mean(axis=0) - np.mean(forward_samples, axis=0)) / standard_errors
    assert np.abs(z_scores).max() < 4
    assert (
        standard_errors < 0.12 * np.std(forward_samples, axis=0)
    ).all()  # otherwise a chain that mixes poorly would pass
