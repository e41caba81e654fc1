"""Reads the board's temperature, and derives the throttling of the CPU budget from it."""

import contextlib
from pathlib import Path

_THROTTLE_RANGE_C = 10.0
_MIN_THROTTLE_FACTOR = 0.2


def compute_throttle_factor(temperature_c: float | None, hot_c: float) -> float:
    """The factor on the CPU budget. It falls linearly above `hot_c`, so that the temperature does not oscillate."""
    excess = 0.0 if temperature_c is None else min(max(temperature_c - hot_c, 0) / _THROTTLE_RANGE_C, 1)
    return 1 - (1 - _MIN_THROTTLE_FACTOR) * excess


class Thermometer:
    def __init__(self, temperature_file: str = "", zones_directory: Path = Path("/sys/class/thermal")) -> None:
        """Reads `temperature_file`, or if that is empty the thermal zones in `zones_directory`."""
        self._paths = [Path(temperature_file)] if temperature_file else []
        for zone in () if temperature_file else zones_directory.glob("thermal_zone*"):
            with contextlib.suppress(OSError):
                if "pmic" not in (zone / "type").read_text().lower():  # on Jetsons it reports a constant 100 C
                    self._paths.append(zone / "temp")

    def read_max_temperature_c(self) -> float | None:
        temperatures_c = []
        for path in self._paths:
            with contextlib.suppress(OSError, ValueError):  # reading a zone that is powered down fails
                temperatures_c.append(int(path.read_bytes()) / 1000)
        return max(temperatures_c, default=None)
