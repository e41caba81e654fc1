"""The real station and agents, with each make of modem and each access mode."""

import pytest

from adrost.config.fleet import Fleet
from adrost.simulation.virtual_fleet import VirtualFleet
from modem.protocol.commands import Action
from onboard.camera.image_frame import ImageFrame
from onboard.observation import Observation
from onboard.words.extractor import WordExtractor


def start_virtual_fleet(kind, **schedule):
    fleet = Fleet().with_settings(modem={"kind": kind}, schedule=schedule).with_vehicles(["auv"])
    virtual_fleet = VirtualFleet(fleet, WordExtractor(fleet.words), loss=0, seed=0)
    virtual_fleet.start_station()
    virtual_fleet.run_for(3.5 * virtual_fleet.cycle_s)  # so that the vehicle misses the station's initial hellos
    virtual_fleet.start_vehicle("auv")
    return virtual_fleet


@pytest.mark.parametrize("kind", ["micromodem-0", "micromodem-1", "seatrac"])
@pytest.mark.parametrize("schedule", [{"access": "polled"}, {"untrusted_clocks": ["auv"]}])
def test_late_vehicle_with_wrong_clock_is_received_within_four_cycles(kind, schedule):
    virtual_fleet = start_virtual_fleet(kind, **schedule)
    virtual_fleet.ports["auv"].epoch_s += 1e6 + 7
    virtual_fleet.run_for(4 * virtual_fleet.cycle_s)
    assert 1 in virtual_fleet.station.state.current_dives


@pytest.mark.parametrize(
    "kind", ["micromodem-1", "micromodem-fdp-1", "evologics", "delphis", "seatrac", "serial", "udp"]
)
def test_quiet_silences_every_make_and_expires(kind):
    virtual_fleet = start_virtual_fleet(kind)
    virtual_fleet.run_for(20 * virtual_fleet.cycle_s)
    virtual_fleet.station.order_silence(20, virtual_fleet.wall_s)
    virtual_fleet.run_for(5 * virtual_fleet.cycle_s)
    bytes_sent = dict(virtual_fleet.channel.bytes_sent)
    assert all(bytes_sent.values())
    virtual_fleet.run_for(19 * 60 - 5 * virtual_fleet.cycle_s)
    assert virtual_fleet.channel.bytes_sent == bytes_sent
    virtual_fleet.run_for(15 * 60)
    assert all(virtual_fleet.channel.bytes_sent[name] > bytes_sent[name] for name in bytes_sent)


@pytest.mark.parametrize("kind", ["micromodem-0", "micromodem-1", "seatrac"])
@pytest.mark.parametrize("clock_error_s", [8, 10, 12])
def test_vehicle_in_the_stations_slot_finds_its_own(kind, clock_error_s):
    virtual_fleet = start_virtual_fleet(kind)
    virtual_fleet.ports["auv"].epoch_s += clock_error_s
    virtual_fleet.run_for(100 * virtual_fleet.cycle_s)
    assert virtual_fleet.wall_s - virtual_fleet.station.state.current_dives[1].received_at_s < 3 * virtual_fleet.cycle_s


def test_every_request_for_a_missing_thumbnail_fails():
    virtual_fleet = start_virtual_fleet("micromodem-1")
    virtual_fleet.feed_observation("auv", ImageFrame("", 0, None), Observation(error_message="unreadable"))
    virtual_fleet.run_for(3 * virtual_fleet.cycle_s)
    for action in (Action.THUMBNAIL, Action.THUMBNAIL, Action.PAUSE):
        virtual_fleet.station.queue_command(1, action, 0, virtual_fleet.wall_s)
    virtual_fleet.run_for(10 * virtual_fleet.cycle_s)
    states = [request.state for request in virtual_fleet.station.command_queue.requests]
    assert states == ["failed", "failed", "confirmed"]
