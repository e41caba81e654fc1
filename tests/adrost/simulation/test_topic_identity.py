"""Seeded property tests: ids, names and colours stay on their terrains, whatever the operator and the link do."""

import random
from collections import Counter

import pytest
from dives import SyntheticFleet

from adrost.simulation.seabed import TERRAINS
from topside.operations import LeaveOutDive, PutBackDive, RenameTopic


def snapshot_identity(virtual_fleet):
    virtual_fleet.station.update_consensus(virtual_fleet.wall_s)
    state = virtual_fleet.station.state
    frame_topics = {dive.name: state.get_frame_topics(dive).tolist() for dive in state.dives.values()}
    return frame_topics, dict(state.topic_names), state.get_assigned_colours()


def apply_operation(virtual_fleet, operation):
    virtual_fleet.station.apply_operation(operation, virtual_fleet.wall_s)
    virtual_fleet.station.update_consensus(virtual_fleet.wall_s)


def count_terrains_by_topic(virtual_fleet, terrains):
    counts = {}
    for name, vehicle_terrains in terrains.items():
        for topic_id, terrain in zip(virtual_fleet.get_frame_topics(name), vehicle_terrains, strict=True):
            counts.setdefault(virtual_fleet.station.state.resolve_alias(topic_id), Counter())[terrain] += 1
    return counts


@pytest.mark.parametrize("seed", (2, 5, 7, 12, 21))
def test_leave_out_and_put_back_change_no_identity_and_a_name_stays_on_its_terrain(seed):
    rng, virtual_fleet = random.Random(seed), SyntheticFleet(vehicles="abc", loss=0.3, seed=seed)
    terrains = {name: [] for name in "abc"}
    for _ in range(16):
        frame_count, current_terrains = rng.choice([1, 2, 6, 20, 30]), {name: rng.choice(TERRAINS) for name in "abc"}
        virtual_fleet.survey_terrains(frame_count, **current_terrains)
        virtual_fleet.run_for(rng.choice([0, 30, 600]))
        for name, terrain in current_terrains.items():
            terrains[name] += [terrain] * frame_count
        state = virtual_fleet.station.state
        if not state.dives:
            continue
        dive_name, expected = (
            rng.choice(sorted(dive.name for dive in state.dives.values())),
            snapshot_identity(virtual_fleet),
        )
        apply_operation(virtual_fleet, LeaveOutDive(dive_name))
        is_immediate = rng.random() < 0.5
        virtual_fleet.run_for(0 if is_immediate else 300)
        apply_operation(virtual_fleet, PutBackDive(dive_name))
        assert not is_immediate or snapshot_identity(virtual_fleet) == expected
        assert state.topic_names == expected[1]
        for topic_id, counts in count_terrains_by_topic(virtual_fleet, terrains).items():
            (terrain, terrain_frame_count), *_ = counts.most_common(1)
            if topic_id in state.topic_names:
                assert state.topic_names[topic_id] == terrain
            elif state.has_topic(topic_id) and terrain_frame_count >= max(10, 0.9 * counts.total()):
                apply_operation(virtual_fleet, RenameTopic(topic_id, terrain))
    assert len(set(state.topic_names.values())) >= 4
    # One terrain may have been named under two ids, of which one is now empty. Its name must still label frames.
    used_names = {state.topic_names.get(topic_id) for topic_id in count_terrains_by_topic(virtual_fleet, terrains)}
    assert used_names >= set(state.topic_names.values())
