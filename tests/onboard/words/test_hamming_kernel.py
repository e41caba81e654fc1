import numpy as np

from onboard.words.hamming_kernel import HammingIndex


def test_nearest_centre_matches_brute_force():
    rng = np.random.default_rng(0)
    centres, descriptors = (rng.integers(256, size=(row_count, 32), dtype=np.uint8) for row_count in (6500, 100))
    distances = np.bitwise_count(descriptors[:, None] ^ centres).sum(axis=2)
    assert (HammingIndex(centres).find_nearest(descriptors) == distances.argmin(axis=1)).all()
