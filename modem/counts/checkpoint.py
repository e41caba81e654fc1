"""A checkpoint: every topic's exact counts, entropy-coded against the previous checkpoint (its base)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from adrost_base.arrays import Array, Ints
from adrost_base.errors import ProtocolError
from modem.counts import predictor_fit, predictor_kernel, range_kernel
from modem.counts.block_kernel import COUNT_LIMIT
from modem.counts.range_kernel import SLOTS_PER_CONTEXT, Stream
from modem.counts.topic import MAX_DISPERSION_CODE, MAX_TOPIC_ID, Topic, TopicHeader
from modem.protocol import varint

_MAX_TOPIC_COUNT_CHANGE = 64
_MAX_REFERENCE_CHANGE = 2**18
# The contexts of the residuals come first.
_TOPIC_COUNT_CONTEXT, _TOPIC_ID_CONTEXT, _DISPERSION_CONTEXT, _REFERENCE_CONTEXT, _WEIGHT_CONTEXT = range(
    predictor_kernel.CONTEXT_COUNT, predictor_kernel.CONTEXT_COUNT + 5
)
_CONTEXT_COUNT = _WEIGHT_CONTEXT + 1
_COUNTS_CHANGED_SLOT = SLOTS_PER_CONTEXT - 1  # of _WEIGHT_CONTEXT


def _create_bit_counts() -> Array:
    return np.zeros((_CONTEXT_COUNT, SLOTS_PER_CONTEXT, 2), np.int32)


@dataclass(frozen=True)
class Checkpoint:
    """`Checkpoint()` is the empty base that a chain starts from."""

    topics: Mapping[int, Topic] = field(default_factory=dict)
    bit_counts: Array = field(default_factory=_create_bit_counts)  # the range coder's adaptive state

    def encode(
        self, topics: Mapping[int, Topic], vocabulary_size: int, max_bytes: int
    ) -> tuple[bytes, Checkpoint] | None:
        """Encode `topics` against this base. Return the bytes and the next base, or None if they exceed `max_bytes`."""
        stream = range_kernel.open_stream(np.zeros(max_bytes, np.uint8), self.bit_counts.copy(), is_decoding=False)
        nonempty_topics = {topic_id: topic for topic_id, topic in topics.items() if topic.header.token_count}
        next_base = self._code_topics(stream, vocabulary_size, nonempty_topics)
        return (data, next_base) if (data := range_kernel.finish_stream(stream)) else None

    def decode(self, data: bytes, vocabulary_size: int) -> Checkpoint:
        """Decode `data`, which was encoded against this base."""
        buffer = np.frombuffer(data, np.uint8).copy()
        stream = range_kernel.open_stream(buffer, self.bit_counts.copy(), is_decoding=True)
        return self._code_topics(stream, vocabulary_size, {})

    def _code_topics(self, stream: Stream, vocabulary_size: int, topics: Mapping[int, Topic]) -> Checkpoint:
        """Encode `topics`, or decode; a decoder passes no topics."""
        empty = Topic(TopicHeader(), np.zeros(vocabulary_size, np.int64))
        base_total = sum((topic.counts for topic in self.topics.values()), empty.counts)
        total_change, coded_topics = empty.counts, {}
        # The largest change goes first, since it best predicts which words the other topics gained.
        order = sorted(topics, key=lambda key: -np.abs(topics[key].counts - self.topics.get(key, empty).counts).sum())
        topic_count = _code_change(stream, _TOPIC_COUNT_CONTEXT, len(order), len(self.topics), _MAX_TOPIC_COUNT_CHANGE)
        for position in range(topic_count):
            topic_id = _code_bounded_number(stream, _TOPIC_ID_CONTEXT, order[position] if order else 0, MAX_TOPIC_ID)
            (header, counts), base = topics.get(topic_id, empty), self.topics.get(topic_id, empty)
            _, dispersion, reference = header.to_wire_fields()
            _, base_dispersion, base_reference = base.header.to_wire_fields()
            dispersion = _code_change(stream, _DISPERSION_CONTEXT, dispersion, base_dispersion, MAX_DISPERSION_CODE)
            reference = _code_change(stream, _REFERENCE_CONTEXT, reference, base_reference, _MAX_REFERENCE_CHANGE)
            has_changed = bool((counts != base.counts).any())
            if range_kernel.code_adaptive_bit(stream, _WEIGHT_CONTEXT, _COUNTS_CHANGED_SLOT, has_changed):
                ones = np.ones(vocabulary_size, np.int64)
                features = np.stack([base.counts, base_total - base.counts, total_change, ones])
                counts = _code_predicted_counts(stream, features, counts)
                total_change = total_change + counts - base.counts
            else:
                counts = base.counts
            if counts.min() < 0 or counts.max() >= COUNT_LIMIT or min(dispersion, reference) < 0:
                raise ProtocolError(f"checkpoint topic {topic_id} has a count or a header field out of range")
            header = TopicHeader.from_wire_fields(int(counts.sum()), dispersion, reference)
            coded_topics[topic_id] = Topic(header, counts)
        return Checkpoint(coded_topics, stream.bit_counts)


def _code_bounded_number(stream: Stream, context: int, value: int, max_value: int) -> int:
    if (value := range_kernel.code_number(stream, context, 0, value)) > max_value:
        raise ProtocolError(f"checkpoint number {value} in context {context} exceeds the maximum of {max_value}")
    return value


def _code_change(stream: Stream, context: int, value: int, base_value: int, max_change: int) -> int:
    """Code `value` as its signed difference from `base_value`."""
    change = _code_bounded_number(stream, context, varint.zigzag(value - base_value), 2 * max_change)
    return base_value + varint.unzigzag(change)


def _code_weight(stream: Stream, weight_code: int) -> int:
    if not range_kernel.code_adaptive_bit(stream, _WEIGHT_CONTEXT, 0, weight_code != 0):
        return 0
    sign = -1 if range_kernel.code_adaptive_bit(stream, _WEIGHT_CONTEXT, 1, weight_code < 0) else 1
    magnitude, node = abs(weight_code) - 1, 1
    for shift in range(7, 3, -1):  # the high bits adapt, since most weights are within a few octaves of each other
        node = node << 1 | range_kernel.code_adaptive_bit(stream, _WEIGHT_CONTEXT, 1 + node, magnitude >> shift & 1)
    return sign * ((node << 4 & 0xFF | range_kernel.code_raw_bits(stream, 4, magnitude)) + 1)


def _code_predicted_counts(stream: Stream, features: Ints, counts: Ints) -> Ints:
    """Code the predictor's weights and then each word's residual."""
    fitted: tuple[Ints, Ints]
    if stream.is_decoding:
        fitted = np.zeros(len(features), np.int64), np.zeros(predictor_fit.SCALE_TERM_COUNT, np.int64)
    else:
        fitted = predictor_fit.fit_weight_codes(features, counts)
    mean_codes, scale_codes = (np.array([_code_weight(stream, code) for code in codes.tolist()]) for codes in fitted)
    coded_counts = counts.copy()
    predictor_kernel.code_counts(stream, features, mean_codes, scale_codes, coded_counts)
    return coded_counts
