"""The word tokens of one image frame."""

from dataclasses import dataclass

import numpy as np

from adrost_base.arrays import Floats, Ints


@dataclass(frozen=True)
class FrameWords:
    ids: Ints  # the word id of each token
    xy: Floats  # the position of each token, as fractions of the image's width and height

    def get_cell_indices(self, cells_per_side: int) -> Ints:
        """Return each token's row-major cell index in a square grid over the image."""
        column, row = np.minimum((self.xy * cells_per_side).astype(np.int64), cells_per_side - 1).T
        return np.asarray(row * cells_per_side + column)
