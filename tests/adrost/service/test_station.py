"""The station's commands, as processes."""

import contextlib
import re
import signal
import subprocess
import sys
import time

import pytest
from command import get_error_line, run_adrost
from station_rig import StationRig, send_request

from adrost.config.fleet import STATION, load_fleet
from adrost.factory import nodes
from adrost_base.clock import Clock
from adrost_base.errors import InputError
from modem.emulators.acoustic_channel import AcousticChannel
from modem.emulators.event_scheduler import EventScheduler
from modem.emulators.registry import create_emulator
from modem.emulators.server import EmulatorServer
from modem.protocol.entries import EntryKind
from modem.protocol.link_frames import FrameDecoder, LinkFrame
from modem.protocol.outbox import EntryUpdate, Outbox
from modem.transport.link_thread import LinkThread
from onboard.words.extractor import WordExtractor
from topside.console.chart import Chart
from topside.replay import load_mission_state

FLEET_TOML = """
mission = "trial"
modem.kind = "ideal"
schedule = {slot_s = 0.3, guard_s = 0.05}
topside = {port = "ship.pty", console_port = 0}
vehicles.auv-1 = {id = 1, slot = 1}
"""
WITHOUT_WEB_STACK_SCRIPT = "import sys; sys.modules.update(uvicorn=None, starlette=None); import adrost.__main__"


def wait_until(condition):
    deadline_s = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def run_command(working_directory, *arguments, python_arguments=("-m", "adrost"), ready_pattern=r"onsole at (\S+/)"):
    output_path = working_directory / "output.txt"
    with output_path.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-P", *python_arguments, *arguments], cwd=working_directory, stdout=file, stderr=file
        )
    try:
        result = wait_until(lambda: re.search(ready_pattern, output_path.read_text()) or process.poll() is not None)
        assert result is not True, output_path.read_text()
        yield process, result[1]
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in output_path.read_text()


@pytest.fixture
def working_directory(tmp_path):
    (tmp_path / "fleet.toml").write_text(FLEET_TOML)
    (tmp_path / "fleet.key").write_text("00" * 32)
    return tmp_path


class SurpriseSender:
    """A vehicle that sends a new surprise in every packet, and records the highest acknowledged counter."""

    def __init__(self, link_config):
        self._outbox, self._decoder = Outbox(link_config, 1, 7, 0, 0.0), FrameDecoder(link_config)
        self.acked_counter = -1

    def may_transmit(self, wall_s):
        return True

    def build_packet(self, frame_sizes, wall_s):
        self._outbox.queue_update(EntryUpdate((EntryKind.SURPRISE, self._outbox.packet_count), b"\5", 1.0))
        return self._outbox.build_packet(frame_sizes, True, [])[0]

    def receive_frame(self, data, wall_s):
        if isinstance(link_frame := self._decoder.decode_frame(data), LinkFrame):
            counter = self._outbox.get_acked_counter(link_frame.entries.get((EntryKind.ACK, 1), b""))
            self.acked_counter = max(self.acked_counter, -1 if counter is None else counter)


def test_killed_station_keeps_acknowledged_frames_and_ordered_silence(working_directory):
    fleet = load_fleet(working_directory / "fleet.toml")
    sender = SurpriseSender(nodes.create_link_config(fleet, WordExtractor(fleet.words), fleet.read_key()))
    channel = AcousticChannel(EventScheduler(), 0.0, 0)
    with EmulatorServer(channel.scheduler, Clock()) as server:
        for name, port in ((STATION, "ship.pty"), ("auv-1", "auv.pty")):
            server.attach_pty(create_emulator(fleet.modem, channel, name), working_directory / port)
        vehicle = LinkThread(
            nodes.create_transceiver(fleet, "auv-1", sender), str(working_directory / "auv.pty"), Clock()
        )
        with vehicle, run_command(working_directory, "topside", "--arm") as (process, url):
            assert "already" in get_error_line("topside", cwd=working_directory)
            wait_until(lambda: sender.acked_counter >= 2)
            run_adrost("quiet", 20, "--console-port", url.split(":")[2].strip("/"), cwd=working_directory)
            process.kill()
    (dive,) = load_mission_state(working_directory / "adrost-state" / "trial.topside.sqlite").dives.values()
    assert dive.inbox.highest_counter >= sender.acked_counter
    with run_command(working_directory, "topside", "--arm") as (process, url):
        state = send_request(url, "/api/state")[1]
        assert len(state["surprises"]) == len(dive.surprises) > 0
        assert 600 < state["quiet_left_s"] <= 1200
        wait_until(lambda: "modem cannot be reached" in (working_directory / "output.txt").read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert "no station answers" in get_error_line(
        "quiet", 5, "--console-port", url.split(":")[2].strip("/"), cwd=working_directory
    )


def test_station_without_web_stack_runs_and_logs_install_hint(working_directory):
    with run_command(
        working_directory,
        "topside",
        python_arguments=("-c", WITHOUT_WEB_STACK_SCRIPT),
        ready_pattern=r"(adrost\[console\])",
    ) as (process, _):
        wait_until(lambda: "modem cannot be reached" in (working_directory / "output.txt").read_text())
        assert process.poll() is None


def test_replay_shows_a_log_without_modifying_it(working_directory):
    rig = StationRig(path=(log_path := working_directory / "past.sqlite"))
    rig.receive_survey(1, [0] * 40)
    rig.backend.operator.rename_topic(0, "mud")
    rig.station.state.log.close()
    original_bytes = log_path.read_bytes()
    with run_command(working_directory, "replay", log_path.name, "--console-port", "0") as (_, url):
        state = send_request(url, "/api/state")[1]
        assert (state["is_live"], state["topics"][0]["name"], state["topics"][0]["frames"]) == (False, "mud", 40)
        assert "not the station" in get_error_line(
            "quiet", 5, "--console-port", url.split(":")[2].strip("/"), cwd=working_directory
        )
    assert log_path.read_bytes() == original_bytes
    (working_directory / "truncated.sqlite").write_bytes(original_bytes[: len(original_bytes) // 2])
    for name in ("absent.sqlite", "fleet.toml", "truncated.sqlite"):
        with pytest.raises(InputError, match=name):
            load_mission_state(working_directory / name)
    assert not (working_directory / "absent.sqlite").exists()
    with pytest.raises(InputError, match="bounds"):
        Chart.load(working_directory / "chart.png", (10, 147, 11, 148))


def test_demo_without_a_terminal_writes_its_overview_and_exits(tmp_path):
    assert "6 synthetic terrains" in run_adrost("demo", "--console-port", 0, cwd=tmp_path).stdout
    assert (tmp_path / "adrost-demo" / "overview.png").stat().st_size > 100_000
