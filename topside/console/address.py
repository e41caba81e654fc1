"""The console's listening address and access token."""

import re
from dataclasses import dataclass, field

from adrost_base.addresses import is_loopback
from adrost_base.errors import InputError

TOKEN_VARIABLE = "ADROST_TOKEN"


@dataclass(frozen=True)
class ConsoleAddress:
    host: str
    port: int
    token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.token and not re.fullmatch(r"[\w.~-]{16,200}", self.token, re.ASCII):
            raise InputError(f"${TOKEN_VARIABLE} must be 16 to 200 letters, digits, '.', '~', '_' or '-'")
        if not self.token and not is_loopback(self.host):
            raise InputError(f"console host {self.host} is not a loopback address, so it needs ${TOKEN_VARIABLE}")

    @property
    def url(self) -> str:
        """The URL for a client on the station's own machine."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"
