"""Detects two nodes that transmit with one vehicle id."""

from dataclasses import dataclass, field

_MIN_REVERSAL_COUNT = 3  # switches back to an earlier dive, after which two dives are classified as two nodes
_RESET_LINK_FRAME_COUNT = 60  # consecutive link frames of one dive, after which it is no longer a duplicate


@dataclass
class _SenderHistory:
    last_dive_name: str
    dive_names: list[str] = field(default_factory=list)  # in order of first reception
    reversal_count: int = 0
    consecutive_count: int = 0


class DuplicateNodeDetector:
    """A vehicle never returns to an earlier dive, so dives that alternate belong to two nodes."""

    def __init__(self) -> None:
        self.duplicate_dive_names: set[str] = set()
        self._histories: dict[int, _SenderHistory] = {}

    def observe_frame(self, vehicle_id: int, dive_name: str) -> None:
        """Call for each link frame that is the newest of its dive."""
        history = self._histories.setdefault(vehicle_id, _SenderHistory(dive_name))
        if dive_name not in history.dive_names:
            history.dive_names.append(dive_name)
        previous_name, history.last_dive_name = history.last_dive_name, dive_name
        if dive_name == previous_name:
            history.consecutive_count += 1
            if history.consecutive_count >= _RESET_LINK_FRAME_COUNT:
                history.reversal_count = 0
                self.duplicate_dive_names.discard(dive_name)
            return
        history.consecutive_count = 0
        if history.dive_names.index(dive_name) < history.dive_names.index(previous_name):
            history.reversal_count += 1
            if history.reversal_count >= _MIN_REVERSAL_COUNT:
                self.duplicate_dive_names.add(previous_name)
