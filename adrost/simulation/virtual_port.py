"""An in-memory serial connection on the virtual clock."""

import math

from modem.emulators.emulator import Emulator
from modem.transport.transceiver import Transceiver


class VirtualPort:
    """Connects a transceiver to an emulated modem, and steps the transceiver on input and at its deadlines."""

    def __init__(self, transceiver: Transceiver, emulator: Emulator, epoch_s: float) -> None:
        self.transceiver, self._emulator, self.epoch_s = transceiver, emulator, epoch_s
        self._scheduler = emulator.channel.scheduler
        self._next_step_s = math.inf
        self._receive_buffer = bytearray()
        self.is_open = True
        emulator.write_to_host = self._receive_bytes
        transceiver.driver.connect(self._scheduler.now_s)
        self._schedule_step(0.0)

    def _receive_bytes(self, data: bytes) -> None:
        self._receive_buffer += data
        self._schedule_step(0.0)

    def _schedule_step(self, delay_s: float) -> None:
        if self._scheduler.now_s + delay_s < self._next_step_s:
            self._next_step_s = self._scheduler.now_s + delay_s
            self._scheduler.call_later(delay_s, self._step_transceiver)

    def _step_transceiver(self) -> None:
        now_s = self._scheduler.now_s
        if not self.is_open or now_s < self._next_step_s:
            return
        data, self._receive_buffer[:], self._next_step_s = bytes(self._receive_buffer), b"", math.inf
        writes, wait_s = self.transceiver.step(data, now_s, self.epoch_s + now_s)
        self._schedule_step(max(wait_s, 0.0))
        for write in writes:
            self._emulator.receive_from_host(write)
