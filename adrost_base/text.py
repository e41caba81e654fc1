"""Decodes text files that users saved."""

import math
from pathlib import Path

import charset_normalizer

from adrost_base.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference


def read_text(path: Path) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252. The byte order mark is removed and line endings are preserved."""
    # The library's scoring is made for prose: on tables it rejects valid files, or ranks Windows-1252 above valid
    # UTF-8. So accept every encoding that decodes the whole file, and use the order of `_ENCODINGS`, not `best()`.
    try:
        matches = charset_normalizer.from_path(
            path, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not matches:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
    return str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding)))
