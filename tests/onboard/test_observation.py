import itertools
from functools import partial

import pytest

from onboard.camera.image_frame import ImageFrame
from onboard.camera.images import read_image
from onboard.observation import process_ahead, process_image
from onboard.words.extractor import WordExtractor
from onboard.words.settings import WordSettings


@pytest.mark.parametrize(
    ("file", "expected_error"),
    [
        ("odd-frames/csiro_black.JPG", "black"),
        ("odd-frames/csiro_blown_out.JPG", "blown out"),
        ("odd-frames/csiro_water_column.JPG", "open water"),
        ("odd-frames/csiro_half_dark.JPG", ""),
        ("odd-frames/ESC.970622_023824.0546.tif", ""),
        ("images/reef/ac13517572.jpg", ""),  # a black urchin
    ],
)
def test_only_images_without_seabed_are_rejected(data_directory, file, expected_error):
    image_frame = ImageFrame(file, 0, partial(read_image, data_directory / file))
    assert process_image(image_frame, WordExtractor(WordSettings())).error_message == expected_error


@pytest.mark.parametrize("item_count", [0, 1, 16, 50])
def test_process_ahead_yields_every_item_in_order(item_count):
    assert list(process_ahead(range(item_count), str)) == [(item, str(item)) for item in range(item_count)]


def test_process_ahead_reads_a_bounded_number_of_items():
    items = itertools.count()
    assert next(process_ahead(items, str)) == (0, "0")
    assert next(items) == 16
