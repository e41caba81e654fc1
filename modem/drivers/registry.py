"""Selects the driver for each make of modem."""

from modem.drivers.delphis import DelphisDriver
from modem.drivers.driver import AnyDriver
from modem.drivers.evologics import EvoLogicsDriver
from modem.drivers.micromodem import MicromodemDriver, MicromodemFdpDriver
from modem.drivers.seatrac import SeaTracDriver
from modem.drivers.transparent import TransparentDriver
from modem.drivers.udp_handoff import UdpHandoffDriver
from modem.settings import ModemSettings

_DRIVERS_BY_MAKE: dict[str, type[AnyDriver]] = {
    "micromodem": MicromodemDriver,
    "micromodem-fdp": MicromodemFdpDriver,
    "evologics": EvoLogicsDriver,
    "delphis": DelphisDriver,
    "seatrac": SeaTracDriver,
    "serial": TransparentDriver,
    "udp": UdpHandoffDriver,
}


def create_driver(settings: ModemSettings, node_id: int) -> AnyDriver:
    return _DRIVERS_BY_MAKE[settings.profile.make](settings, node_id)
