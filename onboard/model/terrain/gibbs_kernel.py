"""The updates of the terrain sampler that keep the number of components fixed."""

import math

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel
from onboard.model.terrain.hmm_kernel import compute_likelihoods, draw_index, filter_forward, sample_backward
from onboard.model.terrain.posterior_kernel import (
    compute_log_prior,
    compute_partner_probabilities,
    count_members,
    count_transitions,
    draw_mean,
    find_free_topic,
    is_accepted,
    sum_features,
)
from onboard.model.terrain.state import ChainState, Hyperparameters, Track

_PERSISTENCE_STEPS = 12
_TOPIC_STEPS = 3


@kernel
def run_gibbs_sweep(state: ChainState, track: Track, prior: Hyperparameters, rng: np.random.Generator) -> None:
    """Draw every frame's component in one block, then update each parameter. Changes `state` in place."""
    weights, topics, persistence = state.weights, state.topics, state.persistence
    likelihoods = compute_likelihoods(track.features, state.means)
    filtered = filter_forward(likelihoods, track.is_contiguous, weights, topics, persistence)
    state.assignments.fill(-1)
    sample_backward(filtered, track.is_contiguous, weights, topics, persistence, state.assignments, rng)
    transitions = count_transitions(state, track)
    _update_means(state, track, transitions, prior, rng)
    _update_weights(state, transitions, prior, rng)
    _update_persistence(state, transitions, prior, rng)
    for _ in range(_TOPIC_STEPS if len(weights) > 1 else 0):
        _draw_topic(state, transitions, prior, int(rng.random() * len(weights)), rng)
        _split_or_merge_topics(state, transitions, prior, int(rng.random() * len(weights)), rng)


@kernel
def _update_means(
    state: ChainState, track: Track, transitions: Array, prior: Hyperparameters, rng: np.random.Generator
) -> None:
    """A Gibbs draw for a topic's only component. Otherwise the same draw is corrected for the topic's cohesion."""
    sums, precisions = sum_features(state, track, prior)
    previous_means, log_prior = state.means.copy(), compute_log_prior(state, transitions, prior)
    for component in range(len(precisions)):
        draw_mean(state.means, component, sums, precisions, rng)
        if count_members(state.topics, state.topics[component]) > 1:
            proposed_log_prior = compute_log_prior(state, transitions, prior)
            if is_accepted(proposed_log_prior - log_prior, rng):
                log_prior = proposed_log_prior
            else:
                for dimension in range(sums.shape[1]):
                    state.means[component, dimension] = previous_means[component, dimension]


@kernel
def _update_weights(state: ChainState, transitions: Array, prior: Hyperparameters, rng: np.random.Generator) -> None:
    weights = state.weights
    # Only the prior depends on the weights' total, which is a sum of unit exponentials.
    total = 0.0
    for _ in range(len(weights)):
        total -= math.log(1 - rng.random())
    scale = total / weights.sum()
    for component in range(len(weights)):
        weights[component] *= scale
    log_prior = compute_log_prior(state, transitions, prior)
    for component in range(len(weights)):
        entry_count = -transitions[component, component]
        for previous in range(len(transitions)):
            entry_count += transitions[previous, component]
        log_step, previous_weight = 2 * rng.standard_normal() / math.sqrt(1 + entry_count), weights[component]
        weights[component] *= math.exp(log_step)
        proposed_log_prior = compute_log_prior(state, transitions, prior)
        if is_accepted(proposed_log_prior - log_prior + log_step, rng):
            log_prior = proposed_log_prior
        else:
            weights[component] = previous_weight


@kernel
def _update_persistence(
    state: ChainState, transitions: Array, prior: Hyperparameters, rng: np.random.Generator
) -> None:
    """A random walk on the simplex, with steps of all sizes since the posterior's width depends on the track."""
    persistence, log_prior = state.persistence, compute_log_prior(state, transitions, prior)
    for step in range(_PERSISTENCE_STEPS):
        source, target = step % 3, (step + 1) % 3
        shift = rng.standard_normal() * 0.005 ** rng.random()
        if -persistence[target] < shift < persistence[source]:
            previous_source, previous_target = persistence[source], persistence[target]
            persistence[source], persistence[target] = previous_source - shift, previous_target + shift
            proposed_log_prior = compute_log_prior(state, transitions, prior)
            if is_accepted(proposed_log_prior - log_prior, rng):
                log_prior = proposed_log_prior
            else:
                persistence[source], persistence[target] = previous_source, previous_target


@kernel
def _draw_topic(
    state: ChainState, transitions: Array, prior: Hyperparameters, component: int, rng: np.random.Generator
) -> None:
    """Gibbs-sample the topic of `component`, among the other components' topics and a new one."""
    topics = state.topics
    topics[component] = -1
    new_topic, best_topic, best_score = find_free_topic(topics), 0, -math.inf
    for topic in range(len(topics)):
        topics[component] = -1
        if topic == new_topic or count_members(topics, topic):
            topics[component] = topic
            # The Gumbel-max trick draws from unnormalised log probabilities.
            score = compute_log_prior(state, transitions, prior) - math.log(-math.log(rng.random()))
            if score > best_score:
                best_topic, best_score = topic, score
    topics[component] = best_topic


@kernel
def _split_or_merge_topics(
    state: ChainState, transitions: Array, prior: Hyperparameters, first: int, rng: np.random.Generator
) -> None:
    """Separate `first` from a nearby component, or join their topics. Others follow the one that they adjoin more."""
    topics = state.topics
    second = draw_index(compute_partner_probabilities(state.means, first, 0), rng.random())
    if second == first:
        return
    previous_topics, log_ratio = topics.copy(), -compute_log_prior(state, transitions, prior)
    is_split = topics[first] == topics[second]
    second_topic = find_free_topic(topics) if is_split else topics[second]
    topics[second] = second_topic if is_split else topics[first]
    for other in range(len(topics)):
        if other in (first, second) or not (topics[other] == topics[first] or topics[other] == second_topic):
            continue
        first_affinity = (transitions[other, first] + transitions[first, other] + 0.5) ** 2
        second_affinity = (transitions[other, second] + transitions[second, other] + 0.5) ** 2
        probability = second_affinity / (first_affinity + second_affinity)
        follows_second = rng.random() < probability if is_split else topics[other] == second_topic
        log_probability = math.log(probability if follows_second else 1 - probability)
        log_ratio += -log_probability if is_split else log_probability
        topics[other] = second_topic if is_split and follows_second else topics[first]
    if not is_accepted(log_ratio + compute_log_prior(state, transitions, prior), rng):
        for component in range(len(topics)):
            topics[component] = previous_topics[component]
