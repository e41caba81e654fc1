"""Splits a modem's output into messages, in bounded memory and in the presence of arbitrary noise."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MAX_BUFFERED_BYTES = 16_384
_MAX_HEADER_BYTES = 200
_MAX_TRAILER_BYTES = 40
_STALL_TIMEOUT_S = 1.0


class LengthPrefixedMessage(NamedTuple):
    header: re.Match[bytes]
    payload: bytes
    trailer: re.Match[bytes]

    @property
    def reply(self) -> bytes:
        """The header's `reply` group: the modem's reply to a command. Empty if the message is a reception."""
        return self.header["reply"] or b""


def parse_hex(digits: str | bytes) -> bytes:
    """Return b"" if `digits` is not valid hex."""
    try:
        return bytes.fromhex(digits)
    except ValueError:
        return b""


class ReceiveBuffer:
    def __init__(self) -> None:
        self._data = b""
        self._received_at_s = 0.0
        self._is_stalled = False

    def append(self, data: bytes, now_s: float) -> None:
        self._data = self._data[-_MAX_BUFFERED_BYTES:] + data
        if data:
            self._received_at_s = now_s
        self._is_stalled = now_s - self._received_at_s >= _STALL_TIMEOUT_S

    def pop_delimited(self, delimiter: bytes) -> list[bytes]:
        *messages, self._data = self._data.split(delimiter)
        return messages

    def pop_lines(self) -> list[bytes]:
        return [line.rstrip(b"\r") for line in self.pop_delimited(b"\n")]

    def pop_length_prefixed(
        self, header_pattern: re.Pattern[bytes], trailer_pattern: re.Pattern[bytes]
    ) -> Iterator[LengthPrefixedMessage]:
        """Yield messages whose binary payload may contain any bytes, including line endings.

        The group `length` of `header_pattern` is the payload's size, if there is a payload. A group `optional_field`,
        in a lookahead, matches a field that may precede the payload. A header is discarded as noise if its trailer
        does not match or never arrives.
        """
        data, offset = self._data, 0
        while header := header_pattern.search(data, offset):
            length, optional_field = int(header["length"] or 0), header.groupdict().get("optional_field") or b""
            for start in (header.end(), header.end() + len(optional_field)):
                if trailer := trailer_pattern.match(data, start + length):
                    yield LengthPrefixedMessage(header, data[start : start + length], trailer)
                    offset = trailer.end()
                    break
            else:
                if len(data) < header.end() + length + _MAX_TRAILER_BYTES and not self._is_stalled:
                    self._data = data[header.start() :]
                    return
                offset = header.end()
        self._data = data[offset:][-_MAX_HEADER_BYTES:]
