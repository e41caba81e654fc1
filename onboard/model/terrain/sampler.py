"""Holds the terrain model's Markov chain while frames arrive and retire, and while its anchors change."""

import numpy as np

from adrost_base.arrays import Floats
from onboard.model.settings import ModelSettings
from onboard.model.terrain import chain_kernel, hmm_kernel, posterior_kernel
from onboard.model.terrain.anchors import Anchor
from onboard.model.terrain.embedding import Embedding, EmbeddingFitter
from onboard.model.terrain.state import ChainState, Hyperparameters, Track

# See `Hyperparameters`. The topic prior is positive, so components share a topic only where the track says so.
_COMPONENT_LOG_PRIOR, _TOPIC_LOG_PRIOR = -4.0, 5.0
_COHESION, _COHESION_PER_FRAME, _MAX_CHEAP_DISTANCE = 0.5, 0.02, 35.0
_MAX_FREE_COMPONENTS = 40  # besides the anchors
_REFIT_GROWTH = 0.1  # the embedding is refitted when this fraction of the frames is new,
_REFIT_ITERATIONS = 100  # or after this many iterations


class TerrainSampler:
    def __init__(self, settings: ModelSettings, channel_sizes: tuple[int, ...], rng: np.random.Generator) -> None:
        self._max_topic_count, self._rng = settings.topics, rng
        self._embedding_fitter = EmbeddingFitter(channel_sizes, settings.resolution)
        self._embedding = Embedding.create_empty(sum(channel_sizes))
        vocabulary_size, dimension_count = self._embedding.projection.shape
        self._roots = np.zeros((settings.active_frames, vocabulary_size), np.float32)
        self._is_contiguous = np.zeros(settings.active_frames, np.bool_)
        self._features = np.zeros((settings.active_frames, dimension_count))
        self._frames_since_fit, self._iterations_since_fit = 0, _REFIT_ITERATIONS
        self.anchors: list[Anchor] = []
        self.state = ChainState(
            np.zeros(0, np.int64), np.zeros((1, dimension_count)), np.ones(1), np.zeros(1, np.int64), np.full(3, 1 / 3)
        )
        self._prior = self._build_prior()

    @property
    def frame_count(self) -> int:
        return len(self.state.assignments)

    @property
    def roots(self) -> Floats:
        """The square roots of the active frames' word distributions."""
        return self._roots[: self.frame_count]

    @property
    def residual_correlation(self) -> float:
        return self._embedding.residual_correlation

    @property
    def track(self) -> Track:
        return Track(self._features[: self.frame_count], self._is_contiguous[: self.frame_count])

    def _stack_anchors(self) -> tuple[Floats, Floats]:
        roots = np.array([anchor.root for anchor in self.anchors], np.float32).reshape(-1, self._roots.shape[1])
        return roots, np.array([anchor.weight for anchor in self.anchors], np.float64)

    def _build_prior(self) -> Hyperparameters:
        roots, weights = self._stack_anchors()
        return Hyperparameters(
            anchor_sums=self._embedding.embed_roots(roots) * (1 + weights[:, None]),
            anchor_weights=weights,
            distinct_anchor_count=sum(anchor.is_starting_topic for anchor in self.anchors),
            component_log_prior=_COMPONENT_LOG_PRIOR,
            topic_log_prior=_TOPIC_LOG_PRIOR,
            cohesion=_COHESION,
            cohesion_per_frame=_COHESION_PER_FRAME,
            max_cheap_distance=_MAX_CHEAP_DISTANCE,
            max_component_count=len(weights) + _MAX_FREE_COMPONENTS,
            max_topic_count=max(self._max_topic_count, len(set(self.state.topics.tolist()))),
        )

    def estimate_means(self) -> Floats:
        """Return the expected mean of each component, given the assignments."""
        sums, precisions = posterior_kernel.sum_features(self.state, self.track, self._prior)
        return np.asarray(sums / precisions[:, None])

    def refit_embedding_if_due(self) -> None:
        is_due = self._frames_since_fit > _REFIT_GROWTH * self.frame_count
        if self.frame_count and (is_due or self._iterations_since_fit >= _REFIT_ITERATIONS):
            self._frames_since_fit = self._iterations_since_fit = 0
            track = self.track
            self._embedding = self._embedding_fitter.fit_embedding(
                self.roots, track.is_contiguous, self.state.assignments, *self._stack_anchors()
            )
            track.features[:] = self._embedding.embed_roots(self.roots)
            self._prior = self._build_prior()
            self.state.means[:] = self.estimate_means()

    def append_frame(self, root: Floats, is_contiguous: bool, component: int | None = None) -> None:
        """With no `component`, the frame starts in its likeliest one."""
        row, state = self.frame_count, self.state
        self._roots[row], self._is_contiguous[row] = root, is_contiguous and row > 0
        self._features[row] = self._embedding.embed_roots(root)
        self._frames_since_fit += 1
        self.state = state._replace(assignments=np.append(state.assignments, component or 0))
        if component is None:
            self.state.assignments[row] = self.compute_marginals(max(row - 1, 0), state.means)[-1].argmax()

    def retire_frames(self, retired_count: int) -> None:
        """Drop the oldest frames."""
        for array in (self._roots, self._is_contiguous, self._features):
            array[:-retired_count] = array[retired_count:]
        self.state = self.state._replace(assignments=self.state.assignments[retired_count:].copy())

    def set_anchors(self, anchors: list[Anchor], sources: list[int | None]) -> None:
        """Replace the anchors. Each takes over its component in `sources`, or with None starts as an empty topic."""
        state, component_count = self.state, len(self.state.weights)
        free_components = sorted(set(state.assignments.tolist()).difference(sources))
        order = [*sources, *free_components] or [0]
        weights, topics, new_indices = np.zeros(len(order)), list[int](), np.zeros(component_count, np.int64)
        starting_topic_count = sum(anchor.is_starting_topic for anchor in anchors)
        for index, source in enumerate(order):
            unused_topic = component_count + index
            if source is None:
                weights[index], topic = state.weights.sum() / (10 + self.frame_count), unused_topic
            else:
                weights[index], topic, new_indices[source] = state.weights[source], int(state.topics[source]), index
            topics.append(unused_topic if index < starting_topic_count and topic in topics else topic)
        means, topic_labels = np.zeros((len(order), state.means.shape[1])), np.unique(topics, return_inverse=True)[1]
        self.state = ChainState(new_indices[state.assignments], means, weights, topic_labels, state.persistence)
        self.anchors = anchors
        self._prior = self._build_prior()
        means[:] = self.estimate_means()
        if None in sources:  # the principal axes may not span the new anchors
            self._iterations_since_fit = _REFIT_ITERATIONS

    def add_component(self) -> int:
        """Add an empty component in a topic of its own, and return its index."""
        state = self.state
        self.state = state._replace(
            means=np.vstack([state.means, state.means[:1]]),
            weights=np.append(state.weights, 1.0),
            topics=np.append(state.topics, posterior_kernel.find_free_topic(state.topics)),
        )
        return len(state.weights)

    def run_iterations(self, iteration_count: int) -> None:
        for completed_count in range(0, iteration_count, _REFIT_ITERATIONS):
            self.refit_embedding_if_due()
            batch_count = min(iteration_count - completed_count, _REFIT_ITERATIONS)
            self._iterations_since_fit += batch_count
            self.state = chain_kernel.run_chain(self.state, self.track, self._prior, batch_count, self._rng)

    def compute_marginals(self, first_frame: int, means: Floats, likelihood_exponent: float = 1.0) -> Floats:
        """Return P(component) as [frame, component] for the frames from `first_frame` on."""
        state, (features, is_contiguous) = self.state, self.track
        scale = likelihood_exponent**0.5
        likelihoods = hmm_kernel.compute_likelihoods(scale * features[first_frame:], scale * means)
        return hmm_kernel.compute_marginals(
            likelihoods, is_contiguous[first_frame:], state.weights, state.topics, state.persistence
        )
