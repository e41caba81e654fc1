"""Runs the ROST sampler as image frames arrive, and turns its state into labels and counts."""

import numpy as np

from adrost_base.arrays import Floats, Ints
from modem.counts.normalize import normalize_rows
from modem.counts.topic import Topic
from modem.protocol.telemetry import UNKNOWN
from onboard.model.learner import FrameLabel, round_proportions
from onboard.model.rost.regroup import Regrouper
from onboard.model.rost.sampler import Rost
from onboard.model.settings import ModelSettings
from onboard.model.topic_ids import FleetPrior, TopicIdMap
from onboard.words.frame_words import FrameWords

_CONVERGED_SWEEP_COUNT = 50


class RostLearner:
    """Implements `Learner`. A topic's local id is its column, and it is never merged."""

    def __init__(
        self,
        settings: ModelSettings,
        vocabulary_size: int,
        frame_tokens: int,
        rng: np.random.Generator,
        id_map: TopicIdMap,
    ) -> None:
        self._settings, self._id_map = settings, id_map
        self._model = Rost(settings, vocabulary_size, frame_tokens, rng)
        self._regrouper = Regrouper(self._model) if settings.regroup else None
        self._frame_indices = np.zeros(settings.active_frames, np.int64)  # by row
        self._reported_topics = np.full(settings.active_frames, UNKNOWN, np.int64)
        self._retired_labels: list[FrameLabel] = []
        self._updates_since_input = 0
        while id_map.next_topic_id < settings.topics:
            id_map.open_topic()

    @property
    def added_frame_count(self) -> int:
        return self._model.added_frame_count

    @property
    def active_frame_count(self) -> int:
        return self._model.active_frame_count

    @property
    def is_converged(self) -> bool:
        return self._updates_since_input >= _CONVERGED_SWEEP_COUNT * self.active_frame_count * self._model.frame_tokens

    def _append_frame(self, frame_index: int, words: FrameWords, is_contiguous: bool, topics: Ints | None) -> int:
        row = self._model.add_frame(words, is_contiguous, topics)
        self._frame_indices[row], self._reported_topics[row], self._updates_since_input = frame_index, UNKNOWN, 0
        self._model.refine_rows(np.array([row, row]))
        return row

    def add_frame(self, frame_index: int, words: FrameWords, is_contiguous: bool) -> FrameLabel:
        if self.added_frame_count >= self._settings.active_frames:
            self._retired_labels += self._build_labels(np.array([self._model.next_row]))
        return self._build_labels(np.array([self._append_frame(frame_index, words, is_contiguous, None)]))[0]

    def restore_frame(self, label: FrameLabel, words: FrameWords, is_contiguous: bool) -> None:
        fractions = normalize_rows(np.array(list(label.topic_proportions.values())))
        topics = self._model.rng.choice(list(label.topic_proportions), len(words.ids), p=fractions)
        self._append_frame(label.frame_index, words, is_contiguous, topics)

    def get_retired_counts(self) -> Ints:
        return self._model.retired_counts

    def restore_retired_counts(self, counts: Ints) -> None:
        self._model.retired_counts[:] = self._model.tables.own_counts[:] = counts
        self._model.recompute_weights()

    def apply_fleet_prior(self, fleet_prior: FleetPrior) -> None:
        """Each fleet topic's counts guide the largest local topic that is mapped to it."""
        model, unused_topics = self._model, dict(fleet_prior.peer_counts)
        max_token_count = self._settings.others_frames * model.frame_tokens
        model.peer_counts[:], self._updates_since_input = 0, 0
        for column in np.argsort(-model.tables.own_counts.sum(axis=0), kind="stable").tolist():
            if topic := unused_topics.pop(self._id_map.fleet_topic_ids.get(column, -1), None):
                token_count = min(topic.header.token_count, max_token_count)
                model.peer_counts[:, column] = token_count * normalize_rows(topic.counts)
        model.recompute_weights()

    def refine_labels(self, token_budget: int) -> int:
        update_count = self._model.refine_rows(self._model.sample_rows(token_budget)) if self.added_frame_count else 0
        if self._regrouper:
            self._regrouper.regroup_if_due(update_count)
        self._updates_since_input += update_count
        return update_count

    def finalize_labels(self) -> None:
        self._model.refine_rows(self._model.get_active_rows())

    def _build_labels(self, rows: Ints) -> list[FrameLabel]:
        fractions = normalize_rows(self._model.count_tokens_by_topic(rows))
        topic_ids = list(range(fractions.shape[1]))
        return [
            FrameLabel(frame_index, int(row.argmax()), round_proportions(topic_ids, row.tolist()))
            for frame_index, row in zip(self._frame_indices[rows].tolist(), fractions, strict=True)
        ]

    def _get_commonest_topics(self) -> Ints:
        return np.asarray(self._model.count_tokens_by_topic(np.arange(self.active_frame_count)).argmax(axis=1))

    def collect_changed_labels(self, include_unchanged: bool) -> list[FrameLabel]:
        topics = self._get_commonest_topics()
        rows = np.flatnonzero((topics != self._reported_topics[: len(topics)]) | include_unchanged)
        self._reported_topics[: len(topics)] = topics
        labels, self._retired_labels = self._retired_labels + self._build_labels(rows), []
        return labels

    def get_reference_topics(self) -> list[Topic]:
        weights = self._model.tables.weights.T[: self._settings.topics]
        return [Topic.from_counts(row) for row in weights]

    def get_frame_roots(self) -> Floats | None:
        return None

    def find_typical_frames(self, local_topic_ids: set[int]) -> list[int]:
        corpus, topics, log_phi = self._model.corpus, self._get_commonest_topics(), np.log(self._model.compute_phi())
        frame_indices = []
        for topic in sorted(local_topic_ids):
            if len(rows := np.flatnonzero(topics == topic)[-64:]) >= 4:
                fits = [log_phi[topic, corpus.words[row, : corpus.cell_offsets[row, -1]]].mean() for row in rows]
                # The very best fit tends to be the frame with least detail.
                frame_indices.append(int(self._frame_indices[rows[np.argsort(fits)[len(fits) * 3 // 4]]]))
        return frame_indices

    def get_own_topics(self) -> dict[int, Topic]:
        counts = self._model.tables.own_counts.T[: self._settings.topics].astype(np.int64, order="C")
        return {topic: Topic.from_counts(row) for topic, row in enumerate(counts)}

    def compute_phi(self) -> dict[int, Floats]:
        return dict(enumerate(self._model.compute_phi()[: self._settings.topics]))

    def warm_up_kernels(self) -> None:
        if self._regrouper:
            self._regrouper.regroup_if_due(2**62)
