"""Driver for any link that passes bytes through unchanged. Link frames are delimited as in SLIP (RFC 1055)."""

from collections.abc import Iterator, Sequence

from modem.drivers.driver import Driver, Transaction, Wait

_END, _ESCAPE = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESCAPE = b"\xdb\xdc", b"\xdb\xdd"


def _escape_slip(link_frame: bytes) -> bytes:
    return link_frame.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END)


def _unescape_slip(escaped: bytes) -> bytes:
    return escaped.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)


class TransparentDriver(Driver[bytes]):
    responds_to_queries = False

    def describe_message(self, message: bytes) -> str:
        return f"{len(message)} bytes"

    def _parse_messages(self) -> Iterator[bytes]:
        return (_unescape_slip(escaped) for escaped in self._receive_buffer.pop_delimited(_END) if escaped)

    def _handle_message(self, message: bytes) -> None:
        self._deliver_link_frame(message)

    def _extract_link_frames(self, write: bytes) -> list[bytes]:
        return [_unescape_slip(escaped) for escaped in write.split(_END)]

    def _transmit_packet(self, packet: Sequence[bytes]) -> Transaction[bytes]:
        self._writes.append(_END + _END.join(map(_escape_slip, packet)) + _END)
        yield Wait(self.profile.packet_s)
        return True
