import numpy as np
import pytest

from adrost_consensus.distance import compute_squared_hellinger
from modem.counts.deltas import DeltaPlanner
from modem.counts.replica import Replica
from modem.counts.topic import Topic, TopicHeader

TOPIC_ID = 3


def send_counts(planner, counts, packet_bytes, max_value_bytes):
    topics = {TOPIC_ID: Topic(TopicHeader(int(counts.sum())), counts)}
    updates = planner.plan_updates(topics, packet_bytes, max_value_bytes)
    planner.record_sent({update.key: update.value for update in updates})
    return updates


def get_replica_counts(planner):
    return planner.sent_replica.get_complete_topics()[TOPIC_ID].counts


@pytest.mark.parametrize(("vocabulary_size", "token_count"), [(160, 1), (160, 10**5), (33, 10**8), (6500, 10**5)])
def test_a_fast_link_makes_the_replica_exact_and_then_goes_idle(vocabulary_size, token_count):
    rng, planner = np.random.default_rng(0), DeltaPlanner(vocabulary_size, 960)
    counts = rng.multinomial(token_count, rng.dirichlet(np.full(vocabulary_size, 0.3)))
    send_counts(planner, counts, 10**6, 127)
    assert (get_replica_counts(planner) == counts).all()
    assert not send_counts(planner, counts, 10**6, 127)


def test_a_topic_fits_in_sixty_bytes_and_scales_with_its_header():
    rng = np.random.default_rng(0)
    counts, planner = rng.multinomial(10**5, rng.dirichlet(np.full(160, 0.5))), DeltaPlanner(160, 960)
    replica = planner.sent_replica
    assert sum(len(update.value) for update in send_counts(planner, counts, 30, 20)) <= 60
    error = compute_squared_hellinger(get_replica_counts(planner)[None], counts[None])
    assert error < replica.rows[TOPIC_ID].quantization_error < 0.021
    replica.apply_entry(TOPIC_ID * replica.entries_per_topic, TopicHeader(10**6).encode())
    assert get_replica_counts(planner).sum() == pytest.approx(10**6, rel=0.05)


def test_alias_resolution_follows_chains_and_terminates_on_cycles():
    replica = Replica(40)
    for topic_id, merged_into in {5: 3, 3: 0, 7: 8, 8: 9, 9: 8}.items():
        replica.apply_entry(topic_id * replica.entries_per_topic, TopicHeader(merged_into=merged_into).encode())
    assert [replica.resolve_alias(topic_id) for topic_id in (5, 3, 0, 4, -1)] == [0, 0, 0, 4, -1]
    assert replica.resolve_alias(7) == 8
