import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from agent_dive import EXTRACTOR, SETUP, add_frames
from vehicle import VehicleRig, create_jpeg

from modem.protocol.quiet import QuietState
from onboard.agent import Agent
from onboard.camera.image_frame import ImageFrame
from onboard.events import FrameLabeled, TopicsChanged
from onboard.navigation.fix import Fix
from onboard.observation import Observation
from onboard.storage.store import VehicleStore

RNG = np.random.default_rng(0)


def test_two_hundred_kills_lose_no_count(tmp_path):
    for index in range(8):
        (tmp_path / f"{index}.jpg").write_bytes(create_jpeg(index))
    (tmp_path / "dive.csv").write_text("file\n" + "".join(f"{index // 9 % 8}.jpg\n" for index in range(1000)))
    rig = VehicleRig(tmp_path, "[model]\nactive_frames = 16", camera="dive.csv", period_s=12, cpu_budget=1)
    script_path = Path(__file__).parents[1] / "support" / "kill_agent.py"
    environment = os.environ | {"OPENCV_FOR_THREADS_NUM": "1"}
    command = [sys.executable, "-P", script_path, rig.config_path, rig.state_directory, "200"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900)
    assert result.returncode == 0, result.stderr
    frame_count, retired_frame_count = map(int, result.stdout.split())
    assert frame_count > retired_frame_count > 0
    assert not list(rig.state_directory.glob("*damaged*"))


def test_subscribers_receive_new_frames_and_topics_but_not_resumed_frames():
    store, events = VehicleStore(None), []
    add_frames(Agent(SETUP, store, RNG), 3)
    agent = Agent(SETUP, store, RNG)
    agent.events.subscribe(FrameLabeled, events.append)
    agent.events.subscribe(TopicsChanged, events.append)
    add_frames(agent, 2)
    agent.publish_telemetry()
    *frame_events, topics_event = events
    assert [event.record.frame_index for event in frame_events] == [3, 4]
    stored_token_count = sum(len(store.read_words(agent.dive.dive_id, index, 1).ids) for index in range(5))
    assert sum(topic.header.token_count for topic in topics_event.topics.values()) == stored_token_count


def test_stored_provenance_describes_the_vocabulary():
    (dive,) = Agent(SETUP, VehicleStore(None), RNG).store.read_dives()
    assert dive.provenance["vocabulary_size"] == EXTRACTOR.vocabulary_size
    assert dive.provenance["tokens_per_frame"] == EXTRACTOR.max_frame_tokens


def test_quiet_period_survives_a_restart_and_a_new_dive(tmp_path):
    agent, quiet_state = Agent(SETUP, VehicleStore(tmp_path / "m.sqlite"), RNG), QuietState(7, 1, 100.0, 700.0)
    agent.transmit_permission.apply_quiet_announcement(7, quiet_state.encode(100.0), 100.0)
    agent.process_link_input()
    for new_dive in (False, True):
        next_agent = Agent(SETUP, VehicleStore(tmp_path / "m.sqlite"), RNG, new_dive)
        assert next_agent.transmit_permission.quiet_state == quiet_state


def test_map_survives_a_restart(tmp_path):
    setup = replace(SETUP, builds_map=True)
    agent = Agent(setup, VehicleStore(tmp_path / "m.sqlite"), RNG)
    for frame_index in range(100):
        image_frame = ImageFrame("", frame_index, None, Fix(east_m=frame_index, north_m=frame_index % 7))
        agent.add_observation(image_frame, Observation(error_message="black"))
        while not agent.is_converged:
            agent.run_work_slice(1)
    agent.end_dive()
    assert agent.dive.map_state.places
    resumed_agent = Agent(setup, VehicleStore(tmp_path / "m.sqlite"), RNG, keep_ended=True)
    assert resumed_agent.dive.map_state.places == agent.dive.map_state.places
