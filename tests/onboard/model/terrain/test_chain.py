"""The production chain against its model, which is written out again here from docs/methods.md."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from onboard.model.terrain import hmm_kernel
from onboard.model.terrain.chain_kernel import run_chain
from onboard.model.terrain.state import ChainState, Hyperparameters, Track

IS_CONTIGUOUS = np.array([False, True, True, False])
DIMENSION_COUNT = 2
PRIOR_DRAW_COUNT = 6000


def make_prior(has_anchor):
    anchor_weights = np.full(int(has_anchor), 2.0)
    anchor_sums = np.full((int(has_anchor), DIMENSION_COUNT), 1.5)
    return Hyperparameters(anchor_sums, anchor_weights, 0, 0.4, -0.3, 0.8, 0.4, 4.0, 3, 3)


def iter_partitions(count):
    """Yield each set partition as labels in order of first use."""
    return (labels for labels in itertools.product(range(count), repeat=count) if labels == relabel(labels))


def relabel(labels):
    first_uses = {}
    return tuple(first_uses.setdefault(label, len(first_uses)) for label in labels)


def summarize_state(assignments, topics, prior):
    """What does not depend on the numbering of components: how frames are grouped, and which have the anchor."""
    is_anchored = tuple(component < len(prior.anchor_weights) for component in assignments)
    return len(topics), relabel(assignments), relabel([topics[component] for component in assignments]), is_anchored


def enumerate_posterior(prior, features=None):
    """Sum over every discrete state. The continuous parameters are integrated by drawing them from their priors."""
    rng, anchor_count, masses = np.random.default_rng(0), len(prior.anchor_weights), Counter()
    for component_count in range(1, prior.max_component_count + 1):
        pseudo_counts, prior_sums = np.zeros(component_count), np.zeros((component_count, DIMENSION_COUNT))
        pseudo_counts[:anchor_count], prior_sums[:anchor_count] = prior.anchor_weights, prior.anchor_sums
        precisions = (1 + pseudo_counts)[:, None]
        means = rng.normal(prior_sums / precisions, precisions**-0.5, (PRIOR_DRAW_COUNT, *prior_sums.shape))
        weights = rng.dirichlet(np.ones(component_count), PRIOR_DRAW_COUNT)
        keep, redraw_within_topic, redraw = rng.dirichlet(np.ones(3), PRIOR_DRAW_COUNT).T
        attractions = prior.cohesion + prior.cohesion_per_frame * (len(IS_CONTIGUOUS) * weights + pseudo_counts)
        free_count = component_count - anchor_count
        for topics in map(np.array, iter_partitions(component_count)):
            log_mass = free_count * prior.component_log_prior + (topics.max() + 1) * prior.topic_log_prior
            for members in (np.flatnonzero(topics == topic) for topic in set(topics)):
                edge_costs = []
                for first, second in itertools.combinations(members, 2):
                    squared_distance = ((means[:, first] - means[:, second]) ** 2).sum(axis=1)
                    stretch = np.maximum(squared_distance / prior.max_cheap_distance, 1)
                    edge_costs.append(squared_distance * stretch / (2 / attractions[:, [first, second]]).sum(axis=1))
                if edge_costs:  # with up to three members, the spanning tree is the cheapest edges
                    log_mass -= np.sort(edge_costs, axis=0)[: len(members) - 1].sum(axis=0)
            for path in itertools.product(range(component_count), repeat=len(IS_CONTIGUOUS)):
                mass = np.exp(log_mass) / math.factorial(free_count)
                for frame, component in enumerate(path):
                    probability, previous = weights[:, component], path[frame - 1]
                    if IS_CONTIGUOUS[frame]:
                        in_topic = topics == topics[previous]
                        within_topic = in_topic[component] * probability / weights[:, in_topic].sum(axis=1)
                        probability = (
                            keep * (component == previous) + redraw_within_topic * within_topic + redraw * probability
                        )
                    mass = mass * probability
                    if features is not None:
                        mass = mass * np.exp(-0.5 * ((features[frame] - means[:, component]) ** 2).sum(axis=1))
                masses[summarize_state(path, topics, prior)] += mass.mean()
    return masses


def sample_chain(prior, features, sample_count, redraws_features=False):
    rng, counts = np.random.default_rng(1), Counter()
    assignments, topics = np.zeros(len(IS_CONTIGUOUS), np.int64), np.zeros(1, np.int64)
    state = ChainState(assignments, np.zeros((1, DIMENSION_COUNT)), np.ones(1), topics, np.full(3, 1 / 3))
    for _ in range(sample_count):
        if redraws_features:
            features = rng.normal(state.means[state.assignments])
        state = run_chain(state, Track(features, IS_CONTIGUOUS), prior, 1 if redraws_features else 2, rng)
        counts[summarize_state(state.assignments.tolist(), state.topics.tolist(), prior)] += 1
    return counts


def measure_total_variation(first, second):
    first_total, second_total = first.total(), second.total()
    return sum(abs(first[key] / first_total - second[key] / second_total) for key in {*first, *second}) / 2


@pytest.mark.parametrize("has_anchor", [False, True])
def test_the_chain_matches_the_enumerated_posterior(has_anchor):
    prior, features = make_prior(has_anchor), np.array([[1.2, 0.3], [0.9, 0.8], [-1.3, -0.2], [0.4, -1.1]])
    observed = sample_chain(prior, features, 30_000)
    assert measure_total_variation(observed, enumerate_posterior(prior, features)) < 0.035
    for wrong_prior in (prior._replace(component_log_prior=0.9), prior._replace(cohesion=3.0)):
        assert measure_total_variation(observed, enumerate_posterior(wrong_prior, features)) > 0.06


@pytest.mark.parametrize("has_anchor", [False, True])
def test_alternating_the_chain_with_draws_of_the_data_gives_the_prior(has_anchor):
    """Geweke's joint-distribution test."""
    prior = make_prior(has_anchor)
    observed = sample_chain(prior, None, 40_000, redraws_features=True)
    assert measure_total_variation(observed, enumerate_posterior(prior)) < 0.035
    assert measure_total_variation(observed, enumerate_posterior(prior._replace(topic_log_prior=0.3))) > 0.06


def test_marginals_match_a_sum_over_all_paths():
    rng = np.random.default_rng(2)
    features, means = rng.normal(size=(4, DIMENSION_COUNT)), rng.normal(size=(3, DIMENSION_COUNT))
    weights, topics, persistence = np.array([0.5, 0.3, 0.2]), np.array([0, 0, 1]), np.array([0.5, 0.3, 0.2])
    within_topic = np.array([[5 / 8, 3 / 8, 0], [5 / 8, 3 / 8, 0], [0, 0, 1]])
    transitions, expected = 0.5 * np.eye(3) + 0.3 * within_topic + 0.2 * weights, np.zeros((4, 3))
    for path in itertools.product(range(3), repeat=4):
        prior = weights[path[0]] * transitions[path[0], path[1]] * transitions[path[1], path[2]] * weights[path[3]]
        expected[range(4), path] += prior * multivariate_normal(np.zeros(2)).pdf(features - means[list(path)]).prod()
    likelihoods = hmm_kernel.compute_likelihoods(features, means)
    marginals = hmm_kernel.compute_marginals(likelihoods, IS_CONTIGUOUS, weights, topics, persistence)
    assert marginals == pytest.approx(expected / expected.sum(axis=1, keepdims=True))
