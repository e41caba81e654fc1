"""The link thread's side of the station never blocks, and acknowledges only committed link frames."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from station_rig import StationRig

from adrost.service.station import run_consensus_thread
from adrost_base.clock import Clock
from adrost_base.errors import InputError
from modem.protocol.commands import Action
from modem.protocol.entries import EntryKind
from modem.protocol.link_frames import FrameDecoder
from modem.protocol.outbox import Outbox
from topside import link
from topside.replay import load_mission_state

TIMEOUT_S = 30


class VehicleEnd:
    """Sends link frames to the station's link, and decodes the packets that the link builds."""

    def __init__(self, rig):
        self._rig, self._decoder = rig, FrameDecoder(rig.link_config)
        self._outbox = Outbox(rig.link_config, 1, 7, 0, 0.0)

    def send_frame(self):
        (data,), _ = self._outbox.build_packet((64,), True)
        return self._rig.station.link.receive_frame(data, self._rig.now_s)

    def receive_entries(self):
        assert self._rig.station.link.may_transmit(self._rig.now_s)
        packet = self._rig.station.link.build_packet((64,) * 3, self._rig.now_s)
        return {key: value for data in packet for key, value in self._decoder.decode_frame(data).entries.items()}

    def receive_acked_counter(self):
        return self._outbox.get_acked_counter(self.receive_entries().get((EntryKind.ACK, 1), b""))


@pytest.fixture
def rig(tmp_path):
    return StationRig(path=tmp_path / "log.sqlite")


@pytest.mark.parametrize("blocked_step", ["commit", "matching"])
def test_link_runs_while_station_is_blocked_and_acknowledges_only_after_commit(rig, monkeypatch, blocked_step):
    station, vehicle = rig.station, VehicleEnd(rig)
    vehicle.send_frame()
    station.update_consensus(rig.now_s)
    owner, method_name = (
        (station.state.log, "commit") if blocked_step == "commit" else (station.state, "update_consensus")
    )
    original_method, is_blocked, may_continue = getattr(owner, method_name), threading.Event(), threading.Event()

    def run_after_release():
        is_blocked.set()
        assert may_continue.wait(2 * TIMEOUT_S)
        original_method()

    def read_stored_counter():
        return load_mission_state(station.state.log.path).current_dives[1].inbox.highest_counter

    monkeypatch.setattr(owner, method_name, run_after_release)
    vehicle.send_frame()
    with ThreadPoolExecutor(2) as executor:
        update = executor.submit(station.update_consensus, rig.now_s)
        try:
            assert is_blocked.wait(TIMEOUT_S)
            assert executor.submit(vehicle.send_frame).result(TIMEOUT_S) == 1
            assert executor.submit(vehicle.receive_acked_counter).result(TIMEOUT_S) == read_stored_counter() == 0
        finally:
            may_continue.set()
        update.result(TIMEOUT_S)
    assert vehicle.receive_acked_counter() == read_stored_counter() == 1
    station.update_consensus(rig.now_s)
    assert vehicle.receive_acked_counter() == read_stored_counter() == 2


def test_link_executes_no_sql(rig):
    vehicle, statements = VehicleEnd(rig), []
    vehicle.send_frame()
    rig.station.update_consensus(rig.now_s)
    rig.station.state.log.connection.set_trace_callback(statements.append)
    vehicle.send_frame()
    assert vehicle.receive_acked_counter() == 0
    assert statements == []


def test_failed_commit_releases_no_acknowledgement_command_or_silence(rig, monkeypatch):
    station, vehicle = rig.station, VehicleEnd(rig)

    def fail_commit():
        raise sqlite3.OperationalError("database or disk is full")

    vehicle.send_frame()
    with monkeypatch.context() as patch:
        patch.setattr(station.state.log, "commit", fail_commit)
        with run_consensus_thread(station, Clock(), 0.01):
            pass
        with pytest.raises(InputError, match="disk is full"):
            station.queue_command(1, Action.PAUSE, 0, rig.now_s)
        with pytest.raises(InputError, match="disk is full"):
            station.order_silence(5, rig.now_s)
        assert not station.command_queue.requests
        assert vehicle.receive_entries() == {}
    station.update_consensus(rig.now_s)
    assert vehicle.receive_acked_counter() == 0


def test_consensus_thread_commits_queued_frames_on_exit(rig):
    with run_consensus_thread(rig.station, Clock(), 3600):
        VehicleEnd(rig).send_frame()
    assert list(load_mission_state(rig.station.state.log.path).dives) == [(1, 7)]


def test_frames_past_the_queue_limit_are_dropped_and_not_acknowledged(rig, monkeypatch):
    monkeypatch.setattr(link, "MAX_QUEUED_EVENTS", 2)
    vehicle = VehicleEnd(rig)
    assert [vehicle.send_frame() for _ in range(3)] == [1, 1, None]
    rig.station.update_consensus(rig.now_s)
    assert vehicle.receive_acked_counter() == 1


def test_station_alerts_on_a_full_disk_and_catches_up(rig):
    connection = rig.station.state.log.connection
    connection.execute("PRAGMA max_page_count = 1")  # SQLite raises the limit to the current size
    for frame_index in range(300):
        rig.receive_entries(1, {(EntryKind.SURPRISE, frame_index): b"\x09"})
    rig.backend.operator.set_dive_counted("1-00000001", False)
    assert any("disk is full" in text for text in rig.get_alert_texts())
    assert len(rig.get_state().surprises) == 300
    connection.execute("PRAGMA max_page_count = 1000000")
    rig.station.update_consensus(rig.now_s)
    assert rig.get_alert_texts() == []
    stored_state = load_mission_state(rig.station.state.log.path)
    assert [link_frame.counter for link_frame, _ in stored_state.log.read_frames()] == list(range(300))
    assert stored_state.left_out_dives == {"1-00000001"}
