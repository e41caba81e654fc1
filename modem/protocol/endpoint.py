"""The interface that a vehicle or the station presents to a modem."""

from collections.abc import Sequence
from typing import Protocol


class Endpoint(Protocol):
    def may_transmit(self, wall_s: float) -> bool: ...

    def build_packet(self, frame_sizes: Sequence[int], wall_s: float) -> list[bytes]:
        """Return at most one link frame for each of `frame_sizes`, and no longer than that size."""

    def receive_frame(self, data: bytes, wall_s: float) -> int | None:
        """Accept arbitrary bytes. Return the sender's id if `data` is that node's newest link frame."""
