"""Quantizes blocks of a topic's counts and Rice-codes them.

At level L a word is sent as round(sqrt(fraction * vocabulary_size * 2**L)), where `fraction` is its count divided by
the topic's token count. The square root makes the rounding error uniform in Hellinger distance, and a fraction stays
valid while its topic grows. EXACT_LEVEL sends the counts themselves.
"""

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel

BLOCK_WORDS = 32
LEVELS = (1, 2, 3, 4, 5, 7, 9, 10)
EXACT_LEVEL = 10
COUNT_LIMIT = 1 << 31  # exclusive
_RICE_PARAMETER_COUNT = 22
_ALL_ZEROS = _RICE_PARAMETER_COUNT  # replaces the Rice parameter when every value is zero


def get_block_level(block: bytes) -> int:
    return block[0] // (_RICE_PARAMETER_COUNT + 1)


@kernel
def _quantize_counts(counts: Array, token_count: int, vocabulary_size: int, level: int, values: Array) -> None:
    for i in range(len(counts)):
        if level == EXACT_LEVEL:
            values[i] = counts[i]
        else:
            values[i] = int(np.sqrt(counts[i] * (vocabulary_size << level) / token_count) + 0.5)


@kernel
def _choose_rice_parameter(values: Array) -> tuple[int, int]:
    """Return the Rice parameter with the shortest code for `values`, and that code's length in bits."""
    total = values.sum()
    if total == 0:
        return _ALL_ZEROS, 0
    estimate = 0
    while (len(values) << (estimate + 1)) <= total and estimate < _RICE_PARAMETER_COUNT - 1:
        estimate += 1
    best_parameter, min_bit_count = 0, 1 << 62
    for parameter in range(max(estimate - 1, 0), min(estimate + 2, _RICE_PARAMETER_COUNT)):
        bit_count = len(values) * int(parameter + 1)
        for value in values:
            bit_count += int(value >> parameter)
        if bit_count < min_bit_count:
            best_parameter, min_bit_count = parameter, int(bit_count)
    return best_parameter, min_bit_count


@kernel
def encode_block(counts: Array, token_count: int, vocabulary_size: int, level: int) -> Array:
    """Encode one block's `counts`. `token_count` is the sum over the whole topic."""
    values = np.empty(len(counts), np.int64)
    _quantize_counts(counts, token_count, vocabulary_size, level, values)
    parameter, bit_count = _choose_rice_parameter(values)
    data = np.zeros(1 + (bit_count + 7) // 8, np.uint8)
    data[0] = level * (_RICE_PARAMETER_COUNT + 1) + parameter
    offset = 8  # in bits
    if parameter != _ALL_ZEROS:
        for value in values:
            offset += int(value >> parameter)  # the quotient as zeros, then a one, then the remainder
            code = (value & ((1 << parameter) - 1)) << 1 | 1
            for bit in range(parameter + 1):
                data[offset >> 3] |= (code >> bit & 1) << (offset & 7)
                offset += 1
    return data


@kernel
def decode_block(data: Array, vocabulary_size: int, values: Array) -> int:
    """Fill `values` and return the level, or 0 if `data` is not a valid block."""
    level, parameter = divmod(int(data[0]), _RICE_PARAMETER_COUNT + 1)
    if not 1 <= level <= EXACT_LEVEL:
        return 0
    offset, end = 8, 8 * len(data)  # in bits
    for i in range(len(values)):
        value = 0
        if parameter != _ALL_ZEROS:
            while offset < end and not data[offset >> 3] >> (offset & 7) & 1:
                value += 1 << parameter
                offset += 1
            if offset + 1 + parameter > end:
                return 0
            for bit in range(parameter):
                value |= (data[(offset + 1 + bit) >> 3] >> ((offset + 1 + bit) & 7) & 1) << bit
            offset += 1 + parameter
        if value >= COUNT_LIMIT or (level != EXACT_LEVEL and value * value > 2 * (vocabulary_size << level)):
            return 0
        values[i] = value
    return level


@kernel
def dequantize_counts(values: Array, levels: Array, token_count: int) -> Array:
    """Rebuild a topic's counts in integer arithmetic, so that every architecture gets the same result."""
    counts = np.zeros(len(values), np.int64)
    if token_count > 0:
        for word in range(len(values)):
            level, scale = levels[word // BLOCK_WORDS], len(values) << levels[word // BLOCK_WORDS]
            if level == EXACT_LEVEL:
                counts[word] = values[word]
            else:
                counts[word] = (values[word] ** 2 * token_count + scale // 2) // scale
    return counts


@kernel
def evaluate_levels(counts: Array, sent_values: Array, sent_levels: Array) -> tuple[Array, Array]:
    """Return two [block, level] arrays: the squared Hellinger error that sending it removes, and its size in bytes."""
    vocabulary_size, token_count = len(counts), counts.sum()
    gains = np.zeros((len(sent_levels), len(LEVELS)))
    sizes = np.ones((len(sent_levels), len(LEVELS)), np.int64)
    roots = np.sqrt(counts / token_count)
    scratch = np.empty(BLOCK_WORDS, np.int64)
    for block in range(len(sent_levels)):
        start, end = block * BLOCK_WORDS, min(vocabulary_size, (block + 1) * BLOCK_WORDS)
        values, sent_level = scratch[: end - start], sent_levels[block]
        # A topic cannot be matched until every block has arrived, so an unsent block has a gain even if it is empty.
        current_error = 0.25 / len(sent_levels) if sent_level == 0 else 0.0
        step = 1 / np.sqrt(vocabulary_size << sent_level)
        for word in range(start, end):
            root = np.sqrt(sent_values[word] / token_count) if sent_level == EXACT_LEVEL else sent_values[word] * step
            current_error += (root - roots[word]) ** 2 / 2
        if sent_level == EXACT_LEVEL and current_error == 0:
            continue
        for level_index in range(len(LEVELS)):
            level, residual_error = LEVELS[level_index], 0.0
            if level == EXACT_LEVEL:
                values[:] = counts[start:end]
                residual_error = -1e-9  # keeps a small gain even where quantization happens to be lossless
            else:
                scale = np.sqrt(vocabulary_size << level)
                for i in range(end - start):
                    values[i] = int(roots[start + i] * scale + 0.5)
                    residual_error += (values[i] / scale - roots[start + i]) ** 2 / 2
            gain = current_error - residual_error
            gains[block, level_index] = gain if abs(gain) > 1e-12 else 0.0
            sizes[block, level_index] = 1 + (_choose_rice_parameter(values)[1] + 7) // 8
    return gains, sizes
