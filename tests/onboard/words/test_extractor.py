from typing import get_args

import numpy as np
import pytest

from adrost.simulation.seabed import render_terrain
from adrost_base.errors import InputError
from onboard.words.extractor import WordExtractor
from onboard.words.settings import ChannelName, WordSettings
from onboard.words.vocabulary import DEFAULT_VOCABULARY_PATH, load_centres, save_vocabulary

PAPER_SETTINGS = WordSettings(channels=("orb",), image_px=384, orb_features=500)
UNSORTED_SETTINGS = WordSettings(
    channels=("spots", "brightness", "orb", "colour", "spots", "coarse_orb"), sites=50, image_px=130
)


@pytest.fixture(scope="module")
def image():
    return render_terrain("cobbles", np.random.default_rng(0))


@pytest.mark.parametrize("shape", [(1, 1), (40, 900), (224, 224), (1080, 1620)])
@pytest.mark.parametrize("grey_level", [0, 9, 128])
def test_uniform_image_yields_words(shape, grey_level):
    extractor = WordExtractor(WordSettings())
    words = extractor.extract_words(np.full((*shape, 3), grey_level, np.uint8))
    assert extractor.max_frame_tokens / 2 < len(words.ids) <= extractor.max_frame_tokens
    assert words.ids.max() < extractor.vocabulary_size


def test_paper_vocabulary_has_6500_orb_words(image):
    extractor = WordExtractor(PAPER_SETTINGS)
    assert extractor.vocabulary_size == 6500
    assert len(set(extractor.extract_words(image).ids)) > 200


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (WordSettings(), "5a9fb062e9eb92f29d9aa576033b485a"),
        (PAPER_SETTINGS, "50e4dc24573c2aa9b2d268d7cece3375"),
        (UNSORTED_SETTINGS, "1cfcfd1141d096bfba2dd21d892fd377"),
    ],
)
def test_fingerprint_equals_that_of_release_0_1_0(settings, expected):
    assert WordExtractor(settings).fingerprint[:16].hex() == expected


def test_each_channel_has_its_own_word_id_range(image):
    extractor = WordExtractor(WordSettings(channels=get_args(ChannelName)))
    assert extractor.channel_names == tuple(sorted(get_args(ChannelName)))
    assert sum(extractor.channel_sizes) == extractor.vocabulary_size
    ids, offset = extractor.extract_words(image).ids, 0
    for name, size in zip(extractor.channel_names, extractor.channel_sizes, strict=True):
        expected = WordExtractor(WordSettings(channels=(name,))).extract_words(image).ids
        np.testing.assert_array_equal(ids[(offset <= ids) & (ids < offset + size)] - offset, expected)
        offset += size


def test_masked_pixels_do_not_affect_words(image):
    extractor, mask = WordExtractor(WordSettings()), np.full(image.shape[:2], 255, np.uint8)
    mask[: len(mask) // 2] = 0
    altered = image.copy()
    altered[: len(mask) // 2 - 4] = 255
    words = extractor.extract_words(image, mask)
    np.testing.assert_array_equal(extractor.extract_words(altered, mask).ids, words.ids)
    assert words.xy[:, 1].min() > 0.5
    assert len(extractor.extract_words(image, np.zeros_like(mask)).ids) == 0


def test_vocabulary_file_needs_only_the_selected_channels(tmp_path):
    path = tmp_path / "grain.npz"
    save_vocabulary({"grain": load_centres(DEFAULT_VOCABULARY_PATH, "grain")}, path)
    extractor = WordExtractor(WordSettings(vocabulary=str(path), channels=("grain",)))
    assert extractor.fingerprint == WordExtractor(WordSettings(channels=("grain",))).fingerprint
    with pytest.raises(InputError, match="no centres for channel 'spots'"):
        WordExtractor(WordSettings(vocabulary=str(path), channels=("grain", "spots")))
