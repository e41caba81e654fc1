"""The child process of `call_peer`. Usage: runner.py SCRIPT FUNCTION ARGUMENTS.npz RESULTS.npz"""

import runpy
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def load_values(path: Path) -> dict[str, Any]:
    """Read an .npz file, converting zero-dimensional arrays to Python scalars."""
    with np.load(path) as arrays:
        return {name: array.item() if array.ndim == 0 else array for name, array in arrays.items()}


def call_function(script_path: str, function_name: str, arguments_path: str, results_path: str) -> None:
    function = runpy.run_path(script_path)[function_name]
    arguments = load_values(Path(arguments_path))
    start_s = time.process_time()
    results = function(**arguments)
    np.savez(results_path, **{"cpu_s": time.process_time() - start_s, **results})


if __name__ == "__main__":
    call_function(*sys.argv[1:])
