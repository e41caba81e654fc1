"""The owner's side of the UDP hand-off, for two nodes on this computer.

    python examples/modem_owner.py 9101 9102

Each number is a node's `port = "udp://127.0.0.1:NUMBER"`. This example forwards link frames directly to the other
nodes. On a vehicle, `request_link_frames` feeds your modem's queue, and your receive callback calls
`forward_link_frame`.
"""

import itertools
import socket
import sys
import time

LINK_FRAME_BYTES = 64
SLOT_S = 1.0


def request_link_frames(port: int) -> list[bytes]:
    """Return an empty list if the node is not running, is unarmed or silenced, or has nothing to send."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.settimeout(1.0)
        udp_socket.sendto(b"GET %d" % LINK_FRAME_BYTES, ("127.0.0.1", port))
        try:
            return [bytes.fromhex(digits) for digits in udp_socket.recv(65536).decode().split()[1:]]
        except TimeoutError:
            return []


def forward_link_frame(port: int, link_frame: bytes) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.sendto(b"RX " + link_frame.hex().encode(), ("127.0.0.1", port))


if __name__ == "__main__":
    ports = [int(argument) for argument in sys.argv[1:]] or sys.exit(__doc__)
    for sender_port in itertools.cycle(ports):
        for link_frame in request_link_frames(sender_port):
            print(f"{sender_port} sends {len(link_frame)} bytes", flush=True)
            for receiver_port in set(ports) - {sender_port}:
                forward_link_frame(receiver_port, link_frame)
        time.sleep(SLOT_S)
