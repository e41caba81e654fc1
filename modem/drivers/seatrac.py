"""Driver for the Blueprint SeaTrac, using one-way broadcasts. It does not change the beacon's id or settings."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modem.drivers.driver import REPLY_TIMEOUT_S, Driver, Transaction, Wait
from modem.drivers.framing import parse_hex

_INFO_ID, _SEND_ID, _RECEIVE_ID, _ERROR_ID = 0x02, 0x60, 0x61, 0x63
_BROADCAST_ADDRESS = _ONE_WAY_TYPE = _STATUS_ACCEPTED = 0
_FIX_LAYOUT = struct.Struct("<xBBx10xh")  # source, flags, RSSI in tenths of a dB
_STATUS_NAMES = {0x00: "accepted", 0x01: "failed", 0x30: "busy", 0x32: "acoustic checksum", 0x34: "reply timeout"}


class Reception(NamedTuple):
    source_address: int
    rssi_db: float
    link_frame: bytes


def _compute_crc(message: bytes) -> bytes:
    """CRC-16/ARC, little-endian."""
    crc = 0
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return crc.to_bytes(2, "little")


def format_command(message: bytes) -> bytes:
    return b"#%b\r\n" % (message + _compute_crc(message)).hex().upper().encode()


def _parse_reception(message: bytes) -> Reception | None:
    if message[0] != _RECEIVE_ID:
        return None
    try:
        source_address, flags, rssi = _FIX_LAYOUT.unpack_from(message, 1)
        offset = 1 + _FIX_LAYOUT.size + 10 * (flags & 1)  # range fields
        if flags & 2:  # USBL fields
            offset += 1 + 2 * message[offset] + 6
        offset += 6 * bool(flags & 4) + 1  # position fields, and the ack flag
        link_frame = message[offset + 1 : offset + 1 + message[offset]]
        return Reception(source_address, rssi / 10, link_frame) if len(link_frame) == message[offset] else None
    except struct.error, IndexError:
        return None


class SeaTracDriver(Driver[bytes]):
    def describe_message(self, message: bytes) -> str:
        if reception := _parse_reception(message):
            return f"from beacon {reception.source_address}, RSSI {reception.rssi_db:g} dB"
        if message[0] in (_SEND_ID, _ERROR_ID) and len(message) > 1:
            status = _STATUS_NAMES.get(message[1], f"status 0x{message[1]:02X}")
            return f"{'send' if message[0] == _SEND_ID else 'error'}: {status}"
        return "beacon information" if message[0] == _INFO_ID else f"message 0x{message[0]:02X}, not used"

    def _parse_messages(self) -> Iterator[bytes]:
        for line in self._receive_buffer.pop_lines():
            _, sync_character, digits = line.rpartition(b"$")
            data = parse_hex(digits)
            message, crc = data[:-2], data[-2:]
            if sync_character and message and _compute_crc(message) == crc:
                yield message

    def _handle_message(self, message: bytes) -> None:
        if reception := _parse_reception(message):
            self._deliver_link_frame(reception.link_frame, reception.rssi_db)

    def _extract_link_frames(self, write: bytes) -> list[bytes]:
        return [parse_hex(write[1:])[4:-2]] if write.startswith(b"#60") else []

    def _configure_modem(self) -> Transaction[bytes]:
        # Only a SeaTrac produces lines with this CRC, so any message counts as the reply.
        return self._send_with_retries(format_command(bytes([_INFO_ID])), lambda _: True)

    def _transmit_packet(self, packet: Sequence[bytes]) -> Transaction[bytes]:
        return self._transmit_sequentially(packet, self._send_link_frame)

    def _send_link_frame(self, link_frame: bytes) -> Transaction[bytes]:
        header = bytes([_SEND_ID, _BROADCAST_ADDRESS, _ONE_WAY_TYPE, len(link_frame)])
        self._writes.append(format_command(header + link_frame))
        reply = yield Wait(REPLY_TIMEOUT_S, lambda message: message[0] == _SEND_ID)
        return reply is not None and reply[1:2] == bytes([_STATUS_ACCEPTED])
