"""Chooses which blocks of counts to send, and at which quantization level."""

import math
from collections.abc import Mapping

import numpy as np

from adrost_base.arrays import Floats, Ints
from modem.counts import block_kernel
from modem.counts.block_kernel import BLOCK_WORDS, LEVELS
from modem.counts.replica import Replica
from modem.counts.topic import Topic, TopicHeader
from modem.protocol import priorities
from modem.protocol.entries import Entries, EntryKind
from modem.protocol.outbox import EntryUpdate

_PLANNING_HORIZON_PACKETS = 2  # a horizon of 1 would send coarse values, only to replace them


class DeltaPlanner:
    """Tracks the replica that the receiver would have on a lossless link. The outbox retransmits what is lost."""

    def __init__(self, vocabulary_size: int, frame_tokens: int) -> None:
        self.sent_replica = Replica(vocabulary_size)
        self._frame_tokens = frame_tokens

    def record_sent(self, entries: Entries) -> None:
        for (kind, index), value in entries.items():
            if kind == EntryKind.COUNTS:
                self.sent_replica.apply_entry(index, value)

    def plan_updates(self, topics: Mapping[int, Topic], packet_bytes: int, max_value_bytes: int) -> list[EntryUpdate]:
        """Return an update for each changed header, and for the blocks that reduce the receiver's error most."""
        replica = self.sent_replica
        updates, topic_ids, topic_gains, topic_sizes = [], [], [], []
        for topic_id, (header, counts) in topics.items():
            sent_header = replica.headers.get(topic_id)
            if sent_header is None or sent_header.encode() != header.encode():
                key = (EntryKind.COUNTS, topic_id * replica.entries_per_topic)
                updates.append(EntryUpdate(key, header.encode(), self._get_header_priority(header, sent_header)))
            if header.token_count:
                row = replica.rows.get(topic_id) or replica.create_empty_row()
                gains, sizes = block_kernel.evaluate_levels(counts, row.values, row.levels)
                topic_ids.append(topic_id)
                topic_gains.append(gains * priorities.get_topic_weight(header.token_count / self._frame_tokens))
                topic_sizes.append(sizes)
        if not topic_ids:
            return updates
        gains, sizes = np.concatenate(topic_gains), np.concatenate(topic_sizes)
        gains[sizes > max_value_bytes] = 0
        for candidate, level_index in _choose_blocks(gains, sizes + 2, _PLANNING_HORIZON_PACKETS * packet_bytes):
            topic_index, block_index = divmod(candidate, replica.block_count)
            topic_id = topic_ids[topic_index]
            header, counts = topics[topic_id]
            counts = counts[block_index * BLOCK_WORDS : (block_index + 1) * BLOCK_WORDS]
            block = block_kernel.encode_block(counts, header.token_count, replica.vocabulary_size, LEVELS[level_index])
            key = (EntryKind.COUNTS, topic_id * replica.entries_per_topic + 1 + block_index)
            updates.append(EntryUpdate(key, block.tobytes(), float(gains[candidate, level_index])))
        return updates

    def _get_header_priority(self, header: TopicHeader, sent_header: TopicHeader | None) -> float:
        token_count, sent_token_count = header.token_count, sent_header.token_count if sent_header else 0
        topic_frames = max(token_count, sent_token_count) / self._frame_tokens
        if sent_header is None or sent_header.merged_into != header.merged_into:
            return priorities.get_new_header_priority(topic_frames)
        growth = (math.sqrt(token_count) - math.sqrt(sent_token_count)) ** 2 / max(token_count, sent_token_count, 1)
        is_remapped = sent_header.fleet_topic_id != header.fleet_topic_id
        return priorities.get_changed_header_priority(topic_frames, growth, is_remapped)


def _choose_blocks(gains: Floats, sizes: Ints, budget_bytes: int) -> list[tuple[int, int]]:
    """Return the (block, level) indices with the most gain for about `budget_bytes`.

    It bisects on the Lagrange multiplier, the gain that each byte must bring.
    """

    def select_blocks(multiplier: float) -> tuple[Ints, Ints]:
        net_gains = gains - multiplier * sizes
        level_indices = net_gains.argmax(axis=1)
        blocks = np.flatnonzero(net_gains[np.arange(len(level_indices)), level_indices] > 0)
        return blocks, level_indices[blocks]

    selection = select_blocks(0.0)
    if sizes[selection].sum() > budget_bytes:
        lower_bound, upper_bound = 1e-9, 1e6
        for _ in range(12):
            multiplier = math.sqrt(lower_bound * upper_bound)
            trial = select_blocks(multiplier)
            if sizes[trial].sum() > budget_bytes:
                lower_bound, selection = multiplier, trial
            else:
                upper_bound = multiplier
    return list(zip(selection[0].tolist(), selection[1].tolist(), strict=True))
