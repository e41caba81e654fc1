"""Sums the word histograms of labelled image frames into topics."""

from collections import Counter, defaultdict

import numpy as np

from adrost_base.arrays import Floats, Ints
from modem.counts.normalize import normalize_rows
from modem.counts.topic import Topic

_PRIOR_FRAME_COUNT = 4  # a few frames say little about their dispersion, so it shrinks toward the dive's mean,
_TYPICAL_DISPERSION = 0.12  # which in turn shrinks toward this


class TopicStatistics:
    def __init__(self, vocabulary_size: int) -> None:
        self._counts: defaultdict[int, Ints] = defaultdict(lambda: np.zeros(vocabulary_size, np.int64))
        self._root_sums: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(vocabulary_size))
        self._frame_counts = Counter[int]()

    def add_frames(self, topic_id: int, histograms: Ints, roots: Floats) -> None:
        """`roots` are the square roots of the normalised `histograms`. Both are [frame, word], and may be empty."""
        self._counts[topic_id] += histograms.sum(axis=0, dtype=np.int64)
        self._root_sums[topic_id] += roots.sum(axis=0)
        self._frame_counts[topic_id] += len(histograms)

    def build_topics(self) -> dict[int, Topic]:
        distance_sums = {
            topic_id: max(
                self._frame_counts[topic_id] - float(self._root_sums[topic_id] @ np.sqrt(normalize_rows(counts))), 0
            )
            for topic_id, counts in self._counts.items()
        }
        degrees_of_freedom = {topic_id: max(self._frame_counts[topic_id] - 1, 0) for topic_id in self._counts}
        mean = (sum(distance_sums.values()) + 2 * _TYPICAL_DISPERSION) / (sum(degrees_of_freedom.values()) + 2)
        return {
            topic_id: Topic.from_counts(
                counts,
                (distance_sums[topic_id] + _PRIOR_FRAME_COUNT * mean)
                / (degrees_of_freedom[topic_id] + _PRIOR_FRAME_COUNT),
            )
            for topic_id, counts in self._counts.items()
        }
