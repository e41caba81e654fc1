"""The log of all bytes on a modem's port: a header line, then one text line per read or write."""

import logging
import queue
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from adrost_base.errors import InputError
from modem.settings import ModemSettings

log = logging.getLogger(__name__)

SENT, RECEIVED, EVENT = ">", "<", "!"
MAX_FILE_BYTES = 32_000_000
_HEADER_PREFIX = b"# adrost traffic 1 "
_MAX_QUEUED_LINES = 4096
_RECORD_PATTERN = re.compile(rb"(\d{1,11}\.\d+) ([<>!]) ((?:[ -\[\]-~]|\\[\\nrt]|\\x[0-9a-f]{2})++)")


def get_rotated_path(path: Path) -> Path:
    return path.with_name(path.name + ".1")


class TrafficLog(threading.Thread):
    """Writes in a dedicated thread, so that the link never blocks on the disk. A full file rotates to `NAME.1`."""

    def __init__(self, path: Path, settings: ModemSettings, max_bytes: int = MAX_FILE_BYTES) -> None:
        super().__init__(name="traffic log", daemon=True)
        self._path, self._max_bytes = path, max_bytes
        self._header = _HEADER_PREFIX + msgspec.json.encode(settings) + b"\n"
        self._queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # an empty line stops the thread
        self._needs_header = True
        self._is_failing = False

    def record(self, wall_s: float, direction: str, data: bytes) -> None:
        """Queue one line, or discard it if the queue is full."""
        if self._queue.qsize() < _MAX_QUEUED_LINES:
            escaped = data.decode("latin-1").encode("unicode_escape")
            if escaped.endswith(b" "):  # an editor would strip a trailing space
                escaped = escaped[:-1] + b"\\x20"
            self._queue.put(b"%.3f %b %b\n" % (wall_s, direction.encode(), escaped))

    def close(self) -> None:
        self._queue.put(b"")
        self.join(2.0)

    def run(self) -> None:
        while True:
            lines = [self._queue.get()]
            lines += [self._queue.get() for _ in range(self._queue.qsize())]
            try:
                self._append_lines(b"".join(lines))
                self._is_failing = False
            except OSError as error:
                if not self._is_failing:
                    log.warning("%s: %s; modem traffic is not being recorded", self._path, error.strerror)
                self._is_failing = self._needs_header = True
            if b"" in lines:
                return

    def _append_lines(self, lines: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.is_file() and self._path.stat().st_size + len(self._header) + 1 + len(lines) > self._max_bytes:
            self._path.replace(get_rotated_path(self._path))
        with self._path.open("ab") as file:
            if not file.tell():
                file.write(self._header)
            elif self._needs_header:
                file.write(b"\n" + self._header)  # the previous run may have left a partial line
            file.write(lines)
        self._needs_header = False


class TrafficRecord(NamedTuple):
    wall_s: float
    direction: str
    data: bytes


def read_traffic_log(path: Path) -> Iterator[ModemSettings | TrafficRecord | int]:
    """Yield each run's settings, then its records. For a malformed line, yield its line number."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        has_header = False
        for line_number, text in enumerate(iter(lambda: file.readline(MAX_FILE_BYTES), ""), start=1):
            line = text.rstrip().encode()
            if not line:
                continue
            try:
                if line.startswith(_HEADER_PREFIX):
                    yield msgspec.json.decode(line.removeprefix(_HEADER_PREFIX), type=ModemSettings)
                    has_header = True
                elif has_header and (match := _RECORD_PATTERN.fullmatch(line)):
                    data = match[3].decode("unicode_escape").encode("latin-1")
                    yield TrafficRecord(float(match[1]), match[2].decode(), data)
                elif has_header:
                    yield line_number
            except msgspec.DecodeError as error:
                raise InputError(f"{path}: line {line_number}: {error}") from error
            if not has_header:
                break
    if not has_header:
        raise InputError(f"{path}: not a traffic log, which begins with `{_HEADER_PREFIX.decode().strip()}`")
