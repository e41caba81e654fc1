"""Encodes and decodes self-contained, authenticated link frames."""

import hashlib
import hmac
import zlib
from dataclasses import dataclass, field
from functools import cached_property

from modem.protocol.entries import Entries, decode_entries, encode_entries

WIRE_VERSION = 1
STATION_ID = 0
MAX_NODE_ID = 63
HEADER_BYTES = 7
HELLO_BYTES = 14
COUNTER_MODULUS = 2**40
START_SHIFT = 24  # each start of a process reserves the next 2**24 counters

_HELLO_FLAG = 0x80
_FINGERPRINT_PARTS = {"mission": slice(0, 3), "vocabulary": slice(3, 5), "model or version": slice(5, 7)}
_MAX_CANDIDATE_DIVES = 8


@dataclass(frozen=True)
class LinkConfig:
    """The parameters that every node of one mission must share."""

    key: bytes = field(repr=False)
    mission: str
    vocabulary_digest: bytes
    model_digest: bytes  # covers the `[model]` settings and the counts of any starting model
    vocabulary_size: int
    frame_tokens: int  # the maximum number of tokens in an image frame
    channel_sizes: tuple[int, ...] = ()  # how the vocabulary divides into word channels

    @cached_property
    def fingerprint(self) -> bytes:
        parts = (self.mission.encode(), self.vocabulary_digest, bytes([WIRE_VERSION]) + self.model_digest)
        return b"".join(
            hashlib.blake2s(part).digest()[: span.stop - span.start]
            for part, span in zip(parts, _FINGERPRINT_PARTS.values(), strict=True)
        )

    def find_differences(self, fingerprint: bytes) -> tuple[str, ...]:
        """Return the names of the parts in which `fingerprint` differs from this configuration's."""
        return tuple(name for name, span in _FINGERPRINT_PARTS.items() if fingerprint[span] != self.fingerprint[span])


@dataclass(frozen=True)
class LinkFrame:
    sender: int
    dive: int  # for the station, its run
    counter: int
    entries: Entries
    is_hello: bool = False


@dataclass(frozen=True)
class FingerprintMismatch:
    """A hello from a node with the same key and a different configuration."""

    sender: int
    differences: tuple[str, ...]


def encode_dive_tag(dive: int) -> bytes:
    return dive.to_bytes(4)[2:]


def encode_start_tag(dive: int, counter: int) -> bytes:
    """Identify one start of a node's process, so that an old acknowledgement matches no new link frame."""
    return ((zlib.crc32(dive.to_bytes(4)) + (counter >> START_SHIFT)) & 0xFFFF).to_bytes(2)


def expand_counter(low_bits: int, reference_counter: int) -> int:
    """Return the counter nearest to `reference_counter` whose low 16 bits are `low_bits`."""
    return reference_counter + (low_bits - reference_counter + 0x8000) % 0x10000 - 0x8000


def _compute_mac(key: bytes, first_byte: int, dive: int, counter: int, fingerprint: bytes, body: bytes) -> bytes:
    message = bytes([first_byte]) + dive.to_bytes(4) + counter.to_bytes(5) + fingerprint + body
    return hashlib.blake2s(message, key=key, digest_size=4).digest()


def encode_frame(link_config: LinkConfig, link_frame: LinkFrame) -> bytes:
    first_byte = link_frame.sender | _HELLO_FLAG * link_frame.is_hello
    body = encode_entries(link_frame.entries).rstrip(b"\0")
    counter_bytes, fingerprint = link_frame.counter.to_bytes(5), link_config.fingerprint
    hello = link_frame.dive.to_bytes(4) + counter_bytes[:3] + fingerprint if link_frame.is_hello else b""
    mac = _compute_mac(link_config.key, first_byte, link_frame.dive, link_frame.counter, fingerprint, body)
    return bytes([first_byte]) + counter_bytes[3:] + mac + hello + body


class FrameDecoder:
    """Authenticates and decodes link frames. A hello gives the dive and the full counter, which other frames omit."""

    def __init__(self, link_config: LinkConfig) -> None:
        self._link_config = link_config
        self._highest_counters: dict[int, dict[int, int]] = {}  # by sender, then by dive; the latest dive is last

    def record_counter(self, link_frame: LinkFrame) -> None:
        counter_by_dive = self._highest_counters.setdefault(link_frame.sender, {})
        counter_by_dive[link_frame.dive] = max(link_frame.counter, counter_by_dive.pop(link_frame.dive, 0))

    def decode_frame(self, data: bytes) -> LinkFrame | FingerprintMismatch | None:
        """Return None if `data` is corrupt, has another key, or is from a dive whose hello has not arrived."""
        data = data.rstrip(b"\0").ljust(HEADER_BYTES + HELLO_BYTES, b"\0")
        first_byte, mac = data[0], data[3:HEADER_BYTES]
        sender, is_hello = first_byte & ~_HELLO_FLAG, first_byte >= _HELLO_FLAG
        if is_hello:
            fingerprint = data[14:21]
            candidates = [(int.from_bytes(data[7:11]), int.from_bytes(data[11:14] + data[1:3]))]
        else:
            fingerprint = self._link_config.fingerprint
            recent_dives = list(self._highest_counters.get(sender, {}).items())[::-1][:_MAX_CANDIDATE_DIVES]
            candidates = [
                (dive, expand_counter(int.from_bytes(data[1:3]), highest_counter) % COUNTER_MODULUS)
                for dive, highest_counter in recent_dives
            ]
        body = data[HEADER_BYTES + HELLO_BYTES * is_hello :].rstrip(b"\0")
        for dive, counter in candidates:
            expected_mac = _compute_mac(self._link_config.key, first_byte, dive, counter, fingerprint, body)
            if hmac.compare_digest(mac, expected_mac):
                if differences := self._link_config.find_differences(fingerprint):
                    return FingerprintMismatch(sender, differences)
                link_frame = LinkFrame(sender, dive, counter, decode_entries(body), is_hello)
                self.record_counter(link_frame)
                return link_frame
        return None
