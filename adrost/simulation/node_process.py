"""Runs a node's `adrost` command as a child process."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ADROST_COMMAND = (sys.executable, "-I" if sys.flags.isolated else "-P", "-m", "adrost")
_NODE_VARIABLE_PREFIXES = ("ADROST_", "STATE_DIRECTORY", "NOTIFY_")


def get_isolated_environment() -> dict[str, str]:
    """Return `os.environ` without the variables that would direct a command to this machine's real node."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_NODE_VARIABLE_PREFIXES)}


@contextlib.contextmanager
def run_node_process(log_path: Path, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    """Append the process's output to `log_path`, and terminate the process on exit from the context."""
    with log_path.open("ab") as log_file:
        process = subprocess.Popen(
            [*ADROST_COMMAND, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            env=get_isolated_environment(),
        )
        try:
            yield process
        finally:
            process.terminate()
            process.wait()
