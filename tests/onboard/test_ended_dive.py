import numpy as np
from dives import SyntheticFleet

from onboard.agent import Agent
from onboard.model.learner import FrameLabel


def test_a_restart_after_the_dive_keeps_its_stored_labels():
    fleet = SyntheticFleet(vehicles="a")
    for terrain in ("sand", "coral"):
        fleet.survey_terrains(20, a=terrain)
    agent = fleet.agents["a"]
    agent.end_dive()
    store, dive_id = agent.store, agent.dive.dive_id
    coral_id = list(store.read_records(dive_id))[-1].topic
    store.update_labels(dive_id, [FrameLabel(5, coral_id, {coral_id: 1.0}, 0.6)])  # one that a model would revise
    expected_records = list(store.read_records(dive_id))
    Agent(agent.setup, store, np.random.default_rng(1), keep_ended=True).save_state(complete=True)
    assert list(store.read_records(dive_id)) == expected_records
