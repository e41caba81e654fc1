"""A vehicle's slot scheduler, which takes its timing from station packets when its own clock is unreliable."""

import logging
import math
from collections import deque
from enum import Enum, auto

from modem.access.slots import Slot, SlotScheduler

log = logging.getLogger(__name__)

_PACKET_HISTORY_LENGTH = 4
_JITTER_S = 0.5
# A vehicle that transmits in the station's slot receives nothing, so it skips a slot periodically to listen.
# The intervals are coprime to those of an idle station's hellos, which are at most 12 cycles.
_MAX_HELLO_INTERVAL_CYCLES = 12
_LISTEN_INTERVAL_CYCLES, _LATE_LISTEN_INTERVAL_CYCLES = 7, 29
_LATE_LISTEN_START_CYCLES = (_MAX_HELLO_INTERVAL_CYCLES + 1) * _LISTEN_INTERVAL_CYCLES  # every phase has been tried


class TimingSource(Enum):
    CLOCK = auto()  # the vehicle's clock, unless station packets show that it is wrong
    STATION = auto()  # silent until one station packet has been received
    POLLED = auto()  # one slot per station packet


class VehicleSlotScheduler(SlotScheduler):
    def __init__(self, slot: Slot, station_slot: int, guard_s: float, timing_source: TimingSource) -> None:
        super().__init__(slot)
        self._station_offset_s = station_slot * slot.slot_s
        self._guard_s, self._timing_source = guard_s, timing_source
        self._packet_starts_s: deque[float] = deque(maxlen=_PACKET_HISTORY_LENGTH)  # on the monotonic clock
        self._first_frame_at_s = -math.inf
        self._packet_air_s = 0.0
        self._is_clock_wrong = self._has_skipped_slot = False
        self._unanswered_cycle_count = 0

    def mark_slot_used(self, now_s: float) -> None:
        self._unanswered_cycle_count += 1
        cycle_count = self._unanswered_cycle_count
        interval = _LISTEN_INTERVAL_CYCLES if cycle_count <= _LATE_LISTEN_START_CYCLES else _LATE_LISTEN_INTERVAL_CYCLES
        if cycle_count > _MAX_HELLO_INTERVAL_CYCLES and cycle_count % interval == 0:
            self._unanswered_cycle_count += 1
            self._has_skipped_slot = True
            now_s += self.slot.cycle_s  # extends the hold-off over the next slot
        super().mark_slot_used(now_s)

    def observe_station_frame(self, now_s: float, air_s: float) -> None:
        starts_s, self._unanswered_cycle_count = self._packet_starts_s, 0
        if now_s - self._first_frame_at_s < self.slot.slot_s:  # another link frame of the same packet
            self._packet_air_s += air_s
            starts_s[-1] = min(starts_s[-1], now_s - self._packet_air_s)
            return
        self._first_frame_at_s, self._packet_air_s = now_s, air_s
        if starts_s and abs(self._wrap_offset(now_s - air_s - self._estimate_station_start_s())) > self.slot.slot_s / 2:
            starts_s.clear()  # the station's clock has stepped
        starts_s.append(now_s - air_s)

    def get_wait_s(self, now_s: float, wall_s: float) -> float:
        prefers_own_clock = self._timing_source is TimingSource.CLOCK
        if not self._packet_starts_s:
            return super().get_wait_s(now_s, wall_s) if prefers_own_clock else self.slot.cycle_s
        station_start_s = self._estimate_station_start_s()
        station_wall_s = now_s - station_start_s + self._station_offset_s
        if prefers_own_clock and not self._detect_clock_error(self._wrap_offset(wall_s - station_wall_s)):
            return super().get_wait_s(now_s, wall_s)
        if self._timing_source is TimingSource.POLLED and now_s - station_start_s >= self.slot.cycle_s:
            return self.slot.cycle_s
        return super().get_wait_s(now_s, station_wall_s)

    def _estimate_station_start_s(self) -> float:
        """Travel time, a late start and lost link frames all delay a packet, so the earliest phase is the best."""
        latest_s = self._packet_starts_s[-1]
        return latest_s + min(self._wrap_offset(start_s - latest_s) for start_s in self._packet_starts_s)

    def _wrap_offset(self, offset_s: float) -> float:
        """Wrap `offset_s` to within half a cycle of zero."""
        half_cycle_s = self.slot.cycle_s / 2
        return (offset_s + half_cycle_s) % self.slot.cycle_s - half_cycle_s

    def _detect_clock_error(self, ahead_s: float) -> bool:
        """A correct clock appears slightly ahead, because packets arrive late. Overruling it takes two packets.

        One is enough after a skipped slot, since the vehicle's own transmissions may mask the second.
        """
        if len(self._packet_starts_s) > 1 or self._has_skipped_slot:
            is_wrong = not -self._guard_s - _JITTER_S <= ahead_s <= 2 * self._guard_s + _JITTER_S
            if is_wrong and not self._is_clock_wrong:
                log.warning("the clock is %+.0f s off the station's cycle: timing slots from its packets", ahead_s)
            self._is_clock_wrong = is_wrong
        return self._is_clock_wrong
