import json
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from command import get_error_line, run_adrost
from dives import EXTRACTOR
from vehicle import find_free_port

from adrost.config.fleet import STATION, Fleet
from adrost.config.template import render_fleet_file, write_key
from adrost.diagnostics import health_probe
from adrost.diagnostics.fleet_check import check_fleet, format_table
from adrost.diagnostics.health_probe import HealthResponder
from adrost.factory import nodes
from adrost_base.errors import InputError


@pytest.fixture
def fleet(tmp_path):
    write_key(tmp_path / "fleet.key")
    deck_settings = {node: {"deck": f"udp://127.0.0.1:{find_free_port()}"} for node in (STATION, "a", "b")}
    fleet = Fleet(key_file=str(tmp_path / "fleet.key")).with_vehicles(["a", "b"])
    return fleet.with_settings(schedule={"slots": 5}, topside=deck_settings.pop(STATION), vehicles=deck_settings)


def start_responders(fleet, *node_names, key=None, error_messages=()):
    link_config = nodes.create_link_config(fleet, EXTRACTOR, key or fleet.read_key())
    for node_name in node_names:
        HealthResponder(fleet, node_name, link_config, None, lambda: error_messages).start()


def find_faults(fleet, excluded_nodes=()):
    no_go_results = [result for result in check_fleet(fleet, excluded_nodes, 2.0) if not result.is_go]
    return {result.node: [(fault.check, fault.detail) for fault in result.faults] for result in no_go_results}


@pytest.mark.parametrize(
    ("change", "check", "detail"),
    [
        ({"mission": "last-week"}, "mission", 'mission is "last-week", and here "mission"'),
        ({"model": {"beta": 2.0}}, "model", "model.beta is 2.0, and here 1.0"),
        ({"schedule": {"slots": 0}}, "slots", "schedule.slots is 4, and here 5"),
        ({"modem": {"kind": "delphis"}}, "slots", 'modem.kind is "delphis", and here "micromodem-1"'),
        ({"vehicles": {"b": {"slot": 3}}}, "slots", "slot is 3, and here 2"),
        ({"vehicles": {"b": {"id": 9}}}, "slots", "id is 9, and here 2"),
    ],
)
def test_differing_setting_is_named(fleet, change, check, detail):
    start_responders(fleet, STATION, "a")
    start_responders(fleet.with_settings(**change), "b")
    assert find_faults(fleet) == {"b": [(check, detail)]}


def test_added_vehicle_needs_a_new_fleet_file_only_on_itself_and_the_station(fleet):
    extended_fleet = fleet.with_vehicles(["spare"]).with_settings(
        vehicles={"spare": {"deck": f"udp://127.0.0.1:{find_free_port()}"}}
    )
    start_responders(fleet, STATION, "a", "b")
    start_responders(extended_fleet, "spare")
    assert find_faults(extended_fleet) == {STATION: [("slots", "vehicles.spare.id is missing, and here 3")]}
    with pytest.raises(InputError, match=r"schedule\.slots is 5, but slot 5 is in use"):
        extended_fleet.with_vehicles(["x", "y"])


def test_key_mismatch_timeout_wrong_address_and_device_error_are_reported(fleet):
    start_responders(fleet, STATION, error_messages=["modem: unplugged"])
    start_responders(fleet, "a", key=bytes(32))
    faults = find_faults(fleet)
    assert [faults[node][0][0] for node in (STATION, "a", "b")] == ["devices", "key", "answer"]
    misaddressed_fleet = fleet.with_settings(vehicles={"b": {"deck": fleet.topside.deck}, "a": {"deck": ""}})
    faults = find_faults(misaddressed_fleet, [STATION])
    assert "topside answers at" in faults["b"][0][1]
    assert "no `deck` address" in faults["a"][0][1]


def test_clocks_are_compared_with_the_stations_unless_untrusted(fleet, monkeypatch):
    def get_wall_s():
        node_name = getattr(threading.current_thread(), "_node_name", "")
        return time.time() + {STATION: 100, "a": 100, "b": 95}.get(node_name, 0)

    monkeypatch.setattr(
        health_probe, "time", SimpleNamespace(time=get_wall_s, monotonic=time.monotonic, sleep=time.sleep)
    )
    start_responders(fleet, STATION, "a", "b")
    results = check_fleet(fleet, (), 5.0)
    assert [result.clock_offset_s for result in results] == pytest.approx([0, 0, -5], abs=0.5)
    assert [[fault.check for fault in result.faults] for result in results] == [[], [], ["clock"]]
    assert "FAIL -" in list(format_table(results))[3]
    untrusted_fleet = fleet.with_settings(schedule={"untrusted_clocks": ["b"]})
    assert [check for check, _ in find_faults(untrusted_fleet)["b"]] == ["slots"]  # its own file still trusts it


def test_unsigned_request_gets_only_the_key_mismatch_response(fleet):
    start_responders(fleet, "a")
    assert not find_faults(fleet, [STATION, "b"])
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.settimeout(10)
        udp_socket.connect(("127.0.0.1", int(fleet.get_vehicle("a").deck.rpartition(":")[2])))
        for invalid_request in (b"", b"ADRC", bytes(60_000), b"ADRC" + b"n" * 16 + bytes(32)):
            udp_socket.send(invalid_request)
        assert udp_socket.recv(65_536) == b"ADRK" + b"n" * 16


def test_command_prints_a_table_or_json_and_fails_on_a_no_go(fleet, tmp_path):
    (tmp_path / "fleet.toml").write_text(render_fleet_file(fleet))
    start_responders(fleet, STATION, "a")
    lines = run_adrost("doctor", "--fleet", "--wait", 1, cwd=tmp_path, expect_failure=True).stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:4]] == [["topside", "GO"], ["a", "GO"], ["b", "NO"]]
    results = json.loads(run_adrost("doctor", "--fleet", "--without", "b", "--json", cwd=tmp_path).stdout)
    assert [(result["node"], result["is_go"]) for result in results] == [("topside", True), ("a", True)]
    assert "no vehicle 'c'" in get_error_line("doctor", "--fleet", "--without", "c", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fleet.key", "fleet.toml"]


@pytest.mark.parametrize("deck", ["127.0.0.1:8470", "udp://127.0.0.1", "udp://127.0.0.1:70000", "tcp://127.0.0.1:1"])
def test_invalid_deck_address_is_rejected(fleet, deck):
    with pytest.raises(InputError, match="a's deck must be"):
        fleet.with_settings(vehicles={"a": {"deck": deck}})
