"""Derives the counts that a vehicle samples against from the fleet model that the station broadcasts."""

from collections.abc import Mapping

import numpy as np

from modem.counts.replica import Replica
from modem.counts.topic import Topic
from onboard.model.topic_ids import FleetPrior


def compute_fleet_prior(
    fleet_replica: Replica, sent_replica: Replica, own_topics: Mapping[int, Topic], starting_topics: Mapping[int, Topic]
) -> FleetPrior:
    """Returns `fleet_replica`, minus this vehicle's counts in `sent_replica`, plus `starting_topics`.

    The result is approximate, since the station may hold older counts than `sent_replica`. It only guides sampling.
    `own_topics` gives the current fleet topic id of each local topic.
    """
    peer_counts = fleet_replica.get_complete_topics()
    for local_id, sent_topic in sent_replica.get_complete_topics().items():
        mapped_id = own_topics.get(local_id, sent_topic).header.fleet_topic_id
        fleet_id = fleet_replica.resolve_alias(-1 if mapped_id is None else mapped_id)
        if fleet_id in peer_counts:
            header, counts = peer_counts.pop(fleet_id)
            if (token_count := header.token_count - sent_topic.header.token_count) > 0:
                remaining_counts = np.maximum(counts - sent_topic.counts, 0)
                peer_counts[fleet_id] = Topic(header._replace(token_count=token_count), remaining_counts)
    for starting_id, (header, counts) in starting_topics.items():
        fleet_id = fleet_replica.resolve_alias(starting_id)
        if peer_topic := peer_counts.get(fleet_id):
            header = peer_topic.header._replace(token_count=peer_topic.header.token_count + header.token_count)
            counts = peer_topic.counts + counts
        peer_counts[fleet_id] = Topic(header, counts)
    aliases = {
        fleet_id: fleet_replica.resolve_alias(fleet_id)
        for fleet_id, header in fleet_replica.headers.items()
        if header.merged_into is not None
    }
    return FleetPrior(peer_counts, aliases, frozenset(map(fleet_replica.resolve_alias, starting_topics)))
