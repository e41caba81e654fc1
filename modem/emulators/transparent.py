"""Emulates a link that passes bytes through unchanged."""

from functools import partial

from modem.emulators.acoustic_channel import Packet
from modem.emulators.emulator import Emulator


class TransparentEmulator(Emulator):
    """Each write from the host is delivered or lost as a unit. The `ideal` kind has no air time."""

    def _process_commands(self) -> None:
        data = self._pop_input()
        profile, now_s = self.settings.profile, self.channel.scheduler.now_s
        duration_s = 10 * len(data) / profile.baud if profile.packet_s else 0.0
        if not self.is_stuck:
            start_s = max(now_s, self._transmitting_until_s)
            self._transmitting_until_s = start_s + duration_s
            transmit = partial(self.channel.transmit_packet, self.name, Packet(0, 0, (data,)), duration_s, len(data))
            self._call_later(start_s - now_s, transmit)

    def _receive_packet(self, packet: Packet) -> None:
        self.write_to_host(packet.link_frames[0] or b"")
