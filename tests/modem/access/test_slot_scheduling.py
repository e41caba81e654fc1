"""Slot scheduling in a fleet, with the real drivers on an emulated channel."""

import itertools

import pytest
from modem_rig import EmulatedNode, StubEndpoint

from adrost.config.fleet import STATION, parse_fleet
from adrost.factory import nodes
from adrost_base.errors import InputError
from modem.emulators.acoustic_channel import AcousticChannel
from modem.emulators.event_scheduler import EventScheduler
from modem.emulators.registry import create_emulator

CYCLE_S = 40
GUARD_S = 2


def make_fleet(kind="micromodem-1", modem=(), **schedule):
    vehicles = {"a": {"id": 1, "slot": 1}, "b": {"id": 2, "slot": 2}}
    return parse_fleet({"modem": {"kind": kind, **dict(modem)}, "schedule": schedule, "vehicles": vehicles})


class SaturatedFleet:
    """Every node sends full packets. `transmissions` holds each node's start and end times."""

    def __init__(self, fleet, loss=0.0, **clock_errors_s):
        self.channel, self.nodes, self.transmissions = AcousticChannel(EventScheduler(), loss), {}, {}
        transmit_packet, self.scheduler = self.channel.transmit_packet, self.channel.scheduler

        def record_transmission(sender, packet, duration_s, air_bytes):
            self.transmissions[sender].append((self.scheduler.now_s, self.scheduler.now_s + duration_s))
            transmit_packet(sender, packet, duration_s, air_bytes)

        self.channel.transmit_packet = record_transmission
        for name in (STATION, *fleet.vehicles):
            endpoint = StubEndpoint(
                bytes([fleet.get_node_id(name)]).ljust(size, b"x") for size in fleet.modem.profile.link_frame_sizes
            )
            self.nodes[name] = EmulatedNode(
                nodes.create_transceiver(fleet, name, endpoint), create_emulator(fleet.modem, self.channel, name)
            )
            self.nodes[name].clock_error_s, self.transmissions[name] = clock_errors_s.get(name, 0.0), []

    def run_cycles(self, cycle_count):
        for transmissions in self.transmissions.values():
            transmissions.clear()
        self.scheduler.run_until(self.scheduler.now_s + cycle_count * CYCLE_S)

    def count_used_slots(self, name):
        """Asserts that each transmission, in true time, is in the node's slot or the guard before it."""
        slot_start_s = 10 * list(self.nodes).index(name)
        for start_s, end_s in self.transmissions[name]:
            assert (
                -GUARD_S
                <= (start_s - slot_start_s + GUARD_S) % CYCLE_S - GUARD_S
                <= 10 - self.channel.delay_s - (end_s - start_s)
            )
        return len({(start_s + GUARD_S) // CYCLE_S for start_s, _ in self.transmissions[name]})


@pytest.mark.parametrize("kind", ["micromodem-0", "micromodem-5", "micromodem-fdp-1", "evologics", "seatrac", "serial"])
@pytest.mark.parametrize("access", ["slots", "polled", "untrusted"])
def test_each_node_transmits_only_in_its_slot(kind, access):
    schedule = {"untrusted_clocks": ["a", "b"]} if access == "untrusted" else {"access": access}
    clock_errors_s = {} if access == "slots" else {"a": 86_431.0, "b": -1e6 + 17}
    fleet = SaturatedFleet(make_fleet(kind, **schedule), **clock_errors_s)
    fleet.run_cycles(0.9)
    fleet.run_cycles(10)
    assert [fleet.count_used_slots(name) for name in fleet.nodes] == [10, 10, 10]


@pytest.mark.parametrize("step_s", [7207.0, -7207.0, 25.0, -5.0])
@pytest.mark.parametrize("name", [STATION, "a"])
def test_clock_step_causes_neither_burst_nor_stall(name, step_s):
    fleet = SaturatedFleet(make_fleet())
    fleet.channel.blocked_paths = set(itertools.permutations(fleet.nodes, 2))
    fleet.scheduler.call_later(5.4 * CYCLE_S, lambda: setattr(fleet.nodes[name], "clock_error_s", step_s))
    fleet.run_cycles(12)
    gaps_s = [later[0] - earlier[0] for earlier, later in itertools.pairwise(fleet.transmissions[name])]
    assert len(gaps_s) >= 10
    assert 0.75 * CYCLE_S - 1e-3 <= min(gaps_s) <= max(gaps_s) <= 1.75 * CYCLE_S


def test_station_timing_overrides_wrong_clock(caplog):
    fleet = SaturatedFleet(make_fleet(), a=3600 - 19.0)
    fleet.run_cycles(3.9)
    fleet.run_cycles(10)
    assert fleet.count_used_slots("a") == 10
    assert caplog.text.count("off the station's cycle") == 1


def test_correct_clocks_are_not_overridden_on_lossy_link(caplog):
    fleet = SaturatedFleet(make_fleet("seatrac"), loss=0.4)
    fleet.run_cycles(0.9)
    fleet.run_cycles(300)
    assert fleet.count_used_slots("a") == fleet.count_used_slots("b") == 300
    assert not caplog.text


def test_vehicles_follow_station_clock_step():
    fleet = SaturatedFleet(make_fleet(untrusted_clocks=["a", "b"]))
    fleet.run_cycles(3.9)
    fleet.nodes[STATION].clock_error_s = 3600 - 6.0
    fleet.run_cycles(3)
    fleet.nodes[STATION].endpoint.received.clear()
    fleet.run_cycles(10)
    assert len(fleet.nodes[STATION].endpoint.received) == 2 * 10 * 3


@pytest.mark.parametrize(
    ("schedule", "expected_slot_count"), [({"access": "polled"}, 0), ({"untrusted_clocks": ["a"]}, 5)]
)
def test_slots_used_while_station_is_unreachable(schedule, expected_slot_count):
    fleet = SaturatedFleet(make_fleet(**schedule), a=13.0)
    fleet.channel.blocked_paths = {(STATION, "a")}
    fleet.run_cycles(4.9)
    assert fleet.count_used_slots("a") == 0, "it waits for a station packet"
    fleet.channel.blocked_paths = set()
    fleet.run_cycles(2)
    assert fleet.count_used_slots("a") == 2
    fleet.channel.blocked_paths = {(STATION, "a")}
    fleet.run_cycles(5)
    assert fleet.count_used_slots("a") == expected_slot_count


def test_duty_cycle_limit_skips_slots():
    fleet = SaturatedFleet(make_fleet(duty=0.02))
    fleet.run_cycles(90)
    assert 0.015 * 3600 < fleet.count_used_slots("a") * 4.5 <= 0.02 * 3600 + 4.5


def test_packet_built_too_late_is_not_sent_in_another_slot():
    fleet = SaturatedFleet(make_fleet())
    fleet.run_cycles(0.2)
    transceiver = fleet.nodes["a"].transceiver
    assert transceiver.step(b"", 10.0, 10.0) == ([], 0.0)
    assert transceiver.step(b"", 17.0, 17.0)[0] == []
    assert transceiver.step(b"", 50.0, 50.0) == ([], 0.0)
    assert transceiver.step(b"", 51.0, 51.0)[0][0].startswith(b"$CCCYC")


@pytest.mark.parametrize(
    ("kind", "modem", "schedule", "message"),
    [
        ("micromodem-5", {}, {"slot_s": 8}, "slot_s must be over 8.5"),
        ("micromodem-5", {"baud": 4800}, {}, "slot_s must be over 14.9"),
        ("seatrac", {"frames": 3}, {}, "slot_s must be over 12.2"),
        ("serial", {"baud": 1200}, {}, "slot_s must be over 19.6"),
        ("seatrac", {"prefix": "FA"}, {}, "29 bytes after its prefix"),
        ("udp", {"prefix": "FAB"}, {}, "not up to 8 bytes in hex"),
        ("delphis", {"frame_bytes": 100}, {}, "frame_bytes cannot be set"),
        ("micromodem-1", {"frames": 4}, {}, "packet holds 3"),
    ],
)
def test_inconsistent_modem_settings_are_rejected(kind, modem, schedule, message):
    with pytest.raises(InputError, match=message):
        make_fleet(kind, modem, **schedule)
