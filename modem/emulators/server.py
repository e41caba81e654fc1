"""Serves emulated modems on pseudo-terminals or loopback TCP ports, in real time."""

import contextlib
import os
import selectors
import socket
import threading
import tty
from pathlib import Path
from typing import Self

from adrost_base.clock import Clock
from adrost_base.errors import InputError
from modem.emulators.emulator import Emulator
from modem.emulators.event_scheduler import EventScheduler

_POLL_INTERVAL_S = 0.05


class EmulatorServer:
    """A context manager that runs emulators in a thread. Hold `lock` to access one from another thread."""

    def __init__(self, scheduler: EventScheduler, clock: Clock) -> None:
        self.lock = threading.RLock()
        self._scheduler, self._clock = scheduler, clock
        self._started_at_s = clock.get_monotonic_s() - scheduler.now_s
        self._selector = selectors.DefaultSelector()
        self._exit_stacks: dict[Emulator, contextlib.ExitStack] = {}
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_event_loop, name="modems", daemon=True)

    def attach_pty(self, emulator: Emulator, symlink_path: Path) -> None:
        """Serve `emulator` on a new pty, with a symbolic link to it like the one udev creates for a USB adapter."""
        if symlink_path.exists() and not (
            symlink_path.is_symlink() and symlink_path.resolve().parent == Path("/dev/pts")
        ):
            raise InputError(f"{symlink_path} exists already, and is not a link to an emulated modem")
        with self.lock:
            symlink_path.unlink(missing_ok=True)
            stack = self._exit_stacks[emulator] = contextlib.ExitStack()
            modem_fd, host_fd = os.openpty()  # host_fd stays open, because reads fail while no process has it open
            stack.callback(os.close, modem_fd)
            stack.callback(os.close, host_fd)
            tty.setraw(host_fd)
            symlink_path.symlink_to(os.ttyname(host_fd))
            stack.callback(symlink_path.unlink, missing_ok=True)
            self._register_descriptor(emulator, modem_fd, stack)

    def attach_tcp(self, emulator: Emulator, port: int = 0) -> int:
        """Serve `emulator` to one client at a time on 127.0.0.1, and return the bound port."""
        listener, client_stack = socket.create_server(("127.0.0.1", port)), contextlib.ExitStack()

        def accept_client() -> None:
            client_stack.close()
            client = client_stack.enter_context(listener.accept()[0])
            self._register_descriptor(emulator, client.fileno(), client_stack)

        with self.lock:
            stack = self._exit_stacks[emulator] = contextlib.ExitStack()
            stack.enter_context(listener)
            stack.enter_context(client_stack)
            self._selector.register(listener, selectors.EVENT_READ, accept_client)
            stack.callback(self._selector.unregister, listener)
            emulator.is_on_tcp = True
        return int(listener.getsockname()[1])

    def detach(self, emulator: Emulator) -> None:
        with self.lock:
            self._exit_stacks.pop(emulator).close()

    def _register_descriptor(self, emulator: Emulator, descriptor: int, stack: contextlib.ExitStack) -> None:
        def write_to_host(data: bytes) -> None:
            with contextlib.suppress(BlockingIOError, ConnectionError):  # a serial line drops what is not read
                os.write(descriptor, data)

        def read_from_host() -> None:
            try:
                data = os.read(descriptor, 65536)
            except BlockingIOError:
                return
            except ConnectionError:
                data = b""
            if data:
                emulator.receive_from_host(data)
            else:
                stack.close()

        os.set_blocking(descriptor, False)
        emulator.write_to_host = write_to_host
        stack.callback(setattr, emulator, "write_to_host", lambda _: None)
        self._selector.register(descriptor, selectors.EVENT_READ, read_from_host)
        stack.callback(self._selector.unregister, descriptor)

    def _run_event_loop(self) -> None:
        while not self._stop_event.is_set():
            wait_s = (self._scheduler.next_event_s - self._scheduler.now_s) / self._clock.speed
            self._selector.select(min(wait_s, _POLL_INTERVAL_S))
            with self.lock:
                self._scheduler.run_until(self._clock.get_monotonic_s() - self._started_at_s)
                for key, _ in self._selector.select(0):
                    if self._selector.get_map().get(key.fd) is key:  # a new client may have just replaced it
                        key.data()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        for emulator in list(self._exit_stacks):
            self.detach(emulator)
        self._selector.close()
