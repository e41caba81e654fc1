"""Conformance tests for every driver, over real ptys and loopback sockets."""

import itertools
import random
import tracemalloc

import pytest
from modem_rig import NodePair

from modem.drivers import seatrac
from modem.drivers.driver import SignalQuality
from modem.drivers.framing import parse_hex
from modem.drivers.micromodem_sentences import format_sentence
from modem.drivers.registry import create_driver
from modem.emulators.acoustic_channel import AcousticChannel, Packet
from modem.emulators.event_scheduler import EventScheduler
from modem.emulators.registry import create_emulator
from modem.protocol.link_frames import FrameDecoder, LinkConfig, LinkFrame, encode_frame
from modem.settings import PROFILES

KINDS_AND_TRANSPORTS = [(kind, "udp" if kind == "udp" else "pty") for kind in PROFILES if kind != "ideal"] + [
    ("evologics", "tcp")
]
DELIMITER_PAYLOADS = [
    b"a\r\nOK\r\n,+++AT:2:OK\r\n!",
    b"$B04\r\nE\r\n#B00702ab\r\n!",
    b"\xc0\xdb\xdc\xdb\xdd",
    b"0.5,\r\n\r\n1",
]


@pytest.fixture(params=KINDS_AND_TRANSPORTS, ids="-".join)
def pair(request):
    with NodePair(*request.param) as pair:
        yield pair


def make_full_packet(pair, seed=0):
    rng = random.Random(seed)
    return [rng.randbytes(size - 1) + b"!" for size in pair.profile.link_frame_sizes]


def test_every_length_and_byte_value_is_delivered(pair):
    size, values = pair.profile.link_frame_bytes, itertools.cycle(range(256))
    link_frames = [bytes(itertools.islice(values, length)) for length in range(1, size + 1)]
    link_frames += [bytes([value]) * 3 for value in range(256)] + DELIMITER_PAYLOADS
    for start in range(0, len(link_frames), pair.profile.link_frame_count):
        packet = link_frames[start : start + pair.profile.link_frame_count]
        assert pair.send_packet(*packet) == [link_frame.rstrip(b"\0") for link_frame in packet]
    assert pair.sender.driver.failure_count == 0


def test_full_packet_is_transmitted_within_packet_s(pair):
    packet, starts_s, ends_s = make_full_packet(pair), [], []
    build_packet, transmit_packet, scheduler = (
        pair.sender.endpoint.build_packet,
        pair.channel.transmit_packet,
        pair.channel.scheduler,
    )
    pair.sender.endpoint.build_packet = lambda *requested_sizes: (
        starts_s.append(scheduler.now_s) or build_packet(*requested_sizes)
    )
    pair.channel.transmit_packet = lambda *arguments: (
        ends_s.append(scheduler.now_s + arguments[2]) or transmit_packet(*arguments)
    )
    assert pair.send_packet(*packet) == packet
    assert ends_s[-1] - starts_s[0] <= pair.profile.packet_s


def test_input_is_parsed_one_byte_at_a_time(pair):
    pair.sender.reads_single_bytes = pair.receiver.reads_single_bytes = True
    for packet in [make_full_packet(pair), *([link_frame] for link_frame in DELIMITER_PAYLOADS)]:
        assert pair.send_packet(*packet) == packet


def test_noise_between_messages_is_discarded(pair):
    rng = random.Random(1)
    fragments = [b"$", b"$CARXD,1,0", b"#B00164", b"RECVIM,64,1,255,noack,1,-1,1,0.1,", b"$GPGGA,1*4B\r\n", b"+++AT:9"]
    pair.sender.output_filter = pair.receiver.output_filter = lambda data: [
        rng.choice(fragments) + rng.randbytes(rng.randrange(1, 40)),
        data,
    ]
    for seed in range(20):
        packet = make_full_packet(pair, seed)
        received = pair.send_packet(*packet)
        if pair.profile.make == "serial":  # SLIP has no checksum
            received = [link_frame for link_frame in received if link_frame in packet]
        assert received == packet


@pytest.mark.parametrize("delay_s", [None, 0.0, 0.7, 2.0])
def test_driver_recovers_from_modem_reboot(pair, delay_s):
    pair.run_for(5)
    if delay_s is not None:
        pair.sender.endpoint.queued_packets.append(make_full_packet(pair, 1))
        pair.run_for(delay_s + 1e-3)
    pair.sender.emulator.reboot()
    pair.receiver.emulator.reboot()
    pair.run_for(40)
    assert pair.send_packet(*make_full_packet(pair)) == make_full_packet(pair)


def test_driver_recovers_from_stuck_modem(pair):
    pair.sender.emulator.is_stuck = True
    pair.sender.endpoint.default_packet = [b"never"]
    pair.run_for(300)
    assert not pair.receiver.endpoint.received
    assert len(pair.sender.host_writes) < 1500
    assert pair.sender.driver.failure_count or not pair.sender.driver.responds_to_queries
    pair.sender.endpoint.default_packet, pair.sender.emulator.is_stuck = [], False
    pair.run_for(30)
    assert pair.send_packet(b"again") == [b"again"]


@pytest.mark.parametrize("kind_and_transport", KINDS_AND_TRANSPORTS, ids="-".join)
def test_driver_recovers_from_any_single_dropped_reply(kind_and_transport):
    with NodePair(*kind_and_transport) as pair:
        pair.send_packet(*make_full_packet(pair))
        reply_count = len(pair.sender.modem_outputs)
    for dropped_index in range(reply_count):
        with NodePair(*kind_and_transport) as pair:
            counter = itertools.count()
            pair.sender.output_filter = lambda data, counter=counter, dropped_index=dropped_index: (
                [data] * (next(counter) != dropped_index)
            )
            pair.send_packet(*make_full_packet(pair))
            pair.run_for(30)
            assert len(set(pair.receiver.endpoint.received)) == len(pair.receiver.endpoint.received), (
                "nothing is sent twice"
            )
            assert pair.send_packet(b"next") == [b"next"], dropped_index


def test_unterminated_input_uses_bounded_memory(pair):
    pair.run_for(1)
    tracemalloc.start()
    for fragment in (b"A", b"$", b"9", b"#B00164", b"RECVIM,9999,1,1,1,1,1,1,1,"):
        for _ in range(12):
            pair.receiver.feed_host(fragment * (16_000 // len(fragment)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 250_000  # for a megabyte of input
    assert pair.send_packet(b"after")[-1] == b"after"


def test_unarmed_node_never_transmits(pair):
    pair.sender.endpoint.default_packet, pair.sender.endpoint.is_armed = [b"unsent"], False
    pair.run_for(200)
    pair.sender.emulator.reboot()
    pair.run_for(200)
    assert pair.sender.driver.is_configured
    assert not pair.sender.endpoint.requested_sizes
    assert not any(pair.channel.bytes_sent.values())


def test_idle_probe_detects_unresponsive_modem(pair):
    pair.run_for(5)
    pair.sender.output_filter = lambda data: []
    pair.run_for(80)
    assert pair.sender.driver.is_configured != pair.sender.driver.responds_to_queries
    pair.sender.output_filter = lambda data: [data]
    pair.run_for(20)
    assert pair.sender.driver.is_configured


def test_empty_link_frame_is_dropped(pair):
    pair.run_for(1)
    destination = {"evologics": 255, "delphis": -1}.get(pair.profile.make, 0)
    header = (int(pair.profile.make == "micromodem-fdp"), 1)
    pair.channel.transmit_packet("sender", Packet(1, destination, (b"",), "data", pair.profile.rate, header), 0.1, 0)
    output_count = len(pair.receiver.modem_outputs)
    pair.receiver.loopback = None  # a connection cannot carry an empty write
    pair.run_for(2)
    assert len(pair.receiver.modem_outputs) > output_count
    assert not pair.receiver.endpoint.received
    assert pair.send_packet(b"next") == [b"next"]


def test_corruption_undetected_by_the_modem_fails_authentication(pair):
    link_config = LinkConfig(bytes(32), "m", b"", b"", 100, 100)
    link_frame = LinkFrame(1, 7, 0, {(6, 0): b"\1\2\3"}, is_hello=True)
    valid, decoder = encode_frame(link_config, link_frame), FrameDecoder(link_config)
    for corrupt in (
        valid[:-1],
        valid[:-1] + bytes([valid[-1] ^ 4]),
        b"\xff" * 30,
        random.Random(0).randbytes(29) + b"!",
    ):
        assert [decoder.decode_frame(data) for data in pair.send_packet(corrupt)] == [None]
    assert [decoder.decode_frame(data) for data in pair.send_packet(valid)] == [link_frame]


def test_signal_quality_is_recorded_per_sender(pair):
    pair.send_packet(b"\x05abc")
    expected = {"evologics": -48, "delphis": 61, "seatrac": -50}.get(pair.profile.make, 14)
    assert pair.receiver.transceiver.signal_quality == ({} if pair.profile.make == "serial" else {5: expected})


@pytest.mark.parametrize("kind", ["micromodem-1", "micromodem-fdp-1", "evologics", "delphis", "serial", "udp"])
def test_prefix_is_added_and_unprefixed_link_frames_are_ignored(kind):
    with NodePair(kind, prefix="fa01") as pair, NodePair(kind) as unprefixed_pair:
        packet = make_full_packet(pair)
        assert pair.profile.link_frame_bytes == unprefixed_pair.profile.link_frame_bytes - 2
        assert pair.send_packet(*packet) == packet
        for output in pair.receiver.modem_outputs:
            unprefixed_pair.receiver.feed_host(output)
        assert unprefixed_pair.receiver.endpoint.received == [b"\xfa\x01" + link_frame for link_frame in packet]
        assert unprefixed_pair.send_packet(b"foreign") == [b"foreign"]
        pair.receiver.endpoint.received.clear()
        for output in unprefixed_pair.receiver.modem_outputs:
            pair.receiver.feed_host(output)
        assert not pair.receiver.endpoint.received


def test_sent_link_frames_are_parsed_from_writes(pair):
    pair.send_packet(*make_full_packet(pair))
    assert [
        link_frame for write in pair.sender.host_writes for link_frame in pair.sender.driver.parse_sent_frames(write)
    ] == make_full_packet(pair)


def mutate_line(lines, rng, repair):
    line = bytearray(rng.choice(lines))
    for _ in range(rng.randrange(4)):
        offset = rng.randrange(len(line) + 1)
        insertions = [b"", b",", b";", b"-1", b"9" * 30, b"nan", b"FF", b"06", rng.randbytes(2), rng.choice(lines)[:20]]
        line[offset : offset + rng.choice([0, 1, 2, 8])] = rng.choice(insertions)
    return repair(bytes(line))


def repair_checksum(line):
    """Recompute the checksum, so that a mutation reaches the parser."""
    if line.startswith(b"$C"):
        return format_sentence(line[1:].rpartition(b"*")[0].decode("latin-1") or "CA")
    if message := parse_hex(line[1:])[:-2]:
        return line[:1] + seatrac.format_command(message)[1:]
    return line


def test_parsers_accept_mutated_input(pair):
    pair.send_packet(*make_full_packet(pair))
    rng, driver = random.Random(2), create_driver(pair.settings, 0)
    emulator = create_emulator(pair.settings, AcousticChannel(EventScheduler()), "c")
    driver.connect(0)
    modem_outputs = pair.sender.modem_outputs + pair.receiver.modem_outputs
    for step in range(1500):
        if driver.is_ready and (driver.requested_sizes or step % 5 == 0):
            driver.send_packet([b"frame"], step / 10)
        driver.step(mutate_line(modem_outputs, rng, repair_checksum), step / 10)
        for message in driver.receive_data(mutate_line(modem_outputs, rng, repair_checksum), step / 10):
            assert driver.describe_message(message).isprintable()
        emulator.receive_from_host(mutate_line(pair.sender.host_writes, rng, repair_checksum))
        emulator.channel.scheduler.run_until(step / 10)
    assert driver.received
    assert all(isinstance(item, SignalQuality) or (isinstance(item, bytes) and item) for item in driver.received)
