"""The base class of emulated modems: a serial interface to the host, and a node on the acoustic channel."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from modem.emulators.acoustic_channel import AcousticChannel, Packet
from modem.settings import ModemSettings

_MAX_BUFFERED_BYTES = 8192


class Emulator(ABC):
    def __init__(self, channel: AcousticChannel, name: str, settings: ModemSettings) -> None:
        self.channel, self.name, self.settings = channel, name, settings
        self.address = len(channel.node_names) + 1
        self.is_stuck = False  # an injected fault: the modem rejects every send command
        self.is_on_tcp = False
        self.write_to_host: Callable[[bytes], object] = lambda _: None
        self._transmitting_until_s = 0.0
        self._input_buffer = bytearray()
        self._boot_count = 0
        channel.add_node(name, self._receive_packet)

    @abstractmethod
    def _process_commands(self) -> None:
        """Execute and consume the complete commands at the start of `_input_buffer`."""

    @abstractmethod
    def _receive_packet(self, packet: Packet) -> None: ...

    def receive_from_host(self, data: bytes) -> None:
        self._input_buffer += data
        self._process_commands()
        del self._input_buffer[:-_MAX_BUFFERED_BYTES]

    def reboot(self) -> None:
        self._boot_count += 1
        self._input_buffer.clear()

    @property
    def _is_busy(self) -> bool:
        return self.is_stuck or self.channel.scheduler.now_s < self._transmitting_until_s

    def _pop_input(self) -> bytes:
        data, self._input_buffer[:] = bytes(self._input_buffer), b""
        return data

    def _pop_input_lines(self) -> list[bytes]:
        *lines, self._input_buffer[:] = bytes(self._input_buffer).split(b"\n")
        return lines

    def _transmit_message(self, destination: int, data: bytes, duration_s: float, kind: str = "") -> None:
        self._transmitting_until_s = self.channel.scheduler.now_s + duration_s
        self.channel.transmit_packet(self.name, Packet(self.address, destination, (data,), kind), duration_s, len(data))

    def _call_later(self, delay_s: float, callback: Callable[[], object]) -> None:
        """Schedule `callback`. A reboot cancels it."""
        boot_count = self._boot_count
        self.channel.scheduler.call_later(delay_s, lambda: boot_count == self._boot_count and callback())
