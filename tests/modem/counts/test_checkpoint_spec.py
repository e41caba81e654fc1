"""Checks the checkpoint section of docs/wire-format.md with a second decoder that follows its pseudocode."""

from collections import defaultdict
from math import isqrt
from pathlib import Path

import numpy as np
import pytest

from modem.counts.checkpoint import Checkpoint
from modem.counts.checkpoint_transfer import CheckpointReceiver
from modem.counts.replica import Replica
from modem.counts.topic import Topic, TopicHeader

PAGE = (Path(__file__).parents[3] / "docs" / "wire-format.md").read_text(encoding="utf-8")


class ReferenceDecoder:
    """Shares no code with `modem.counts`. `topics` maps an id to (dispersion code, reference, counts)."""

    def __init__(self, vocabulary_size):
        self.vocabulary_size, self.topics = vocabulary_size, {}
        self.bit_counts = defaultdict(lambda: [0, 0])

    def read_bit(self, probability):
        middle = self.low + (((self.high - self.low) * probability) >> 16)
        bit = int(self.code <= middle)
        self.low, self.high = (self.low, middle) if bit else (middle + 1, self.high)
        while self.low >> 24 == self.high >> 24:
            self.low, self.high = (self.low << 8) % 2**32, (self.high << 8) % 2**32 + 255
            self.code = (self.code << 8) % 2**32 + next(self.stream, 0)
        return bit

    def read_raw(self, bit_count):
        return sum(self.read_bit(32768) << shift for shift in reversed(range(bit_count)))

    def read_adaptive(self, context, slot):
        counts = self.bit_counts[context, slot]
        bit = self.read_bit(((2 * counts[1] + 1) << 15) // (sum(counts) + 1))
        counts[bit] += 1
        if sum(counts) == 1024:
            counts[:] = counts[0] >> 1, counts[1] >> 1
        return bit

    def read_number(self, context, unary_limit):
        for slot in range(unary_limit):
            if self.read_adaptive(context, slot):
                return slot
        length = 1
        while length < 40 and not self.read_adaptive(context, min(unary_limit + length, 32) - 1):
            length += 1
        return (1 << (length - 1)) + self.read_raw(length - 1) + unary_limit - 1

    def read_change(self, context):
        number = self.read_number(context, 0)
        return -(number + 1) // 2 if number % 2 else number // 2

    def read_weight(self):
        if not self.read_adaptive(132, 0):
            return 0
        sign, node = -1 if self.read_adaptive(132, 1) else 1, 1
        for _ in range(4):
            node = 2 * node + self.read_adaptive(132, 1 + node)
        return sign * (16 * (node - 16) + self.read_raw(4) + 1)

    @staticmethod
    def multiply(weight, value):
        if weight == 0:
            return 0
        octave, step = divmod(abs(weight) - 1, 8)
        product = ((value * (8 + step)) << octave) >> 11
        return product if weight > 0 else -product

    def read_count(self, weights, base_count, other_count, earlier_change):
        mean = sum(map(self.multiply, weights[:4], (base_count, other_count, earlier_change, 1), strict=True))
        mean = min(max(mean, -256 * base_count), 2**40)
        terms = list(map(self.multiply, weights[4:], (1, isqrt(base_count), isqrt(abs(mean)), abs(mean)), strict=True))
        scale = min(max(terms[0] + terms[1] + (terms[2] >> 4) + (terms[3] >> 8), 8), 2**40)
        rounded = (mean + 128) >> 8
        fraction = mean - 256 * rounded
        raw_bits = max(scale.bit_length() - 9, 0)
        context = ((scale >> raw_bits) ** 2).bit_length() - 7
        if raw_bits == 0:
            context = 12 + 9 * context + 3 * min(base_count, 2) + min(6 * abs(fraction) // 256, 2)
        rank = (self.read_number(context, 16) << raw_bits) + self.read_raw(raw_bits)
        residual = (rank + 1) // 2 if rank % 2 else -rank // 2
        count = base_count + rounded + (-residual if fraction < 0 else residual)
        self.word_trace.append((base_count, mean, scale, rounded, fraction, raw_bits, context, rank, count))
        return count

    def decode_stream(self, data):
        self.stream, self.low, self.high = iter(data), 0, 2**32 - 1
        self.code = int.from_bytes(bytes(next(self.stream, 0) for _ in range(4)))
        self.word_trace = []
        base, zeros = self.topics, [0] * self.vocabulary_size
        base_totals = [sum(column) for column in zip(zeros, *(topic[2] for topic in base.values()), strict=True)]
        earlier_changes, self.topics = zeros.copy(), {}
        for _ in range(len(base) + self.read_change(128)):
            topic_id = self.read_number(129, 0)
            dispersion, reference, base_counts = base.get(topic_id, (0, 0, zeros))
            dispersion += self.read_change(130)
            reference += self.read_change(131)
            counts = base_counts.copy()
            if self.read_adaptive(132, 31):
                self.weights = [self.read_weight() for _ in range(8)]
                for word, base_count in enumerate(base_counts):
                    other_count = base_totals[word] - base_count
                    counts[word] = self.read_count(self.weights, base_count, other_count, earlier_changes[word])
                    earlier_changes[word] += counts[word] - base_count
            self.topics[topic_id] = dispersion, reference, counts
        return self.topics


@pytest.mark.parametrize("seed", range(6))
def test_the_documented_algorithm_decodes_what_the_encoder_writes(seed):
    rng, vocabulary_size = np.random.default_rng(seed), 300
    phi = rng.dirichlet(np.full(vocabulary_size, 0.3), 4)
    rows, base, decoder = np.zeros(phi.shape, np.int64), Checkpoint(), ReferenceDecoder(vocabulary_size)
    for _ in range(8):
        for row, distribution in zip(rows, phi, strict=True):
            grown = row + rng.poisson(10 ** rng.integers(1, 8) * distribution)
            row[:] = [row, grown, grown, grown, rng.binomial(row, 0.5), 0][rng.integers(6)]
        topics = {
            5 * index: Topic(TopicHeader(int(row.sum()), rng.random(), int(rng.integers(300))), row.copy())
            for index, row in enumerate(rows)
            if row.any()
        }
        data, base = base.encode(topics, vocabulary_size, 10**6)
        assert decoder.decode_stream(data) == {
            topic_id: (*header.to_wire_fields()[1:], counts.tolist()) for topic_id, (header, counts) in topics.items()
        }


def format_table_row(*values):
    return f"| {' | '.join(map(str, values))} |"


def test_the_documented_example():
    receiver, decoder = CheckpointReceiver(Replica(4)), ReferenceDecoder(4)
    for message_hex, expected_counter, expected_counts in (
        ("12 0a 93c9e85b5c6df862d0193993e7 96eeeb9d", 4, [0, 90, 3, 27]),
        ("0f 13 1054d2bd5bb14fc20651 1e02452d", 8, [0, 135, 4, 42]),
    ):
        message = bytes.fromhex(message_hex)
        assert decoder.decode_stream(message[2:-4]) == {2: (13, 11, expected_counts)}
        assert format_table_row(f"`{message_hex}`", str(decoder.weights)[1:-1], str(expected_counts)[1:-1]) in PAGE

        entries, counter = receiver.receive_fragments({0: message[:10], 1: message[10:]})
        replica = Replica(4)
        for (_, index), value in entries.items():
            replica.apply_entry(index, value)
        assert (counter, replica.get_complete_topics()[2].counts.tolist()) == (expected_counter, expected_counts)
    assert "\n".join(format_table_row(word, *values) for word, values in enumerate(decoder.word_trace)) in PAGE
    assert entries == {(1, 4): bytes.fromhex("b5010d0b"), (1, 5): bytes.fromhex("eb013c890a")}
