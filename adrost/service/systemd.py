"""The sd_notify protocol: sends a service's readiness, watchdog and status to systemd."""

import contextlib
import os
import socket


def notify_systemd(**fields: object) -> None:
    """For example `notify_systemd(READY=1)`. Never blocks, and does nothing outside a `Type=notify` unit."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    # A line break in a value would start another field.
    message = "\n".join(f"{name}={' '.join(str(value).split())}" for name, value in fields.items())
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.setblocking(False)
        notify_socket.sendto(message.encode(errors="replace"), "\0" + address[1:] if address[0] == "@" else address)
