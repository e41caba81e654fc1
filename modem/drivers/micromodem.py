"""Drivers for the WHOI Micromodem 1 and 2: the legacy cycle, and the Flexible Data Protocol (FDP).

Each driver transmits with one protocol and receives both.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial

from modem.drivers.driver import REPLY_TIMEOUT_S, Driver, SignalQuality, Transaction, Wait
from modem.drivers.framing import parse_hex
from modem.drivers.micromodem_sentences import Sentence, format_sentence, parse_sentence
from modem.settings import ModemSettings

log = logging.getLogger(__name__)

_BROADCAST_ADDRESS = 0
_BOOT_DELAY_S = 2.0
_DATA_TIMEOUT_S = 2
_POLL_RESPONSE_TIMEOUT_S = 1.5  # below _DATA_TIMEOUT_S, to leave time for the response on the serial line
_LISTING_END_TIMEOUT_S = 2.0
_MAX_LINK_FRAMES, _MAX_LINK_FRAME_BYTES = 8, 256
_HEADER_VERSION_SETTING, _BASE64_SETTING = "psk.packet.mod_hdr_version", "recv.base64data"
_TRANSMIT_FAULTS = {1: "its amplifier is hot", 2: "it timed out waiting to synchronise", 3: "it is inhibited"}


def _is_setting_reply(name: str, value: int, sentence: Sentence, accept_error: bool = False) -> bool:
    if sentence.kind == "CAERR":
        return accept_error
    return sentence.kind == "CACFG" and sentence.fields[0] == name and sentence.parse_int(1) == value


class MicromodemDriver(Driver[Sentence]):
    _uses_fdp = False

    def __init__(self, settings: ModemSettings, node_id: int) -> None:
        super().__init__(settings, node_id)
        self._prefixed_frame_bytes = self.profile.link_frame_bytes + len(self._prefix)
        self._last_source_address: int | None = None
        self._last_listing_line_at_s = -math.inf
        self._polled_link_frame_count = 1
        self._poll_request: Sentence | None = None
        self._poll_expires_at_s = 0.0
        self._last_fault: int | None = None

    @property
    def is_ready(self) -> bool:
        """The modem ignores commands while it lists its settings."""
        return super().is_ready and self._now_s >= self._last_listing_line_at_s + _LISTING_END_TIMEOUT_S

    def describe_message(self, message: Sentence) -> str:
        return message.format_description()

    def step(self, data: bytes, now_s: float) -> None:
        if now_s > self._poll_expires_at_s:
            self.requested_sizes = ()
        super().step(data, now_s)

    def _parse_messages(self) -> Iterator[Sentence]:
        return filter(None, map(parse_sentence, self._receive_buffer.pop_lines()))

    def _handle_message(self, message: Sentence) -> None:
        match message.kind:
            case "CARXD" if len(message.fields) == 5:
                self._last_source_address = message.parse_int(0)
                self._deliver_link_frame(parse_hex(message.fields[4]))
            case "CARDP" | "CARFP":
                self._last_source_address = message.parse_int(0 if message.kind == "CARDP" else 2)
                self._deliver_fdp_frames(message.parse_fdp_frames())
            case "CACST":
                statistics = message.parse_statistics()
                if statistics and statistics.source_address == self._last_source_address:
                    self.received.append(SignalQuality(statistics.snr_db))
            case "CACYC" if message.parse_int(1) == self.address:
                self._polled_link_frame_count = min(message.parse_int(5) or 1, _MAX_LINK_FRAMES)
            case "CADRQ" if self._is_data_request(message) and message.parse_int(5) == 1 and self.is_ready:
                self._poll_request, self._poll_expires_at_s = message, self._now_s + _POLL_RESPONSE_TIMEOUT_S
                link_frame_bytes = min(message.parse_int(4) or 0, self._prefixed_frame_bytes)
                self._request_link_frames(link_frame_bytes, self._polled_link_frame_count)
            case "CAERR" if "DATA_TIMEOUT" in message.fields:
                # The modem would buffer a late response and transmit it in the next cycle, whichever node starts it.
                self.requested_sizes = ()
                self._writes = [write for write in self._writes if not write.startswith(b"$CCTXD")]
            case "CAXST":
                has_version = len(message.fields[0]) < 8  # on old firmware, the first field is the date
                fault = message.parse_int(3 + has_version) or 0
                if fault in _TRANSMIT_FAULTS and fault != self._last_fault:
                    log.warning("the modem did not transmit: %s", _TRANSMIT_FAULTS[fault])
                self._last_fault = fault
            case "CACFG" if not (self._transaction and self._is_awaited(message)):
                self._last_listing_line_at_s = self._now_s
            case "CAREV" if message.fields[1:2] == ["INIT"]:
                self._start_transaction(self._initialize_modem(delay_s=_BOOT_DELAY_S))

    def _deliver_fdp_frames(self, fdp_frames: list[tuple[int, bytes | None]]) -> None:
        """The modem splits a short payload into mini frames of other sizes, so link frames are located by offset."""
        stride = self._prefixed_frame_bytes
        payload, damaged_indices = b"", set[int]()
        for size, data in fdp_frames:
            if data is None and size:
                damaged_indices.update(range(len(payload) // stride, (len(payload) + size - 1) // stride + 1))
            payload += data or bytes(size)
        for index, link_frame in enumerate(self._split_payload(payload)):
            if index not in damaged_indices:
                self._deliver_link_frame(link_frame)

    def _split_payload(self, payload: bytes) -> list[bytes]:
        stride = self._prefixed_frame_bytes
        return [payload[start : start + stride] for start in range(0, len(payload), stride)]

    def _extract_link_frames(self, write: bytes) -> list[bytes]:
        sentence = parse_sentence(write.rstrip())
        payload = parse_hex(sentence.fields[-1]) if sentence and sentence.kind in ("CCTXD", "CCTDP") else b""
        return self._split_payload(payload.rstrip(b"\0"))

    def _configure_modem(self) -> Transaction[Sentence]:
        # ASD 0 stops the modem from transmitting test data with this node's address.
        modem_settings = {"SRC": self.address, "ASD": 0, "DTO": _DATA_TIMEOUT_S, "RXD": 1, "TXF": 1, "CST": 1}
        modem_settings[_HEADER_VERSION_SETTING] = int(self._uses_fdp)
        if self._uses_fdp:
            modem_settings[_BASE64_SETTING] = 0
        for name, value in modem_settings.items():
            # Firmware that lacks one of these settings behaves as if it were 0.
            is_optional = name in (_HEADER_VERSION_SETTING, _BASE64_SETTING) and value == 0
            is_reply = partial(_is_setting_reply, name, value, accept_error=is_optional)
            is_confirmed = yield from self._send_with_retries(format_sentence("CCCFG", name, value), is_reply)
            if not is_confirmed and not is_optional:
                return False
        return True

    def _probe_modem(self) -> Transaction[Sentence]:
        return self._send_with_retries(format_sentence("CCCFQ", "SRC"), partial(_is_setting_reply, "SRC", self.address))

    def _is_data_request(self, sentence: Sentence) -> bool:
        return sentence.kind == "CADRQ" and sentence.parse_int(1) == self.address

    def _transmit_packet(self, packet: Sequence[bytes]) -> Transaction[Sentence]:
        if self.requested_sizes:
            is_accepted = yield from self._answer_data_requests(packet, len(self.requested_sizes), self._poll_request)
        else:
            is_accepted = yield from self._start_transmission(packet)
        if is_accepted:  # the timeout covers a CATXF that is disabled or lost
            yield Wait(self.profile.packet_s + REPLY_TIMEOUT_S, lambda sentence: sentence.kind == "CATXF")
        return is_accepted

    def _start_transmission(self, packet: Sequence[bytes]) -> Transaction[Sentence]:
        rate = self.profile.rate
        self._writes.append(format_sentence("CCCYC", 0, self.address, _BROADCAST_ADDRESS, rate, 0, len(packet)))
        # At rate 0, the modem transmits a separate cycle-init packet before it requests data.
        request = yield Wait(REPLY_TIMEOUT_S + 2 * (rate == 0), self._is_data_request)
        return (yield from self._answer_data_requests(packet, len(packet), request))

    def _answer_data_requests(
        self, packet: Sequence[bytes], request_count: int, request: Sentence | None
    ) -> Transaction[Sentence]:
        """Answer each data request of a cycle. Requests beyond the end of `packet` get an empty payload."""
        while request and 1 <= (request_number := request.parse_int(5) or 0) <= request_count:
            # Early model 2 firmware mishandles a partial link frame, which takes the air time of a full one anyway.
            padded_bytes = min(request.parse_int(4) or 0, _MAX_LINK_FRAME_BYTES)
            payload = packet[request_number - 1].ljust(padded_bytes, b"\0") if request_number <= len(packet) else b""
            destination = request.parse_int(2) or 0
            self._writes.append(format_sentence("CCTXD", self.address, destination, 0, payload.hex().upper()))
            if request_number == request_count:
                return True
            request = yield Wait(REPLY_TIMEOUT_S, self._is_data_request)
        return False


class MicromodemFdpDriver(MicromodemDriver):
    _uses_fdp = True

    def _start_transmission(self, packet: Sequence[bytes]) -> Transaction[Sentence]:
        padded_link_frames = (link_frame.ljust(self._prefixed_frame_bytes, b"\0") for link_frame in packet[:-1])
        payload = b"".join(padded_link_frames) + packet[-1]
        payload += bytes(len(payload) % 2)  # old firmware mishandles odd lengths
        digits = payload.hex().upper()
        self._writes.append(format_sentence("CCTDP", _BROADCAST_ADDRESS, self.profile.rate, 0, 0, digits))
        serial_transfer_s = 20 * len(payload) / self.profile.baud
        reply = yield Wait(REPLY_TIMEOUT_S + serial_transfer_s, lambda sentence: sentence.kind in ("CATDP", "CATXP"))
        return reply is not None and (reply.kind == "CATXP" or reply.parse_int(0) == 0)
