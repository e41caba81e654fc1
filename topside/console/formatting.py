"""Formats durations and sizes for alerts and the terminal."""


def format_duration(seconds: float) -> str:
    seconds = max(seconds, 0)
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def format_byte_count(byte_count: int) -> str:
    return f"{byte_count / 1e6:.1f} MB" if byte_count >= 999_950 else f"{byte_count / 1e3:.1f} kB"
