import sqlite3

import numpy as np
import pytest
from agent_dive import SETUP, add_frames

from onboard.runtime.agent_factory import AgentFactory


@pytest.fixture
def agent_factory(tmp_path):
    return AgentFactory(tmp_path / "m.sqlite", SETUP, np.random.default_rng(0))


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"x" * 999, lambda data: data[: len(data) // 2], lambda data: data[:4096] + data[:4095:-1]],
    ids=["overwritten", "truncated", "reversed"],
)
def test_corrupt_store_is_quarantined_unchanged(tmp_path, agent_factory, corrupt):
    store_path = tmp_path / "m.sqlite"
    for quarantine_number in (1, 2):
        agent = agent_factory.open_agent(keep_ended=False)
        assert agent.frame_count == 0
        add_frames(agent, 20)
        agent.store.close()
        store_path.write_bytes(corrupt_data := corrupt(store_path.read_bytes()))
        agent_factory.open_agent(keep_ended=False).store.close()
        assert (tmp_path / f"m.sqlite.damaged-{quarantine_number}").read_bytes() == corrupt_data


def test_store_replaced_during_a_dive_keeps_the_start_and_arm_commands(agent_factory):
    agent = agent_factory.open_agent(keep_ended=False)
    agent.start_dive()
    agent.transmit_permission.arm(persistent=True)
    new_agent = agent_factory.replace_corrupt_store(agent, sqlite3.DatabaseError("malformed"))
    new_agent.save_state()
    (dive,) = new_agent.store.read_dives()
    assert dive.dive_id != agent.dive.dive_id
    assert (dive.is_started, dive.is_armed, new_agent.link.may_transmit(0)) == (True, True, True)


@pytest.mark.parametrize("corrupt_data", [b"", b"x" * 999], ids=["empty", "overwritten"])
@pytest.mark.parametrize("is_ended", [False, True])
def test_store_damaged_at_start_keeps_the_commands_of_an_open_dive(tmp_path, agent_factory, corrupt_data, is_ended):
    agent = agent_factory.open_agent(keep_ended=True)
    agent.start_dive()
    agent.transmit_permission.arm(persistent=True)
    if is_ended:
        agent.end_dive()
    agent.save_state()
    agent.store.close()
    (tmp_path / "m.sqlite").write_bytes(corrupt_data)
    new_agent = AgentFactory(tmp_path / "m.sqlite", SETUP, np.random.default_rng(1)).open_agent(keep_ended=True)
    (dive,) = new_agent.store.read_dives()
    assert (dive.is_started, dive.is_armed) == (not is_ended, not is_ended)
