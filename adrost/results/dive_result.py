"""One dive's image frames, labelled as the vehicle itself labelled them."""

from dataclasses import dataclass
from typing import Self

from onboard.storage.store import DiveState, FrameRecord, VehicleStore


@dataclass(frozen=True)
class DiveResult:
    store: VehicleStore
    dive: DiveState
    records: list[FrameRecord]
    topics: list[int]  # each record's fleet topic id; -1 if its image is unusable

    @property
    def name(self) -> str:
        return self.dive.vehicle_name

    @classmethod
    def from_store(cls, store: VehicleStore, dive: DiveState) -> Self:
        """Read the dive's records, and convert their topics with the vehicle's own map of fleet topic ids."""
        records = list(store.read_records(dive.dive_id))
        return cls(store, dive, records, [dive.get_fleet_topic_id(record.topic) for record in records])
