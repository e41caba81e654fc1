"""Seeded property tests of the real agents and station under link faults and power failures."""

import dataclasses
import random
from functools import partial

import numpy as np
import pytest
from dives import EXTRACTOR, SyntheticFleet, make_observation

from adrost.config.fleet import STATION
from adrost.results.measures import build_contingency_table, compute_nmi
from adrost.simulation.seabed import TERRAINS
from adrost_consensus.distance import compute_squared_hellinger
from adrost_consensus.saved_model import SavedModel, SavedTopic
from modem.protocol.commands import Action
from modem.protocol.link_frames import LinkFrame, encode_frame
from onboard.agent import Agent
from onboard.events import TopicsChanged
from onboard.storage.store import VehicleStore


class FaultInjector:
    """Intercepts the link frames that nodes receive, and duplicates, drops, corrupts and replays them."""

    def __init__(self, virtual_fleet, seed):
        self.virtual_fleet, self.rng = virtual_fleet, random.Random(seed)
        self.recorded_frames, self.is_enabled = [], True

    def attach_to_node(self, name):
        endpoint = self.virtual_fleet.ports[name].transceiver.endpoint
        endpoint.receive_frame = partial(self.receive_frame, endpoint.receive_frame)

    def receive_frame(self, deliver_frame, data, wall_s):
        if not self.is_enabled:
            return deliver_frame(data, wall_s)
        rng = self.rng
        self.recorded_frames.append(data)
        corrupted = bytearray(data)
        corrupted[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        noise, replayed = rng.randbytes(rng.randrange(70)), rng.choice(self.recorded_frames)
        for injected in (bytes(corrupted), data[:-1], noise, replayed, data):
            if rng.random() < 0.3:
                deliver_frame(injected, wall_s)
        return deliver_frame(data, wall_s) if rng.random() < 0.8 else None  # a dropped frame may be replayed later


def assert_converged(virtual_fleet, name, exact):
    link_config, telemetry = virtual_fleet.link_config, virtual_fleet.get_dive_telemetry(name)
    own_counts, replica = virtual_fleet.get_own_counts(name), telemetry.replica
    assert {local_id: header.token_count for local_id, header in replica.headers.items() if header.token_count} == {
        local_id: counts.sum() for local_id, counts in own_counts.items()
    }
    received_topics = replica.get_complete_topics()
    for local_id, counts in own_counts.items():
        if exact:
            assert (received_topics[local_id].counts == counts).all()
        elif counts.sum() > 5 * link_config.frame_tokens:
            assert compute_squared_hellinger(received_topics[local_id].counts[None], counts[None]) < 0.01
    agent = virtual_fleet.agents[name]
    agent.save_state()
    records = list(agent.store.read_records(agent.dive.dive_id))
    word_ids = [agent.store.read_words(agent.dive.dive_id, record.frame_index, 2).ids for record in records]
    stored_counts = np.bincount(np.concatenate(word_ids), minlength=link_config.vocabulary_size)
    assert (sum(own_counts.values()) == stored_counts).all()
    assert telemetry.get_labels().tolist()[: len(records)] == [record.topic for record in records]


@pytest.mark.parametrize("seed", range(12))
def test_replicas_converge_after_any_sequence_of_faults(seed, tmp_path):
    rng, modem = random.Random(seed), ("ideal", "micromodem-1", "ideal", "micromodem-0")[seed % 4]
    settings = {"model": {"active_frames": 64}}  # small, so that image frames also retire
    virtual_fleet = SyntheticFleet(modem, "abc", rng.choice([0.3, 0.7]), seed, tmp_path, autostart=False, **settings)
    channel, injector = virtual_fleet.channel, FaultInjector(virtual_fleet, seed)
    for name in (STATION, "a", "b"):
        virtual_fleet.start_node(name)
        injector.attach_to_node(name)
    for step in range(14):
        if step == 5:  # a vehicle joins late
            virtual_fleet.start_node("c")
            injector.attach_to_node("c")
        if step == 10:  # a vehicle leaves
            virtual_fleet.stop_node("b")
        vehicle_names = [name for name in virtual_fleet.ports if name != STATION]
        virtual_fleet.survey_terrains(rng.randrange(4, 25), **{name: rng.choice(TERRAINS) for name in vehicle_names})
        virtual_fleet.run_for(rng.uniform(0, virtual_fleet.cycle_s))
        fault = rng.choice(["restart", "restart", "state_loss", "receive_failure", "transmit_failure", "outage"])
        name = rng.choice([*virtual_fleet.ports])
        channel.blocked_paths = set()
        if fault in ("restart", "state_loss"):
            virtual_fleet.restart_node(name, keep_state=fault == "restart")
            injector.attach_to_node(name)
        elif fault == "receive_failure":
            channel.blocked_paths = {(sender, name) for sender in virtual_fleet.emulators}
        elif fault == "transmit_failure":
            channel.blocked_paths = {(name, receiver) for receiver in virtual_fleet.emulators}
        else:
            original_loss, channel.loss = channel.loss, 1.0
            virtual_fleet.run_for(3600)
            channel.loss = original_loss
        for fleet_topic in virtual_fleet.station.state.consensus.build_fleet_model().values():
            assert (fleet_topic.counts >= 0).all()

    channel.blocked_paths, channel.loss, injector.is_enabled = set(), 0.1, False
    virtual_fleet.survey_terrains(3, a="sand", c="sand")
    virtual_fleet.run_for((500 if modem == "micromodem-0" else 90) * virtual_fleet.cycle_s)
    virtual_fleet.station.update_consensus(virtual_fleet.wall_s)
    state = virtual_fleet.station.state
    assert not state.duplicate_nodes
    for name in "ac":
        assert_converged(virtual_fleet, name, exact=modem == "ideal")
        station_topics = state.get_frame_topics(virtual_fleet.get_dive_telemetry(name)).tolist()
        assert virtual_fleet.get_frame_topics(name) == station_topics[: virtual_fleet.agents[name].frame_count]
    received_tokens = sum(
        topic.counts.sum()
        for telemetry in state.dives.values()
        for topic in telemetry.replica.get_complete_topics().values()
    )
    fleet_tokens = sum(topic.counts.sum() for topic in state.consensus.build_fleet_model().values())
    assert 0.99 * received_tokens <= fleet_tokens <= received_tokens


def test_replayed_link_frames_change_no_state_and_repeat_no_command(tmp_path):
    virtual_fleet = SyntheticFleet(state_directory=tmp_path)
    recorded_frames = []

    def record_frame(deliver_frame, data, wall_s):
        recorded_frames.append(data)
        return deliver_frame(data, wall_s)

    def snapshot_telemetry():
        telemetry = virtual_fleet.get_dive_telemetry("a")
        return telemetry.replica.headers.copy(), telemetry.received_at_s

    for endpoint in (virtual_fleet.agents["a"].link, virtual_fleet.station_endpoint):
        endpoint.receive_frame = partial(record_frame, endpoint.receive_frame)
    virtual_fleet.survey_terrains(30, a="sand", b="coral")
    for action in (Action.PAUSE, Action.RESUME):
        request = virtual_fleet.station.queue_command(1, action, 0, virtual_fleet.wall_s)
        assert request.state == "queued"
        virtual_fleet.survey_terrains(30, a="mud", b="mud")
        assert (request.state, virtual_fleet.agents["a"].dive.is_paused) == ("confirmed", action == Action.PAUSE)
    frames_before_resume = recorded_frames[: len(recorded_frames) * 2 // 3]
    virtual_fleet.restart_node("a", keep_state=True)
    virtual_fleet.restart_node(STATION, keep_state=True)
    agent, expected = virtual_fleet.agents["a"], snapshot_telemetry()
    for data in frames_before_resume:
        agent.link.receive_frame(data, virtual_fleet.wall_s)
        agent.process_link_input()
        assert not agent.dive.is_paused
        assert virtual_fleet.station_endpoint.receive_frame(data, virtual_fleet.wall_s + 1) is None
    assert snapshot_telemetry() == expected


def test_commands_apply_in_order_under_loss_and_a_requested_thumbnail_arrives():
    virtual_fleet = SyntheticFleet(loss=0.4)
    virtual_fleet.survey_terrains(60, a="cobbles", b="sand")
    virtual_fleet.run_for(600)
    for action, argument in ((Action.CPU_BUDGET, 50), (Action.THUMBNAIL, 7), (Action.CPU_BUDGET, 10)):
        virtual_fleet.station.queue_command(1, action, argument, virtual_fleet.wall_s)
    virtual_fleet.run_for(1800)
    assert [request.state for request in virtual_fleet.station.command_queue.requests] == ["confirmed"] * 3
    assert [virtual_fleet.agents[name].dive.cpu_budget for name in "ab"] == [0.1, None]
    assert virtual_fleet.get_dive_telemetry("a").thumbnails[7].startswith(b"RIFF")
    assert len(virtual_fleet.get_dive_telemetry("b").thumbnails) == 1  # its topic's example, sent without a request


def test_a_vehicle_with_no_link_still_labels_frames():
    virtual_fleet = SyntheticFleet(loss=1.0)
    terrains = ["sand", "mud", "sand", "crabs"]
    for terrain in terrains:
        virtual_fleet.survey_terrains(15, a=terrain)
    topics = virtual_fleet.get_frame_topics("a")
    assert compute_nmi(build_contingency_table(np.repeat(terrains, 15), topics)) > 0.95
    assert min(topics) >= 100_000


def test_a_quiet_period_stops_every_node_persists_across_restarts_and_expires(tmp_path):
    virtual_fleet = SyntheticFleet(loss=0.3, state_directory=tmp_path)
    virtual_fleet.survey_terrains(60, a="sand", b="mud")
    virtual_fleet.station.order_silence(30, virtual_fleet.wall_s)
    virtual_fleet.survey_terrains(150, a="sand", b="mud")
    bytes_sent = virtual_fleet.channel.bytes_sent.copy()
    for name in (STATION, "a"):
        virtual_fleet.restart_node(name, keep_state=True)
    virtual_fleet.survey_terrains(280, a="sand", b="mud")
    assert virtual_fleet.channel.bytes_sent == bytes_sent
    virtual_fleet.survey_terrains(60, a="sand", b="mud")
    assert all(virtual_fleet.channel.bytes_sent[name] > bytes_sent[name] for name in bytes_sent)


@pytest.mark.parametrize(
    ("component", "overrides"),
    [
        ("mission", {"mission": "last-week"}),
        ("vocabulary", {"vocabulary_digest": b"other"}),
        ("model", {"model_digest": b"other"}),
    ],
)
def test_a_node_with_another_fingerprint_is_reported_and_never_merged(component, overrides):
    virtual_fleet = SyntheticFleet()
    other_config = dataclasses.replace(virtual_fleet.link_config, **overrides)
    virtual_fleet.station_endpoint.receive_frame(encode_frame(other_config, LinkFrame(2, 77, 0, {}, is_hello=True)), 0)
    assert [difference.split()[0] for difference in virtual_fleet.station.fingerprint_mismatches[2]] == [component]
    assert not virtual_fleet.station.state.dives


def test_a_second_node_with_the_same_id_is_excluded():
    virtual_fleet = SyntheticFleet("ideal")
    virtual_fleet.survey_terrains(20, a="sand")
    duplicate = Agent(virtual_fleet.agents["a"].setup, VehicleStore(None), np.random.default_rng(9))
    for frame_index in range(8):
        duplicate.dive_model.learner.add_frame(frame_index, make_observation("coral", frame_index).words, True)
        duplicate.events.publish(TopicsChanged(duplicate.dive_model.snapshot_topics()))
        for data in duplicate.link.build_packet((1024,), 0):
            virtual_fleet.station_endpoint.receive_frame(data, virtual_fleet.wall_s)
        virtual_fleet.survey_terrains(10, a="sand")
    state = virtual_fleet.station.state
    assert state.duplicate_nodes == {f"1-{duplicate.dive.dive_id:08x}"}
    assert duplicate.dive.dive_id not in [telemetry.dive for telemetry in state.get_counted_dives()]


def test_a_starting_model_keeps_its_ids_and_names_and_is_never_transmitted():
    virtual_fleet = SyntheticFleet(autostart=False)
    word_ids = np.concatenate([make_observation("coral", variant).words.ids for variant in range(24)])
    counts = np.bincount(word_ids, minlength=EXTRACTOR.vocabulary_size)
    virtual_fleet.starting_model = SavedModel("day-1", "", 9, [SavedTopic(7, (100 * counts).tolist(), 0.05, "reef")])
    for name in (STATION, "a", "b"):
        virtual_fleet.start_node(name)
    virtual_fleet.survey_terrains(8, a="coral", b="sand")
    assert set(virtual_fleet.get_frame_topics("a")) == {7}  # before any exchange
    virtual_fleet.survey_terrains(60, a="coral", b="sand")
    virtual_fleet.run_for(200)
    state = virtual_fleet.station.state
    assert [set(virtual_fleet.get_frame_topics(name)) for name in "ab"] == [{7}, {9}]
    assert state.topic_names == {7: "reef"}
    expected_token_count = 68 * virtual_fleet.link_config.frame_tokens
    assert state.consensus.build_fleet_model()[7].header.token_count == pytest.approx(expected_token_count, rel=0.1)
