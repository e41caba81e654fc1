"""Combines the selected word channels into one vocabulary."""

import hashlib
from itertools import accumulate

import numpy as np

from adrost_base.arrays import Array
from onboard.words.channels.registry import load_channels
from onboard.words.frame_words import FrameWords
from onboard.words.settings import WordSettings
from onboard.words.working_image import WorkingImage


class WordExtractor:
    """Converts images to words. Thread-safe, and a result depends only on the arguments."""

    def __init__(self, settings: WordSettings) -> None:
        self.settings = settings
        channels = load_channels(settings)
        self._channels = tuple(channels.values())
        self.channel_names = tuple(channels)  # in word id order
        self.channel_sizes = tuple(channel.vocabulary_size for channel in self._channels)
        *self._id_offsets, self.vocabulary_size = accumulate(self.channel_sizes, initial=0)
        self.max_frame_tokens = sum(channel.max_frame_tokens for channel in self._channels)
        # Stores, saved models and link frames record this digest, so its input is a stored format.
        digest = hashlib.blake2s(repr((settings.image_px, settings.sites, settings.orb_features)).encode())
        for channel in self._channels:
            digest.update(channel.fingerprint)
        self.fingerprint = digest.digest()

    def extract_words(self, image: Array, mask: Array | None = None) -> FrameWords:
        """`image` is 8-bit BGR. `mask` is 8-bit, of any size, and 0 where the vehicle is in view."""
        working_image = WorkingImage(image, self.settings.image_px, mask)
        if not working_image.visible_sites.any():
            return FrameWords(np.zeros(0, np.int64), np.zeros((0, 2)))
        channel_words = [channel.extract_words(working_image) for channel in self._channels]
        return FrameWords(
            np.concatenate([words.ids + offset for words, offset in zip(channel_words, self._id_offsets, strict=True)]),
            np.concatenate([words.xy for words in channel_words]),
        )
