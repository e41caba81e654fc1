"""Applies the CPU budget to the process and its camera, throttles it on a hot board, and reports shortfalls."""

import math
import time
from dataclasses import dataclass

from onboard.camera.live import LiveCamera
from onboard.runtime.cpu_budget import CpuBudget
from onboard.runtime.status import ComponentStatus
from onboard.runtime.thermal import Thermometer, compute_throttle_factor
from onboard.settings import VehicleSettings

_MAX_DECODE_FRACTION = 0.9  # of the budget, above which too little is left to extract words
_MAX_STREAM_OVERDRAFT_S = 2.0
_SKIP_WARNING_S = 30.0  # for which the warning lasts after the last skipped image frame


@dataclass(frozen=True)
class CpuStatus:
    used_fraction: float
    limit_fraction: float
    temperature_c: float | None
    is_hot: bool
    is_skipping: bool
    component: ComponentStatus


class CpuGovernor:
    def __init__(self, settings: VehicleSettings, camera: LiveCamera | None) -> None:
        self._settings, self._camera = settings, camera
        self._thermometer = Thermometer(settings.temperature_file)
        self._budget = CpuBudget(settings.cpu_budget, time.monotonic(), time.process_time())
        self._temperature_c: float | None = None
        self._is_hot = False
        self._last_skip_s = -math.inf

    def update_limit(self, commanded_fraction: float | None) -> None:
        """Reads the temperature. `commanded_fraction`, from the station, overrides the setting `cpu_budget`."""
        self._temperature_c = self._thermometer.read_max_temperature_c()
        throttle_factor = compute_throttle_factor(self._temperature_c, self._settings.hot_c)
        self._is_hot = throttle_factor < 1
        self._budget.set_limit(throttle_factor * (commanded_fraction or self._settings.cpu_budget))

    @property
    def is_decoding_over_budget(self) -> bool:
        max_fraction = _MAX_DECODE_FRACTION * self._budget.limit_fraction
        return self._camera is not None and self._camera.decode_cpu_fraction > max_fraction

    def charge_cpu_time(self) -> float:
        """Returns the seconds to wait before more work.

        A stream that costs more than the budget is closed until there is credit again, so the budget still holds.
        """
        camera = self._camera
        cpu_s = time.process_time() + (camera.get_child_cpu_s() if camera else 0)
        wait_s = self._budget.charge_cpu_time(time.monotonic(), cpu_s)
        if camera:
            max_wait_s = _MAX_STREAM_OVERDRAFT_S if camera.may_stream else 0.0
            camera.may_stream = not self.is_decoding_over_budget or wait_s <= max_wait_s
        return wait_s

    def record_skipped_frame(self) -> None:
        self._last_skip_s = time.monotonic()

    def get_status(self) -> CpuStatus:
        used, limit, temperature_c = self._budget.used_fraction, self._budget.limit_fraction, self._temperature_c
        is_skipping = self.is_decoding_over_budget or time.monotonic() - self._last_skip_s < _SKIP_WARNING_S
        error_messages = []
        if self._is_hot:
            error_messages.append(f"hot ({temperature_c:.0f} C), so the budget is reduced to {limit:.0%}")
        if self._camera and self.is_decoding_over_budget:
            error_messages.append(
                f"decoding the stream alone takes {self._camera.decode_cpu_fraction:.0%} of a core, and the budget is "
                f"{limit:.0%}, so it is opened only intermittently: lower its size or rate, or raise cpu_budget"
            )
        elif is_skipping:
            error_messages.append("too little CPU for every frame: skipping some; raise cpu_budget or period_s")
        detail = f"{used:.0%} of a core, budget {limit:.0%}"
        if temperature_c is not None:
            detail += f", {temperature_c:.0f} C"
        component = ComponentStatus(detail, "; ".join(error_messages))
        return CpuStatus(used, limit, temperature_c, self._is_hot, is_skipping, component)
