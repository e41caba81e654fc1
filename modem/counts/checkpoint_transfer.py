"""Keeps a replica exact on a fast link, by sending checkpoints instead of blocks.

A checkpoint is sent in fragments. Once complete, it acts as one link frame that holds every header and exact block,
with the counter of the last link frame before it was taken. The next checkpoint is taken only when every fragment has
been acknowledged.
"""

import zlib
from collections.abc import Mapping

from adrost_base.errors import ProtocolError
from modem.counts.block_kernel import EXACT_LEVEL, get_block_level
from modem.counts.checkpoint import Checkpoint
from modem.counts.deltas import DeltaPlanner
from modem.counts.replica import Replica
from modem.counts.topic import Topic
from modem.protocol import varint
from modem.protocol.entries import MAX_VALUE_BYTES, Entries, EntryKind
from modem.protocol.link_frames import COUNTER_MODULUS, HEADER_BYTES
from modem.protocol.outbox import EntryUpdate, Outbox, get_max_value_bytes

_MAX_FRAGMENT_COUNT = 4096
_MAX_PACKET_FRACTION = 0.75  # a checkpoint should fit one packet, since it is useless until it is complete
_CHECKSUM_BYTES = 4


def _compute_checksum(base_counter: int, body: bytes) -> bytes:
    """It detects fragments from two checkpoints, and a checkpoint that was encoded against another base."""
    return zlib.crc32(base_counter.to_bytes(5) + body).to_bytes(_CHECKSUM_BYTES)


def _encode_implied_entries(replica: Replica, checkpoint: Checkpoint) -> Entries:
    return {
        (EntryKind.COUNTS, index): value
        for topic_id, topic in checkpoint.topics.items()
        for index, value in replica.encode_exact_entries(topic_id, topic)
    }


def _get_fragment_bytes(frame_bytes: int) -> int:
    """Return the size at which equal fragments fill a link frame, with one address and a length byte each."""
    free_bytes = frame_bytes - HEADER_BYTES - 3
    fragments_per_frame = -(-free_bytes // (MAX_VALUE_BYTES + 1))
    return free_bytes // fragments_per_frame - 1


class CheckpointSender:
    def __init__(self, outbox: Outbox, planner: DeltaPlanner) -> None:
        self._outbox, self._planner = outbox, planner
        self._used_index_count = 0  # fragments in the longest checkpoint so far
        self.reset_base()

    def reset_base(self) -> None:
        """Encode the next checkpoint without a base, since the receiver may have lost its copy."""
        self._base, self._base_counter = Checkpoint(), 0

    def cancel_transfer(self) -> None:
        """Remove the queued fragments. Call it with `Outbox.requeue_entries`, which resends the blocks themselves."""
        self.reset_base()
        for fragment_index in range(self._used_index_count):
            self._outbox.remove_entry((EntryKind.CHECKPOINT, fragment_index))

    def replace_with_checkpoint(
        self, updates: list[EntryUpdate], topics: Mapping[int, Topic], frame_bytes: int, link_frame_count: int
    ) -> list[EntryUpdate]:
        """Queue a checkpoint if it is cheaper than `updates`, and return the updates that it does not cover."""
        outbox, replica = self._outbox, self._planner.sent_replica
        block_updates = [update for update in updates if update.key[1] % replica.entries_per_topic]
        if (
            not block_updates
            or any(get_block_level(update.value) != EXACT_LEVEL for update in block_updates)
            or any(outbox.is_pending((EntryKind.CHECKPOINT, index)) for index in range(self._used_index_count))
        ):
            return updates
        fragment_bytes = _get_fragment_bytes(frame_bytes)
        max_bytes = min(
            int(_MAX_PACKET_FRACTION * frame_bytes * link_frame_count), (_MAX_FRAGMENT_COUNT - 1) * fragment_bytes
        )
        if self._base_counter:  # the first may cost more than its blocks, since it is the base of the rest
            max_bytes = min(max_bytes, sum(len(update.value) for update in updates))
        if not (encoded := self._base.encode(topics, replica.vocabulary_size, max_bytes)):
            return updates
        stream, checkpoint = encoded
        entries = _encode_implied_entries(replica, checkpoint)
        if max(map(len, entries.values())) > get_max_value_bytes(frame_bytes):
            return updates

        priority_by_key = {update.key: update.priority for update in updates if update.key in entries}
        self._queue_fragments(stream, fragment_bytes, sum(priority_by_key.values()))
        self._planner.record_sent(
            {
                key: value
                for key, value in entries.items()
                if outbox.record_implied_update(EntryUpdate(key, value, priority_by_key.get(key, 0.0)))
            }
        )
        self._base, self._base_counter = checkpoint, outbox.next_counter
        return [update for update in updates if update.key not in entries]

    def _queue_fragments(self, stream: bytes, fragment_bytes: int, total_priority: float) -> None:
        body = varint.pack([2 * self._outbox.next_counter + bool(self._base_counter)]) + stream
        body += _compute_checksum(self._base_counter, body)
        message = varint.pack([len(body)]) + body
        priority_per_byte = total_priority / len(message)
        for fragment_index, offset in enumerate(range(0, len(message), fragment_bytes)):
            fragment = message[offset : offset + fragment_bytes]
            key = (EntryKind.CHECKPOINT, fragment_index)
            self._outbox.queue_update(EntryUpdate(key, fragment, priority_per_byte * len(fragment)))
            self._used_index_count = max(self._used_index_count, fragment_index + 1)


class CheckpointReceiver:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._fragments: dict[int, bytes] = {}
        self._base, self._base_counter = Checkpoint(), 0

    def receive_fragments(self, fragments: Mapping[int, bytes]) -> tuple[Entries, int] | None:
        """If `fragments` complete a new checkpoint, return the entries that it implies and their counter."""
        if max(fragments) >= _MAX_FRAGMENT_COUNT:
            raise ProtocolError(f"checkpoint fragment index {max(fragments)} is not below {_MAX_FRAGMENT_COUNT}")
        self._fragments.update(fragments)
        first_fragment = self._fragments.get(0)
        if first_fragment is None:
            return None
        length, body_offset = varint.unpack_from(first_fragment, 0)
        fragment_count = min(-(-(body_offset + length) // len(first_fragment)), _MAX_FRAGMENT_COUNT)
        if not all(index in self._fragments for index in reversed(range(fragment_count))):
            return None
        message = b"".join(self._fragments[index] for index in range(fragment_count))
        body, checksum = message[body_offset:-_CHECKSUM_BYTES], message[-_CHECKSUM_BYTES:]
        if checksum not in (_compute_checksum(0, body), _compute_checksum(self._base_counter, body)):
            return None
        tag, stream_offset = varint.unpack_from(body, 0)
        counter, has_base = divmod(tag, 2)
        if not self._base_counter < counter < COUNTER_MODULUS:
            return None
        base = self._base if has_base else Checkpoint()
        self._base = base.decode(body[stream_offset:], self._replica.vocabulary_size)
        self._base_counter = counter
        return _encode_implied_entries(self._replica, self._base), counter - 1
