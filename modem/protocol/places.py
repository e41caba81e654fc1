"""Entry values for a topological map. PLACE and EDGES entries are both indexed by the place's id."""

from typing import NamedTuple

from modem.protocol import varint
from modem.protocol.telemetry import UNKNOWN

EMPTY_VALUE = b"\0"  # encodes a place that was removed from the map, or an empty list of edges


class Place(NamedTuple):
    east_m: int  # from the dive's origin, like its track
    north_m: int
    radius_m: int
    topic: int  # the most frequent local topic there

    def encode(self) -> bytes:
        return varint.pack(
            [varint.zigzag(self.east_m), varint.zigzag(self.north_m), self.radius_m, self.topic - UNKNOWN]
        )

    @classmethod
    def decode(cls, value: bytes) -> Place | None:
        if value == EMPTY_VALUE:
            return None
        east_code, north_code, radius_m, topic_code = varint.unpack(value, 4)
        return cls(varint.unzigzag(east_code), varint.unzigzag(north_code), radius_m, topic_code + UNKNOWN)


def encode_edges(neighbour_ids: list[int]) -> bytes:
    """Encode the ids of the places that one place has travelled edges to."""
    return varint.pack(neighbour_id + 1 for neighbour_id in neighbour_ids) or EMPTY_VALUE


def decode_edges(value: bytes) -> list[int]:
    return [code - 1 for code in varint.unpack(value) if code]
