"""Emulates a WHOI Micromodem-2, following its user's guide."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from modem.emulators.acoustic_channel import AcousticChannel, Packet
from modem.emulators.emulator import Emulator
from modem.settings import ModemSettings


class _Rate(NamedTuple):
    link_frame_bytes: int
    max_link_frames: int
    bits_per_s: int


class _FdpRate(NamedTuple):
    """A rate of the Flexible Data Protocol (FDP)."""

    mini_frame_symbols: int
    legacy_rate: int  # the legacy rate that has the same data frames


_RATES = {
    0: _Rate(32, 1, 80),
    1: _Rate(64, 3, 498),
    2: _Rate(64, 3, 520),
    3: _Rate(256, 2, 1223),
    4: _Rate(256, 2, 1301),
    5: _Rate(256, 8, 5388),
    6: _Rate(32, 6, 490),
}
_FDP_RATES = {1: _FdpRate(896, 1), 3: _FdpRate(384, 4), 5: _FdpRate(91, 5)}
_MAX_MINI_PAYLOAD_BYTES = 100
_BANDWIDTH_HZ = 5000
_LISTING_LINE_INTERVAL_S = 0.25
_PREAMBLE_S = 0.29
_CYCLE_INIT_S = 0.8
_FIRMWARE_VERSION = "2.0.27087"
_HEADER_VERSION_SETTING = "psk.packet.mod_hdr_version"
_OPTIONAL_SENTENCES = ("RXD", "TXP", "TXF", "CST", "XST", "REV")  # each is enabled by the setting of that name
_DEFAULT_CONFIG = {
    **{"SRC": 0, "DTO": 2, "CTO": 10, "ASD": 0, "TXD": 600, "RXP": 0},
    **dict.fromkeys(_OPTIONAL_SENTENCES, 1),
    **{"PTO": 14, "NRV": 150, "BND": 3, "FC0": 25000, "BW0": 4000, _HEADER_VERSION_SETTING: 0, "recv.base64data": 0},
}


def _compute_checksum(text: str) -> str:
    checksum = 0
    for character in text:
        checksum ^= ord(character)
    return f"{checksum:02X}"


def _get_packet_type(packet: Packet) -> int:
    """Return the packet type field of `CACST` and `CAXST`."""
    return 5 if packet.kind == "fdp" else 3 if packet.rate else 1


def _split_payload(data: bytes, first_size: int, later_size: int) -> list[bytes]:
    if not data:
        return []
    return [
        data[:first_size],
        *(data[start : start + later_size] for start in range(first_size, len(data), later_size)),
    ]


@dataclass
class _Cycle:
    destination: int
    rate: int
    link_frame_count: int
    link_frames: list[bytes] = field(default_factory=list)
    is_requesting_data: bool = False


class MicromodemEmulator(Emulator):
    """Each `_handle_*` method takes the fields of one command sentence."""

    def __init__(self, channel: AcousticChannel, name: str, settings: ModemSettings) -> None:
        super().__init__(channel, name, settings)
        self.uses_carfp = False  # instead of CARDP, as some firmware does
        self.config = dict(_DEFAULT_CONFIG)
        self._is_listing_settings = False
        self._preloaded_data: bytes | None = None
        self._cycle: _Cycle | None = None
        self._call_later(self.config["CTO"], self._write_heartbeat)

    def reboot(self) -> None:
        super().reboot()
        self._cycle, self._preloaded_data, self._is_listing_settings = None, None, False
        self._write_sentence("CAREV", self._format_time(), "INIT", _FIRMWARE_VERSION)
        self._call_later(self.config["CTO"], self._write_heartbeat)

    def _write_heartbeat(self) -> None:
        self._call_later(max(self.config["CTO"], 1), self._write_heartbeat)
        if not self._cycle:
            self._write_sentence("CAREV", self._format_time(), "AUV", _FIRMWARE_VERSION)

    def _format_time(self, time_format: str = "%H%M%S") -> str:
        return time.strftime(time_format, time.gmtime(self.channel.scheduler.now_s))

    def _write_sentence(self, kind: str, *fields: object) -> None:
        if kind[2:] not in _OPTIONAL_SENTENCES or self.config[kind[2:]]:
            body = ",".join(map(str, (kind, *fields)))
            self.write_to_host(f"${body}*{_compute_checksum(body)}\r\n".encode())

    def _write_error(self, *fields: object) -> None:
        self._write_sentence("CAERR", self._format_time(), *fields)

    def _process_commands(self) -> None:
        lines = self._pop_input_lines()
        if self._is_listing_settings:
            return
        handlers: dict[str, Callable[..., None]] = {
            "CCCFG": self._handle_set_config,
            "CCCFQ": self._handle_query_config,
            "CCCYC": self._handle_start_cycle,
            "CCTXD": self._handle_cycle_data,
            "CCTDP": self._handle_fdp_payload,
            "CCTFP": self._handle_fdp_frames,
            "CCMSC": lambda *_: self.reboot(),
        }
        for line in filter(bytes.strip, lines):
            body, separator, checksum = line.decode("latin-1").strip().rpartition("$")[2].partition("*")
            kind, *fields = body.split(",")
            if separator and checksum.upper() != _compute_checksum(body):
                self._write_error("NMEA", 13, "Bad checksum")
            elif kind not in handlers:
                self._write_error("NMEA", 12, "Unknown command")
            else:
                try:
                    handlers[kind](*fields)
                except ValueError, KeyError, TypeError:
                    self._write_error("NMEA", 14, "Bad argument")

    def _handle_set_config(self, name: str, value: str) -> None:
        self.config |= _DEFAULT_CONFIG if name == "ALL" else {name: int(value)}
        self._write_sentence("CACFG", name, int(value))

    def _handle_query_config(self, name: str) -> None:
        if name in ("ALL", "TOP"):
            self._list_settings(list(self.config))
        else:
            self._write_sentence("CACFG", name, self.config[name])

    def _list_settings(self, names: list[str]) -> None:
        """The listing takes several seconds, during which commands are discarded."""
        self._is_listing_settings = len(names) > 1
        self._handle_query_config(names[0])
        if names[0] == "TXP":
            self._write_sentence("CAREV", self._format_time(), "AUV", _FIRMWARE_VERSION)
        if self._is_listing_settings:
            self._call_later(_LISTING_LINE_INTERVAL_S, lambda: self._list_settings(names[1:]))

    def _handle_start_cycle(
        self, command: str, source: str, destination: str, rate: str, ack: str, link_frame_count: str
    ) -> None:
        cycle = _Cycle(int(destination), int(rate), min(int(link_frame_count), _RATES[int(rate)].max_link_frames))
        if self._cycle or self.is_stuck:
            self._write_error("NMEA", 15, "Busy")
            return
        self._write_sentence("CACYC", command, source, destination, rate, ack, link_frame_count)
        self._cycle = cycle
        header = (self.config[_HEADER_VERSION_SETTING], cycle.link_frame_count)
        cycle_init = Packet(int(source), cycle.destination, (), "cycle", cycle.rate, header)
        if cycle_init.source != self.config["SRC"]:  # a poll of another modem
            self._transmit_packet(cycle_init, _CYCLE_INIT_S, 0, self._end_cycle)
        elif cycle.rate == 0:
            self._transmit_packet(cycle_init, _CYCLE_INIT_S, 0, self._request_data)
        else:
            self._request_data()

    def _request_data(self) -> None:
        cycle = self._cycle
        assert cycle
        if self._preloaded_data is not None:
            cycle.link_frames, self._preloaded_data = [self._preloaded_data], None
            self._transmit_cycle(cycle)
            return
        request_number, cycle.is_requesting_data = len(cycle.link_frames) + 1, True

        def handle_timeout() -> None:
            if cycle is self._cycle and cycle.is_requesting_data and len(cycle.link_frames) < request_number:
                self._write_error("DATA_TIMEOUT", request_number)
                self._transmit_cycle(cycle)

        self._call_later(self.config["DTO"], handle_timeout)
        source, max_bytes = self.config["SRC"], _RATES[cycle.rate].link_frame_bytes
        self._write_sentence("CADRQ", self._format_time(), source, cycle.destination, 0, max_bytes, request_number)

    def _handle_cycle_data(self, source: str, destination: str, ack: str, digits: str) -> None:
        cycle, data = self._cycle, bytes.fromhex(digits)
        if not cycle or not cycle.is_requesting_data:
            self._preloaded_data = data[:32]
            self._write_sentence("CATXD", source, destination, ack, len(self._preloaded_data))
            return
        if len(data) > _RATES[cycle.rate].link_frame_bytes:
            raise ValueError(f"{len(data)} bytes exceed a link frame at rate {cycle.rate}")
        self._write_sentence("CATXD", source, destination, ack, len(data))
        cycle.link_frames.append(data)
        if len(cycle.link_frames) < cycle.link_frame_count:
            self._request_data()
        else:
            self._transmit_cycle(cycle)

    def _transmit_cycle(self, cycle: _Cycle) -> None:
        cycle.is_requesting_data = False
        if not cycle.link_frames and self.config["ASD"]:
            cycle.link_frames = [bytes(range(32))]
        if not cycle.link_frames:
            self._cycle = None
            return
        link_frame_bytes, _, bits_per_s = _RATES[cycle.rate]
        air_bytes = link_frame_bytes * len(cycle.link_frames)  # a partial link frame takes the air time of a full one
        header = (self.config[_HEADER_VERSION_SETTING], len(cycle.link_frames))
        packet = Packet(self.config["SRC"], cycle.destination, tuple(cycle.link_frames), "data", cycle.rate, header)
        self._transmit_packet(packet, _PREAMBLE_S + 8 * air_bytes / bits_per_s, air_bytes, self._end_cycle)

    def _handle_fdp_payload(self, destination: str, rate: str, ack: str, base64: str, digits: str) -> None:
        payload = bytes.fromhex(digits)
        mini_payload, data_payload = (payload, b"") if len(payload) <= _MAX_MINI_PAYLOAD_BYTES else (b"", payload)
        sizes = self._transmit_fdp_packet(int(destination), int(rate), mini_payload, int(rate), data_payload)
        size_fields = (";".join(map(str, size_list)) for size_list in sizes or ((), ()))
        self._write_sentence("CATDP", int(not sizes), 0, destination, rate, ack, base64, *size_fields)

    def _handle_fdp_frames(self, *fields: str) -> None:
        destination, mini_rate, rate, ack, _, mini_digits, data_digits = fields[-7:]
        data_rate = int(rate) if data_digits else int(mini_rate)
        sizes = self._transmit_fdp_packet(
            int(destination), int(mini_rate), bytes.fromhex(mini_digits), data_rate, bytes.fromhex(data_digits)
        )
        self._write_sentence("CATFP", int(not sizes), 0, destination, mini_rate, rate, ack)

    def _transmit_fdp_packet(
        self, destination: int, mini_rate: int, mini_payload: bytes, data_rate: int, data_payload: bytes
    ) -> tuple[list[int], list[int]] | None:
        """Return the sizes of the mini frames and of the data frames, or None if the packet is dropped."""
        data_frame_bytes, max_data_frames, bits_per_s = _RATES[_FDP_RATES[data_rate].legacy_rate]
        mini_frames = _split_payload(mini_payload, 9, 13)
        data_frames = _split_payload(data_payload, data_frame_bytes, data_frame_bytes)
        is_too_long = len(mini_payload) > _MAX_MINI_PAYLOAD_BYTES or len(data_frames) > max_data_frames
        if self._cycle or self.is_stuck or is_too_long:
            return None
        self._cycle = _Cycle(destination, data_rate, 0)
        mini_frames_s = (702 + len(mini_frames) * _FDP_RATES[mini_rate].mini_frame_symbols) / _BANDWIDTH_HZ
        duration_s = _PREAMBLE_S + mini_frames_s + 8 * data_frame_bytes * len(data_frames) / bits_per_s
        header = (self.config[_HEADER_VERSION_SETTING], len(mini_frames), *map(len, mini_frames + data_frames))
        packet = Packet(self.config["SRC"], destination, (*mini_frames, *data_frames), "fdp", data_rate, header)
        air_bytes = len(mini_payload) + data_frame_bytes * len(data_frames)
        self._transmit_packet(packet, duration_s, air_bytes, self._end_cycle)
        return list(map(len, mini_frames)), list(map(len, data_frames))

    def _end_cycle(self) -> None:
        self._cycle = None

    def _transmit_packet(
        self, packet: Packet, duration_s: float, air_bytes: int, on_finished: Callable[[], None]
    ) -> None:
        payload_bytes = sum(len(link_frame or b"") for link_frame in packet.link_frames)

        def start_transmission() -> None:
            self._write_sentence("CATXP", payload_bytes)
            self.channel.transmit_packet(self.name, packet, duration_s, air_bytes)
            self._call_later(duration_s, finish_transmission)

        def finish_transmission() -> None:
            link_frame_count = len(packet.link_frames)
            self._write_sentence("CATXF", payload_bytes)
            self._write_sentence(
                "CAXST", 6, self._format_time("%Y%m%d"), self._format_time("%H%M%S.000000"), 3, 0, 200, 5000, 25000,
                packet.rate, packet.source, packet.destination, 0, link_frame_count, link_frame_count,
                _get_packet_type(packet), payload_bytes,
            )  # fmt: skip
            on_finished()

        self._call_later(self.config["TXD"] / 1000, start_transmission)

    def _receive_packet(self, packet: Packet) -> None:
        if packet.rate and packet.header[0] != self.config[_HEADER_VERSION_SETTING]:
            self._write_sentence("CAMSG", "BAD_CRC", "Modulation header")
            return
        if packet.kind == "fdp":
            self._report_fdp_packet(packet)
        else:
            self._report_legacy_packet(packet)
        self._report_statistics(packet)
        if packet.kind == "cycle" and packet.source == self.config["SRC"] and not self._cycle:  # this modem is polled
            self._cycle = _Cycle(packet.destination, packet.rate, packet.header[1])
            self._request_data()

    def _report_fdp_packet(self, packet: Packet) -> None:
        _, mini_frame_count, *sizes = packet.header
        triples = [
            f"{int(data is not None)};{size};{(data or b'').hex()}"
            for size, data in zip(sizes, packet.link_frames, strict=True)
        ]
        mini_triples, data_triples = triples[:mini_frame_count], triples[mini_frame_count:]
        header_fields = (packet.source, packet.destination, packet.rate)
        if self.uses_carfp:
            received_at, data_rate = self._format_time("%Y-%m-%dT%H:%M:%S.000000"), packet.rate if data_triples else -1
            self._write_sentence(
                "CARFP", received_at, 0, *header_fields, data_rate, 0, 0, "1;5;08010006ff",
                ";".join(mini_triples), ";".join(data_triples), "",
            )  # fmt: skip
        else:
            payload_fields = ("".join(f"{triple};" for triple in group) for group in (mini_triples, data_triples))
            self._write_sentence("CARDP", *header_fields, 0, 0, *payload_fields)

    def _report_legacy_packet(self, packet: Packet) -> None:
        if packet.rate or packet.kind == "cycle":
            self._write_sentence("CACYC", 0, packet.source, packet.destination, packet.rate, 0, packet.header[1])
        for link_frame_number, link_frame in enumerate(packet.link_frames, start=1):
            if link_frame is None:
                self._write_sentence("CAMSG", "BAD_CRC", 2)
            else:
                self._write_sentence("CARXD", packet.source, packet.destination, 0, link_frame_number, link_frame.hex())

    def _report_statistics(self, packet: Packet) -> None:
        bad_count = packet.link_frames.count(None)
        self._write_sentence(
            "CACST", 6, int(bad_count > 0), self._format_time("%Y%m%d%H%M%S.000000"), 3, 1500, 25, "0180", "0150", 250,
            "00", "00", "00", "00", packet.rate, f"{packet.source:03}", f"{packet.destination:03}", 3 * (bad_count > 0),
            _get_packet_type(packet), len(packet.link_frames), bad_count, 150, 14.0, 9.5, -100, -6.5, "-01", 0.1, 40,
            25000, 5000,
        )  # fmt: skip
