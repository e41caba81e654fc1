"""Decides whether the station's modem may transmit."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

from adrost_base.clock import ClockStepDetector
from adrost_base.errors import InputError
from modem.protocol.quiet import MAX_QUIET_S, QuietState

_ANNOUNCEMENT_COUNT = 3  # packets that announce a silence before the station stops transmitting


class QuietEntry(NamedTuple):
    value: bytes
    is_announcement: bool  # otherwise a reminder, for a vehicle that missed the end of a silence


class TransmitPermission:
    """Owns the arming state and the ordered silence. Thread-safe: its lock is held only to assign fields."""

    def __init__(self, is_armed: bool, quiet_state: QuietState) -> None:
        self._is_armed, self._quiet_state = is_armed, quiet_state
        self._pending_announcement_count = 0
        self._previous_silence_end_s = -math.inf
        self._step_detector = ClockStepDetector()
        self._lock = threading.RLock()

    def attach_clock(self, get_monotonic_s: Callable[[], float], wall_s: float) -> None:
        """Time the silence on `get_monotonic_s`, so that a step of the wall clock does not change its length."""
        self._step_detector = ClockStepDetector(get_monotonic_s, wall_s)

    @property
    def is_armed(self) -> bool:
        return self._is_armed

    @property
    def quiet_state(self) -> QuietState:
        return self._quiet_state

    def may_transmit(self, wall_s: float) -> bool:
        self.advance_to(wall_s)
        with self._lock:
            return self._is_armed and (not self.get_remaining_silence_s(wall_s) or self._pending_announcement_count > 0)

    def get_remaining_silence_s(self, wall_s: float) -> float:
        with self._lock:
            quiet_state = self._quiet_state.shift_by(self._step_detector.get_step_s(wall_s))
        return quiet_state.advance_to(wall_s).get_remaining_s(wall_s)

    def get_last_silent_at_s(self, wall_s: float) -> float:
        """Return the latest time, up to `wall_s`, at which a silence was in force; -inf if none has been."""
        quiet_state = self._quiet_state
        if quiet_state.until_s > quiet_state.from_s:
            return min(wall_s, quiet_state.until_s)
        return min(wall_s, self._previous_silence_end_s)

    def advance_to(self, wall_s: float) -> None:
        """End a silence that has expired, after compensating for any step of the wall clock."""
        with self._lock:
            step_s = self._step_detector.pop_step_s(wall_s)
            self._quiet_state = self._quiet_state.shift_by(step_s)
            self._previous_silence_end_s += step_s
            self._replace_quiet_state(self._quiet_state.advance_to(wall_s), wall_s)

    def build_silence(self, minutes: float, wall_s: float) -> QuietState:
        """Return the next quiet state, which the caller stores and passes to `start_silence`. 0 ends a silence."""
        if not self._is_armed:
            raise InputError("the station is listening only, so no vehicle will be told; start it with --arm")
        if not 0 <= 60 * minutes <= MAX_QUIET_S:
            raise InputError(f"a silence lasts 0 to {MAX_QUIET_S // 60} minutes")
        return QuietState(self._quiet_state.run, self._quiet_state.number + 1, wall_s, wall_s + 60 * minutes)

    def start_silence(self, quiet_state: QuietState) -> None:
        with self._lock:
            self.advance_to(quiet_state.from_s)
            self._replace_quiet_state(quiet_state, quiet_state.from_s)
            self._pending_announcement_count = _ANNOUNCEMENT_COUNT

    def observe_vehicle_frame(self, wall_s: float) -> None:
        """A vehicle that transmits during a silence has missed its announcements, so permit one more."""
        with self._lock:
            if self.get_remaining_silence_s(wall_s):
                self._pending_announcement_count = max(self._pending_announcement_count, 1)

    def pop_quiet_entry(self, wall_s: float) -> QuietEntry | None:
        """Return the quiet entry for the next packet, and count it if it is an announcement."""
        with self._lock:
            self.advance_to(wall_s)
            is_announcement = self._pending_announcement_count > 0
            self._pending_announcement_count -= is_announcement
            quiet_state = self._quiet_state
        return QuietEntry(quiet_state.encode(wall_s), is_announcement) if quiet_state.number else None

    def _replace_quiet_state(self, quiet_state: QuietState, wall_s: float) -> None:
        self._previous_silence_end_s = self.get_last_silent_at_s(wall_s)
        self._quiet_state = quiet_state
