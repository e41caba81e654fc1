"""Emulates an EvoLogics S2C, following the maker's open-source software and third-party drivers."""

import re

from modem.emulators.acoustic_channel import Packet
from modem.emulators.emulator import Emulator

_SEND_PATTERN = re.compile(rb"AT\*SENDIM,(?P<protocol>p\d,)?(?P<length>\d{1,4}),(?P<destination>\d{1,3}),(?:no)?ack,")
_BROADCAST_ADDRESS = 255
_BITS_PER_S = 976
_HEADER_S = 0.3  # an assumed value


class EvoLogicsEmulator(Emulator):
    is_in_data_mode = True
    is_in_extended_protocol_mode = False
    is_firmware_1_6 = False

    def reboot(self) -> None:
        super().reboot()
        self.is_in_data_mode = True

    def _process_commands(self) -> None:
        while self._input_buffer:
            data = bytes(self._input_buffer)
            if self.is_in_data_mode and not b"+++".startswith(data[:3]):
                burst_data = data.partition(b"+++")[0]
                del self._input_buffer[: len(burst_data)]
                self._transmit_message(0, burst_data, _HEADER_S, "burst")
                continue
            start = 3 * self.is_in_data_mode
            send_match = _SEND_PATTERN.match(data, start)
            search_start = send_match.end() + int(send_match["length"]) if send_match else start
            end = data.find(b"\n" if self.is_on_tcp else b"\r", search_start)
            if end < 0:
                return
            del self._input_buffer[: end + 1]
            if send_match:
                reply = self._execute_send(send_match, data[send_match.end() : end])
            else:
                reply = self._execute_command(data[start:end])
            if reply:
                self._write_line(reply, command_name=re.split(rb"[,\d]", data[start:end])[0][:20])

    def _execute_send(self, send_match: re.Match[bytes], payload: bytes) -> bytes:
        """Return the reply."""
        has_protocol_id = bool(send_match["protocol"])
        if len(payload) != int(send_match["length"]) or has_protocol_id != self.is_in_extended_protocol_mode:
            return b"ERROR WRONG FORMAT"
        if len(payload) > 64:
            return b"ERROR OUT OF RANGE"
        if self._is_busy:
            return b"BUSY BACKOFF STATE"
        self._transmit_message(int(send_match["destination"]), payload, _HEADER_S + 8 * len(payload) / _BITS_PER_S)
        return b"OK"

    def _execute_command(self, command: bytes) -> bytes:
        """Return the reply, or b"" if the command has none."""
        if not command.startswith(b"AT"):  # for example, an escape sequence in command mode
            return b"ERROR WRONG FORMAT"
        if command == b"AT?MODE":
            return b"AT"
        if command in (b"ATC", b"ATO"):
            self.is_in_data_mode = command == b"ATO"
            return b"" if self.is_in_data_mode else b"OK"
        if address_match := re.fullmatch(rb"AT!AL(\d{1,3})", command):
            self.address = int(address_match[1])
        elif command in (b"AT@ZF0", b"AT@ZF1"):
            self.is_in_extended_protocol_mode = command.endswith(b"1")
        elif command != b"ATZ4":
            return b"ERROR UNKNOWN COMMAND"
        return b"OK"

    def _write_line(self, text: bytes, command_name: bytes = b"AT") -> None:
        escape = b"+++%b:%d:" % (command_name, len(text)) if self.is_in_data_mode else b""
        self.write_to_host(escape + text + b"\r\n")

    def _receive_packet(self, packet: Packet) -> None:
        data = packet.link_frames[0]
        if data is None:
            self._write_line(b"RECVFAILED,0.1200,-80,40")
        elif packet.destination in (_BROADCAST_ADDRESS, self.address):
            protocol_id = b"p0," * self.is_in_extended_protocol_mode
            header_fields = b"%b%d,%d,%d" % (protocol_id, len(data), packet.source, packet.destination)
            # Duration, RSSI and integrity. Firmware 1.6 has the bit rate first and the travel time last.
            signal_fields = b"976,-48,160,666667" if self.is_firmware_1_6 else b"230000,-48,160"
            self._write_line(b"RECVIM,%b,noack,%b,0.1200,%b" % (header_fields, signal_fields, data))
