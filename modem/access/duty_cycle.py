"""Limits the fraction of time spent transmitting, whatever triggers the transmission."""

_BURST_WINDOW_S = 60.0


class DutyCycleLimiter:
    """A token bucket of air time. Its capacity is one minute's allowance, or one packet if that is larger."""

    def __init__(self, max_fraction: float, packet_s: float) -> None:
        self._max_fraction = max_fraction
        self._capacity_s = self._credit_s = max(max_fraction * _BURST_WINDOW_S, packet_s)
        self._packet_s = packet_s
        self._refilled_at_s: float | None = None

    def allows_packet(self, now_s: float) -> bool:
        if self._refilled_at_s is not None:
            self._credit_s = min(self._capacity_s, self._credit_s + self._max_fraction * (now_s - self._refilled_at_s))
        self._refilled_at_s = now_s
        return self._credit_s >= self._packet_s - 1e-6

    def charge_packet(self) -> None:
        """Every packet is charged as a full one."""
        self._credit_s -= self._packet_s
