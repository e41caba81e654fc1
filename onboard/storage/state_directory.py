"""The lock and the file names in a node's state directory."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from adrost_base.errors import InputError


@contextlib.contextmanager
def lock_state_directory(state_directory: Path, node_name: str) -> Iterator[None]:
    """Admits one process for `node_name`. The kernel releases the lock however that process ends."""
    state_directory.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(state_directory / f".{node_name}.lock", os.O_RDONLY | os.O_CREAT, 0o644)) as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{node_name} is already running on {state_directory}; see `adrost status`") from None
        yield


def get_traffic_log_path(store_path: Path) -> Path:
    return store_path.with_suffix(".traffic")


def get_socket_path(state_directory: Path, vehicle_name: str) -> Path:
    return state_directory / f"{vehicle_name}.sock"
