"""The callback through which long-running operations report progress."""

from collections.abc import Callable

type ProgressCallback = Callable[[int, int], object]  # (completed, total)
