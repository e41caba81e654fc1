"""Reversible-jump moves that split a component in two or merge two: how the number of components changes.

A split chooses a parent component and a seed frame of it. A few rounds of expectation-maximisation from the seed fit
a two-state model to the parent's frames, and the child's frames are drawn from that model. A merge repeats the fit in
order to compute the probability of the reverse split (Jain and Neal's restricted proposal). A split without a seed
adds an empty child, and is the reverse of removing one.
"""

import math

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel
from onboard.model.terrain.hmm_kernel import (
    compute_draw_probabilities,
    compute_likelihoods,
    compute_marginals,
    draw_index,
    filter_forward,
    sample_backward,
)
from onboard.model.terrain.posterior_kernel import (
    compute_log_evidence,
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

_EMPTY_SPLIT_PROBABILITY = 0.02
_CHILD_SIDE = 1
_PROPOSAL_COUNT = 4
_FIT_ROUNDS = 5
_SEED_WINDOW_FRAMES = 4  # on each side of the seed; averaging finds a terrain that persists but differs only slightly


@kernel
def run_split_merge(state: ChainState, track: Track, prior: Hyperparameters, rng: np.random.Generator) -> ChainState:
    """Return the state after a few proposals."""
    log_posterior = _compute_log_posterior(state, track, prior)
    for _ in range(_PROPOSAL_COUNT):
        parent = int(rng.random() * len(state.weights))
        is_split = rng.random() < 0.5
        proposal, log_ratio = (
            _propose_split(state, track, prior, parent, rng)
            if is_split
            else _propose_merge(state, track, prior, parent, rng)
        )
        if log_ratio > -math.inf:
            proposed_log_posterior = _compute_log_posterior(proposal, track, prior)
            if is_accepted(proposed_log_posterior - log_posterior + log_ratio, rng):
                state, log_posterior = proposal, proposed_log_posterior
    return state


@kernel
def _compute_log_posterior(state: ChainState, track: Track, prior: Hyperparameters) -> float:
    """The posterior divided by the conjugate posterior of the means, from which these moves propose them."""
    sums, precisions = sum_features(state, track, prior)
    return compute_log_evidence(sums, precisions) + compute_log_prior(state, count_transitions(state, track), prior)


@kernel
def _propose_split(
    state: ChainState, track: Track, prior: Hyperparameters, parent: int, rng: np.random.Generator
) -> tuple[ChainState, float]:
    """Return the proposal and the log of its Hastings ratio and Jacobian."""
    child, frames = len(state.weights), _find_frames(state.assignments, parent)
    is_empty = rng.random() < _EMPTY_SPLIT_PROBABILITY
    if child >= prior.max_component_count or not (is_empty or len(frames)):
        return state, -math.inf
    seed, is_new_topic = -1 if is_empty else int(rng.random() * len(frames)), rng.random() < 0.5
    sides = np.full(len(frames), 0 if is_empty else -1)
    fraction, log_density = _sample_split(state, track, prior, parent, frames, seed, is_new_topic, sides, -1.0, rng)
    if not (is_empty or sides[seed]):  # a merge draws its seed from the child's frames
        return state, -math.inf
    proposal = _copy_state(state, child + 1, child + 1)
    for index in range(len(frames)):
        proposal.assignments[frames[index]] = child if sides[index] else parent
    proposal.weights[child] = fraction * state.weights[parent]
    proposal.weights[parent] -= proposal.weights[child]
    proposal.topics[child] = find_free_topic(state.topics) if is_new_topic else state.topics[parent]
    sums, precisions = sum_features(proposal, track, prior)
    draw_mean(proposal.means, parent, sums, precisions, rng)
    draw_mean(proposal.means, child, sums, precisions, rng)
    return proposal, _compute_split_log_ratio(proposal, prior, parent, child, sides, log_density)


@kernel
def _propose_merge(
    state: ChainState, track: Track, prior: Hyperparameters, parent: int, rng: np.random.Generator
) -> tuple[ChainState, float]:
    """Return the proposal and the log of its Hastings ratio and Jacobian. An anchor is never the child."""
    partner_probabilities = compute_partner_probabilities(state.means, parent, len(prior.anchor_weights))
    child = draw_index(partner_probabilities, rng.random())
    is_new_topic = state.topics[child] != state.topics[parent]
    if not partner_probabilities[child] or (is_new_topic and count_members(state.topics, state.topics[child]) > 1):
        return state, -math.inf
    proposal, merged = _copy_state(state, len(state.weights) - 1, child), parent - (parent > child)
    proposal.weights[merged] += state.weights[child]
    for frame in range(len(state.assignments)):
        if state.assignments[frame] == child:
            proposal.assignments[frame] = merged
    sums, precisions = sum_features(proposal, track, prior)
    draw_mean(proposal.means, merged, sums, precisions, rng)
    frames = _find_frames(proposal.assignments, merged)
    sides = np.full(len(frames), 0)
    for index in range(len(frames)):
        sides[index] = state.assignments[frames[index]] == child
    child_indices = _find_frames(sides, _CHILD_SIDE)
    seed = child_indices[int(rng.random() * len(child_indices))] if len(child_indices) else -1
    fraction = state.weights[child] / proposal.weights[merged]
    _, log_density = _sample_split(proposal, track, prior, merged, frames, seed, is_new_topic, sides, fraction, rng)
    return proposal, -_compute_split_log_ratio(state, prior, parent, child, sides, log_density)


@kernel
def _compute_split_log_ratio(
    split_state: ChainState, prior: Hyperparameters, parent: int, child: int, sides: Array, log_density: float
) -> float:
    """The log of the Jacobian times P(propose the merge) / P(propose the split)."""
    component_count, child_frame_count = len(split_state.weights), count_members(sides, _CHILD_SIDE)
    merge_probability = compute_partner_probabilities(split_state.means, parent, len(prior.anchor_weights))[child]
    merge_probability /= component_count * max(child_frame_count, 1)
    split_probability = (1 - _EMPTY_SPLIT_PROBABILITY) / len(sides) if child_frame_count else _EMPTY_SPLIT_PROBABILITY
    split_probability /= 2 * (component_count - 1)  # the choice of the child's topic, and of the parent
    jacobian = split_state.weights[parent] + split_state.weights[child]
    return math.log(jacobian * merge_probability / split_probability) - log_density


@kernel
def _sample_split(
    state: ChainState,
    track: Track,
    prior: Hyperparameters,
    parent: int,
    frames: Array,
    seed: int,
    is_new_topic: bool,
    sides: Array,
    fraction: float,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Draw the child's `fraction` of the weight and each frame's side (1 for the child), where they are negative.

    Return the fraction and the log density of both. `seed` indexes `frames`, and is negative for an empty child.
    """
    overall, within_topic = compute_draw_probabilities(state.weights, state.topics)
    redraw = state.persistence[2] * overall[parent] + state.persistence[1] * within_topic[parent] * (not is_new_topic)
    keep = state.persistence[0] + state.persistence[1] * within_topic[parent] * is_new_topic
    persistence = np.zeros(3)
    persistence[0], persistence[2] = keep / (keep + redraw), redraw / (keep + redraw)
    log_density, child_probability = 0.0, 0.02
    if seed >= 0:
        subset = _select_frames(track, frames)
        weights, topics = np.ones(2), np.arange(2)
        likelihoods = _fit_split(subset, prior, parent, seed, weights, persistence, rng)
        filtered = filter_forward(likelihoods, subset.is_contiguous, weights, topics, persistence)
        log_density = sample_backward(filtered, subset.is_contiguous, weights, topics, persistence, sides, rng)
        child_probability = weights[1] / (weights[0] + weights[1])
    # A logistic proposal for the log odds, about as wide as their posterior.
    draw_count = 1 + len(frames) * persistence[2]
    scale = 0.7 / math.sqrt(0.3 + draw_count * child_probability * (1 - child_probability))
    centre = math.log(child_probability / (1 - child_probability))
    if fraction < 0:
        uniform = rng.random()
        fraction = 1 / (1 + math.exp(-centre - scale * math.log(uniform / (1 - uniform))))
    deviation = abs(math.log(fraction / (1 - fraction)) - centre) / scale
    log_density -= deviation + 2 * math.log1p(math.exp(-deviation)) + math.log(scale * fraction * (1 - fraction))
    return fraction, log_density


@kernel
def _fit_split(
    subset: Track,
    prior: Hyperparameters,
    parent: int,
    seed: int,
    weights: Array,
    persistence: Array,
    rng: np.random.Generator,
) -> Array:
    """Fit the two `weights` and means by expectation-maximisation, and return the frames' likelihoods under them."""
    frame_count, dimension_count = subset.features.shape
    responsibilities, window = np.zeros((frame_count, 2)), _SEED_WINDOW_FRAMES * (rng.random() < 0.5)
    for index in range(frame_count):
        responsibilities[index, 0], responsibilities[index, 1] = 1.0, abs(index - seed) <= window
    likelihoods, topics = responsibilities, np.arange(2)
    for round_index in range(_FIT_ROUNDS):
        if round_index:
            responsibilities = compute_marginals(likelihoods, subset.is_contiguous, weights, topics, persistence)
        means, precisions = np.zeros((2, dimension_count)), np.ones(2)
        for side in range(2):
            for index in range(frame_count):
                responsibility = responsibilities[index, side]
                precisions[side] += responsibility
                for dimension in range(dimension_count):
                    means[side, dimension] += responsibility * subset.features[index, dimension]
            weights[side] = precisions[side] if round_index else 1.0
        is_anchor = parent < len(prior.anchor_weights)
        precisions[0] += prior.anchor_weights[parent] if is_anchor else 0.0
        for dimension in range(dimension_count):
            means[0, dimension] += prior.anchor_sums[parent, dimension] if is_anchor else 0.0
            means[0, dimension] /= precisions[0]
            # In the first round the child shrinks toward the parent, since its few frames are mostly noise.
            means[1, dimension] += 0.0 if round_index else means[0, dimension]
            means[1, dimension] /= precisions[1]
        likelihoods = compute_likelihoods(subset.features, means)
    return likelihoods


@kernel
def _find_frames(assignments: Array, component: int) -> Array:
    frames, frame_count = np.full(len(assignments), 0), 0
    for frame in range(len(assignments)):
        frames[frame_count] = frame
        frame_count += assignments[frame] == component
    return frames[:frame_count]


@kernel
def _select_frames(track: Track, frames: Array) -> Track:
    features, is_contiguous = np.zeros((len(frames), track.features.shape[1])), np.zeros(len(frames), np.bool_)
    for index in range(len(frames)):
        is_contiguous[index] = (
            index > 0 and frames[index - 1] == frames[index] - 1 and track.is_contiguous[frames[index]]
        )
        for dimension in range(features.shape[1]):
            features[index, dimension] = track.features[frames[index], dimension]
    return Track(features, is_contiguous)


@kernel
def _copy_state(state: ChainState, component_count: int, omitted: int) -> ChainState:
    """Return a copy with room for `component_count` components, without component `omitted`."""
    assignments, means = state.assignments.copy(), np.zeros((component_count, state.means.shape[1]))
    weights, topics = np.zeros(component_count), np.full(component_count, 0)
    for frame in range(len(assignments)):
        assignments[frame] -= assignments[frame] > omitted
    for source in range(len(state.weights)):
        if source != omitted:
            target = source - (source > omitted)
            weights[target], topics[target] = state.weights[source], state.topics[source]
            for dimension in range(means.shape[1]):
                means[target, dimension] = state.means[source, dimension]
    free_topic = find_free_topic(topics)
    for component in range(component_count):
        if topics[component] == component_count:  # labels stay below the number of components
            topics[component] = free_topic
    return ChainState(assignments, means, weights, topics, state.persistence)
