import os
import socket

import pytest

from adrost_base.connections import SerialConnection, TcpConnection, UdpClientConnection, UdpServerConnection

TIMEOUT_S = 30


def test_udp_server_replies_to_the_last_sender():
    with (
        UdpServerConnection("127.0.0.1", 0) as server,
        UdpClientConnection("127.0.0.1", server.port) as first_client,
        UdpClientConnection("127.0.0.1", server.port) as second_client,
    ):
        server.write(b"discarded")
        for client, datagram in ((first_client, b"first"), (second_client, b"second")):
            client.write(datagram)
            assert server.read(TIMEOUT_S) == datagram
        server.write(b"reply")
        assert second_client.read(TIMEOUT_S) == b"reply"
        assert first_client.read(0) == b""


def test_tcp_read_raises_when_the_peer_closes():
    with socket.create_server(("127.0.0.1", 0)) as server, TcpConnection(*server.getsockname()) as connection:
        with server.accept()[0] as peer:
            peer.sendall(b"last")
        assert connection.read(TIMEOUT_S) == b"last"
        with pytest.raises(ConnectionError, match="closed"):
            connection.read(TIMEOUT_S)


def test_serial_device_is_locked_only_if_exclusive():
    device_fd, host_fd = os.openpty()
    device = os.ttyname(host_fd)
    with SerialConnection(device, 9600, exclusive=False), SerialConnection(device, 9600) as connection:
        os.write(device_fd, b"x")
        assert connection.read(TIMEOUT_S) == b"x"
        with pytest.raises(OSError, match="in use by another program"):
            SerialConnection(device, 9600)
    os.close(device_fd)
    os.close(host_fd)
