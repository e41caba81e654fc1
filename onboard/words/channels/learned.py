"""The word channel that encodes the features of a pretrained network."""

from pathlib import Path

import numpy as np

from adrost_base.arrays import Floats, Ints
from onboard.words.frame_words import FrameWords
from onboard.words.learned.words_file import load_learned_words
from onboard.words.settings import WordSettings
from onboard.words.working_image import SITE_XY, WorkingImage

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def allocate_tokens(components: Floats, token_count: int) -> Ints:
    """Return word counts that sum to `token_count`: words 2i and 2i + 1 are the signs + and - of component i.

    A count is proportional to the component's square, so the square root of the histogram is the rectified unit vector.
    """
    energy = np.square(components, dtype=np.float64) + 1e-30  # a zero vector gets equal counts
    quotas = token_count * energy / energy.sum()
    component_counts = quotas.astype(np.int64)
    by_largest_remainder = np.argsort(component_counts - quotas, kind="stable")
    component_counts[by_largest_remainder[: token_count - component_counts.sum()]] += 1
    word_counts = np.zeros(2 * len(components), np.int64)
    word_counts[2 * np.arange(len(components)) + (components < 0)] = component_counts
    return word_counts


class LearnedChannel:
    """Emits a fixed number of tokens, whose histogram describes the whole image."""

    def __init__(self, name: str, settings: WordSettings) -> None:
        self._words = load_learned_words(Path(settings.learned))
        self.vocabulary_size = 2 * self._words.projection.matrix.shape[1]
        self.max_frame_tokens = self._words.token_count
        self.fingerprint = name.encode() + self._words.compute_digest()
        # The tokens have no positions of their own. This low-discrepancy sequence spreads each word over the image.
        self._site_quantiles = np.arange(self.max_frame_tokens) * _GOLDEN_RATIO % 1

    def extract_words(self, image: WorkingImage) -> FrameWords:
        features = self._words.network.compute_features(image.pixels, image.visible_sites)
        word_counts = allocate_tokens(self._words.projection.project_features(features), self.max_frame_tokens)
        visible_xy = SITE_XY[image.visible_sites.ravel()]
        return FrameWords(
            np.repeat(np.arange(self.vocabulary_size), word_counts),
            visible_xy[(self._site_quantiles * len(visible_xy)).astype(np.int64)],
        )
