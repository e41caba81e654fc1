"""Driver for a modem that other software owns. The owner requests link frames, and forwards those it receives."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modem.drivers.driver import Driver, Transaction
from modem.drivers.framing import parse_hex
from modem.settings import MAX_LINK_FRAME_BYTES

_GET_PATTERN = re.compile(rb"GET (\d{1,6})(?: (\d{1,6}))? *$")
_RX_PATTERN = re.compile(rb"RX ([0-9A-Fa-f]*)(?: (-?\d{1,6}(?:\.\d+)?))? *$")
_EMPTY_RESPONSE = b"TX\n"
_MAX_LINK_FRAMES = 16  # so that a response fits in one datagram


class GetMessage(NamedTuple):
    link_frame_bytes: int
    link_frame_count: int


class RxMessage(NamedTuple):
    link_frame: bytes
    signal_quality: float | None


type OwnerMessage = GetMessage | RxMessage


class UdpHandoffDriver(Driver[OwnerMessage]):
    uses_slots = responds_to_queries = False

    def describe_message(self, message: OwnerMessage) -> str:
        if isinstance(message, GetMessage):
            return f"the owner requests {message.link_frame_count} x {message.link_frame_bytes} bytes"
        return f"the owner forwards {len(message.link_frame)} bytes"

    def decline_request(self) -> None:
        super().decline_request()
        self._writes.append(_EMPTY_RESPONSE)

    def _parse_messages(self) -> Iterator[OwnerMessage]:
        for line in self._receive_buffer.pop_lines():
            if match := _GET_PATTERN.search(line):
                yield GetMessage(int(match[1]), int(match[2] or 1))
            elif match := _RX_PATTERN.search(line):
                yield RxMessage(parse_hex(match[1]), float(match[2]) if match[2] else None)

    def _handle_message(self, message: OwnerMessage) -> None:
        if isinstance(message, RxMessage):
            self._deliver_link_frame(*message)
        elif self.requested_sizes:  # the packet being built has the sizes of the earlier request
            self._writes.append(_EMPTY_RESPONSE)
        else:
            self._request_link_frames(
                min(message.link_frame_bytes, MAX_LINK_FRAME_BYTES), min(message.link_frame_count, _MAX_LINK_FRAMES)
            )

    def _extract_link_frames(self, write: bytes) -> list[bytes]:
        return [parse_hex(digits) for digits in write.split()[1:]]

    def _transmit_packet(self, packet: Sequence[bytes]) -> Transaction[OwnerMessage]:
        self._writes.append(" ".join(["TX", *(link_frame.hex() for link_frame in packet)]).encode() + b"\n")
        yield from ()
        return True
