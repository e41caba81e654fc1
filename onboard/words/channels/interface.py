"""The interface that every word channel implements."""

from typing import Protocol

from onboard.words.frame_words import FrameWords
from onboard.words.working_image import WorkingImage


class WordChannel(Protocol):
    """Threads share one instance, so `extract_words` must be thread-safe and independent of earlier calls."""

    vocabulary_size: int
    max_frame_tokens: int
    fingerprint: bytes  # input to the extractor's digest; differs whenever the meaning of a word id differs

    def extract_words(self, image: WorkingImage) -> FrameWords:
        """Return tokens with ids in `range(vocabulary_size)`. At least one site of `image` is visible."""
