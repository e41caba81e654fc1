"""Forward-backward recursions of the sticky hidden Markov model, in O(components) per frame."""

import math

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel, reassociating_kernel

_MIN_LOG_LIKELIHOOD = -60.0  # relative to a frame's best component; avoids underflow, and most calls to exp


@reassociating_kernel
def compute_likelihoods(features: Array, means: Array) -> Array:
    """Return each frame's likelihood under each unit Gaussian as [frame, component], scaled to a maximum of 1."""
    likelihoods = np.empty((len(features), len(means)))
    floor = math.exp(_MIN_LOG_LIKELIHOOD)
    for frame in range(len(features)):
        best = -math.inf
        for component in range(len(means)):
            squared_distance = 0.0
            for dimension in range(features.shape[1]):
                squared_distance += (features[frame, dimension] - means[component, dimension]) ** 2
            likelihoods[frame, component] = -0.5 * squared_distance
            best = max(best, -0.5 * squared_distance)
        for component in range(len(means)):
            relative = likelihoods[frame, component] - best
            likelihoods[frame, component] = math.exp(relative) if relative > _MIN_LOG_LIKELIHOOD else floor
    return likelihoods


@kernel
def compute_draw_probabilities(weights: Array, topics: Array) -> tuple[Array, Array]:
    """Return each component's probability in a draw from all components, and in a draw within its topic."""
    topic_weights, total = np.zeros(len(weights)), 0.0
    for component in range(len(weights)):
        topic_weights[topics[component]] += weights[component]
        total += weights[component]
    overall, within_topic = np.empty(len(weights)), np.empty(len(weights))
    for component in range(len(weights)):
        overall[component] = weights[component] / total
        within_topic[component] = weights[component] / topic_weights[topics[component]]
    return overall, within_topic


@kernel
def filter_forward(
    likelihoods: Array, is_contiguous: Array, weights: Array, topics: Array, persistence: Array
) -> Array:
    """Return P(component | the frames up to this one) as [frame, component]."""
    overall, within_topic = compute_draw_probabilities(weights, topics)
    filtered, topic_mass = np.empty_like(likelihoods), np.zeros(len(weights))
    for frame in range(len(likelihoods)):
        total = 0.0
        for component in range(len(weights)):
            prior = overall[component]
            if frame and is_contiguous[frame]:
                prior = (
                    persistence[0] * filtered[frame - 1, component]
                    + persistence[1] * within_topic[component] * topic_mass[topics[component]]
                    + persistence[2] * prior
                )
            filtered[frame, component] = prior * likelihoods[frame, component]
            total += filtered[frame, component]
        for topic in range(len(weights)):
            topic_mass[topic] = 0.0
        scale = 1 / total
        for component in range(len(weights)):
            filtered[frame, component] *= scale
            topic_mass[topics[component]] += filtered[frame, component]
    return filtered


@kernel
def sample_backward(
    filtered: Array,
    is_contiguous: Array,
    weights: Array,
    topics: Array,
    persistence: Array,
    path: Array,
    rng: np.random.Generator,
) -> float:
    """Draw the negative entries of `path` from the posterior, and return the log probability of the whole path."""
    overall, within_topic = compute_draw_probabilities(weights, topics)
    masses, log_probability = np.empty(len(weights)), 0.0
    for frame in range(len(path) - 1, -1, -1):
        following = path[frame + 1] if frame + 1 < len(path) and is_contiguous[frame + 1] else -1
        total = 0.0
        for component in range(len(weights)):
            masses[component] = filtered[frame, component]
            if following >= 0:
                masses[component] *= (
                    persistence[0] * (component == following)
                    + persistence[1] * within_topic[following] * (topics[component] == topics[following])
                    + persistence[2] * overall[following]
                )
            total += masses[component]
        if path[frame] < 0:
            path[frame] = draw_index(masses, rng.random() * total)
        log_probability += math.log(masses[path[frame]] / total)
    return log_probability


@kernel
def draw_index(masses: Array, threshold: float) -> int:
    """Return the first index at which the cumulative sum of `masses` passes `threshold`."""
    for index in range(len(masses) - 1):
        threshold -= masses[index]
        if threshold < 0:
            return index
    return len(masses) - 1


@kernel
def compute_marginals(
    likelihoods: Array, is_contiguous: Array, weights: Array, topics: Array, persistence: Array
) -> Array:
    """Return P(component | all frames) as [frame, component]."""
    overall, within_topic = compute_draw_probabilities(weights, topics)
    marginals = filter_forward(likelihoods, is_contiguous, weights, topics, persistence)
    backward, topic_mass = np.ones(len(weights)), np.zeros(len(weights))
    for frame in range(len(likelihoods) - 1, -1, -1):
        total = overall_mass = 0.0
        for component in range(len(weights)):
            topic_mass[component] = 0.0
        for component in range(len(weights)):
            marginals[frame, component] *= backward[component]
            total += marginals[frame, component]
            backward[component] *= likelihoods[frame, component]
            overall_mass += overall[component] * backward[component]
            topic_mass[topics[component]] += within_topic[component] * backward[component]
        for component in range(len(weights)):
            marginals[frame, component] /= total
            persisting = persistence[0] * backward[component] + persistence[1] * topic_mass[topics[component]]
            backward[component] = persisting / overall_mass + persistence[2] if is_contiguous[frame] else 1.0
    return marginals
