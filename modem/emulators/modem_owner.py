"""Emulates vehicle software that owns the modem and shares it through the UDP hand-off of docs/modems.md."""

import contextlib

from modem.emulators.acoustic_channel import AcousticChannel, Packet
from modem.emulators.emulator import Emulator
from modem.settings import ModemSettings

_SLOT_S = 10.0


class ModemOwnerEmulator(Emulator):
    """Owners have their own schedule: one slot each, in the order they were added to the channel, plus a free one."""

    def __init__(self, channel: AcousticChannel, name: str, settings: ModemSettings) -> None:
        super().__init__(channel, name, settings)
        self._has_pending_request = False
        channel.scheduler.call_later(_SLOT_S - channel.scheduler.now_s % _SLOT_S, self._begin_slot)

    def _begin_slot(self) -> None:
        scheduler, profile = self.channel.scheduler, self.settings.profile
        scheduler.call_later(_SLOT_S, self._begin_slot)
        slot_index = round(scheduler.now_s / _SLOT_S) % (len(self.channel.node_names) + 1)
        self._has_pending_request = slot_index == self.address - 1 and not self.is_stuck
        if self._has_pending_request:
            prefixed_frame_bytes = profile.link_frame_bytes + len(self.settings.prefix) // 2
            self.write_to_host(b"GET %d %d\n" % (prefixed_frame_bytes, profile.link_frame_count))

    def _process_commands(self) -> None:
        for line in self._pop_input_lines():
            with contextlib.suppress(ValueError):
                command, *hex_fields = line.decode().split()
                link_frames = tuple(map(bytes.fromhex, hex_fields))
                if command == "TX" and link_frames and self._has_pending_request:
                    self._has_pending_request = False
                    packet, air_bytes = Packet(self.address, 0, link_frames), sum(map(len, link_frames))
                    self.channel.transmit_packet(self.name, packet, self.settings.profile.packet_s, air_bytes)

    def _receive_packet(self, packet: Packet) -> None:
        for link_frame in packet.link_frames:
            if link_frame is not None:
                self.write_to_host(b"RX %b 14.0\n" % link_frame.hex().encode())
