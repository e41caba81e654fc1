"""Entry values for a dive's origin and track. A track segment is simplified to a polyline within a tolerance."""

import numpy as np

from adrost_base.arrays import Floats
from adrost_base.errors import ProtocolError
from modem.protocol import varint

FRAMES_PER_TRACK_ENTRY = 32
_TOLERANCE = 2.0  # metres, and seconds
_UNITS_PER_DEGREE = 100_000  # a unit is about a metre


def encode_origin(time_s: float, lat_lon: tuple[float, float] | None) -> bytes:
    numbers = (time_s, *(_UNITS_PER_DEGREE * angle for angle in lat_lon or ()))
    return varint.pack(varint.zigzag(round(number)) for number in numbers)


def decode_origin(value: bytes) -> tuple[float, tuple[float, float] | None]:
    time_s, *angles = map(varint.unzigzag, varint.unpack(value))
    if len(angles) not in (0, 2):
        raise ProtocolError(f"origin entry has {len(angles)} coordinates, expected 0 or 2")
    return time_s, (angles[0] / _UNITS_PER_DEGREE, angles[1] / _UNITS_PER_DEGREE) if angles else None


def _interpolate_vertices(vertex_indices: list[int], vertices: Floats) -> Floats:
    frame_indices = np.arange(vertex_indices[-1] + 1)
    points = np.column_stack([np.interp(frame_indices, vertex_indices, column) for column in vertices.T])
    points[vertex_indices] = vertices
    return points


def _pack_vertices(vertex_indices: list[int], vertices: Floats) -> bytes:
    numbers, previous_vertex, previous_index = [], [0, 0, 0], 0
    for frame_index, vertex in zip(vertex_indices, vertices.tolist(), strict=True):
        axis_count = 1 if np.isnan(vertex[1]) else 3
        numbers.append(2 * (frame_index - previous_index) + (axis_count == 3))
        numbers += [varint.zigzag(int(vertex[axis]) - previous_vertex[axis]) for axis in range(axis_count)]
        previous_vertex[:axis_count], previous_index = map(int, vertex[:axis_count]), frame_index
    return varint.pack(numbers)


def encode_track(points: Floats, max_bytes: int) -> bytes:
    """`points` has a row for each image frame: seconds, metres east and metres north of the origin; NaN if unknown."""
    rounded = points.round()
    vertex_indices = [0]
    value = _pack_vertices(vertex_indices, rounded[vertex_indices])
    worst_index = len(points) - 1
    while worst_index not in vertex_indices:
        vertex_indices = sorted([*vertex_indices, worst_index])
        if len(refined_value := _pack_vertices(vertex_indices, rounded[vertex_indices])) > max_bytes:
            break
        value = refined_value
        interpolated = _interpolate_vertices(vertex_indices, rounded[vertex_indices])
        errors = np.sqrt(np.nansum((interpolated - points) ** 2, axis=1))
        errors[np.isnan(interpolated[:, 1]) != np.isnan(points[:, 1])] = np.inf
        if errors.max() > _TOLERANCE:
            worst_index = int(errors.argmax())
    return value


def decode_track(value: bytes) -> Floats:
    numbers = varint.unpack(value)
    vertex_indices, vertices, vertex, frame_index = [], [], [0, 0, 0], 0
    while numbers:
        index_step, has_position = divmod(numbers.pop(0), 2)
        axis_count, frame_index = 3 if has_position else 1, frame_index + index_step
        if len(numbers) < axis_count or frame_index >= FRAMES_PER_TRACK_ENTRY:
            raise ProtocolError(f"track entry is truncated or covers more than {FRAMES_PER_TRACK_ENTRY} frames")
        for axis in range(axis_count):
            vertex[axis] += varint.unzigzag(numbers.pop(0))
        vertex_indices.append(frame_index)
        vertices.append([*vertex[:axis_count], np.nan, np.nan][:3])
    return _interpolate_vertices(vertex_indices, np.array(vertices, np.float64))
