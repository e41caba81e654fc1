"""Codes a topic's exact counts as residuals from a linear prediction that the receiver also computes.

The arithmetic is fixed-point with 8 fractional bits, so that every architecture computes the same prediction.
"""

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel
from modem.counts.range_kernel import Stream, code_raw_bits, code_small_number, get_bit_length

CONTEXT_COUNT = 128
WEIGHT_STEPS_PER_OCTAVE = 8
WEIGHT_OCTAVES = 16  # on each side of 1
_FRACTION_BITS = 8
_FIXED_ONE = 1 << _FRACTION_BITS
_FIXED_MAX = 1 << 40


@kernel
def _apply_weight(weight_code: int, value: int) -> int:
    """Multiply the integer `value` by the weight that `weight_code` encodes. The result is fixed-point."""
    if weight_code == 0:
        return 0
    octave, step = divmod(abs(weight_code) - 1, WEIGHT_STEPS_PER_OCTAVE)
    shift = octave - WEIGHT_OCTAVES + _FRACTION_BITS - 3
    product = value * (WEIGHT_STEPS_PER_OCTAVE + step)
    product = product << shift if shift >= 0 else product >> -shift
    return product if weight_code > 0 else -product


@kernel
def _isqrt(value: int) -> int:
    return int(np.sqrt(value))  # exact, since IEEE 754 rounds a square root correctly


@kernel
def code_counts(stream: Stream, features: Array, mean_codes: Array, scale_codes: Array, counts: Array) -> None:
    """Encode `counts`, or decode into it. `features` is [feature, word]; row 0 is the topic's counts in the base."""
    for word in range(len(counts)):
        base_count, predicted_change = features[0, word], 0
        for feature in range(len(features)):
            predicted_change += _apply_weight(mean_codes[feature], features[feature, word])
        predicted_change = min(max(predicted_change, -base_count * _FIXED_ONE), _FIXED_MAX)
        scale = (
            _apply_weight(scale_codes[0], 1)
            + _apply_weight(scale_codes[1], _isqrt(base_count))
            + (_apply_weight(scale_codes[2], _isqrt(abs(predicted_change))) >> _FRACTION_BITS // 2)
            + (_apply_weight(scale_codes[3], abs(predicted_change)) >> _FRACTION_BITS)
        )
        scale = min(max(scale, 8), _FIXED_MAX)
        rounded_change = (predicted_change + _FIXED_ONE // 2) >> _FRACTION_BITS
        fraction = predicted_change - rounded_change * _FIXED_ONE
        # A large residual's low bits are uniform, and its high bits have nearly one distribution at every scale.
        raw_bit_count = max(get_bit_length(scale) - _FRACTION_BITS - 1, 0)
        scale >>= raw_bit_count
        half_octaves = get_bit_length(scale * scale) - 7
        if raw_bit_count:
            context = half_octaves
        else:
            context = (half_octaves * 3 + min(base_count, 2)) * 3 + min(abs(fraction) * 6 // _FIXED_ONE, 2) + 12
        sign = -1 if fraction < 0 else 1  # gives the more probable direction the lower rank
        residual = (counts[word] - base_count - rounded_change) * sign
        rank = 2 * residual - 1 if residual > 0 else -2 * residual
        high_bits = code_small_number(stream, context, rank >> raw_bit_count)
        rank = high_bits << raw_bit_count | code_raw_bits(stream, raw_bit_count, rank)
        counts[word] = base_count + rounded_change + sign * ((rank + 1) >> 1 if rank & 1 else -(rank >> 1))
