"""The vehicle's main loop, run in this process, with a recording or a live NMEA instrument on a pty."""

import contextlib
import os
import threading

import pynmea2
import pytest
from vehicle import VehicleRig, create_jpeg, wait_until

from adrost.config.fleet import load_fleet
from adrost.service import vehicle
from adrost_base.clock import Clock


@contextlib.contextmanager
def run_service(directory, monkeypatch, **vehicle_settings):
    monkeypatch.setattr(vehicle, "warm_up_kernels", lambda *_: None)
    rig, stop_event = VehicleRig(directory, cpu_budget=1, **vehicle_settings), threading.Event()
    rig.state_directory.mkdir()
    service = vehicle.VehicleService(load_fleet(rig.config_path), "auv", rig.state_directory, False, Clock(), 0)
    thread = threading.Thread(target=service.run, args=(stop_event,))
    thread.start()
    try:
        wait_until(rig.get_status)
        yield rig, service
    finally:
        stop_event.set()
        thread.join()


def test_depth_of_a_recording_does_not_arm(tmp_path, monkeypatch):
    (tmp_path / "0.jpg").write_bytes(create_jpeg(0))
    (tmp_path / "dive.csv").write_text("file,depth_m\n0.jpg,40\n0.jpg,40\n")
    with run_service(tmp_path, monkeypatch, camera="dive.csv", period_s=3600) as (rig, _):
        wait_until(lambda: rig.get_status().fix.depth_m == 40)
        assert not rig.send_command("disarm").is_armed  # a command also publishes the telemetry
        assert not rig.get_status().is_armed


@pytest.mark.parametrize(
    ("sounder", "expected_depth_m", "expected_armed"),
    [("ignore", None, False), ("altitude", 30, False), ("depth", 30, True)],
)
def test_dbs_arms_only_if_it_is_declared_as_depth(tmp_path, monkeypatch, sounder, expected_depth_m, expected_armed):
    master_fd, slave_fd = os.openpty()
    bodies = ("SDDBS,98.4,f,30.0,M,16.4,F", "HEHDT,90,T")
    data = "".join(f"${body}*{pynmea2.NMEASentence.checksum(body):02X}\r\n" for body in bodies).encode()
    (tmp_path / "stills").mkdir()
    settings = {
        "camera": f"watch:{tmp_path}/stills",
        "navigation": [f"nmea:{os.ttyname(slave_fd)}"],
        "sounder": sounder,
    }
    with run_service(tmp_path, monkeypatch, **settings) as (rig, service):
        wait_until(lambda: os.write(master_fd, data) and rig.get_status().fix.heading_deg == 90)
        wait_until(lambda: rig.get_status().is_armed == expected_armed)
        status = rig.get_status()
        assert (status.fix.depth_m, status.is_armed) == (expected_depth_m, expected_armed)
        assert "camera: no frame yet" in service._error_messages  # which `doctor --fleet` reports as NO GO
    os.close(master_fd)
    os.close(slave_fd)
