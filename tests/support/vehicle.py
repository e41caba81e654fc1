"""Runs a real agent process, and creates synthetic images and navigation for it."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from adrost.bench.ports import find_free_port as find_free_port
from adrost.config.template import format_toml_value
from adrost_base.errors import InputError
from onboard.runtime.control_socket import send_request
from onboard.runtime.status import VehicleStatus

TEST_PATTERN_CAMERA = "pipe:ffmpeg -v error -re -f lavfi -i testsrc2=size=320x240:rate=5 -f mjpeg -"
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def wait_until(condition, timeout_s=90):
    """Returns the first true value of `condition()`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"the condition was still false after {timeout_s} s"
        time.sleep(0.05)
    return value


def create_texture(seed, side_px=200):
    noise = np.random.default_rng(seed).integers(256, size=(side_px, side_px, 3), dtype=np.uint8)
    return cv2.GaussianBlur(noise, (0, 0), 1)


def create_jpeg(seed):
    return cv2.imencode(".jpg", create_texture(seed))[1].tobytes()


@contextlib.contextmanager
def run_process(*command, **popen_options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


class VehicleRig:
    """A fleet file with the one vehicle `auv`, which has `vehicle_settings`."""

    def __init__(self, directory, extra_toml="", **vehicle_settings):
        self.state_directory, self.config_path = directory / "state", directory / "fleet.toml"
        self.store_path, self._log_path = self.state_directory / "m.auv.sqlite", directory / "log"
        self.options = ("--config", self.config_path, "--state", self.state_directory)
        (directory / "fleet.key").write_text("5a" * 32)
        (directory / "fleet.key").chmod(0o600)
        settings = {"id": 1, "slot": 1, **vehicle_settings}
        lines = [f"{name} = {format_toml_value(value)}" for name, value in settings.items()]
        self.config_path.write_text("\n".join(['mission = "m"', extra_toml, "[vehicles.auv]", *lines]))

    @contextlib.contextmanager
    def run_agent(self, **environment):
        command = (sys.executable, "-P", "-m", "adrost", "onboard", "auv", *self.options)
        with (
            self._log_path.open("a") as log_file,
            run_process(*command, stderr=log_file, env=os.environ | environment) as process,
        ):
            wait_until(lambda: process.poll() is not None or self.get_status(), 300)
            assert process.poll() is None, self.read_log()
            yield process
        assert "Traceback" not in self.read_log()
        assert "5a5a5a" not in self.read_log()

    def read_log(self):
        return self._log_path.read_text()

    def get_status(self):
        """Returns None while the agent does not respond."""
        with contextlib.suppress(InputError):
            return self.send_command("status")

    def send_command(self, command):
        return send_request(self.state_directory, "auv", command, VehicleStatus)


def send_json(port, **fields):
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.sendto(json.dumps(fields).encode(), ("127.0.0.1", port))
