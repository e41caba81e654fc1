"""Driver for the EvoLogics S2C, using broadcast instant messages. It detects the mode and changes no setting."""

import re
from collections.abc import Iterator, Sequence

from modem.drivers.driver import REPLY_TIMEOUT_S, Driver, Transaction, Wait
from modem.drivers.framing import LengthPrefixedMessage

_HEADER_PATTERN = re.compile(
    rb"(?P<escape>\+\+\+AT[ -9;-~]{0,20}:\d{1,4}:)?(?:"
    rb"RECV(?P<instant>IM)?,(?:p\d,)?(?P<length>\d{1,4}),(?P<fields>(?:[-\w.]{1,12},){7})"
    rb"(?=(?P<optional_field>-?[\d.]{1,12},)?)"  # firmware 1.6 adds the travel time
    rb"|(?P<reply>(?:\[\*\])?OK|(?:BUSY|ERROR) (?!EFAULT|OVERLOAD)[A-Z ]{1,40}"  # those two are unsolicited
    rb"|\bAT|\bNET)(?=\r\n))"
)
_TRAILER_PATTERN = re.compile(rb"\r\n")
_SEND_PATTERN = re.compile(rb"(?:\+\+\+)?AT\*SENDIM,(?:p0,)?\d+,255,noack,(.*)[\r\n]", re.DOTALL)


def _is_reply(message: LengthPrefixedMessage) -> bool:
    return bool(message.reply)


def _parse_rssi_db(message: LengthPrefixedMessage) -> float | None:
    """Return the first negative field, because the RSSI's index depends on the message type."""
    match = re.search(rb",(-\d+(?:\.\d+)?),", message.header["fields"])
    return float(match[1]) if match else None


class EvoLogicsDriver(Driver[LengthPrefixedMessage]):
    _is_in_data_mode = True
    _sends_protocol_id = False  # required in extended protocol mode

    def describe_message(self, message: LengthPrefixedMessage) -> str:
        if message.reply:
            return f"reply in {'data' if message.header['escape'] else 'command'} mode: {message.reply.decode()}"
        source, rssi_db = message.header["fields"].split(b",")[0].decode(), _parse_rssi_db(message)
        message_type = "instant message" if message.header["instant"] else "burst data"
        return f"{message_type} from modem {source}" + ("" if rssi_db is None else f", RSSI {rssi_db:g} dB")

    def _parse_messages(self) -> Iterator[LengthPrefixedMessage]:
        return self._receive_buffer.pop_length_prefixed(_HEADER_PATTERN, _TRAILER_PATTERN)

    def _handle_message(self, message: LengthPrefixedMessage) -> None:
        if message.header["instant"]:
            self._deliver_link_frame(message.payload, _parse_rssi_db(message))

    def _extract_link_frames(self, write: bytes) -> list[bytes]:
        return [match[1]] if (match := _SEND_PATTERN.fullmatch(write)) else []

    def _format_command(self, command: bytes, escaped: bool) -> bytes:
        return b"+++" * escaped + command + (b"\n" if self.is_on_tcp else b"\r")

    def _configure_modem(self) -> Transaction[LengthPrefixedMessage]:
        """Commands are always escaped, because data mode transmits unescaped bytes. Any reply reveals the mode."""
        was_in_data_mode = self._is_in_data_mode

        def detect_mode(message: LengthPrefixedMessage) -> bool:
            if message.reply:
                self._is_in_data_mode = bool(message.header["escape"])
            return _is_reply(message)

        if not (yield from self._send_with_retries(self._format_command(b"AT?MODE", escaped=True), detect_mode)):
            return False
        if self._is_in_data_mode and not was_in_data_mode:  # it rebooted, and may have buffered a command as data
            yield from self._send_with_retries(self._format_command(b"ATZ4", escaped=True), _is_reply)
        return True

    def _transmit_packet(self, packet: Sequence[bytes]) -> Transaction[LengthPrefixedMessage]:
        return self._transmit_sequentially(packet, self._send_link_frame)

    def _send_link_frame(self, link_frame: bytes) -> Transaction[LengthPrefixedMessage]:
        for _ in range(2):
            command = b"AT*SENDIM,%b%d,255,noack,%b" % (b"p0," * self._sends_protocol_id, len(link_frame), link_frame)
            self._writes.append(self._format_command(command, self._is_in_data_mode))
            response = yield Wait(REPLY_TIMEOUT_S, _is_reply)
            reply = response.reply if response else b""
            if reply not in (b"ERROR WRONG FORMAT", b"ERROR PROTOCOL ID"):
                break
            self._sends_protocol_id = not self._sends_protocol_id
        return reply.endswith(b"OK")
