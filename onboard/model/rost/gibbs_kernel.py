"""Collapsed Gibbs sampling over spatiotemporal cells (Eq. 3 of the AD-ROST paper)."""

from typing import NamedTuple

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel
from onboard.model.rost.draw_kernel import draw_topic, prefetch_row

_PREFETCH_DISTANCE_TOKENS = 12  # a large table does not fit the L1 and L2 caches


class Corpus(NamedTuple):
    """The active image frames, one to each row of a ring buffer. A row's tokens are sorted by cell."""

    words: Array  # [row, token] uint16
    topics: Array  # [row, token] uint8
    cell_offsets: Array  # [row, cell + 1] int32: the index of each cell's first token
    cell_topic_counts: Array  # [row, cell, topic] float32
    is_contiguous: Array  # [row] bool: whether the previous row is a temporal neighbour


class Tables(NamedTuple):
    """Word-major, so that a draw reads contiguous memory."""

    own_counts: Array  # [word, topic] int32: this vehicle's counts
    weights: Array  # [word, topic] float32: own counts + peer counts + beta
    totals: Array  # [topic] float64: column sums of weights
    is_open: Array  # [topic] float32: 1 where the topic is in use, otherwise 0


@kernel
def resample_frames(
    corpus: Corpus,
    tables: Tables,
    rows: Array,
    cells_per_side: int,
    alpha: float,
    neighbour_weight: float,
    batch_tokens: int,
    random_state: Array,
    unroll: tuple[int, ...],
) -> int:
    """Resample every token of `rows` and return the number of token updates.

    Counts are updated after each `batch_tokens` tokens of a cell, so that the processor can pipeline their draws.
    `batch_tokens=1` is the exact sampler. For `unroll`, see `draw_topic`.
    """
    words, topics, cell_offsets, cell_topic_counts, is_contiguous = corpus
    own_counts, weights, totals, is_open = tables
    row_count, column_count = len(words), len(is_open)
    neighbour_counts = np.empty(column_count, np.float32)
    factors, current_factors = np.empty(column_count, np.float32), np.empty(column_count, np.float32)
    drawn_topics = np.empty(words.shape[1], np.uint8)
    changed_tokens = np.empty(words.shape[1] + 1, np.uint32)
    state = random_state[0]
    update_count, last_token = 0, np.uint64(words.shape[1] - 1)
    for row in rows:
        next_row = (row + 1) % row_count
        for cell in range(cells_per_side * cells_per_side):
            cell_start, cell_end = cell_offsets[row, cell], cell_offsets[row, cell + 1]
            if cell_start == cell_end:
                continue
            x, y = cell % cells_per_side, cell // cells_per_side
            neighbour_counts[:] = 0
            for is_neighbour, other_row, other_cell in (
                (x > 0, row, cell - 1),
                (x < cells_per_side - 1, row, cell + 1),
                (y > 0, row, cell - cells_per_side),
                (y < cells_per_side - 1, row, cell + cells_per_side),
                (is_contiguous[row], (row + row_count - 1) % row_count, cell),
                (is_contiguous[next_row], next_row, cell),
            ):
                if is_neighbour:
                    for k in range(column_count):
                        count = cell_topic_counts[other_row, other_cell, k]
                        neighbour_counts[k] += np.float32(neighbour_weight) * count

            for batch_start in range(cell_start, cell_end, batch_tokens):
                batch_end = min(cell_end, batch_start + batch_tokens)
                for k in range(column_count):
                    prior = neighbour_counts[k] + cell_topic_counts[row, cell, k] + np.float32(alpha)
                    total = np.float32(totals[k])
                    factors[k] = is_open[k] * prior / total
                    current_factors[k] = is_open[k] * (prior - np.float32(1)) / max(total - np.float32(1), 1e-6)
                change_count = np.uint64(0)
                for token in range(np.uint64(batch_start), np.uint64(batch_end)):
                    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                    uniform = np.float32(np.int32(state >> np.uint64(40))) * np.float32(2.0**-24)
                    prefetch_token = min(token + np.uint64(_PREFETCH_DISTANCE_TOKENS), last_token)
                    prefetch_row(weights, words[row, prefetch_token], unroll)
                    old_topic = topics[row, token]
                    drawn = draw_topic(weights, words[row, token], factors, current_factors, old_topic, uniform, unroll)
                    drawn_topics[token] = drawn
                    changed_tokens[change_count] = token
                    change_count += np.uint64(drawn != old_topic)  # no branch to mispredict
                for change_index in range(change_count):
                    token = changed_tokens[change_index]
                    word, old_topic, new_topic = words[row, token], topics[row, token], drawn_topics[token]
                    if is_open[new_topic] == 0:  # a rounding error, about once in ten million draws
                        continue
                    topics[row, token] = new_topic
                    own_counts[word, old_topic] -= 1
                    own_counts[word, new_topic] += 1
                    weights[word, old_topic] -= np.float32(1)
                    weights[word, new_topic] += np.float32(1)
                    cell_topic_counts[row, cell, old_topic] -= np.float32(1)
                    cell_topic_counts[row, cell, new_topic] += np.float32(1)
                    totals[old_topic] -= 1
                    totals[new_topic] += 1
            update_count += cell_end - cell_start
    random_state[0] = state
    return update_count


@kernel
def accumulate_frame_counts(corpus: Corpus, tables: Tables, row: int, sign: int) -> None:
    """Add the tokens of `row` to every count table (`sign=1`), or subtract them (`sign=-1`)."""
    for cell in range(corpus.cell_topic_counts.shape[1]):
        for token in range(corpus.cell_offsets[row, cell], corpus.cell_offsets[row, cell + 1]):
            word, topic = corpus.words[row, token], corpus.topics[row, token]
            tables.own_counts[word, topic] += sign
            tables.weights[word, topic] += sign
            tables.totals[topic] += sign
            corpus.cell_topic_counts[row, cell, topic] += sign
