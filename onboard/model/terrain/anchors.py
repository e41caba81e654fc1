"""Anchors: components whose prior comes from counts that are not resampled, which are peers' and retired frames'."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from adrost_base.arrays import Floats
from modem.counts.normalize import normalize_rows
from modem.counts.topic import Topic
from onboard.model.topic_ids import FleetPrior, TopicIdMap

_MAX_RETIRED_FRAMES = 100.0  # of weight; the active frames can still move a topic that has many retired ones
_MIN_PEER_FRAMES = 2.0
_ROOT_BIAS_FACTOR = 0.7
_TRACK_VARIANCE_FACTOR = 1.0
_SPARE_TOPIC_COUNT = 2  # not given to peers' topics, so that this vehicle can still find its own


@dataclass
class Anchor:
    fleet_id: int | None
    local_id: int | None  # None for a peers' topic that this vehicle has no frames of
    root: Floats  # the expected square root of a frame's word distribution
    weight: float  # in frames
    is_starting_topic: bool = False
    has_retired_frames: bool = False

    @property
    def precedence(self) -> tuple[float, float]:
        """Of several anchors in one topic, the lowest names it. Every vehicle then prefers the same fleet id."""
        return (
            math.inf if self.fleet_id is None else self.fleet_id,
            math.inf if self.local_id is None else self.local_id,
        )


def estimate_mean_root(topic: Topic) -> Floats:
    """Return the mean of the frames' root histograms, whose projection on the topic's own root is 1 - dispersion."""
    distribution = normalize_rows(topic.counts)
    # The square root of a mean overstates the mean of square roots, most of all for rare words.
    root = distribution / np.sqrt(
        distribution + _ROOT_BIAS_FACTOR * topic.header.dispersion / len(distribution) + 1e-12
    )
    return np.asarray(root * ((1 - topic.header.dispersion) / (root @ np.sqrt(distribution))))


class AnchorBuilder:
    def __init__(self, frame_tokens: int, max_peer_frames: float, max_topic_count: int) -> None:
        self._frame_tokens, self._max_peer_frames = frame_tokens, max_peer_frames
        self._max_topic_count = max_topic_count

    def build_anchors(
        self,
        id_map: TopicIdMap,
        fleet_prior: FleetPrior,
        retired_topics: Mapping[int, Topic],
        previous: list[Anchor],
        residual_correlation: float,
    ) -> list[Anchor]:
        """Return an anchor for each topic with retired or peers' counts, the starting model's first."""
        anchors = {
            local_id: Anchor(
                id_map.fleet_topic_ids.get(local_id),
                local_id,
                *self._weigh(topic, _MAX_RETIRED_FRAMES),
                has_retired_frames=True,
            )
            for local_id, topic in retired_topics.items()
        }
        anchored_ids = {anchor.local_id for anchor in previous}
        # Where several local topics are mapped to one fleet topic, its counts stay with the one that has them.
        readers = sorted(id_map.fleet_topic_ids, key=lambda local_id: (local_id in anchored_ids, -local_id))
        local_id_by_fleet_id = {id_map.fleet_topic_ids[local_id]: local_id for local_id in readers}
        unseen = []
        for fleet_id, topic in sorted(fleet_prior.peer_counts.items(), key=lambda item: -item[1].header.token_count):
            if topic.header.token_count < _MIN_PEER_FRAMES * self._frame_tokens or not topic.counts.any():
                continue
            root, weight = self._weigh(topic, self._max_peer_frames)
            if not weight:
                continue
            # Where ground varies slowly along this track, the same terrain on another track differs as well.
            weight = 1 / (1 / weight + _TRACK_VARIANCE_FACTOR * residual_correlation)
            local_id = local_id_by_fleet_id.get(fleet_id)
            anchor = Anchor(fleet_id, local_id, root, weight, fleet_id in fleet_prior.starting_ids)
            if local_id is None:
                unseen.append(anchor)
                continue
            if retired := anchors.get(local_id):
                anchor.weight, anchor.has_retired_frames = weight + retired.weight, True
                anchor.root = (weight * root + retired.weight * retired.root) / anchor.weight
            anchors[local_id] = anchor
        free_count = max(self._max_topic_count - _SPARE_TOPIC_COUNT - len(id_map.local_id_by_column), 0)
        return sorted([*anchors.values(), *unseen[:free_count]], key=lambda anchor: not anchor.is_starting_topic)

    def _weigh(self, topic: Topic, max_frames: float) -> tuple[Floats, float]:
        return estimate_mean_root(topic), min(topic.header.token_count / self._frame_tokens, max_frames)
