"""Decides whether the vehicle's modem may transmit."""

import math
from collections.abc import Callable

from adrost_base.clock import ClockStepDetector
from modem.protocol.quiet import QuietState

MIN_SUBMERGED_DEPTH_M = 1.0
_MAX_ASCENT_RATE_M_PER_S = 2.0


class TransmitPermission:
    """Denies transmission unless live vehicle depth or an operator shows that the transducer is in water.

    A quiet period from the station overrides both. One instance serves every dive of a process.
    The main thread calls the methods that arm and disarm; only the link thread changes the quiet state.
    """

    def __init__(self, is_persistently_armed: bool, quiet_state: QuietState) -> None:
        self._is_persistently_armed = is_persistently_armed
        self._is_armed_until_exit = False
        self._last_depth_m, self._last_depth_at_s, self._has_depth = 0.0, -math.inf, False
        self._station_frame_at_s = -math.inf
        self._step_detector, self._cycle_s = ClockStepDetector(), 0.0
        self._quiet_state = quiet_state

    def attach_clock(self, get_monotonic_s: Callable[[], float], wall_s: float, cycle_s: float) -> None:
        """Runs every timer on `get_monotonic_s`. Call it before the link thread starts."""
        self._step_detector, self._cycle_s = ClockStepDetector(get_monotonic_s, wall_s), cycle_s

    def is_armed(self, wall_s: float) -> bool:
        return self._is_persistently_armed or self._is_armed_until_exit or self._is_submerged(wall_s)

    @property
    def is_navigation_lost(self) -> bool:
        """True if the depth became unknown while the vehicle was submerged."""
        return not self._has_depth and self._last_depth_m >= MIN_SUBMERGED_DEPTH_M

    def _is_submerged(self, wall_s: float) -> bool:
        """Without depth: true until the vehicle could have surfaced, and for one cycle after each station packet.

        A transducer in air receives no packets, so a recovered vehicle stops transmitting.
        """
        if not self.is_navigation_lost:
            return self._last_depth_m >= MIN_SUBMERGED_DEPTH_M
        now_s = self._step_detector.get_monotonic_s(wall_s)
        min_depth_m = self._last_depth_m - _MAX_ASCENT_RATE_M_PER_S * (now_s - self._last_depth_at_s)
        return min_depth_m >= MIN_SUBMERGED_DEPTH_M or now_s - self._station_frame_at_s < self._cycle_s

    @property
    def is_persistently_armed(self) -> bool:
        """The part of the arming state that is stored with the dive."""
        return self._is_persistently_armed

    @property
    def quiet_state(self) -> QuietState:
        return self._quiet_state

    def arm(self, *, persistent: bool) -> None:
        """With `persistent`, the arming survives restarts and expires after the dive; without, it lasts until exit."""
        if persistent:
            self._is_persistently_armed = True
        else:
            self._is_armed_until_exit = True

    def disarm(self) -> None:
        """Cancels the operator's arming, and that from a lost depth. A live depth still permits transmission."""
        self._is_persistently_armed = self._is_armed_until_exit = False
        if not self._has_depth:
            self._last_depth_m = 0.0

    def expire_persistent_arming(self) -> None:
        self._is_persistently_armed = False

    def update_depth(self, depth_m: float | None, wall_s: float) -> None:
        """`depth_m` must be the vehicle's own depth from a live instrument, or None if that is unknown."""
        if depth_m is not None:
            self._last_depth_m, self._last_depth_at_s = depth_m, self._step_detector.get_monotonic_s(wall_s)
        self._has_depth = depth_m is not None

    def observe_station_frame(self, wall_s: float) -> None:
        self._station_frame_at_s = self._step_detector.get_monotonic_s(wall_s)

    def get_remaining_quiet_s(self, wall_s: float) -> float:
        quiet_state = self._quiet_state.shift_by(self._step_detector.get_step_s(wall_s))
        return quiet_state.advance_to(wall_s).get_remaining_s(wall_s)

    def _advance_quiet_state(self, wall_s: float) -> None:
        self._quiet_state = self._quiet_state.shift_by(self._step_detector.pop_step_s(wall_s)).advance_to(wall_s)

    def apply_quiet_announcement(self, station_run: int, value: bytes, wall_s: float) -> None:
        self._advance_quiet_state(wall_s)
        self._quiet_state = self._quiet_state.apply_announcement(station_run, value, wall_s)

    def may_transmit(self, wall_s: float) -> bool:
        self._advance_quiet_state(wall_s)
        return self.is_armed(wall_s) and not self._quiet_state.get_remaining_s(wall_s)
