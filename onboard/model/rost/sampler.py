"""The ROST sampler's state: the count tables, the ring buffer of active image frames, and the refinement schedule."""

import numpy as np

from adrost_base.arrays import Floats, Ints, allocate_aligned_zeros
from onboard.model.rost import gibbs_kernel
from onboard.model.rost.draw_kernel import LANE_COUNT
from onboard.model.settings import ModelSettings
from onboard.words.frame_words import FrameWords

BATCH_TOKENS = 256
_RECENT_MEAN_AGE_FRAMES = 8  # of the geometric distribution that recent image frames are sampled from


class Rost:
    """A topic here is a column of the tables. An image frame is addressed by its row in the ring buffer."""

    def __init__(
        self, settings: ModelSettings, vocabulary_size: int, frame_tokens: int, rng: np.random.Generator
    ) -> None:
        self.settings = settings
        self.frame_tokens = frame_tokens
        self.rng = rng
        self.added_frame_count = 0
        self.column_count = -(-settings.topics // LANE_COUNT) * LANE_COUNT
        row_count, cell_count = settings.active_frames, settings.cells**2
        self.corpus = gibbs_kernel.Corpus(
            words=np.zeros((row_count, frame_tokens), np.uint16),
            topics=np.zeros((row_count, frame_tokens), np.uint8),
            cell_offsets=np.zeros((row_count, cell_count + 1), np.int32),
            cell_topic_counts=np.zeros((row_count, cell_count, self.column_count), np.float32),
            is_contiguous=np.zeros(row_count, np.bool_),
        )
        table_shape = (vocabulary_size, self.column_count)
        self.tables = gibbs_kernel.Tables(
            own_counts=allocate_aligned_zeros(table_shape, np.int32),
            weights=allocate_aligned_zeros(table_shape, np.float32),
            totals=np.zeros(self.column_count),
            is_open=np.zeros(self.column_count, np.float32),
        )
        self.peer_counts = np.zeros(table_shape, np.float32)
        self.retired_counts = np.zeros(table_shape, np.int32)  # the part of `own_counts` that has left the ring buffer
        self._random_state = rng.integers(2**63, size=1, dtype=np.uint64)
        self.tables.is_open[: settings.topics] = 1
        self.recompute_weights()

    @property
    def active_frame_count(self) -> int:
        return min(self.added_frame_count, self.settings.active_frames)

    @property
    def next_row(self) -> int:
        return self.added_frame_count % self.settings.active_frames

    def get_active_rows(self) -> Ints:
        """Return the rows of the active image frames, oldest first."""
        retired_frame_count = self.added_frame_count - self.active_frame_count
        return np.arange(retired_frame_count, self.added_frame_count) % self.settings.active_frames

    def get_open_topics(self) -> Ints:
        return np.flatnonzero(self.tables.is_open)

    def recompute_weights(self) -> None:
        """Call after changing `peer_counts` or `tables.own_counts`. It also clears accumulated rounding error."""
        self.tables.weights[:] = self.tables.own_counts + self.peer_counts + self.settings.beta
        self.tables.totals[:] = self.tables.weights.sum(axis=0, dtype=np.float64)

    def compute_phi(self) -> Floats:
        """Return each topic's word distribution (Eq. 4), as [topic, word]."""
        return np.asarray((self.tables.weights / self.tables.totals).T)

    def count_tokens_by_topic(self, rows: Ints) -> Floats:
        return np.asarray(np.einsum("fck->fk", self.corpus.cell_topic_counts[rows]))

    def add_frame(self, words: FrameWords, is_contiguous: bool, topics: Ints | int | None = None) -> int:
        """Add an image frame and return its row. The frame that had the row retires, and its counts stay.

        `topics` are the tokens' initial assignments, random if None.
        """
        corpus, row, cells_per_side = self.corpus, self.next_row, self.settings.cells
        retiring_tokens = slice(corpus.cell_offsets[row, -1])
        np.add.at(self.retired_counts, (corpus.words[row, retiring_tokens], corpus.topics[row, retiring_tokens]), 1)
        cell_indices = words.get_cell_indices(cells_per_side)
        token_count = len(cell_indices)
        if topics is None:
            topics = self.rng.choice(self.get_open_topics(), token_count)
        corpus.words[row, :token_count] = words.ids[np.argsort(cell_indices, kind="stable")]
        corpus.topics[row, :token_count] = topics
        corpus.cell_offsets[row, 1:] = np.bincount(cell_indices, minlength=cells_per_side**2).cumsum()
        corpus.cell_topic_counts[row] = 0
        corpus.is_contiguous[row] = is_contiguous and self.added_frame_count > 0
        gibbs_kernel.accumulate_frame_counts(corpus, self.tables, row, 1)
        self.added_frame_count += 1
        corpus.is_contiguous[self.next_row] = False  # the oldest frame is not a neighbour of the newest
        return row

    def sample_rows(self, token_budget: int) -> Ints:
        """Return rows with about `token_budget` tokens in all: half recent, half uniform over the ring buffer."""
        row_count = max(2, token_budget // self.frame_tokens)
        ages = self.rng.integers(self.active_frame_count, size=row_count)
        ages[::2] = (self.rng.geometric(1 / _RECENT_MEAN_AGE_FRAMES, len(ages[::2])) - 1) % self.active_frame_count
        ages[0] = 0
        return (self.added_frame_count - 1 - ages) % self.settings.active_frames

    def refine_rows(self, rows: Ints, batch_tokens: int = BATCH_TOKENS) -> int:
        """Resample every token of `rows` and return the number of token updates."""
        settings = self.settings
        return gibbs_kernel.resample_frames(
            self.corpus,
            self.tables,
            rows,
            settings.cells,
            float(settings.alpha),
            float(settings.neighbour_weight),
            batch_tokens,
            self._random_state,
            (0,) * (self.column_count // LANE_COUNT),
        )
