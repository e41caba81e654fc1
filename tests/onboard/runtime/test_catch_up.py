import contextlib
import os
import time

import numpy as np
import pytest
from agent_dive import EXTRACTOR, SETUP
from vehicle import create_jpeg, find_free_port, send_json, wait_until

from adrost_base.clock import Clock
from onboard.runtime.agent_factory import AgentFactory
from onboard.runtime.cpu_governor import CpuGovernor
from onboard.runtime.dive_controller import DiveController
from onboard.runtime.image_pipeline import ImagePipeline
from onboard.runtime.sensors import Sensors
from onboard.settings import VehicleSettings


@contextlib.contextmanager
def run_pipeline(directory, east_m):
    """Yields the agent, and a function that runs until it has `frame_count` records. Exits without a commit."""
    port, clock = find_free_port(), Clock()
    settings = VehicleSettings(id=1, slot=1, camera=f"watch:{directory}", navigation=(f"json:udp://127.0.0.1:{port}",))
    factory = AgentFactory(directory / "m.sqlite", SETUP, np.random.default_rng(0))
    agent, sensors = factory.open_agent(keep_ended=True), Sensors("auv", settings, clock)
    controller = DiveController(agent, factory, settings, True, 0, lambda _: None)
    pipeline = ImagePipeline(sensors, controller, CpuGovernor(settings, sensors.camera), EXTRACTOR, None, clock)

    def run_until(frame_count):
        def run_step():
            send_json(port, east_m=east_m, north_m=0)
            pipeline.run_slice(has_cpu_credit=True)
            is_ready = sensors.camera.has_initial_listing and sensors.get_current_fix().east_m is not None
            return is_ready and agent.frame_count >= frame_count

        wait_until(run_step, 30)

    with sensors, contextlib.closing(agent.store):
        yield agent, run_until


def test_uncommitted_stills_and_those_of_an_outage_are_recorded_once(tmp_path):
    def write_still(index):
        (tmp_path / f"{index}.jpg").write_bytes(create_jpeg(index))

    write_still(99)
    os.utime(tmp_path / "99.jpg", (time.time() - 20,) * 2)  # before `dive start`
    with run_pipeline(tmp_path, east_m=0) as (agent, run_until):
        agent.start_dive()
        run_until(0)
        write_still(0)
        run_until(1)
        agent.save_state()
        write_still(1)
        run_until(2)
    write_still(2)
    with run_pipeline(tmp_path, east_m=10) as (agent, run_until):
        assert agent.frame_count == 1
        run_until(3)
        write_still(3)
        run_until(4)
        records = list(agent.store.read_records(agent.dive.dive_id))
    assert [(record.file, record.error_message) for record in records] == [(f"{index}.jpg", "") for index in range(4)]
    for record in records:
        assert record.time_s == pytest.approx((tmp_path / record.file).stat().st_mtime, abs=0.1)
    east_m = [record.fix.east_m for record in records]
    assert 0 == east_m[0] < east_m[1] < east_m[2] < east_m[3] == 10
