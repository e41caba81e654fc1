"""Logs changes of the vehicle's status, and steps of the wall clock."""

import logging
import re
import time

from onboard.runtime.status import VehicleStatus

log = logging.getLogger(__name__)

_STARTUP_GRACE_S = 5.0  # in which an instrument that has sent nothing yet is not logged
_MIN_CLOCK_STEP_S = 1.0


class StatusLogger:
    def __init__(self) -> None:
        self._started_at_s = time.monotonic()
        self._clock_offset_s = time.time() - time.monotonic()
        self._logged_patterns: dict[str, str] = {}  # the last message of each component, without its numbers

    def log_changes(self, status: VehicleStatus) -> None:
        self._log_clock_step(status.frame_count)
        state = f"waiting for {status.waiting_for}" if status.waiting_for else status.state
        self._log_if_changed("state", state, logging.INFO)
        is_starting = time.monotonic() - self._started_at_s < _STARTUP_GRACE_S
        for name, component in status.components.items():
            # The link thread logs the modem's errors itself.
            if name != "modem" and not (is_starting and name.startswith("navigation")):
                level = logging.WARNING if component.error_message else logging.INFO
                self._log_if_changed(name, component.error_message, level)

    def _log_clock_step(self, frame_count: int) -> None:
        offset_s = time.time() - time.monotonic()
        step_s, self._clock_offset_s = offset_s - self._clock_offset_s, offset_s
        if abs(step_s) > _MIN_CLOCK_STEP_S:
            log.warning("the clock has stepped by %+.1f s at frame %d", step_s, frame_count)

    def _log_if_changed(self, name: str, message: str, level: int) -> None:
        """A message that differs from the previous one only in its numbers is not logged."""
        pattern = re.sub(r"[-\d.]+", "", message)
        if pattern != self._logged_patterns.get(name, ""):
            log.log(level, "%s: %s", name, message or "recovered")
        self._logged_patterns[name] = pattern
