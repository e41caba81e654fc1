"""The two endpoints of `adrost modem test`. The caller sends full packets, and the answerer replies to each."""

import math
import random
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

_PROBE_LAYOUT = struct.Struct(">cIHHHII")
_CALL, _ANSWER = b"T", b"U"  # no mission link frame begins with either
_TERMINATOR = b"\xff"  # non-zero, so that a modem's zero padding can be stripped
_TRAILER_BYTES = 5  # the CRC-32 and the terminator
PEER_NODE_ID = 1  # the sender id that each endpoint reports for the other


def _encode_trailer(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4) + _TERMINATOR


class _Probe(NamedTuple):
    """The content of one test link frame."""

    kind: bytes
    run_id: int
    call_number: int
    link_frame_number: int  # in its packet, from 1
    link_frame_count: int
    received_count: int  # link frames that the sender has received in this run
    sent_count: int  # link frames that it has sent in this run, including this packet

    def encode(self, size: int) -> bytes:
        body = _PROBE_LAYOUT.pack(*self)
        body += random.Random(body).randbytes(size - len(body) - _TRAILER_BYTES)
        return body + _encode_trailer(body)


def _decode_probe(data: bytes) -> _Probe | None:
    data = data.rstrip(b"\0")
    body, trailer = data[:-_TRAILER_BYTES], data[-_TRAILER_BYTES:]
    if len(body) < _PROBE_LAYOUT.size or _encode_trailer(body) != trailer:
        return None
    return _Probe(*_PROBE_LAYOUT.unpack_from(body))


def describe_test_frame(data: bytes) -> str:
    """Return "" if `data` is not a test link frame."""
    if probe := _decode_probe(data):
        kind = "call" if probe.kind == _CALL else "answer"
        return f"modem test: {kind} {probe.call_number}, frame {probe.link_frame_number} of {probe.link_frame_count}"
    return ""


class _ProbeEndpoint:
    """An `Endpoint` that reads its own monotonic clock, and does not transmit until `is_armed` is set."""

    def __init__(self, get_monotonic_s: Callable[[], float], packet_s: float) -> None:
        self.is_armed = False
        self.run_id = self.call_number = self.received_count = self.sent_count = 0
        self._get_monotonic_s, self._packet_s = get_monotonic_s, packet_s
        self._transmit_at_s = math.inf
        self._latest_sequence = (0, 0)  # call_number, link_frame_number

    def may_transmit(self, wall_s: float) -> bool:
        return self.is_armed and self._get_monotonic_s() >= self._transmit_at_s

    def _encode_packet(self, kind: bytes, frame_sizes: Sequence[int]) -> list[bytes]:
        self.sent_count += len(frame_sizes)
        probe = _Probe(kind, self.run_id, self.call_number, 0, len(frame_sizes), self.received_count, self.sent_count)
        return [probe._replace(link_frame_number=number).encode(size) for number, size in enumerate(frame_sizes, 1)]

    def _count_if_new(self, probe: _Probe) -> bool:
        """Return False for a duplicate or late link frame."""
        sequence = (probe.call_number, probe.link_frame_number)
        if sequence <= self._latest_sequence:
            return False
        self._latest_sequence, self.received_count = sequence, self.received_count + 1
        return True

    def _estimate_packet_end_s(self, probe: _Probe) -> float:
        """Return when the peer will have finished the packet of `probe`, with a margin of 10 % of a packet."""
        remaining_fraction = (probe.link_frame_count - probe.link_frame_number) / probe.link_frame_count
        return self._get_monotonic_s() + self._packet_s * (remaining_fraction + 0.1)


class Answerer(_ProbeEndpoint):
    def build_packet(self, frame_sizes: Sequence[int], wall_s: float) -> list[bytes]:
        self._transmit_at_s = math.inf
        return self._encode_packet(_ANSWER, frame_sizes)

    def receive_frame(self, data: bytes, wall_s: float) -> int | None:
        probe = _decode_probe(data)
        if not probe or probe.kind != _CALL:
            return None
        if probe.run_id != self.run_id:
            self.run_id, self.received_count, self.sent_count, self._latest_sequence = probe.run_id, 0, 0, (0, 0)
        if self._count_if_new(probe):
            self.call_number, self._transmit_at_s = probe.call_number, self._estimate_packet_end_s(probe)
        return PEER_NODE_ID


class Caller(_ProbeEndpoint):
    def __init__(
        self,
        get_monotonic_s: Callable[[], float],
        packet_s: float,
        call_count: int,
        answer_timeout_s: float,
        min_interval_s: float,
    ) -> None:
        super().__init__(get_monotonic_s, packet_s)
        self.run_id, self._transmit_at_s = random.SystemRandom().randrange(1, 2**32), -math.inf
        self.round_trips_s: dict[int, float] = {}  # by call number
        self.peer_received_count = self.peer_sent_count = 0  # as reported in the latest answer
        self.sent_count_at_last_answer = 0  # link frames sent up to and including the latest answered call
        self._call_count, self._answer_timeout_s, self._min_interval_s = call_count, answer_timeout_s, min_interval_s
        self._calls: dict[int, tuple[float, int]] = {}  # call number: its start time, and `sent_count` after it
        self._call_ends_at_s = math.inf

    @property
    def is_done(self) -> bool:
        return self.call_number == self._call_count and self._get_monotonic_s() >= self._call_ends_at_s

    def may_transmit(self, wall_s: float) -> bool:
        return self.call_number < self._call_count and super().may_transmit(wall_s)

    def build_packet(self, frame_sizes: Sequence[int], wall_s: float) -> list[bytes]:
        self.call_number += 1
        packet, now_s = self._encode_packet(_CALL, frame_sizes), self._get_monotonic_s()
        self._calls[self.call_number] = now_s, self.sent_count
        self._call_ends_at_s = now_s + self._answer_timeout_s
        self._transmit_at_s = now_s + max(self._answer_timeout_s, self._min_interval_s)
        return packet

    def receive_frame(self, data: bytes, wall_s: float) -> int | None:
        probe = _decode_probe(data)
        if not probe or probe.kind != _ANSWER or probe.run_id != self.run_id or probe.call_number not in self._calls:
            return None
        if self._count_if_new(probe):
            called_at_s, self.sent_count_at_last_answer = self._calls[probe.call_number]
            self.round_trips_s[probe.call_number] = self._get_monotonic_s() - called_at_s
            self.peer_received_count, self.peer_sent_count = probe.received_count, probe.sent_count
            if probe.call_number == self.call_number:
                self._call_ends_at_s = self._estimate_packet_end_s(probe)
                self._transmit_at_s = max(self._call_ends_at_s, called_at_s + self._min_interval_s)
        return PEER_NODE_ID
