"""Keeps local topic ids on their terrains, while the sampler's topics split, merge and change their labels."""

import numpy as np

from adrost_base.arrays import Ints
from modem.protocol.telemetry import UNKNOWN
from onboard.model.terrain.anchors import Anchor
from onboard.model.terrain.state import ChainState
from onboard.model.topic_ids import TopicIdMap

# Of a topic's frames. Nothing ties an anchor with fewer to its topic, so the sampler moves it in and out at random.
_MIN_ANCHOR_FRACTION = 0.2


def _find_naming_anchors(state: ChainState, anchors: list[Anchor]) -> dict[int, Anchor]:
    """Return the anchor that identifies each topic, for those that have one."""
    component_frame_counts = np.bincount(state.assignments, minlength=len(state.topics))
    topic_frame_counts = np.bincount(state.topics, component_frame_counts)
    naming_anchors: dict[int, Anchor] = {}
    for component, anchor in sorted(enumerate(anchors), key=lambda pair: pair[1].precedence):
        topic = int(state.topics[component])
        is_used = component_frame_counts[component] >= _MIN_ANCHOR_FRACTION * topic_frame_counts[topic]
        if is_used or anchor.has_retired_frames:
            naming_anchors.setdefault(topic, anchor)
    return naming_anchors


def assign_local_ids(state: ChainState, anchors: list[Anchor], previous_ids: Ints, id_map: TopicIdMap) -> Ints:
    """Return each component's local topic id, or UNKNOWN in a topic that has never had a frame.

    `previous_ids` has each frame's id as of the previous call. An id with an anchor stays with that anchor. Any other
    follows most of its frames, and is merged if another id has a better claim to their topic. Updates `id_map`, and
    the `local_id` of an anchor that gains its first frames.
    """
    frame_topics, topic_count, fleet_ids = state.topics[state.assignments], len(state.topics), id_map.fleet_topic_ids
    naming_anchors, anchored_ids = _find_naming_anchors(state, anchors), {anchor.local_id for anchor in anchors}
    ids = {topic: anchor.local_id for topic, anchor in naming_anchors.items() if anchor.local_id is not None}
    inherited_fleet_ids, merged_topics = dict[int, int](), dict[int, int]()
    overlaps = {i: np.bincount(frame_topics[previous_ids == i], minlength=topic_count) for i in id_map.open_ids}
    for local_id, overlap in sorted(overlaps.items(), key=lambda item: -item[1].max()):
        topic = int(overlap.argmax()) if overlap.any() else None
        if local_id in anchored_ids:
            # Frames that leave their anchor keep its fleet id, until the station finds that they are too far from it.
            if topic is not None and local_id in fleet_ids:
                inherited_fleet_ids.setdefault(topic, fleet_ids[local_id])
        elif topic is None:
            merged_topics[local_id] = int(frame_topics[-1])
        elif topic not in ids or (
            ids[topic] in anchored_ids and fleet_ids.get(local_id, -1) == fleet_ids.get(ids[topic])
        ):
            ids[topic] = local_id
        else:
            merged_topics[local_id] = topic
    for topic in sorted(set(frame_topics.tolist()) - ids.keys()):
        ids[topic] = id_map.open_topic() if id_map.has_free_id else id_map.resolve_alias(0)
        if topic in inherited_fleet_ids:
            id_map.apply_mapping(ids[topic], inherited_fleet_ids[topic])
    for local_id, topic in merged_topics.items():
        if ids[topic] != local_id:
            id_map.merge_topic(local_id, ids[topic])
    for topic, anchor in naming_anchors.items():
        if anchor.local_id is None and anchor.fleet_id is not None and topic in ids:
            anchor.local_id = ids[topic]
            id_map.apply_mapping(anchor.local_id, anchor.fleet_id)
    return np.array([ids.get(topic, UNKNOWN) for topic in state.topics.tolist()])
