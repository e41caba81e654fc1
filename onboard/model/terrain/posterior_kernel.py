"""The factors of the terrain model's posterior, and the sufficient statistics that they need."""

import math

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel, reassociating_kernel
from onboard.model.terrain.hmm_kernel import compute_draw_probabilities
from onboard.model.terrain.state import ChainState, Hyperparameters, Track


@kernel
def count_transitions(state: ChainState, track: Track) -> Array:
    """Return counts as [previous component, component]. The extra last row counts frames without a predecessor."""
    component_count = len(state.weights)
    transitions = np.zeros((component_count + 1, component_count))
    for frame in range(len(state.assignments)):
        previous = state.assignments[frame - 1] if frame and track.is_contiguous[frame] else component_count
        transitions[previous, state.assignments[frame]] += 1
    return transitions


@kernel
def sum_features(state: ChainState, track: Track, prior: Hyperparameters) -> tuple[Array, Array]:
    """Return the natural parameters of each mean's conjugate posterior: the sums and the precisions."""
    sums, precisions = np.zeros(state.means.shape), np.ones(len(state.weights))
    for anchor in range(len(prior.anchor_weights)):
        precisions[anchor] += prior.anchor_weights[anchor]
        for dimension in range(sums.shape[1]):
            sums[anchor, dimension] = prior.anchor_sums[anchor, dimension]
    for frame in range(len(state.assignments)):
        component = state.assignments[frame]
        precisions[component] += 1
        for dimension in range(sums.shape[1]):
            sums[component, dimension] += track.features[frame, dimension]
    return sums, precisions


@kernel
def compute_log_evidence(sums: Array, precisions: Array) -> float:
    """The features' log likelihood with the means integrated out, less terms that no move changes."""
    log_evidence = 0.0
    for component in range(len(precisions)):
        log_evidence -= 0.5 * sums.shape[1] * math.log(precisions[component])
        for dimension in range(sums.shape[1]):
            log_evidence += 0.5 * sums[component, dimension] ** 2 / precisions[component]
    return log_evidence


@kernel
def draw_mean(means: Array, component: int, sums: Array, precisions: Array, rng: np.random.Generator) -> None:
    """Replace `means[component]` with a draw from its conjugate posterior."""
    deviation = 1 / math.sqrt(precisions[component])
    for dimension in range(means.shape[1]):
        means[component, dimension] = deviation * (deviation * sums[component, dimension] + rng.standard_normal())


@kernel
def _compute_path_log_probability(state: ChainState, transitions: Array) -> float:
    overall, within_topic = compute_draw_probabilities(state.weights, state.topics)
    keep, redraw_within_topic, redraw = state.persistence[0], state.persistence[1], state.persistence[2]
    log_probability = 0.0
    for component in range(len(overall)):
        from_same_topic = from_other_topics = 0.0
        for previous in range(len(overall)):
            if state.topics[previous] != state.topics[component]:
                from_other_topics += transitions[previous, component]
            elif previous != component:
                from_same_topic += transitions[previous, component]
        entry_probability = redraw_within_topic * within_topic[component] + redraw * overall[component]
        log_probability += (
            transitions[component, component] * math.log(keep + entry_probability)
            + from_same_topic * math.log(entry_probability)
            + from_other_topics * math.log(redraw)
            + (from_other_topics + transitions[-1, component]) * math.log(overall[component])
        )
    return log_probability


@reassociating_kernel
def _compute_topic_log_prior(state: ChainState, prior: Hyperparameters) -> float:
    """Penalise each topic, and the minimum spanning tree of its components' means (Prim's algorithm)."""
    component_count, frames_per_weight = len(state.weights), len(state.assignments) / state.weights.sum()
    inverse_attractions, link_costs = np.empty(component_count), np.empty(component_count)
    for component in range(component_count):
        frame_count = frames_per_weight * state.weights[component]
        if component < len(prior.anchor_weights):
            frame_count += prior.anchor_weights[component]
        inverse_attractions[component] = 1 / (prior.cohesion + prior.cohesion_per_frame * frame_count)
        link_costs[component] = math.inf  # to the tree so far, and negative once the component is in a tree
    log_prior, topic_count = 0.0, 0
    for root in range(component_count):
        topic_count += link_costs[root] >= 0
        newest = root if link_costs[root] >= 0 else -1
        while newest >= 0:
            link_costs[newest], cheapest = -1.0, -1
            for other in range(root + 1, component_count):
                if state.topics[other] == state.topics[root] and link_costs[other] >= 0:
                    if other < prior.distinct_anchor_count:
                        return -math.inf
                    squared_distance = 0.0
                    for dimension in range(state.means.shape[1]):
                        squared_distance += (state.means[newest, dimension] - state.means[other, dimension]) ** 2
                    cost = 0.5 * squared_distance * max(1.0, squared_distance / prior.max_cheap_distance)
                    cost /= inverse_attractions[newest] + inverse_attractions[other]
                    link_costs[other] = min(link_costs[other], cost)
                    cheapest = other if cheapest < 0 or link_costs[other] < link_costs[cheapest] else cheapest
            log_prior -= link_costs[cheapest] if cheapest >= 0 else 0.0
            newest = cheapest
    return log_prior + topic_count * prior.topic_log_prior if topic_count <= prior.max_topic_count else -math.inf


@kernel
def compute_log_prior(state: ChainState, transitions: Array, prior: Hyperparameters) -> float:
    """The log density of `state` before the features are seen, without the Gaussian prior of each mean."""
    return float(
        _compute_path_log_probability(state, transitions)
        + _compute_topic_log_prior(state, prior)
        + len(state.weights) * prior.component_log_prior
        - state.weights.sum()
    )


@kernel
def is_accepted(log_ratio: float, rng: np.random.Generator) -> bool:
    """The Metropolis-Hastings test. A NaN ratio is rejected."""
    return log_ratio >= 0 or rng.random() < math.exp(log_ratio)


@kernel
def compute_partner_probabilities(means: Array, component: int, first_candidate: int) -> Array:
    """A proposal over the other components from `first_candidate` on, which favours those near `component`."""
    probabilities, total = np.zeros(len(means)), 1e-300
    for other in range(first_candidate, len(means)):
        if other != component:
            squared_distance = 1.0
            for dimension in range(means.shape[1]):
                squared_distance += (means[component, dimension] - means[other, dimension]) ** 2
            probabilities[other] = 1 / squared_distance**2
            total += probabilities[other]
    for other in range(len(means)):
        probabilities[other] /= total
    return probabilities


@kernel
def count_members(labels: Array, label: int) -> int:
    member_count = 0
    for index in range(len(labels)):
        member_count += labels[index] == label
    return member_count


@kernel
def find_free_topic(topics: Array) -> int:
    """Return the lowest label that no component has."""
    topic = 0
    while count_members(topics, topic):
        topic += 1
    return topic
