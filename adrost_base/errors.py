"""Exceptions for expected failures, as distinct from bugs."""

from adrost_base.credentials import redact_message


class InputError(Exception):
    """A file, setting or device that the user specified is invalid. The message is one line that names it."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_message(message))


class ProtocolError(Exception):
    """Data received from a peer is malformed. The receiver counts and discards it."""
