"""Receives range scans from a sonar, as JSON over UDP."""

import logging
from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

from adrost_base.connections import UdpServerConnection
from adrost_base.errors import InputError

logger = logging.getLogger(__name__)

_MAX_DATAGRAMS_PER_CALL = 64

type Angle = Annotated[float, Meta(ge=-360, le=360)]


class Scan(msgspec.Struct):
    """Angles are clockwise: beams from the bow, and the heading from north. A null range means no echo."""

    ranges_m: Annotated[list[Annotated[float, Meta(ge=0)] | None], Meta(min_length=1, max_length=4096)]
    first_deg: Angle
    step_deg: Angle
    heading_deg: Angle | None = None


class ScanListener:
    """Listens on loopback, and never blocks."""

    def __init__(self, port: int) -> None:
        try:
            self._connection = UdpServerConnection("127.0.0.1", port)
        except OSError as error:
            raise InputError(f"cannot listen for scans on UDP port {port}: {error.strerror}") from error
        self.port = self._connection.port
        self.rejected_count = 0

    def receive_scans(self) -> Iterator[Scan]:
        """Yield the scans that have arrived. Invalid datagrams are counted in `rejected_count`."""
        for _ in range(_MAX_DATAGRAMS_PER_CALL):
            if not (datagram := self._connection.read(timeout_s=0)):
                return
            try:
                yield msgspec.json.decode(datagram, type=Scan)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self.rejected_count += 1
                if self.rejected_count.bit_count() == 1:  # log only at powers of two
                    logger.warning("invalid scan datagram (%d so far): %s", self.rejected_count, error)

    def close(self) -> None:
        self._connection.close()
