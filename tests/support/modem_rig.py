"""Drivers connected to emulators through real ptys and loopback sockets, on a virtual clock.

All bytes cross the connection before the clock advances, so results do not depend on the machine's load.
"""

import contextlib
import math
import os
import socket
import tty
from collections import deque

from vehicle import find_free_port

from modem.access.slots import Slot, SlotScheduler
from modem.drivers.registry import create_driver
from modem.emulators.acoustic_channel import AcousticChannel
from modem.emulators.event_scheduler import EventScheduler
from modem.emulators.registry import create_emulator
from modem.settings import ModemSettings
from modem.transport.ports import create_connection_factory
from modem.transport.transceiver import Transceiver


class StubEndpoint:
    """Sends the packets in `queued_packets`, or `default_packet` when there are none. Records what it receives."""

    def __init__(self, default_packet=()):
        self.queued_packets, self.default_packet = deque(), list(default_packet)
        self.received, self.requested_sizes = [], []
        self.is_armed = True

    def may_transmit(self, wall_s):
        return self.is_armed and bool(self.queued_packets or self.default_packet)

    def build_packet(self, frame_sizes, wall_s):
        self.requested_sizes.append(tuple(frame_sizes))
        return self.queued_packets.popleft() if self.queued_packets else self.default_packet

    def receive_frame(self, data, wall_s):
        self.received.append(data.rstrip(b"\0"))  # some modems pad with zeros, which the protocol ignores
        return data[0]


class AlwaysOpenScheduler(SlotScheduler):
    def __init__(self):
        super().__init__(Slot(0, 1, 100.0, 0.0), recheck_s=1.0)

    def get_wait_s(self, now_s, wall_s):
        return 0.0


class Loopback:
    """A production connection on the host's side, and the file descriptor of its other end."""

    def __init__(self, transport, kind, exit_stack):
        self._transport = transport
        if transport == "pty":
            self._modem_fd, host_fd = os.openpty()
            tty.setraw(host_fd)
            self._connection = create_connection_factory(os.ttyname(host_fd), kind, 19200)()
            os.close(host_fd)
        elif transport == "tcp":
            with socket.create_server(("127.0.0.1", 0)) as server:
                self._connection = create_connection_factory(f"tcp://127.0.0.1:{server.getsockname()[1]}", kind, 0)()
                modem_socket = server.accept()[0]
            modem_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._modem_fd = modem_socket.detach()
        else:
            port, modem_socket = find_free_port(socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
            self._connection = create_connection_factory(f"udp://127.0.0.1:{port}", kind, 0)()
            modem_socket.connect(("127.0.0.1", port))
            self._modem_fd = modem_socket.detach()
        exit_stack.callback(os.close, self._modem_fd)
        exit_stack.callback(self._connection.close)

    def _transfer_bytes(self, data, write, read):
        received = b""
        for start in range(0, len(data), chunk_size := len(data) if self._transport == "udp" else 1024):
            write(data[start : start + chunk_size])
            while len(received) < min(len(data), start + chunk_size):
                chunk = read()
                assert chunk, "bytes were lost on the connection"
                received += chunk
        return received

    def transfer_to_host(self, data):
        return self._transfer_bytes(
            data, lambda chunk: os.write(self._modem_fd, chunk), lambda: self._connection.read(30)
        )

    def transfer_to_modem(self, data):
        return self._transfer_bytes(data, self._connection.write, lambda: os.read(self._modem_fd, 65536))


class EmulatedNode:
    """A transceiver and its emulator. `output_filter` maps each output of the modem to the chunks the host reads."""

    def __init__(self, transceiver, emulator, loopback=None):
        self.transceiver, self.emulator, self.loopback = transceiver, emulator, loopback
        self.driver, self.endpoint = transceiver.driver, transceiver.endpoint
        self.output_filter = lambda data: [data]
        self.reads_single_bytes = False
        self.clock_error_s = 0.0
        self.host_writes, self.modem_outputs = [], []
        self._scheduler, self._next_step_s = emulator.channel.scheduler, math.inf
        emulator.write_to_host = lambda data: self._scheduler.call_later(0, lambda: self._handle_modem_output(data))
        self.driver.connect(self._scheduler.now_s)
        self._schedule_step(0)

    def _handle_modem_output(self, output):
        self.modem_outputs.append(output)
        for chunk in self.output_filter(output):
            self.feed_host(chunk)

    def feed_host(self, data):
        data = self.loopback.transfer_to_host(data) if self.loopback else data
        for chunk in [bytes([byte]) for byte in data] if self.reads_single_bytes else [data]:
            self._run_step(chunk)

    def _schedule_step(self, delay_s):
        scheduler = self._scheduler
        if scheduler.now_s + delay_s < self._next_step_s:
            self._next_step_s = scheduler.now_s + delay_s
            scheduler.call_later(delay_s, lambda: scheduler.now_s >= self._next_step_s and self._run_step(b""))

    def _run_step(self, data):
        now_s, self._next_step_s = self._scheduler.now_s, math.inf
        writes, wait_s = self.transceiver.step(data, now_s, now_s + self.clock_error_s)
        self._schedule_step(max(wait_s, 0))
        for write in writes:
            self.host_writes.append(write)
            self.emulator.receive_from_host(self.loopback.transfer_to_modem(write) if self.loopback else write)


class NodePair(contextlib.ExitStack):
    """Two nodes, `sender` and `receiver`, on one lossless channel."""

    def __init__(self, kind, transport="pty", duty=1.0, **settings):
        super().__init__()
        self.settings = ModemSettings(kind=kind, **settings)
        self.profile, self.channel = self.settings.profile, AcousticChannel(EventScheduler())
        self.sender = self._create_node(0, "sender", transport, duty)
        self.receiver = self._create_node(1, "receiver", transport, duty)

    def _create_node(self, node_id, name, transport, duty):
        driver, emulator = create_driver(self.settings, node_id), create_emulator(self.settings, self.channel, name)
        driver.is_on_tcp = emulator.is_on_tcp = transport == "tcp"
        transceiver = Transceiver(StubEndpoint(), driver, AlwaysOpenScheduler(), duty)
        return EmulatedNode(transceiver, emulator, Loopback(transport, self.settings.kind, self))

    def run_for(self, duration_s):
        self.channel.scheduler.run_until(self.channel.scheduler.now_s + duration_s)

    def send_packet(self, *link_frames):
        """Send from `sender`, and return the link frames that `receiver` received."""
        self.receiver.endpoint.received.clear()
        self.sender.endpoint.queued_packets.append(list(link_frames))
        self.run_for(self.profile.packet_s + (10 if self.sender.driver.uses_slots else 32))
        return self.receiver.endpoint.received
