"""The ids of a vehicle's topics, and the fleet topic that each is mapped to."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from modem.counts.aliases import resolve_alias
from modem.counts.topic import MAX_TOPIC_ID, Topic, TopicHeader

_NO_COUNTS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class FleetPrior:
    """The fleet model as last received, in fleet ids."""

    peer_counts: Mapping[int, Topic]  # without this vehicle's own counts
    aliases: Mapping[int, int]
    starting_ids: frozenset[int] = frozenset()  # the topics of the starting model


class TopicIdMap(msgspec.Struct):
    """Local ids increase and are never reused, so a late packet cannot be mistaken for a newer topic."""

    next_topic_id: int = msgspec.field(default=0, name="issued")
    # The open topics, by their column in the stored table of retired counts.
    local_id_by_column: dict[int, int] = msgspec.field(default_factory=dict, name="columns")
    fleet_topic_ids: dict[int, int] = msgspec.field(default_factory=dict, name="reads")  # by local id
    aliases: dict[int, int] = msgspec.field(default_factory=dict, name="merged")  # merged local id: surviving local id

    @property
    def open_ids(self) -> list[int]:
        return list(self.local_id_by_column.values())

    @property
    def has_free_id(self) -> bool:
        return self.next_topic_id <= MAX_TOPIC_ID

    def resolve_alias(self, local_topic_id: int) -> int:
        return resolve_alias(self.aliases.get, local_topic_id)

    def open_topic(self) -> int:
        """Issue a local id, in the lowest free column, and return the id."""
        column = next(column for column in itertools.count() if column not in self.local_id_by_column)
        self.local_id_by_column[column] = self.next_topic_id
        self.next_topic_id += 1
        return self.local_id_by_column[column]

    def merge_topic(self, absorbed_id: int, surviving_id: int) -> None:
        self.local_id_by_column = {
            column: local_id for column, local_id in self.local_id_by_column.items() if local_id != absorbed_id
        }
        self.aliases[absorbed_id] = surviving_id
        self.fleet_topic_ids.pop(absorbed_id, None)

    def apply_mapping(self, local_topic_id: int, fleet_topic_id: int) -> None:
        if local_topic_id in self.local_id_by_column.values():
            self.fleet_topic_ids[local_topic_id] = fleet_topic_id

    def apply_fleet_aliases(self, aliases: Mapping[int, int]) -> None:
        for local_id, fleet_id in self.fleet_topic_ids.items():
            self.fleet_topic_ids[local_id] = aliases.get(fleet_id, fleet_id)

    def build_snapshot(self, open_topics: Mapping[int, Topic]) -> dict[int, Topic]:
        """Return `open_topics` with their fleet ids, and a header for each merged topic."""
        topics = {local_id: Topic(TopicHeader(merged_into=into), _NO_COUNTS) for local_id, into in self.aliases.items()}
        for local_id, (header, counts) in open_topics.items():
            topics[local_id] = Topic(header._replace(fleet_topic_id=self.fleet_topic_ids.get(local_id)), counts)
        return topics
