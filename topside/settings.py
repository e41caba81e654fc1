"""The `[topside]` section."""

from typing import Annotated

from msgspec import Meta

from adrost_base.settings import SettingsSection

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8470


class TopsideSettings(SettingsSection, frozen=True):
    slot: Annotated[int, Meta(ge=0, le=255, description="The station's turn in each cycle.")] = 0
    port: Annotated[str, Meta(description="The modem's serial device.")] = ""
    deck: Annotated[str, Meta(description="Where the station answers `adrost doctor --fleet`; empty for nowhere.")] = (
        "udp://127.0.0.1:8470"
    )
    console_host: Annotated[
        str, Meta(min_length=1, description="The console's address. Any but loopback needs $ADROST_TOKEN.")
    ] = _DEFAULT_HOST
    console_port: Annotated[int, Meta(ge=0, le=65535, description="The console's port; 0 for any.")] = _DEFAULT_PORT
    chart: Annotated[str, Meta(description="A north-up image to go under the console's map.")] = ""
    chart_bounds: Annotated[
        tuple[float, ...], Meta(description="The chart's west, south, east and north edges, in degrees.")
    ] = ()
