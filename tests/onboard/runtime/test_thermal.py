import pytest

from onboard.runtime.thermal import Thermometer, compute_throttle_factor


def test_thermometer_ignores_pmic_and_unreadable_zones(tmp_path):
    for index, (zone_type, value) in enumerate([("cpu-thermal", "80000\n"), ("PMIC-Die", "100000\n"), ("gpu", "")]):
        (zone := tmp_path / f"thermal_zone{index}").mkdir()
        (zone / "type").write_text(zone_type)
        (zone / "temp").write_text(value)
    assert Thermometer(zones_directory=tmp_path).read_max_temperature_c() == 80


def test_throttle_factor_falls_linearly_to_a_fifth():
    factors = [compute_throttle_factor(temperature_c, 75) for temperature_c in (None, 75, 80, 99)]
    assert factors == pytest.approx([1, 1, 0.6, 0.2])
