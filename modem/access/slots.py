"""Time-division slots. Cycles start at the Unix epoch, so nodes need to agree only on the wall time."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    index: int
    slot_count: int
    slot_s: float
    latest_start_s: float  # the offset into the slot after which a packet no longer fits

    @property
    def cycle_s(self) -> float:
        return self.slot_count * self.slot_s


class SlotScheduler:
    """Schedules one node's transmissions from its own wall clock."""

    def __init__(self, slot: Slot, recheck_s: float | None = None) -> None:
        """`recheck_s` is the polling interval while the slot is open but the node cannot transmit."""
        self.slot, self.recheck_s = slot, recheck_s or slot.slot_s / 4
        self._used_at_s = -math.inf

    def get_wait_s(self, now_s: float, wall_s: float) -> float:
        """Return the time until this node may transmit, or 0 if it may now."""
        slot = self.slot
        # The hold-off uses the monotonic clock, so that a step of the wall clock cannot cause a burst.
        holdoff_s = max(0.0, self._used_at_s + slot.cycle_s - slot.slot_s - now_s)
        offset_s = (wall_s + holdoff_s - slot.index * slot.slot_s + 1e-6) % slot.cycle_s
        return holdoff_s if offset_s <= slot.latest_start_s + 2e-6 else holdoff_s + slot.cycle_s - offset_s + 1e-6

    def mark_slot_used(self, now_s: float) -> None:
        self._used_at_s = now_s

    def observe_station_frame(self, now_s: float, air_s: float) -> None:
        """Report a new link frame from the station, with an air time of about `air_s`. Only vehicles use it."""
