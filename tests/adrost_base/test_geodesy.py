import numpy as np
import pytest

from adrost.results.survey import Track
from adrost_base.geodesy import create_measuring_grid
from onboard.navigation.fix import Fix
from onboard.storage.store import FrameRecord


@pytest.mark.parametrize("sign", [1, -1])
def test_a_track_that_passes_30_m_from_a_pole_has_its_true_length(sign):
    along_m = np.arange(-100.0, 101)
    lats, lons = sign * (90 - np.hypot(along_m, 30) / 111_694), np.degrees(np.arctan2(along_m, 30))
    records = [FrameRecord(index, "", index, Fix(lats[index], lons[index])) for index in range(201)]
    assert Track("auv", "1", "images", records, {}).compute_lengths_m().sum() == pytest.approx(200, abs=0.1)
    grid = create_measuring_grid(lats[0], lons[0])
    np.testing.assert_allclose(grid.to_degrees(*grid.to_metres(lats, lons)), (lats, lons), atol=1e-6)
    assert grid.to_metres(lats[0] + 1e-5, lons[0]) == pytest.approx((0, 1.117), abs=1e-3)
