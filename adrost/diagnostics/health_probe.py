"""The UDP health probe of the deck network: a node reports its shared settings, its time and its errors.

A request is `ADRC`, a nonce and a keyed hash. A response is `ADRA`, the nonce, JSON and a keyed hash. A request
signed with another key gets only `ADRK` and the nonce. No request changes a node's state.
"""

import contextlib
import hmac
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from hashlib import blake2s
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from adrost.config.fleet import STATION, Fleet
from adrost_base.addresses import is_loopback, parse_host_and_port
from adrost_base.errors import InputError
from adrost_consensus.saved_model import SavedModel
from modem.protocol.link_frames import WIRE_VERSION, LinkConfig

log = logging.getLogger(__name__)

STARTUP_ERROR_MESSAGES: Sequence[str] = ("still starting",)  # for a node that has no status yet

_REQUEST_MAGIC, _RESPONSE_MAGIC, _KEY_MISMATCH_MAGIC = b"ADRC", b"ADRA", b"ADRK"
_NONCE_BYTES, _HASH_BYTES = 16, 32
_MAX_DATAGRAM_BYTES = 65_507
_BIND_RETRY_S = 5.0
_REQUEST_INTERVAL_S = 0.25
_ROUND_TRIP_COUNT = 3

type SharedSettings = dict[str, dict[str, Any]]  # by check name, then setting name


class HealthResponse(msgspec.Struct):
    node: str
    version: str
    shared_settings: SharedSettings = msgspec.field(name="setup")
    error_messages: Sequence[str] = msgspec.field(name="problems")
    time_s: float


class ProbeResult(NamedTuple):
    response: HealthResponse
    clock_offset_s: float  # by which the node's clock is ahead of this computer's
    clock_uncertainty_s: float  # half the round-trip time


class KeyMismatchError(InputError):
    pass


def collect_shared_settings(
    fleet: Fleet, node_name: str, link_config: LinkConfig, starting_model: SavedModel | None
) -> SharedSettings:
    """The settings that `node_name` must have in common with the fleet. Adding a vehicle changes only the station's."""

    def get_section(section_name: str) -> dict[str, Any]:
        values = msgspec.structs.asdict(getattr(fleet, section_name))
        return {f"{section_name}.{name}": value for name, value in values.items()}

    slot = fleet.get_slot(node_name)
    slots = get_section("schedule") | get_section("modem") | {"slot": slot.index, "topside.slot": fleet.topside.slot}
    slots["schedule.slots"] = slot.slot_count
    del slots["schedule.untrusted_clocks"], slots["schedule.duty"], slots["modem.baud"]
    if node_name == STATION:
        slots |= {f"vehicles.{name}.id": settings.id for name, settings in fleet.vehicles.items()}
        slots["a beacon"] = fleet.schedule.needs_beacon
    else:
        slots["id"] = fleet.get_node_id(node_name)
        slots["an untrusted clock"] = node_name in fleet.schedule.untrusted_clocks
    # Paths may differ between nodes, so files are compared by their digests.
    words, model = get_section("words"), get_section("model")
    words["words.vocabulary"] = link_config.vocabulary_digest.hex()[:8]  # also covers the file of `words.learned`
    if words.pop("words.learned"):  # omitted when unset, so that a node of release 0.1.0 compares equal
        words["words.learned"] = True
    if starting_model:
        model["model.start_from"] = blake2s(starting_model.encode_identity(), digest_size=4).hexdigest()
    shared_settings = {
        "mission": {"mission": fleet.mission},
        "vocabulary": words,
        "model": model | {"wire version": WIRE_VERSION},
        "slots": slots,
    }
    # The round trip gives the values the types that they have in a received response.
    decoded: SharedSettings = msgspec.json.decode(msgspec.json.encode(shared_settings))
    return decoded


def _sign_message(key: bytes, message: bytes) -> bytes:
    return message + blake2s(message, key=key, person=b"deck").digest()


def _has_valid_signature(key: bytes, datagram: bytes) -> bool:
    return hmac.compare_digest(datagram, _sign_message(key, datagram[:-_HASH_BYTES]))


class HealthResponder(threading.Thread):
    """Runs until the process exits. It has its own thread, so that other work cannot delay the time that it reports.

    `get_error_messages` is called on that thread, and must not block.
    """

    def __init__(
        self,
        fleet: Fleet,
        node_name: str,
        link_config: LinkConfig,
        starting_model: SavedModel | None,
        get_error_messages: Callable[[], Sequence[str]],
    ) -> None:
        super().__init__(name=f"health probe of {node_name}", daemon=True)
        self._address, self._node_name, self._key = fleet.get_deck_address(node_name), node_name, link_config.key
        self._shared_settings = collect_shared_settings(fleet, node_name, link_config, starting_model)
        self._version, self._get_error_messages = version("adrost"), get_error_messages

    def run(self) -> None:
        if not self._address:
            return
        (host, port), logged_error = parse_host_and_port(self._address), ""
        # Binds every interface, since an intermittent Wi-Fi interface may not have its address yet.
        bind_address = (host if is_loopback(host) else "", port)
        while True:
            try:
                self._serve_requests(bind_address)
            except OSError as error:
                if logged_error != str(error):
                    log.warning("deck: cannot listen on UDP port %d: %s", port, error.strerror)
                logged_error = str(error)
                time.sleep(_BIND_RETRY_S)

    def _serve_requests(self, bind_address: tuple[str, int]) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
            udp_socket.bind(bind_address)
            while True:
                request, client_address = udp_socket.recvfrom(_MAX_DATAGRAM_BYTES)
                if response := self._build_response(request):
                    with contextlib.suppress(OSError):
                        udp_socket.sendto(response, client_address)

    def _build_response(self, request: bytes) -> bytes | None:
        if not request.startswith(_REQUEST_MAGIC) or len(request) != len(_REQUEST_MAGIC) + _NONCE_BYTES + _HASH_BYTES:
            return None
        nonce = request[len(_REQUEST_MAGIC) : -_HASH_BYTES]
        if not _has_valid_signature(self._key, request):
            return _KEY_MISMATCH_MAGIC + nonce
        error_messages = self._get_error_messages()
        response = HealthResponse(self._node_name, self._version, self._shared_settings, error_messages, time.time())
        return _sign_message(self._key, _RESPONSE_MAGIC + nonce + msgspec.json.encode(response))


def probe_node(address: str, key: bytes, timeout_s: float) -> ProbeResult:
    """Returns the result of the fastest of up to `_ROUND_TRIP_COUNT` round trips."""
    sent_at_s_by_nonce: dict[bytes, float] = {}
    results: list[ProbeResult] = []
    deadline_s = time.monotonic() + timeout_s
    host, port = parse_host_and_port(address)
    try:
        peer_address = socket.gethostbyname(host), port
    except (OSError, UnicodeError) as error:
        raise InputError(f"{address}: no such host") from error
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.settimeout(_REQUEST_INTERVAL_S)
        while len(results) < _ROUND_TRIP_COUNT and time.monotonic() < deadline_s:
            try:
                sent_at_s_by_nonce[nonce := secrets.token_bytes(_NONCE_BYTES)] = time.time()
                udp_socket.sendto(_sign_message(key, _REQUEST_MAGIC + nonce), peer_address)
                datagram = udp_socket.recv(_MAX_DATAGRAM_BYTES)
            except TimeoutError:
                continue
            except OSError as error:
                raise InputError(f"{address}: {error.strerror}") from error
            received_at_s, body_offset = time.time(), len(_RESPONSE_MAGIC) + _NONCE_BYTES
            if (sent_at_s := sent_at_s_by_nonce.pop(datagram[len(_RESPONSE_MAGIC) : body_offset], None)) is None:
                continue
            if not (datagram.startswith(_RESPONSE_MAGIC) and _has_valid_signature(key, datagram)):
                raise KeyMismatchError(f"the node at {address} has another key")
            try:
                response = msgspec.json.decode(datagram[body_offset:-_HASH_BYTES], type=HealthResponse)
            except msgspec.MsgspecError as error:
                raise InputError(f"the node at {address} runs another release of adrost") from error
            clock_offset_s = response.time_s - (sent_at_s + received_at_s) / 2
            results.append(ProbeResult(response, clock_offset_s, (received_at_s - sent_at_s) / 2))
    if not results:
        raise InputError(f"no answer at {address}")
    return min(results, key=lambda result: result.clock_uncertainty_s)
