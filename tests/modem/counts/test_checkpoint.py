import contextlib
import itertools
import random
import zlib

import numpy as np
import pytest
from dives import SyntheticFleet

from adrost.config.fleet import STATION
from adrost_base.errors import ProtocolError
from modem.counts.checkpoint import Checkpoint
from modem.counts.checkpoint_transfer import CheckpointReceiver
from modem.counts.replica import Replica
from modem.counts.topic import Topic, TopicHeader
from modem.protocol.entries import EntryKind


def build_topics(rows):
    return {
        3 * index: Topic(TopicHeader(int(row.sum()), 0.0, fleet_topic_id=index or None), row.copy())
        for index, row in enumerate(rows)
    }


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_rebuilds_every_count_as_topics_grow_shrink_appear_and_disappear(seed):
    rng = np.random.default_rng(seed)
    vocabulary_size = int(rng.choice([1, 33, 160, 6500]))
    rows, sender_base, receiver_base = np.zeros((6, vocabulary_size), np.int64), Checkpoint(), Checkpoint()
    for _ in range(6):
        for row in rows:
            grown = row + rng.multinomial(10 ** rng.integers(7), rng.dirichlet(np.full(vocabulary_size, 0.3)))
            row[:] = [row, grown, grown, rng.binomial(row, 0.5), 0][rng.integers(5)]
        topics = build_topics(rows)
        data, sender_base = sender_base.encode(topics, vocabulary_size, 10**6)
        receiver_base = receiver_base.decode(data, vocabulary_size)
        assert set(receiver_base.topics) == {topic_id for topic_id, topic in topics.items() if topic.header.token_count}
        for topic_id, (header, counts) in receiver_base.topics.items():
            assert header == topics[topic_id].header
            assert (counts == topics[topic_id].counts).all()


def test_growth_of_a_known_topic_costs_less_than_its_deflated_difference():
    rng = np.random.default_rng(0)
    phi = rng.dirichlet(np.full(2000, 0.2), 4)
    base_counts, changes = rng.poisson(200_000 * phi), rng.poisson(40_000 * phi)
    _, base = Checkpoint().encode(build_topics(base_counts), 2000, 10**6)
    data, _ = base.encode(build_topics(base_counts + changes), 2000, 10**6)
    assert len(data) < len(zlib.compress(changes.astype(np.int32).tobytes(), 9)) / 2
    assert base.encode(build_topics(base_counts + changes), 2000, len(data) - 1) is None


def test_random_bytes_decode_or_raise_protocol_error():
    rng = random.Random(0)
    for _ in range(300):
        with contextlib.suppress(ProtocolError):
            for header, counts in Checkpoint().decode(rng.randbytes(rng.randrange(60)), 40).topics.values():
                assert counts.min() >= 0 and header.token_count == counts.sum()


def read_logged_checkpoints(fleet):
    """Return the fragments of each checkpoint in the station's log, in order."""
    checkpoints = []
    for link_frame, _ in fleet.station.state.log.read_frames():
        for (kind, fragment_index), value in link_frame.entries.items():
            if kind == EntryKind.CHECKPOINT:
                checkpoints += [] if fragment_index else [{}]
                checkpoints[-1][fragment_index] = value
    return checkpoints


def test_a_fast_link_uses_checkpoints_and_rejects_mixed_fragments():
    fleet = SyntheticFleet("ideal", "a")
    for terrain in ("sand", "mud", "cobbles", "sand"):
        fleet.survey_terrains(15, a=terrain)
    checkpoints = read_logged_checkpoints(fleet)
    assert len(checkpoints) > 4
    receiver = CheckpointReceiver(Replica(fleet.link_config.vocabulary_size))
    assert receiver.receive_fragments(checkpoints[1]) is None  # its base has not arrived
    assert receiver.receive_fragments(checkpoints[0])
    for previous_fragments, fragments in itertools.pairwise(checkpoints):
        if len(fragments) > 1:
            assert receiver.receive_fragments(previous_fragments | {0: fragments[0]}) is None
        assert receiver.receive_fragments(fragments)
        assert receiver.receive_fragments(previous_fragments) is None  # a replay


@pytest.mark.parametrize("keep_state", [True, False])
def test_checkpoints_resume_after_the_station_restarts(keep_state, tmp_path):
    fleet = SyntheticFleet("ideal", "a", state_directory=tmp_path)
    fleet.survey_terrains(30, a="sand")
    fleet.restart_node(STATION, keep_state)
    fleet.survey_terrains(30, a="mud")
    earlier_count = len(read_logged_checkpoints(fleet))
    fleet.survey_terrains(30, a="sand")
    fleet.run_for(2 * fleet.cycle_s)
    assert len(read_logged_checkpoints(fleet)) > earlier_count
    received = fleet.get_dive_telemetry("a").replica.get_complete_topics()
    assert all((received[topic_id].counts == counts).all() for topic_id, counts in fleet.get_own_counts("a").items())
