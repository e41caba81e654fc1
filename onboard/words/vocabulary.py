"""The vocabulary file: one array of cluster centres for each channel, under the channel's name."""

from pathlib import Path

from adrost_base.arrays import Array
from adrost_base.errors import InputError
from onboard.words.archive import open_archive, write_archive
from onboard.words.settings import WordSettings

DEFAULT_VOCABULARY_PATH = Path(__file__).with_name("vocabulary.npz")

type Vocabulary = dict[str, Array]


def save_vocabulary(vocabulary: Vocabulary, path: Path) -> None:
    write_archive(path, vocabulary)


def load_centres(path: Path, channel_name: str) -> Array:
    """Read only this channel's array, so that a file stays valid when a later release adds a channel."""
    with open_archive(path, "a vocabulary from `adrost vocabulary`") as archive:
        if channel_name not in archive:
            raise InputError(f"{path}: no centres for channel {channel_name!r}; train it with `adrost vocabulary`")
        return archive[channel_name]


def load_configured_centres(settings: WordSettings, channel_name: str) -> Array:
    return load_centres(Path(settings.vocabulary or DEFAULT_VOCABULARY_PATH), channel_name)
