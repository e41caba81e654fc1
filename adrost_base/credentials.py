"""Removes credentials from addresses and commands, before they are stored or shown."""

import re
from collections.abc import Mapping

MAX_NESTING_DEPTH = 32
_MASK = "***"
# `pathlib` collapses the two slashes of an address that was given in place of a file name.
_SCHEME_PATTERN = r"(?:\w://|\b(?i:rt[sm]?ps?|https?|tcp|udp|srt|s?ftp)://?)"
_ADDRESS_IN_TEXT = re.compile(rf"({_SCHEME_PATTERN})(\S*?[@?=]\S*?)(?=['\"`]?[:,;]?(?:\s|$))")


def _redact_location(location: str) -> str:
    """Return the host and port of `location`, the part of an address after its scheme.

    Cameras also take credentials in the path and the query, under arbitrary names, so both are masked.
    """
    user_info, _, remainder = location.rpartition("@")
    if re.search(r"[/?#]", user_info):  # the `@` may be in the path or the query, so the host is ambiguous
        return _MASK
    host, *path = re.split(r"[/?#;&]", remainder, maxsplit=1)
    return f"{host}/{_MASK}" if any(path) else host


def redact_source(source: str) -> str:
    """Reduce an address to its scheme, host and port, and a `pipe:` command to its program. Paths are unchanged."""
    if source.startswith("pipe:"):
        program, *arguments = source.removeprefix("pipe:").split() or [""]
        if re.search(r"[=@]", program):
            return f"pipe:{_MASK}"
        return f"pipe:{program} {_MASK}" if arguments else source
    if match := re.search(_SCHEME_PATTERN, source):
        return source[: match.end()] + _redact_location(source[match.end() :])
    return re.sub(r"^[\w.-]+:[^/\\]*@", "", source)  # USER:PASSWORD@HOST with no scheme


def redact_message(message: str) -> str:
    """Redact each address in `message` that has user information or parameters."""

    def redact_address(match: re.Match[str]) -> str:
        has_only_placeholder = re.fullmatch(r"[^@?=]*\?token=\$ADROST_TOKEN", match[2])  # the console's URL
        return match[0] if has_only_placeholder else match[1] + _redact_location(match[2])

    return _ADDRESS_IN_TEXT.sub(redact_address, message)


def _redact_value(value: object, depth: int) -> object:
    if depth > MAX_NESTING_DEPTH:
        raise ValueError(f"provenance is nested over {MAX_NESTING_DEPTH} levels deep")
    if isinstance(value, dict):
        return {key: _redact_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_redact_value(item, depth + 1) for item in value)
    return redact_source(value) if isinstance(value, str) else value


def redact_provenance(provenance: Mapping[str, object]) -> dict[str, object]:
    """Return a copy with `redact_source` applied to every string. Raises ValueError past `MAX_NESTING_DEPTH`."""
    return {key: _redact_value(value, 1) for key, value in provenance.items()}
