"""Decorators that compile hot loops with numba, using a cache that stays valid across edits and upgrades."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs

_KERNEL_PACKAGES = ("adrost_base", "adrost_consensus", "modem", "onboard", "topside")


@cache
def get_cache_directory() -> Path:
    """The name is a hash of all kernel sources, because numba does not detect edits to a callee in another file."""
    source_root = Path(__file__).parent.parent
    digest = hashlib.blake2s(digest_size=8)
    for package in _KERNEL_PACKAGES:
        for source_path in sorted((source_root / package).rglob("*kernel.py")):
            digest.update(source_path.read_bytes())
    cache_root = (
        os.environ.get("CACHE_DIRECTORY") or os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("adrost")
    )
    return Path(cache_root) / f"kernels-{digest.hexdigest()}"


def _compile[F: Callable[..., Any]](function: F, fastmath: set[str] | bool) -> F:
    # numba reads CACHE_DIR at decoration time. Restore it for other users of numba in this process.
    previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(get_cache_directory())
    try:
        return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function))
    finally:
        numba.config.CACHE_DIR = previous_directory


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` to run without the GIL. Use it only in files named `*kernel.py`."""
    return _compile(function, fastmath=False)


def reassociating_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, but floating-point sums may be reordered so that they vectorise. Rounding then varies by CPU."""
    return _compile(function, fastmath={"reassoc", "contract"})


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation in LLVM IR, for use inside kernels."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
