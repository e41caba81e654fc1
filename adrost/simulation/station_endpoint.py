"""Runs the station on a virtual clock, where it has no thread of its own."""

from collections.abc import Sequence

from topside.station import Station


class SynchronousEndpoint:
    """An `Endpoint` that does the station's work in the caller's thread, at times that depend only on the seed."""

    def __init__(self, station: Station) -> None:
        self._station = station

    def may_transmit(self, wall_s: float) -> bool:
        return self._station.link.may_transmit(wall_s)

    def receive_frame(self, data: bytes, wall_s: float) -> int | None:
        sender = self._station.link.receive_frame(data, wall_s)
        self._station.apply_link_events()
        return sender

    def build_packet(self, frame_sizes: Sequence[int], wall_s: float) -> list[bytes]:
        """Update the consensus and commit, then build the packet from the new snapshot."""
        self._station.update_consensus(wall_s)
        packet = self._station.link.build_packet(frame_sizes, wall_s)
        self._station.apply_link_events()
        return packet
