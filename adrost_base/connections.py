"""Serial, TCP and UDP connections with one interface, for modems and navigation instruments."""

import select
import socket
import termios
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import serial

_DEFAULT_TIMEOUT_S = 5.0
_MAX_READ_BYTES = 65536


class Connection(ABC):
    """A context manager. Failure to open, and loss of the connection, raise OSError."""

    _handle: serial.Serial | socket.socket

    def read(self, timeout_s: float) -> bytes:
        """Return the available bytes (one datagram on UDP) as soon as there are any, or b"" after `timeout_s`."""
        return self._read_available() if select.select([self._handle], [], [], timeout_s)[0] else b""

    @abstractmethod
    def _read_available(self) -> bytes: ...

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SerialConnection(Connection):
    _handle: serial.Serial

    def __init__(
        self, device: str, baud: int, *, rts: bool = True, exclusive: bool = True, timeout_s: float = _DEFAULT_TIMEOUT_S
    ) -> None:
        """`rts` is the level of the RTS line, `exclusive` locks the device, and `timeout_s` limits each write."""
        self._handle = serial.Serial(None, baud, timeout=0, write_timeout=timeout_s, exclusive=exclusive or None)
        self._handle.port = device
        self._handle.rts = rts
        try:
            self._handle.open()
        except (ValueError, OverflowError, termios.error) as error:
            raise OSError(f"cannot be set to {baud} baud: {error}") from error
        except serial.SerialException as error:
            if isinstance(error.__context__, BlockingIOError):
                raise OSError("in use by another program") from error
            raise OSError(getattr(error.__context__, "strerror", None) or "not a serial port") from error

    def _read_available(self) -> bytes:
        return self._handle.read(_MAX_READ_BYTES)

    def write(self, data: bytes) -> None:
        self._handle.write(data)


class TcpConnection(Connection):
    _handle: socket.socket

    def __init__(self, host: str, port: int, timeout_s: float = _DEFAULT_TIMEOUT_S) -> None:
        """`timeout_s` limits connecting and each write."""
        self._handle = socket.create_connection((host, port), timeout_s)
        self._handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _read_available(self) -> bytes:
        if data := self._handle.recv(_MAX_READ_BYTES):
            return data
        raise ConnectionError("the connection was closed")

    def write(self, data: bytes) -> None:
        self._handle.sendall(data)


def _open_udp_socket(host: str, port: int, attach: Callable[[socket.socket, tuple[str, int]], None]) -> socket.socket:
    """`attach` is `socket.bind` or `socket.connect`."""
    udp_socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    udp_socket.settimeout(_DEFAULT_TIMEOUT_S)
    try:
        attach(udp_socket, (host, port))
    except OSError:
        udp_socket.close()
        raise
    return udp_socket


class UdpServerConnection(Connection):
    """Listens on `host` and `port`. Writes go to the last sender, and are discarded until there is one."""

    _handle: socket.socket

    def __init__(self, host: str, port: int) -> None:
        self._handle = _open_udp_socket(host, port, socket.socket.bind)
        self.port: int = self._handle.getsockname()[1]
        self._reply_address: tuple[str, int] | None = None

    def _expects_reply(self, datagram: bytes) -> bool:
        """Return whether the sender of `datagram` becomes the destination of writes."""
        return True

    def _read_available(self) -> bytes:
        datagram, sender_address = self._handle.recvfrom(_MAX_READ_BYTES)
        if self._expects_reply(datagram):
            self._reply_address = sender_address
        return datagram

    def write(self, data: bytes) -> None:
        if self._reply_address:
            self._handle.sendto(data, self._reply_address)


class UdpClientConnection(Connection):
    """Sends to `host` and `port`, and receives only from there."""

    _handle: socket.socket

    def __init__(self, host: str, port: int) -> None:
        self._handle = _open_udp_socket(host, port, socket.socket.connect)

    def _read_available(self) -> bytes:
        return self._handle.recv(_MAX_READ_BYTES)

    def write(self, data: bytes) -> None:
        self._handle.send(data)
