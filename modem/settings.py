"""The `[modem]` and `[schedule]` sections, and the capacity and timing of each kind of modem."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta

from adrost_base.settings import SettingsSection

MIN_LINK_FRAME_BYTES = 30
MAX_LINK_FRAME_BYTES = 1400


@dataclass(frozen=True)
class ModemProfile:
    make: str
    link_frame_bytes: int
    link_frame_count: int  # per packet; a node sends one packet per slot
    packet_s: float  # from the send command to the end of a full packet's transmission
    baud: int
    rate: int = 0  # the Micromodem's rate number

    @property
    def link_frame_sizes(self) -> tuple[int, ...]:
        return (self.link_frame_bytes,) * self.link_frame_count


PROFILES = {
    "micromodem-0": ModemProfile("micromodem", 32, 1, 6.0, 19200, rate=0),
    "micromodem-1": ModemProfile("micromodem", 64, 3, 4.5, 19200, rate=1),
    "micromodem-2": ModemProfile("micromodem", 64, 3, 4.5, 19200, rate=2),
    "micromodem-3": ModemProfile("micromodem", 256, 2, 5.0, 19200, rate=3),
    "micromodem-4": ModemProfile("micromodem", 256, 2, 5.0, 19200, rate=4),
    "micromodem-5": ModemProfile("micromodem", 256, 8, 6.5, 19200, rate=5),
    "micromodem-6": ModemProfile("micromodem", 32, 6, 4.5, 19200, rate=6),
    "micromodem-fdp-1": ModemProfile("micromodem-fdp", 64, 3, 4.5, 19200, rate=1),
    "micromodem-fdp-3": ModemProfile("micromodem-fdp", 256, 2, 5.0, 19200, rate=3),
    "micromodem-fdp-5": ModemProfile("micromodem-fdp", 256, 8, 6.5, 19200, rate=5),
    "evologics": ModemProfile("evologics", 64, 3, 4.8, 19200),
    "delphis": ModemProfile("delphis", 64, 3, 3.9, 9600),
    "seatrac": ModemProfile("seatrac", 30, 2, 6.8, 115200),
    "serial": ModemProfile("serial", 256, 4, 1.1, 19200),
    "udp": ModemProfile("udp", 64, 1, 1.0, 19200),
    "ideal": ModemProfile("serial", 1024, 256, 0.0, 115200),
}


class ModemSettings(SettingsSection, frozen=True):
    kind: Annotated[str, Meta(description=f"One of: {', '.join(PROFILES)}.")] = "micromodem-1"
    baud: Annotated[int, Meta(ge=0, le=4_000_000, description="Serial rate; 0 for the kind's default.")] = 0
    prefix: Annotated[
        str,
        Meta(description="Up to 8 bytes, in hex, that precede each link frame. Link frames without them are ignored."),
    ] = ""
    frame_bytes: Annotated[
        int,
        Meta(
            ge=0,
            le=MAX_LINK_FRAME_BYTES,
            description="Size of a link frame with its prefix, for serial and udp; 0 for the kind's default.",
        ),
    ] = 0
    frames: Annotated[
        int, Meta(ge=0, le=64, description="Maximum link frames per packet; 0 for the kind's default.")
    ] = 0
    packet_s: Annotated[
        float, Meta(ge=0, le=600, description="Time to transmit a full packet; 0 for the kind's default.")
    ] = 0.0

    def __post_init__(self) -> None:
        if self.kind not in PROFILES:
            raise ValueError(f"kind {self.kind!r} is not one of {', '.join(PROFILES)}")
        if not re.fullmatch(r"([0-9A-Fa-f]{2}){0,8}", self.prefix):
            raise ValueError(f'prefix {self.prefix!r} is not up to 8 bytes in hex, such as "FA01"')
        default = PROFILES[self.kind]
        if self.frame_bytes and default.make not in ("serial", "udp"):
            raise ValueError(
                f"frame_bytes cannot be set: a {self.kind} link frame has {default.link_frame_bytes} bytes"
            )
        if default.make.startswith("micromodem") and self.frames > default.link_frame_count:
            raise ValueError(f"frames is {self.frames}, but a {self.kind} packet holds {default.link_frame_count}")
        if (usable_bytes := self.profile.link_frame_bytes) < MIN_LINK_FRAME_BYTES:
            raise ValueError(
                f"a link frame has {usable_bytes} bytes after its prefix, and needs {MIN_LINK_FRAME_BYTES}"
            )

    @property
    def profile(self) -> ModemProfile:
        """The kind's profile with these settings applied. Its `link_frame_bytes` excludes the prefix."""
        default = PROFILES[self.kind]
        link_frame_bytes = self.frame_bytes or default.link_frame_bytes
        link_frame_count = self.frames or default.link_frame_count
        baud, packet_s = self.baud or default.baud, default.packet_s
        if default.make.startswith("micromodem"):  # a payload byte is two hex digits, or 20 bits on the serial line
            packet_s += max(0.0, 20 * link_frame_bytes * link_frame_count * (1 / baud - 1 / default.baud))
        elif default.make == "serial":
            packet_s *= link_frame_bytes * link_frame_count / sum(default.link_frame_sizes) * default.baud / baud
        else:
            packet_s *= link_frame_count / default.link_frame_count
        return replace(
            default,
            link_frame_bytes=link_frame_bytes - len(self.prefix) // 2,
            link_frame_count=link_frame_count,
            packet_s=self.packet_s or packet_s,
            baud=baud,
        )


class ScheduleSettings(SettingsSection, frozen=True):
    slot_s: Annotated[float, Meta(ge=0.1, le=3600, description="Length of each node's slot.")] = 10.0
    slots: Annotated[
        int,
        Meta(ge=0, le=256, description="Slots per cycle; 0 for all up to the highest in use, plus one left free."),
    ] = 0
    guard_s: Annotated[
        float, Meta(ge=0, le=600, description="Silence that ends each slot, for travel time and clock error.")
    ] = 2.0
    access: Annotated[
        Literal["slots", "polled"],
        Meta(description="`slots` follow the clock. If `polled`, a vehicle sends once per station packet received."),
    ] = "slots"
    untrusted_clocks: Annotated[
        tuple[str, ...], Meta(description="Vehicles that stay silent until they have the station's timing.")
    ] = ()
    duty: Annotated[float, Meta(ge=0.001, le=1, description="Maximum fraction of time that a node transmits.")] = 0.4

    @property
    def needs_beacon(self) -> bool:
        """Whether some vehicle must receive a station packet before it transmits."""
        return self.access == "polled" or bool(self.untrusted_clocks)
