"""Emulates a Blueprint SeaTrac beacon, following two open-source drivers."""

import struct

from modem.emulators.acoustic_channel import Packet
from modem.emulators.emulator import Emulator

_INFO_ID, _SEND_ID, _RECEIVE_ID, _ERROR_ID = 0x02, 0x60, 0x61, 0x63
_STATUS_OK, _STATUS_MISSING_PARAMETER, _STATUS_INVALID_PARAMETER = 0x00, 0x04, 0x05
_STATUS_BUSY, _STATUS_ACOUSTIC_CHECKSUM = 0x30, 0x32
_BITS_PER_S = 100
_HEADER_S = 0.5  # an assumed value


def _compute_crc(message: bytes) -> int:
    register = 0
    for bit in (byte >> bit_index & 1 for byte in message for bit_index in range(8)):
        register = (register >> 1) ^ (0xA001 if (register & 1) != bit else 0)
    return register


class SeaTracEmulator(Emulator):
    fix_flags = 0  # the optional fields in a fix record: 1 for range, 2 for USBL, 4 for position

    def _write_message(self, message: bytes) -> None:
        self.write_to_host(f"${(message + struct.pack('<H', _compute_crc(message))).hex().upper()}\r\n".encode())

    def _process_commands(self) -> None:
        for line in self._pop_input_lines():
            try:
                message = bytes.fromhex(line.rpartition(b"#")[2].decode())
            except ValueError:
                continue
            if len(message) < 3 or _compute_crc(message):  # the CRC of a valid message, including its own CRC, is 0
                continue
            if message[0] == _SEND_ID:
                self._write_message(bytes([_SEND_ID, self._execute_send(message[1:-2]), message[1]]))
            elif message[0] == _INFO_ID:
                self._write_message(struct.pack("<BI", _INFO_ID, int(self.channel.scheduler.now_s)) + bytes(33))

    def _execute_send(self, fields: bytes) -> int:
        """Return the status code."""
        if len(fields) < 3 or len(fields) < 3 + fields[2]:
            return _STATUS_MISSING_PARAMETER
        destination, message_type, length = fields[:3]
        if destination > 15 or length > 30 or (destination == 0 and message_type > 1):
            return _STATUS_INVALID_PARAMETER
        if self._is_busy:
            return _STATUS_BUSY
        self._transmit_message(destination, fields[3 : 3 + length], _HEADER_S + 8 * length / _BITS_PER_S)
        return _STATUS_OK

    def _receive_packet(self, packet: Packet) -> None:
        data, beacon_id, flags = packet.link_frames[0], (packet.source - 1) % 15 + 1, self.fix_flags
        if data is None:
            self._write_message(bytes([_ERROR_ID, _STATUS_ACOUSTIC_CHECKSUM, beacon_id]))
            return
        fix = struct.pack("<4B6h", packet.destination, beacon_id, flags, 0, 0, 0, 0, 0, 15000, -500)
        fix += b"\x11" * 10 * bool(flags & 1)
        fix += (b"\x04" + b"\x22" * 14) * bool(flags & 2)
        fix += b"\x33" * 6 * bool(flags & 4)
        is_local = packet.destination in (0, self.address)
        self._write_message(bytes([_RECEIVE_ID]) + fix + bytes([0, len(data)]) + data + bytes([is_local]))
