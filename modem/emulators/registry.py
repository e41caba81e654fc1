"""Selects the emulator for each make of modem."""

from modem.emulators.acoustic_channel import AcousticChannel
from modem.emulators.delphis import DelphisEmulator
from modem.emulators.emulator import Emulator
from modem.emulators.evologics import EvoLogicsEmulator
from modem.emulators.micromodem import MicromodemEmulator
from modem.emulators.modem_owner import ModemOwnerEmulator
from modem.emulators.seatrac import SeaTracEmulator
from modem.emulators.transparent import TransparentEmulator
from modem.settings import ModemSettings

_EMULATORS_BY_MAKE: dict[str, type[Emulator]] = {
    "micromodem": MicromodemEmulator,
    "micromodem-fdp": MicromodemEmulator,
    "evologics": EvoLogicsEmulator,
    "delphis": DelphisEmulator,
    "seatrac": SeaTracEmulator,
    "serial": TransparentEmulator,
    "udp": ModemOwnerEmulator,
}


def create_emulator(settings: ModemSettings, channel: AcousticChannel, name: str) -> Emulator:
    return _EMULATORS_BY_MAKE[settings.profile.make](channel, name, settings)
