"""`adrost modem decode`: renders a traffic log as text, by replaying it through the driver that wrote it."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from adrost.diagnostics.link_check_endpoints import describe_test_frame
from adrost_base.errors import ProtocolError
from modem.drivers.driver import AnyDriver
from modem.drivers.registry import create_driver
from modem.protocol import varint
from modem.protocol.commands import Action
from modem.protocol.entries import Entries, EntryKind, decode_entries
from modem.protocol.link_frames import (
    HEADER_BYTES,
    HELLO_BYTES,
    MAX_NODE_ID,
    STATION_ID,
    FingerprintMismatch,
    FrameDecoder,
    LinkConfig,
    LinkFrame,
)
from modem.protocol.telemetry import Condition, Health, decode_labels
from modem.settings import ModemSettings
from modem.transport.traffic_log import RECEIVED, SENT, TrafficRecord, read_traffic_log

_INDENT = " " * 26
_MAX_SHOWN_CHARACTERS = 100


def _describe_entry(kind: int, index: int, value: bytes) -> str:
    if kind not in EntryKind:
        raise ProtocolError(f"unknown entry kind {kind}")
    detail = f"{len(value)} bytes"
    if kind == EntryKind.HEALTH:
        health = Health.decode(value)
        depth = "no depth" if health.depth_m is None else f"{health.depth_m:g} m deep"
        condition = (Condition(health.condition).name or "normal").lower()
        detail = f"{health.frame_count} frames, {depth}, {health.cpu_percent} % CPU, {condition}"
    elif kind == EntryKind.LABELS:
        detail = " ".join(str(label) if label >= 0 else "-" for label in decode_labels(value))
    elif kind == EntryKind.ACK:
        detail = f"received up to link frame {int.from_bytes(value[2:4])}"
    elif kind == EntryKind.QUIET:
        detail = f"{varint.unpack(value, 2)[1]} s"
    elif kind == EntryKind.COMMAND:
        _, action, argument = varint.unpack(value[2:], 3)
        detail = f"{Action(action).name.lower() if action in Action else action} {argument}"
    return f"{EntryKind(kind).name.lower()} {index}: {detail}"


class TrafficDecoder:
    """If `link_config` is None, link frames are decoded but not authenticated."""

    def __init__(self, link_config: LinkConfig | None, vehicle_names: Mapping[int, str]) -> None:
        self._frame_decoder = FrameDecoder(link_config) if link_config else None
        self._node_names = {STATION_ID: "topside", **vehicle_names}
        self._counts_by_direction: Counter[str] = Counter()
        self._rejected_count = 0

    def describe_log(self, path: Path) -> Iterator[str]:
        """Yield the lines of the report."""
        logging.getLogger("modem.drivers").setLevel(logging.ERROR)  # driver warnings would refer to the replay
        driver = None
        for item in read_traffic_log(path):
            if isinstance(item, ModemSettings):
                driver = create_driver(item, STATION_ID)
                yield f"modem: {item.kind}"
            elif isinstance(item, int):
                yield f"line {item} is damaged"
            elif driver:
                yield from self._describe_record(driver, item)
        counts = self._counts_by_direction
        authentication = (
            f"{self._rejected_count} failed their check" if self._frame_decoder else "not checked: that needs --config"
        )
        yield f"{counts[SENT]} frames sent, {counts[RECEIVED]} received; {authentication}"

    def _describe_record(self, driver: AnyDriver, record: TrafficRecord) -> Iterator[str]:
        timestamp = datetime.fromtimestamp(record.wall_s, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
        if record.direction == RECEIVED:
            for message in driver.receive_data(record.data, record.wall_s):
                yield f"{timestamp} {RECEIVED} {driver.describe_message(message)}"
                while driver.received:
                    if isinstance(received := driver.received.popleft(), bytes):
                        yield from self._describe_link_frame(received, RECEIVED)
            return
        text = repr(record.data.rstrip(b"\r\n"))[2:-1]
        ellipsis = "..." * (len(text) > _MAX_SHOWN_CHARACTERS)
        yield f"{timestamp} {record.direction} {text[:_MAX_SHOWN_CHARACTERS]}{ellipsis}"
        if record.direction == SENT:
            for link_frame in driver.parse_sent_frames(record.data):
                yield from self._describe_link_frame(link_frame, SENT)

    def _describe_link_frame(self, data: bytes, direction: str) -> Iterator[str]:
        self._counts_by_direction[direction] += 1
        if test_description := describe_test_frame(data):
            yield _INDENT + test_description
            return
        try:
            summary, entries = self._decode_link_frame(data)
            entry_lines = [f"  {_describe_entry(kind, index, value)}" for (kind, index), value in entries.items()]
        except ProtocolError as error:
            self._rejected_count += 1
            summary, entry_lines = f"foreign or damaged: {error}", []
        yield from (_INDENT + line for line in (f"frame of {len(data)} bytes: {summary}", *entry_lines))

    def _decode_link_frame(self, data: bytes) -> tuple[str, Entries]:
        """Return a summary of the header, and the entries."""
        is_hello, sender_id = divmod(data[0], 0x80)
        if sender_id > MAX_NODE_ID:
            raise ProtocolError(f"invalid node id {sender_id}")
        summary = f"from {self._node_names.get(sender_id, f'vehicle {sender_id}')}, number {int.from_bytes(data[1:3])}"
        summary += ", hello" * is_hello
        if not self._frame_decoder:
            return summary, decode_entries(data[HEADER_BYTES + HELLO_BYTES * is_hello :])
        decoded = self._frame_decoder.decode_frame(data)
        if isinstance(decoded, FingerprintMismatch):
            raise ProtocolError(f"{summary}, with another {' and '.join(decoded.differences)}")
        if not isinstance(decoded, LinkFrame):
            raise ProtocolError("it fails authentication, or its sender's hello is not in the log")
        return f"{summary}, dive {decoded.dive:08x}, authentic", decoded.entries
