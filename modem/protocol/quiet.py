"""Each node's state of a quiet period, in which the whole fleet stops transmitting."""

import msgspec

from modem.protocol import varint

MAX_QUIET_S = 24 * 3600
_REPEAT_TOLERANCE_S = 30.0  # a repeated announcement differs from the first by the variation in its latency


class QuietState(msgspec.Struct, frozen=True):
    run: int = 0  # of the station that announced the period
    number: int = 0  # increases within a run
    from_s: float = 0.0  # this node's wall time
    until_s: float = 0.0

    def get_remaining_s(self, wall_s: float) -> float:
        return max(0.0, self.until_s - wall_s)

    def shift_by(self, step_s: float) -> QuietState:
        """Return the same period, expressed on a wall clock that has stepped by `step_s`."""
        if not (step_s and self.until_s):
            return self
        return QuietState(self.run, self.number, self.from_s + step_s, self.until_s + step_s)

    def advance_to(self, wall_s: float) -> QuietState:
        """Clear an expired period. Restart one that begins in the future, as after a reboot that reset the clock."""
        if wall_s >= self.until_s:
            return QuietState(self.run, self.number) if self.until_s else self
        if wall_s >= self.from_s - 1:
            return self
        return QuietState(self.run, self.number, wall_s, wall_s + self.until_s - self.from_s)

    def encode(self, wall_s: float) -> bytes:
        """Encode the remaining time instead of the end time, since the nodes' clocks may differ."""
        return varint.pack([self.number, round(self.get_remaining_s(wall_s))])

    def apply_announcement(self, run: int, value: bytes, wall_s: float) -> QuietState:
        """Return the state after receiving the QUIET entry `value` from the station's `run`."""
        number, remaining_s = varint.unpack(value, 2)
        # A repeated announcement corrects the remaining time, which is wrong if the clock stepped during a restart.
        is_consistent = abs(remaining_s - self.get_remaining_s(wall_s)) <= _REPEAT_TOLERANCE_S
        if run == self.run and (number < self.number or (number == self.number and is_consistent)):
            return self
        return QuietState(run, number, wall_s, wall_s + min(remaining_s, MAX_QUIET_S))
