"""Exact nearest-centre search for 256-bit descriptors under the Hamming distance."""

from typing import Any

import numpy as np

from adrost_base.arrays import Array, Ints, Uint8s
from adrost_base.jit import intrinsic, kernel


@intrinsic
def _count_bits(_typing_context: Any, value: Any) -> Any:
    return value(value), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@kernel
def _find_nearest(descriptors: Array, centre_columns: Array) -> Array:
    column0, column1, column2, column3 = centre_columns[0], centre_columns[1], centre_columns[2], centre_columns[3]
    nearest_indices = np.empty(len(descriptors), np.int64)
    for row in range(len(descriptors)):
        part0, part1, part2, part3 = descriptors[row, 0], descriptors[row, 1], descriptors[row, 2], descriptors[row, 3]
        min_key = 1 << 40
        for index in range(len(column0)):
            distance = _count_bits(part0 ^ column0[index]) + _count_bits(part1 ^ column1[index])
            distance += _count_bits(part2 ^ column2[index]) + _count_bits(part3 ^ column3[index])
            # Packing distance and index into one key makes this a min reduction, which vectorises.
            min_key = min(min_key, (distance << 20) | index)
        nearest_indices[row] = min_key & 0xFFFFF
    return nearest_indices


class HammingIndex:
    """Ties resolve to the lowest centre index, so the result is the same on every machine."""

    def __init__(self, centres: Uint8s) -> None:
        self._centre_columns = np.ascontiguousarray(np.ascontiguousarray(centres).view(np.int64).T)

    def find_nearest(self, descriptors: Uint8s) -> Ints:
        """Return the index of the nearest centre for each 32-byte row of `descriptors`."""
        return _find_nearest(np.ascontiguousarray(descriptors).view(np.int64), self._centre_columns)
