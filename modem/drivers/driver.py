"""The base class of modem drivers. It runs one transaction at a time, and every wait has a timeout."""

import logging
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from modem.drivers.framing import ReceiveBuffer
from modem.settings import MIN_LINK_FRAME_BYTES, ModemSettings

log = logging.getLogger(__name__)

REPLY_TIMEOUT_S = 2.0
_MAX_ATTEMPTS = 3
_RETRY_INTERVAL_S = 5.0
_IDLE_PROBE_S = 60.0  # without any message, after which the driver checks that the modem still responds


@dataclass(frozen=True)
class Wait[Message]:
    """Yielded by a transaction, which resumes with the first message that matches, or with None on timeout."""

    timeout_s: float
    predicate: Callable[[Message], bool] = lambda _: False


type Transaction[Message] = Generator[Wait[Message], Message | None, bool]  # returns whether it succeeded


class SignalQuality(NamedTuple):
    """Applies to the link frame that precedes it in `Driver.received`."""

    value: float


class Driver[Message](ABC):
    uses_slots = True  # false where the software at the other end of the port schedules transmissions
    responds_to_queries = True  # false where there is no modem to query

    def __init__(self, settings: ModemSettings, node_id: int) -> None:
        self.settings, self.profile = settings, settings.profile
        self.address = node_id + 1  # 0 is the broadcast address on several makes
        self.received: deque[bytes | SignalQuality] = deque()
        self.requested_sizes: tuple[int, ...] = ()  # of the link frames that the modem or its owner is waiting for
        self.is_configured = False
        self.is_on_tcp = False
        self.packets_sent = 0
        self.failure_count = 0
        self.deadline_s = math.inf
        self._is_unresponsive = False
        self._prefix = bytes.fromhex(settings.prefix)
        self._now_s = self._last_message_at_s = 0.0
        self._receive_buffer = ReceiveBuffer()
        self._writes: list[bytes] = []
        self._transaction: Transaction[Message] | None = None
        self._is_awaited: Callable[[Message], bool] = lambda _: False

    @abstractmethod
    def _parse_messages(self) -> Iterator[Message]:
        """Consume complete messages from `_receive_buffer`, and discard noise."""

    @abstractmethod
    def _handle_message(self, message: Message) -> None:
        """Called for every message, before the current transaction receives it."""

    @abstractmethod
    def _transmit_packet(self, packet: Sequence[bytes]) -> Transaction[Message]: ...

    @abstractmethod
    def _extract_link_frames(self, write: bytes) -> list[bytes]:
        """Return the link frames, with their prefix, in one of this driver's writes."""

    @abstractmethod
    def describe_message(self, message: Message) -> str:
        """Return a short description, for the traffic log decoder."""

    def _configure_modem(self) -> Transaction[Message]:
        """Must never make the modem transmit."""
        yield from ()
        return True

    def _probe_modem(self) -> Transaction[Message]:
        return self._configure_modem()

    @property
    def is_ready(self) -> bool:
        return self.is_configured and self._transaction is None

    def connect(self, now_s: float) -> None:
        """Call when the port has been opened. Discards any transaction in progress."""
        self._now_s = self._last_message_at_s = now_s
        self._receive_buffer = ReceiveBuffer()
        self._writes.clear()
        self._start_transaction(self._initialize_modem())

    def disconnect(self) -> None:
        self.is_configured, self.requested_sizes, self._transaction, self.deadline_s = False, (), None, math.inf

    def send_packet(self, packet: Sequence[bytes], now_s: float) -> None:
        """`packet` is the response to the pending request, if there is one. Only a response may be empty."""
        self._now_s = now_s
        self._start_transaction(self._transmit_or_recover([self._prefix + link_frame for link_frame in packet]))
        self.requested_sizes = ()

    def decline_request(self) -> None:
        """End the pending request without transmitting."""
        self.requested_sizes = ()

    def step(self, data: bytes, now_s: float) -> None:
        """Process `data` from the port, which may be empty, and any expired timeout."""
        for message in self.receive_data(data, now_s):
            if self._transaction and self._is_awaited(message):
                self._resume_transaction(message)
        if now_s >= self.deadline_s - 1e-9:
            self._resume_transaction(None)
        elif self.is_ready and now_s - self._last_message_at_s > _IDLE_PROBE_S:
            self._last_message_at_s = now_s
            self._start_transaction(self._probe_or_recover())

    def receive_data(self, data: bytes, now_s: float) -> Iterator[Message]:
        """Yield each message that `data` completes, after appending its link frames to `received`."""
        self._now_s = now_s
        self._receive_buffer.append(data, now_s)
        for message in self._parse_messages():
            self._last_message_at_s = now_s
            self._handle_message(message)
            yield message

    def drain_writes(self) -> list[bytes]:
        """Return and clear the queued writes. Each must be written to the port in a single call."""
        writes, self._writes = self._writes, []
        return writes

    def parse_sent_frames(self, write: bytes) -> list[bytes]:
        """Return the link frames, without their prefix, in one of this driver's writes."""
        return [link_frame.removeprefix(self._prefix) for link_frame in self._extract_link_frames(write) if link_frame]

    def _deliver_link_frame(self, link_frame: bytes, signal_quality: float | None = None) -> None:
        if link_frame.startswith(self._prefix) and len(link_frame) > len(self._prefix):
            self.received.append(link_frame[len(self._prefix) :])
            if signal_quality is not None:
                self.received.append(SignalQuality(signal_quality))

    def _request_link_frames(self, link_frame_bytes: int, link_frame_count: int) -> None:
        usable_bytes = link_frame_bytes - len(self._prefix)
        if usable_bytes >= MIN_LINK_FRAME_BYTES and link_frame_count > 0:
            self.requested_sizes = (usable_bytes,) * link_frame_count
        else:
            self.decline_request()

    def _send_with_retries(self, command: bytes, is_reply: Callable[[Message], bool]) -> Transaction[Message]:
        """`command` must be idempotent."""
        for _ in range(_MAX_ATTEMPTS):
            self._writes.append(command)
            if (yield Wait(REPLY_TIMEOUT_S, is_reply)) is not None:
                return True
        return False

    def _transmit_sequentially(
        self, packet: Sequence[bytes], send_link_frame: Callable[[bytes], Transaction[Message]]
    ) -> Transaction[Message]:
        """For modems that accept one link frame at a time, and do not report the end of its transmission."""
        packet_deadline_s = self._now_s + self.profile.packet_s
        for link_frame in packet:
            if self._now_s > packet_deadline_s:  # the host was delayed, and another node's slot may have begun
                break
            transmitted_at_s = self._now_s + self.profile.packet_s / self.profile.link_frame_count
            is_accepted = yield from send_link_frame(link_frame)
            yield Wait(max(transmitted_at_s - self._now_s, 0.0))  # the modem may be transmitting even without a reply
            if not is_accepted:
                return False
        return True

    def _initialize_modem(self, delay_s: float = 0.0) -> Transaction[Message]:
        """Configure the modem after `delay_s`, and retry until it responds."""
        self.is_configured, self.requested_sizes = False, ()
        if delay_s:
            yield Wait(delay_s)
        if not (yield from self._configure_modem()):
            if not self._is_unresponsive:
                log.warning("no %s modem answers; still trying", self.settings.kind)
            self._is_unresponsive = True
            while not (yield from self._configure_modem()):
                yield Wait(_RETRY_INTERVAL_S)
        if self._is_unresponsive:
            log.info("the modem answers")
        self.is_configured, self._is_unresponsive = True, False
        return True

    def _probe_or_recover(self) -> Transaction[Message]:
        return (yield from self._probe_modem()) or (yield from self._initialize_modem())

    def _transmit_or_recover(self, packet: Sequence[bytes]) -> Transaction[Message]:
        if (yield from self._transmit_packet(packet)):
            self.packets_sent += bool(packet)
            return True
        # The packet is dropped, because the next one will have newer data. The modem may have lost its settings.
        self.failure_count += 1
        if self.failure_count.bit_count() == 1:  # log at powers of two
            log.warning("the modem did not accept a packet (%d so far)", self.failure_count)
        return (yield from self._initialize_modem())

    def _start_transaction(self, transaction: Transaction[Message]) -> None:
        self._transaction = transaction
        self._resume_transaction(None)

    def _resume_transaction(self, message: Message | None) -> None:
        assert self._transaction
        try:
            wait = self._transaction.send(message)
            self._is_awaited, self.deadline_s = wait.predicate, self._now_s + wait.timeout_s
        except StopIteration:
            self._transaction, self.deadline_s = None, math.inf


type AnyDriver = Driver[Any]
