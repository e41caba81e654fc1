"""`adrost modem`, run as a subprocess."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from command import get_error_line, run_adrost
from modem_rig import AlwaysOpenScheduler, StubEndpoint
from vehicle import find_free_port, wait_until

from adrost.config.fleet import load_fleet
from adrost.diagnostics.link_check_endpoints import Answerer, Caller
from adrost.factory import nodes
from adrost_base.clock import Clock
from modem.drivers.registry import create_driver
from modem.protocol.entries import EntryKind
from modem.protocol.link_frames import LinkFrame, encode_frame
from modem.protocol.telemetry import Health
from modem.settings import ModemSettings
from modem.transport.link_thread import LinkThread
from modem.transport.traffic_log import RECEIVED, SENT, TrafficLog, TrafficRecord, get_rotated_path, read_traffic_log
from modem.transport.transceiver import Transceiver
from onboard.words.extractor import WordExtractor

# Long guards, so that a loaded machine loses no call on a fast clock.
FAST_CLOCK_OPTIONS = ("--speed", 20, "--config", "long_guard.toml")
TRANSMIT_OPTIONS = ("--arm", "--ignore-schedule")


@contextlib.contextmanager
def run_python(*arguments, cwd):
    command = [sys.executable, "-P", *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def run_emulator(directory, *options):
    (directory / "long_guard.toml").write_text("[schedule]\nslot_s = 100\nguard_s = 90\n")
    with run_python(
        "-m", "adrost", "modem", "emulate", "--nodes", 2, "--speed", 20, *options, cwd=directory
    ) as process:
        ports = dict(process.stdout.readline().split() for _ in range(2))
        yield ports["topside"], ports["auv1"]
    assert process.returncode == 0
    assert not any(Path(port).is_symlink() for port in ports.values())


def test_pair_is_measured_only_when_armed_and_its_log_is_decoded(tmp_path):
    with run_emulator(tmp_path) as ports:
        unarmed = run_adrost("modem", "test", *ports, *FAST_CLOCK_OPTIONS, cwd=tmp_path).stdout
        assert unarmed.count("the micromodem-1 modem answers") == 2
        assert "through a silence" in get_error_line(
            "modem", "test", *ports, *FAST_CLOCK_OPTIONS, "--arm", cwd=tmp_path
        )
        assert "CCCYC" not in (tmp_path / "modem-test.traffic").read_text()
        result = run_adrost(
            "modem", "test", *ports, *FAST_CLOCK_OPTIONS, *TRANSMIT_OPTIONS, "--calls", 2, "--json", cwd=tmp_path
        )
        assert "no seatrac modem answers at 115200 baud" in get_error_line(
            "modem", "test", ports[0], "--modem", "seatrac", "--log", "other", *FAST_CLOCK_OPTIONS[:2], cwd=tmp_path
        )
    link = json.loads(result.stdout)["link"]
    assert (link["answered"], link["loss_out"], link["loss_back"], link["signal"]) == (2, 0, 0, 14)
    assert link["round_trip_s"] > 9
    assert link["useful_bytes_per_hour"] == round(3 * 57 * 3600 / 400)
    decoded = run_adrost("modem", "decode", "modem-test.traffic", cwd=tmp_path).stdout
    assert "modem test: answer 2, frame 3 of 3" in decoded
    assert "0 of 3 frames bad, SNR 14 dB" in decoded
    assert "6 frames sent, 6 received" in decoded


def test_echo_process_answers_calls(tmp_path):
    options = (*FAST_CLOCK_OPTIONS, "--modem", "evologics", *TRANSMIT_OPTIONS)
    with (
        run_emulator(tmp_path, "--modem", "evologics", "--tcp") as (caller_port, answerer_port),
        run_python(
            "-m", "adrost", "modem", "test", answerer_port, *options, "--echo", "--log", "far", cwd=tmp_path
        ) as echo_process,
    ):
        assert "modem answers" in echo_process.stdout.readline()
        assert (
            "calls answered: 2 of 2"
            in run_adrost("modem", "test", caller_port, *options, "--calls", 2, cwd=tmp_path).stdout
        )


def test_total_loss_fails_the_command(tmp_path):
    with run_emulator(tmp_path, "--loss", 1, "--modem", "serial") as ports:
        options = ("--modem", "serial", "--speed", 20, *TRANSMIT_OPTIONS, "--calls", 1)
        result = run_adrost("modem", "test", *ports, *options, cwd=tmp_path, expect_failure=True)
    assert "frames lost on the way out: 100 %" in result.stdout
    assert result.stderr.endswith("no call was answered\n")


def test_loss_is_counted_per_direction_and_duplicates_are_ignored():
    now_s = 0.0
    caller, answerer = Caller(lambda: now_s, 1, 3, 5, 0), Answerer(lambda: now_s, 1)
    for outbound_indices, inbound_indices in [((0, 1, 1, 2), (0, 1, 2)), ((2,), (1, 1))]:
        call = caller.build_packet((30,) * 3, 0)
        assert answerer.receive_frame(call[0][:-2] + b"x\xff", 0) is None
        for index in outbound_indices:
            answerer.receive_frame(call[index] + b"\0", 0)
        now_s += 4
        answer = answerer.build_packet((30,) * 3, 0)
        for index in inbound_indices:
            caller.receive_frame(answer[index], 0)
    assert (
        caller.peer_received_count,
        caller.sent_count_at_last_answer,
        caller.received_count,
        caller.peer_sent_count,
    ) == (4, 6, 4, 6)
    assert caller.round_trips_s == {1: 4, 2: 4}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("test", "absent"), "specify the kind of modem"),
        (("test", "absent", "--modem", "delphis"), "absent: No such file or directory"),
        (("test", "topside", "--modem", "delphis"), "topside: not a serial port"),
        (("test", "absent", "--echo"), "add --arm"),
        (("emulate", "--modem", "acme"), "'acme' is not one of"),
        (("emulate", "--links", "."), "topside exists already"),
        (("decode", "topside"), "not a traffic log"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, tmp_path):
    (tmp_path / "topside").write_text("unrelated file")
    assert message in get_error_line("modem", *arguments, cwd=tmp_path)
    assert (tmp_path / "topside").read_text() == "unrelated file"


def write_log(path, settings, records, **options):
    log = TrafficLog(path, settings, **options)
    log.start()
    for record in records:
        log.record(*record)
    log.close()


def test_link_frames_are_decoded_and_authenticated_with_the_fleet_key(tmp_path):
    (tmp_path / "fleet.key").write_text("11" * 32)
    (tmp_path / "fleet.toml").write_text("[vehicles.nemo]\nid = 3\nslot = 1\n")
    fleet = load_fleet(tmp_path / "fleet.toml")
    link_config = nodes.create_link_config(fleet, WordExtractor(fleet.words), fleet.read_key())
    valid = encode_frame(
        link_config, LinkFrame(3, 0xABC, 5, {(EntryKind.HEALTH, 0): Health(120, 14, 22).encode()}, is_hello=True)
    )
    line_format = b"#B004%02d%b\r\n"
    data = (
        line_format % (len(valid), valid)
        + line_format % (len(valid), valid[:4] + b"xx" + valid[6:])
        + line_format % (4, b"\xfa\x1b[H")
    )
    records = [(1e9, RECEIVED, data[:20]), (1e9, RECEIVED, data[20:])]
    write_log(tmp_path / "log", ModemSettings(kind="delphis"), records)
    checked = run_adrost("modem", "decode", "log", "--config", "fleet.toml", cwd=tmp_path).stdout
    assert "from nemo, number 5, hello, dive 00000abc, authentic" in checked
    assert checked.count("health 0: 120 frames, 14 m deep, 22 % CPU, normal") == 1
    assert "3 received; 2 failed their check" in checked
    unchecked = run_adrost("modem", "decode", "log", cwd=tmp_path).stdout
    assert "from vehicle 3, number 5, hello" in unchecked
    assert "authentic" not in unchecked


def test_log_round_trips_every_byte_rotates_and_survives_a_partial_line(tmp_path):
    path, settings = tmp_path / "log", ModemSettings(kind="seatrac")
    records = [TrafficRecord(1.5, SENT, bytes(range(256))), TrafficRecord(2.5, RECEIVED, b" a\\x ")]
    write_log(path, settings, records)
    with path.open("ab") as file:
        file.write(b"3.000 < \\x0")
    write_log(path, settings, records)
    assert list(read_traffic_log(path)) == [settings, *records, 4, settings, *records]
    for _ in range(20):
        write_log(path, settings, records, max_bytes=3000)
    assert max(path.stat().st_size, get_rotated_path(path).stat().st_size) <= 3000
    assert list(read_traffic_log(get_rotated_path(path)))[:3] == [settings, *records]


def test_example_owner_forwards_link_frames_between_two_nodes(tmp_path):
    endpoints, ports = [StubEndpoint([b"\1one"]), StubEndpoint([b"\2two"])], []
    with contextlib.ExitStack() as stack:
        for node_id, endpoint in enumerate(endpoints):
            ports.append(find_free_port(socket.SOCK_DGRAM))
            transceiver = Transceiver(
                endpoint, create_driver(ModemSettings(kind="udp", prefix="FA"), node_id), AlwaysOpenScheduler()
            )
            stack.enter_context(LinkThread(transceiver, f"udp://127.0.0.1:{ports[-1]}", Clock()))
            wait_until(lambda transceiver=transceiver: transceiver.driver.is_configured)
        stack.enter_context(run_python(Path(__file__).parents[3] / "examples/modem_owner.py", *ports, cwd=tmp_path))
        wait_until(lambda: all(endpoint.received for endpoint in endpoints))
    assert [endpoint.received[0] for endpoint in endpoints] == [b"\2two", b"\1one"]
