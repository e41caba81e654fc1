"""Checks the Micromodem emulator against an independent implementation: WHOI's client library."""

import pytest
from acomms import FDPacket, Micromodem
from vehicle import wait_until

from adrost_base.clock import Clock
from modem.emulators.acoustic_channel import AcousticChannel
from modem.emulators.event_scheduler import EventScheduler
from modem.emulators.registry import create_emulator
from modem.emulators.server import EmulatorServer
from modem.settings import ModemSettings

# The client closes its port while its reader thread runs, and uses deprecated parts of the standard library.
pytestmark = pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnhandledThreadExceptionWarning", "ignore::DeprecationWarning"
)


@pytest.fixture
def clients(tmp_path):
    channel, clients = AcousticChannel(EventScheduler()), []
    emulators = [create_emulator(ModemSettings(), channel, name) for name in "ab"]
    with EmulatorServer(channel.scheduler, Clock(5)) as server:
        for address, emulator in enumerate(emulators, start=1):
            emulator.config |= {"DTO": 300, "CTO": 3000}  # this client fails a send on any routine CAREV
            server.attach_pty(emulator, tmp_path / emulator.name)
            clients.append(client := Micromodem(name=f"{tmp_path.name}{address}", log_path=str(tmp_path)))
            client.connect_serial(str(tmp_path / emulator.name), 19200)
            client.set_config("SRC", address)
            wait_until(lambda client=client, address=address: client.id == address)
        yield *clients, emulators[1]
        for client in clients:
            client.disconnect()


@pytest.mark.parametrize(("rate", "size"), [(0, 32), (1, 150), (5, 600)])
def test_legacy_cycle_is_delivered(clients, rate, size):
    sender, receiver, _ = clients
    link_frames, statistics, data = [], [], bytes(index % 256 for index in range(size))
    receiver.rxframe_listeners.append(lambda link_frame: link_frames.append(bytes(link_frame.data)))
    receiver.cst_listeners.append(lambda cst, _: statistics.append(cst["snr_in"]))
    sender.send_packet_data(2, bytearray(data), rate)
    wait_until(lambda: b"".join(link_frames) == data and statistics)
    assert statistics[0] == 14.0


@pytest.mark.parametrize("use_tdp", [True, False])
def test_fdp_packet_is_delivered(clients, use_tdp):
    sender, receiver, receiver_emulator = clients
    receiver_emulator.uses_carfp, packets, data = not use_tdp, [], bytes(range(40))
    receiver.fdp_listeners.append(packets.append)
    sender.send_fdpacket(FDPacket(1, 2, 1, 1, False, minibytes=b"", databytes=data), use_tdp=use_tdp)
    wait_until(lambda: packets)
    assert bytes(packets[0].databytes) == data
