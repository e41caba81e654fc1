"""The map state that a vehicle stores across a restart. Importing this module does not load the sampler."""

import msgspec


class MapState(msgspec.Struct):
    frame_count: int = msgspec.field(default=0, name="frames")  # image frames ingested so far
    radius_m: float = 0.0
    observations: bytes = b""  # an array of `mapper.OBSERVATION_DTYPE`
    places: dict[int, bytes] = {}  # the latest entry value, by node
    edges: dict[int, bytes] = {}
