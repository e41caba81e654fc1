import struct
import zlib

import cv2
import numpy as np
import pytest

from adrost_base.errors import InputError
from onboard.camera import images


def test_79_megapixel_16_bit_png_is_rejected_from_its_header():
    data = bytearray(cv2.imencode(".png", np.zeros((1, 1, 3), np.uint16))[1])
    data[16:24] = struct.pack(">II", 8900, 8900)
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    with pytest.raises(InputError, match="8900 x 8900 pixels takes 476 MB, over the limit of 256 MB"):
        images.decode_image("a.png", bytes(data), 100)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_memory_limit_depends_on_the_bit_depth(monkeypatch, suffix):
    monkeypatch.setattr(images, "MAX_DECODED_BYTES", 40_000)
    data_8_bit, data_16_bit = (cv2.imencode(suffix, np.zeros((100, 100, 3), t))[1] for t in (np.uint8, np.uint16))
    assert images.decode_image("a", data_8_bit.tobytes(), 100).shape == (100, 100, 3)
    with pytest.raises(InputError, match="over the limit"):
        images.decode_image("a", data_16_bit.tobytes(), 100)
