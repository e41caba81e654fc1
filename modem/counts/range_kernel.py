"""An adaptive binary range coder.

Each `code_*` function both encodes and decodes, so the two directions cannot diverge. It takes the value to encode,
which a decoder ignores, and returns the value that was encoded or decoded.
"""

from typing import NamedTuple

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel

SLOTS_PER_CONTEXT = 32  # each slot adapts to one binary decision
_LOW, _HIGH, _CODE, _OFFSET = range(4)
_UINT32_MASK = 0xFFFFFFFF
_HALVING_THRESHOLD = 1024  # a slot's two counts are halved when they sum to this
_SMALL_NUMBER_UNARY_LIMIT = 16
_MAX_NUMBER_BITS = 40


class Stream(NamedTuple):
    data: Array  # uint8
    state: Array  # int64: low, high, code, byte offset
    bit_counts: Array  # [context, slot, 2] int32: zeros and ones coded so far
    is_decoding: bool


def open_stream(data: Array, bit_counts: Array, is_decoding: bool) -> Stream:
    code = int.from_bytes(data[:4].tobytes().ljust(4, b"\0"))
    return Stream(data, np.array([0, _UINT32_MASK, code, 0]), bit_counts, is_decoding)


def finish_stream(stream: Stream) -> bytes | None:
    """Return the encoded bytes, or None if they overflow `stream.data`.

    One final byte is enough, since a decoder reads zeros past the end.
    """
    low, _, _, offset = stream.state.tolist()
    return stream.data[:offset].tobytes() + bytes([(low >> 24) + 1]) if offset < len(stream.data) else None


@kernel
def _code_bit(stream: Stream, probability: int, bit: int) -> int:
    """`probability` is that of a one, in units of 2**-16."""
    data, state = stream.data, stream.state
    low, high, offset = state[_LOW], state[_HIGH], state[_OFFSET]
    middle = low + ((high - low) * probability >> 16)
    is_one = state[_CODE] <= middle if stream.is_decoding else bit != 0
    low, high = (low, middle) if is_one else (middle + 1, high)
    while low >> 24 == high >> 24:
        if stream.is_decoding:
            state[_CODE] = state[_CODE] << 8 & _UINT32_MASK | (data[offset + 4] if offset + 4 < len(data) else 0)
        elif offset < len(data):
            data[offset] = low >> 24
        low, high, offset = low << 8 & _UINT32_MASK, high << 8 & _UINT32_MASK | 0xFF, offset + 1
    state[_LOW], state[_HIGH], state[_OFFSET] = low, high, offset
    return 1 if is_one else 0


@kernel
def code_adaptive_bit(stream: Stream, context: int, slot: int, bit: int) -> int:
    bit_counts = stream.bit_counts
    zero_count, one_count = bit_counts[context, slot, 0], bit_counts[context, slot, 1]
    bit = _code_bit(stream, ((2 * one_count + 1) << 15) // (zero_count + one_count + 1), bit)
    bit_counts[context, slot, bit] += 1
    if zero_count + one_count + 1 == _HALVING_THRESHOLD:
        bit_counts[context, slot, 0] >>= 1
        bit_counts[context, slot, 1] >>= 1
    return bit


@kernel
def code_raw_bits(stream: Stream, bit_count: int, value: int) -> int:
    """Code the low `bit_count` bits of `value` with probability 1/2 each, most significant first."""
    result = 0
    for shift in range(bit_count - 1, -1, -1):
        result = result << 1 | _code_bit(stream, 1 << 15, value >> shift & 1)
    return result


@kernel
def get_bit_length(value: int) -> int:
    length = 0
    while value >> length > 0:
        length += 1
    return length


@kernel
def code_number(stream: Stream, context: int, unary_limit: int, value: int) -> int:
    """Code an unsigned integer: in unary below `unary_limit`, and from there on as an Elias gamma code."""
    for slot in range(unary_limit):
        if code_adaptive_bit(stream, context, slot, int(value == slot)):
            return slot
    excess, length = value - unary_limit + 1, 1
    while length < _MAX_NUMBER_BITS:
        length_slot = min(unary_limit + length, SLOTS_PER_CONTEXT) - 1
        if code_adaptive_bit(stream, context, length_slot, int(excess >> length == 0)):
            break
        length += 1
    return (1 << length - 1 | code_raw_bits(stream, length - 1, excess)) + unary_limit - 1


@kernel
def code_small_number(stream: Stream, context: int, value: int) -> int:
    return code_number(stream, context, _SMALL_NUMBER_UNARY_LIMIT, value)
