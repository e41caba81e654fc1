"""Keeps a mission's files within `disk_mb` and the free disk space."""

import contextlib
import logging
import os
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from adrost_base.errors import InputError
from modem.transport.traffic_log import get_rotated_path
from onboard.storage.state_directory import get_traffic_log_path
from onboard.storage.store import DiveState, VehicleStore

log = logging.getLogger(__name__)

MIN_FREE_BYTES = 32_000_000  # left for the vehicle's other software
RESERVE_BYTES = 8_000_000  # of a file that is deleted when another program fills the disk
_MAX_EVICTION_BYTES = 4_000_000  # per call, so that image frames are not delayed


@dataclass(frozen=True)
class DiskStatus:
    used_bytes: int
    free_bytes: int
    error_message: str = ""


class DiskQuota:
    def __init__(self, store_path: Path, quota_mb: int, keeps_reserve: bool) -> None:
        self._store_path, self._quota_bytes, self._keeps_reserve = store_path, quota_mb * 10**6, keeps_reserve
        traffic_log_path = get_traffic_log_path(store_path)
        self._traffic_log_paths = (get_rotated_path(traffic_log_path), traffic_log_path)
        self._used_bytes, self._free_bytes = 0, shutil.disk_usage(store_path.parent).free
        self._error_message = ""
        self._reserve_path = store_path.with_name(".reserve")
        if self._free_bytes < RESERVE_BYTES:
            self._reserve_path.unlink(missing_ok=True)
        self._allocate_reserve()

    def get_status(self) -> DiskStatus:
        """As of the last call to `enforce_quota`."""
        return DiskStatus(self._used_bytes, self._free_bytes, self._error_message)

    def _allocate_reserve(self) -> None:
        has_space = self._free_bytes > MIN_FREE_BYTES + RESERVE_BYTES
        if self._keeps_reserve and has_space and not self._reserve_path.exists():
            with contextlib.suppress(OSError), self._reserve_path.open("ab") as reserve_file:
                os.posix_fallocate(reserve_file.fileno(), 0, RESERVE_BYTES)

    def _try_move_to_disk(self, store: VehicleStore) -> None:
        if store.is_in_memory:
            with contextlib.suppress(InputError, sqlite3.Error):
                store.move_to_disk(self._store_path)

    def _measure_available_bytes(self, store: VehicleStore) -> int:
        """Negative if the quota is exceeded, or fewer than `MIN_FREE_BYTES` are free."""
        self._used_bytes, reusable_bytes = store.measure_size()
        for path in self._traffic_log_paths:
            with contextlib.suppress(OSError):
                self._used_bytes += path.stat().st_size
        self._free_bytes = shutil.disk_usage(self._store_path.parent).free
        return min(self._quota_bytes - self._used_bytes, self._free_bytes + reusable_bytes - MIN_FREE_BYTES)

    def enforce_quota(self, store: VehicleStore, current_dive: DiveState) -> None:
        """Call it after each commit. It deletes the traffic log first, and never a frame record."""
        if self._free_bytes > MIN_FREE_BYTES:
            self._try_move_to_disk(store)
        if store.error_message:
            with contextlib.suppress(OSError):
                self._reserve_path.unlink()
        else:
            self._allocate_reserve()
        for path in self._traffic_log_paths:
            if self._measure_available_bytes(store) < 0 or store.error_message:
                with contextlib.suppress(OSError):
                    path.unlink()
        if (available_bytes := self._measure_available_bytes(store)) < 0 or store.error_message:
            bytes_to_free = max(-available_bytes, 0) + self._quota_bytes // 100
            store.evict_rows(min(bytes_to_free, _MAX_EVICTION_BYTES), current_dive)
        has_space = self._measure_available_bytes(store) >= 0
        store.enable_previews(has_space and not store.is_in_memory)
        if write_error := _get_write_error(store):
            self._error_message = f"cannot write ({write_error}): records are buffered in memory"
        else:
            self._error_message = "" if has_space else "full: records are stored, but no previews"

    def close_store(self, store: VehicleStore) -> None:
        self._try_move_to_disk(store)
        if write_error := _get_write_error(store):
            log.warning("the last records are lost: %s", write_error)
        store.close()


def _get_write_error(store: VehicleStore) -> str:
    return store.error_message or ("the disk is full" if store.is_in_memory else "")
