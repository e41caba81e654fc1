"""A discrete-event scheduler with a virtual clock."""

import heapq
import itertools
import math
from collections.abc import Callable


class EventScheduler:
    def __init__(self) -> None:
        self.now_s = 0.0
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._sequence_numbers = itertools.count()  # simultaneous events run in the order they were scheduled

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now_s + max(delay_s, 0), next(self._sequence_numbers), callback))

    @property
    def next_event_s(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def run_until(self, end_s: float) -> None:
        while self.next_event_s <= end_s:
            self.now_s, _, callback = heapq.heappop(self._events)
            callback()
        self.now_s = max(self.now_s, end_s)
