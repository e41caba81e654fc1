import numpy as np
from agent_dive import SETUP, add_frames

from onboard.agent import Agent
from onboard.storage.disk_quota import DiskQuota
from onboard.storage.state_directory import get_traffic_log_path
from onboard.storage.store import VehicleStore

RNG = np.random.default_rng(0)


def count_tokens(agent):
    return sum(topic.header.token_count for topic in agent.dive_model.snapshot_topics().values())


def test_quota_evicts_traffic_log_then_previews_and_never_records(tmp_path):
    store_path = tmp_path / "m.sqlite"
    quota, agent = DiskQuota(store_path, 1, keeps_reserve=False), Agent(SETUP, VehicleStore(store_path), RNG)
    get_traffic_log_path(store_path).write_bytes(bytes(10**6))
    add_frames(agent, 10)
    quota.enforce_quota(agent.store, agent.dive)
    assert not get_traffic_log_path(store_path).exists()
    assert agent.store.read_preview(agent.dive.dive_id, 0)
    for _ in range(30):
        add_frames(agent, 30)
        quota.enforce_quota(agent.store, agent.dive)
        assert quota.get_status().used_bytes <= 10**6
    assert not agent.store.read_preview(agent.dive.dive_id, 0)
    resumed_agent = Agent(SETUP, agent.store, RNG)
    assert resumed_agent.frame_count == 910
    assert count_tokens(resumed_agent) == count_tokens(agent) > 0


def test_rows_stay_pending_while_the_store_is_full(tmp_path):
    agent = Agent(SETUP, store := VehicleStore(tmp_path / "m.sqlite"), RNG)
    store.database.connection.execute("PRAGMA max_page_count = 1")
    add_frames(agent, 40)
    assert "full" in store.error_message
    store.database.connection.execute("PRAGMA max_page_count = 100000")
    agent.save_state()
    assert not store.error_message
    assert Agent(SETUP, VehicleStore(tmp_path / "m.sqlite"), RNG).counted_frame_count == 40


def test_in_memory_dive_moves_to_disk_once_there_is_space(tmp_path):
    store_path = tmp_path / "m.sqlite"
    add_frames(Agent(SETUP, VehicleStore(store_path), RNG), 3)
    add_frames(agent := Agent(SETUP, VehicleStore(None), RNG), 20)
    DiskQuota(store_path, 100, keeps_reserve=False).enforce_quota(agent.store, agent.dive)
    add_frames(agent, 1)
    assert len(VehicleStore(store_path).read_dives()) == 2
    assert Agent(SETUP, VehicleStore(store_path), RNG).counted_frame_count == 21
