"""Parses and formats the Micromodem's NMEA-style sentences."""

import math
import re
from functools import reduce
from operator import xor
from typing import NamedTuple

from modem.drivers.framing import parse_hex

_SENTENCE_PATTERN = re.compile(rb"\$([A-Z]{5}),?([ -#%-)+-~]*)\*([0-9A-Fa-f]{2})$")
_MAX_FDP_FRAME_BYTES = 2048
_DESCRIPTIONS = {
    "CAACK": "acknowledgement",
    "CACFG": "setting",
    "CACYC": "cycle",
    "CADRQ": "data request",
    "CAERR": "error",
    "CAMSG": "damaged reception",
    "CAREV": "firmware",
    "CARXP": "reception starts",
    "CATDP": "packet queued",
    "CATXD": "data accepted",
    "CATXF": "transmission ends",
    "CATXP": "transmission starts",
    "CAXST": "transmit statistics",
}


class ReceiveStatistics(NamedTuple):
    source_address: int | None
    link_frame_count: int | None
    bad_link_frame_count: int | None
    snr_db: float


class Sentence(NamedTuple):
    kind: str
    fields: list[str]

    def parse_int(self, field_index: int) -> int | None:
        """Return None if the field is missing or is not an integer."""
        try:
            return int(self.fields[field_index])
        except ValueError, IndexError:
            return None

    def parse_statistics(self) -> ReceiveStatistics | None:
        """Parse a `CACST`. Before version 6, it has no version field."""
        offset = 0 if (self.parse_int(0) or 0) >= 6 else -1
        try:
            snr_db = float(self.fields[21 + offset])
        except ValueError, IndexError:
            return None
        source_address, total_count, bad_count = (self.parse_int(index + offset) for index in (14, 18, 19))
        return ReceiveStatistics(source_address, total_count, bad_count, snr_db) if math.isfinite(snr_db) else None

    def parse_fdp_frames(self) -> list[tuple[int, bytes | None]]:
        """Parse a `CARDP` or `CARFP`. Return each FDP frame's size, and its data or None if it is damaged."""
        fdp_frames = []
        for field in self.fields[5:7] if self.kind == "CARDP" else self.fields[9:11]:
            parts = field.split(";")
            for crc_flag, size, digits in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
                if not re.fullmatch(r"\d{1,4}", size) or int(size) > _MAX_FDP_FRAME_BYTES:
                    return []
                data = parse_hex(digits)
                fdp_frames.append((int(size), data if crc_flag == "1" and len(data) == int(size) else None))
        return fdp_frames

    def format_description(self) -> str:
        if self.kind == "CACST" and (statistics := self.parse_statistics()):
            damage = f"{statistics.bad_link_frame_count} of {statistics.link_frame_count} frames bad"
            return f"CACST from modem {statistics.source_address}: {damage}, SNR {statistics.snr_db:g} dB"
        if self.kind == "CARXD":
            return f"CARXD from modem {self.parse_int(0)}: frame {self.parse_int(3)}"
        if self.kind in ("CARDP", "CARFP"):
            payloads = [data for _, data in self.parse_fdp_frames()]
            return f"{self.kind}: {payloads.count(None)} of {len(payloads)} frames bad"
        description = "booted" if self.fields[1:2] == ["INIT"] else _DESCRIPTIONS.get(self.kind, "not used")
        return f"{self.kind} {description}: {','.join(self.fields)}"


def parse_sentence(line: bytes) -> Sentence | None:
    """Parse the last sentence in `line`. Return None if it is malformed or fails its checksum."""
    line = line[max(line.rfind(b"$"), 0) :]
    match = _SENTENCE_PATTERN.match(line)
    if not match or reduce(xor, line[1:-3]) != int(match[3], 16):
        return None
    return Sentence(match[1].decode(), match[2].decode().split(","))


def format_sentence(*fields: object) -> bytes:
    body = ",".join(map(str, fields)).encode()
    return b"$%b*%02X\r\n" % (body, reduce(xor, body))
