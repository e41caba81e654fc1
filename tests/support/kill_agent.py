"""Repeatedly forks the real service, kills it at a random time, and checks the state that the next start restores.

Arguments: the fleet file, the state directory and the number of kills.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

import adrost.service.vehicle as service
import onboard.dive_model
from adrost.config.fleet import load_fleet
from adrost.factory import nodes
from adrost_base.clock import Clock
from onboard.agent import Agent
from onboard.storage.store import VehicleStore
from onboard.words.extractor import WordExtractor

NOTIFIED, FRAME_SAVED = b".", b"+"


def report_saved_frames(write_fd):
    """Writes `FRAME_SAVED` to `write_fd` after each save that includes a new image frame."""
    save_state, saved_frame_counts = Agent.save_state, []

    def save_and_report(agent, complete=False):
        save_state(agent, complete)
        saved_frame_counts.append(agent.frame_count)
        if agent.frame_count > saved_frame_counts[0]:
            os.write(write_fd, FRAME_SAVED)

    Agent.save_state = save_and_report


def get_process_cpu_s(pid):
    return time.clock_gettime(~pid << 3 | 2)  # Linux's id for the CPU clock of a process


config_path, state_directory, kill_count = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
fleet = load_fleet(config_path)
extractor = WordExtractor(fleet.words)
service.warm_up_kernels(fleet, extractor)
setup = nodes.create_agent_setup(fleet, "auv", nodes.create_link_config(fleet, extractor, fleet.read_key()), None, None)
# Starts are quick and saves are frequent, so that many kills interrupt one.
service.warm_up_kernels, service.WordExtractor, service._SAVE_INTERVAL_S = lambda *_: None, lambda _: extractor, 0.002
onboard.dive_model._RETIRED_SAVE_INTERVAL_FRAMES = 8
random.seed(0)
previous_dive, frame_count = None, 0
for kill_index in range(kill_count):
    read_fd, write_fd = os.pipe()
    if not (pid := os.fork()):
        service.notify_systemd = lambda **_: os.write(write_fd, NOTIFIED)  # noqa: B023
        report_saved_frames(write_fd)
        try:
            service.run_vehicle(fleet, "auv", state_directory, False, Clock(1000), None)
        finally:
            os._exit(1)
    os.close(write_fd)
    if kill_index % 4:  # the other children are killed during startup
        assert os.read(read_fd, 1)
    # Waits for a saved frame, so that the dive advances however slow the machine is.
    while kill_index % 4 == 1 and (message := os.read(read_fd, 1)) != FRAME_SAVED:
        assert message
    # The delay is in the child's CPU time, so that it makes the same progress on a loaded machine.
    kill_at_cpu_s, deadline_s = get_process_cpu_s(pid) + random.uniform(0, 0.03), time.monotonic() + 2
    while get_process_cpu_s(pid) < kill_at_cpu_s and time.monotonic() < deadline_s:
        time.sleep(random.uniform(0, 0.004))
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL
    os.close(read_fd)
    if kill_index % 5 != 1:  # most starts open the files exactly as the kill left them
        continue
    store = VehicleStore(fleet.get_state_path(state_directory, "auv"))
    store.commit = lambda _: None
    (dive,) = store.read_dives()
    if previous_dive:
        assert dive.dive_id == previous_dive.dive_id
        assert dive.start_count >= previous_dive.start_count + 3
    records = list(store.read_records(dive.dive_id))
    assert [record.frame_index for record in records] == list(range(len(records)))
    assert len(records) >= frame_count
    previous_dive, frame_count = dive, len(records)
    expected_counts = np.zeros(extractor.vocabulary_size, int)
    for record in records:
        np.add.at(expected_counts, store.read_words(dive.dive_id, record.frame_index, 1).ids, 1)
    topics = Agent(setup, store, np.random.default_rng(0)).dive_model.snapshot_topics()
    restored_counts = sum(topic.counts for topic in topics.values() if topic.header.merged_into is None)
    assert (restored_counts == expected_counts).all(), "an image frame was lost or counted twice"
    store.close()
print(frame_count, previous_dive.retired_frame_count)
