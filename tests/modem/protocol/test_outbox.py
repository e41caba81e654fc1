import random

import pytest

from modem.protocol.entries import EntryKind
from modem.protocol.inbox import Inbox
from modem.protocol.link_frames import START_SHIFT, FrameDecoder, LinkConfig, LinkFrame
from modem.protocol.outbox import EntryUpdate, Outbox, get_max_value_bytes

LINK_CONFIG = LinkConfig(bytes(32), "outbox", b"", b"", 40, 100)
SENDER, DIVE = 3, 77
A, B, C = ((EntryKind.LABELS, index) for index in (0, 10, 20))
ONE_ENTRY = [24]  # link frame sizes with space for one 10-byte value


def create_outbox(start_count=0, retransmit_factor=0.25, refresh_rate=0.0):
    return Outbox(LINK_CONFIG, SENDER, DIVE, start_count, retransmit_factor, refresh_rate)


def make_update(key, priority, fill=1, length=10):
    return EntryUpdate(key, bytes([fill]) * length, priority)


def send_packet(outbox, frame_sizes=ONE_ENTRY, optional_updates=()):
    """Return the keys of the entries in the next packet."""
    return set(outbox.build_packet(frame_sizes, False, optional_updates)[1])


def encode_ack(*received_counters, dive=DIVE):
    inbox = Inbox(dive)
    for counter in received_counters:
        inbox.apply_frame(LinkFrame(SENDER, dive, counter, {}))
    return inbox.encode_ack(20)


def test_an_empty_outbox_sends_only_a_requested_hello():
    outbox = create_outbox(start_count=2)
    assert outbox.build_packet([64, 64], False) == ([], {})
    [data], _ = outbox.build_packet([64, 64], True)
    assert FrameDecoder(LINK_CONFIG).decode_frame(data) == LinkFrame(SENDER, DIVE, 2 << START_SHIFT, {}, is_hello=True)
    assert (outbox.packet_count, outbox.next_counter) == (2, (2 << START_SHIFT) + 1)


def test_entries_are_sent_in_order_of_priority_per_byte():
    outbox = create_outbox(retransmit_factor=0)
    for update in (make_update(A, 12, length=14), make_update(B, 11, length=8), make_update(C, 10, length=8)):
        outbox.queue_update(update)
    assert [send_packet(outbox) for _ in range(3)] == [{B}, {C}, {A}]


def test_updates_of_one_entry_add_their_priorities_and_only_the_last_value_is_sent():
    outbox = create_outbox()
    for update in (make_update(A, 3), make_update(B, 2, fill=1), make_update(B, 2, fill=2)):
        outbox.queue_update(update)
    assert outbox.build_packet(ONE_ENTRY, False)[1] == {B: bytes([2]) * 10}


def test_sending_multiplies_the_priority_by_the_retransmit_factor():
    outbox = create_outbox(retransmit_factor=0.5)
    outbox.queue_update(make_update(A, 10))
    outbox.queue_update(make_update(B, 3))
    assert [send_packet(outbox) for _ in range(4)] == [{A}, {A}, {B}, {A}]  # A has 10, 5, 2.5; B has 3, 1.5


@pytest.mark.parametrize(("refresh_rate", "expected_key"), [(0.0, B), (0.1, A)])
def test_an_unacknowledged_entry_regains_priority_with_age(refresh_rate, expected_key):
    outbox = create_outbox(retransmit_factor=0, refresh_rate=refresh_rate)
    outbox.queue_update(make_update(A, 10))
    assert send_packet(outbox) == {A}
    for fill in range(1, 6):
        assert send_packet(outbox, optional_updates=[make_update(C, 100, fill)]) == {C}
    outbox.remove_entry(C)
    outbox.queue_update(make_update(B, 3))
    assert send_packet(outbox) == {expected_key}


def test_an_acknowledged_value_is_not_sent_again():
    outbox = create_outbox()
    outbox.queue_update(make_update(A, 1))
    send_packet(outbox)
    assert outbox.is_pending(A)
    outbox.apply_ack(encode_ack(0))
    outbox.queue_update(make_update(A, 1))
    assert not outbox.is_pending(A)
    assert send_packet(outbox) == set()


def test_a_reported_loss_restores_the_priority():
    outbox = create_outbox(retransmit_factor=0)
    for key, priority in ((A, 10), (B, 5), (C, 1)):
        outbox.queue_update(make_update(key, priority))
    assert [send_packet(outbox) for _ in range(2)] == [{A}, {B}]
    outbox.apply_ack(encode_ack(1))
    assert (outbox.is_pending(A), outbox.is_pending(B)) == (True, False)
    assert [send_packet(outbox) for _ in range(2)] == [{A}, {C}]


def test_an_ack_of_an_earlier_version_leaves_the_entry_pending_even_with_an_equal_value():
    outbox = create_outbox()
    for fill in (1, 2):
        outbox.queue_update(make_update(A, 1, fill))
        send_packet(outbox)
    outbox.queue_update(make_update(A, 1, fill=1))
    outbox.apply_ack(encode_ack(0))
    assert outbox.is_pending(A)  # link frame 1, with the other value, may still arrive


FIRST_COUNTER = 1 << START_SHIFT


@pytest.mark.parametrize(
    "ack",
    [
        pytest.param(encode_ack(FIRST_COUNTER)[:3], id="truncated"),
        pytest.param(encode_ack(FIRST_COUNTER, dive=DIVE + 1), id="another dive"),
        pytest.param(encode_ack(0), id="an earlier start"),
        pytest.param(encode_ack(FIRST_COUNTER, FIRST_COUNTER + 1), id="an unsent counter"),
    ],
)
def test_an_invalid_ack_is_ignored(ack):
    outbox = create_outbox(start_count=1)
    outbox.queue_update(make_update(A, 1))
    send_packet(outbox)
    outbox.apply_ack(ack)
    assert outbox.get_acked_counter(ack) is None
    assert outbox.is_pending(A)
    assert outbox.get_acked_counter(encode_ack(FIRST_COUNTER)) == FIRST_COUNTER


def test_requeuing_resends_acknowledged_and_implied_entries_but_not_removed_ones():
    outbox = create_outbox()
    outbox.queue_update(make_update(A, 1))
    outbox.queue_update(make_update(B, 1))
    assert outbox.record_implied_update(make_update(C, 1))
    assert not outbox.record_implied_update(make_update(C, 1))
    assert send_packet(outbox, [256]) == {A, B}
    outbox.apply_ack(encode_ack(0))
    outbox.remove_entry(B)
    outbox.requeue_entries()
    assert send_packet(outbox, [256]) == {A, C}


def test_an_ack_of_a_frame_sent_before_requeuing_clears_nothing():
    outbox = create_outbox()
    outbox.queue_update(make_update(A, 1))
    send_packet(outbox)
    outbox.requeue_entries()
    outbox.apply_ack(encode_ack(0))
    assert outbox.is_pending(A)


def test_an_optional_update_is_queued_only_if_it_fits():
    outbox = create_outbox()
    assert send_packet(outbox, optional_updates=[make_update(A, 1), make_update(B, 2)]) == {B}
    assert (outbox.is_pending(A), outbox.is_pending(B)) == (False, True)


def test_repeats_are_limited_to_about_four_link_frames_unless_reported_lost():
    outbox, frame_sizes = create_outbox(), [64] * 20
    for index in range(20):
        outbox.queue_update(make_update((EntryKind.LABELS, index), 1, length=52))
    assert len(send_packet(outbox, frame_sizes)) == 20
    assert len(send_packet(outbox, frame_sizes)) == 5
    outbox.apply_ack(encode_ack(outbox.next_counter - 1))
    assert len(send_packet(outbox, frame_sizes)) == 19


@pytest.mark.parametrize("frame_bytes", [30, 64, 256])
def test_the_longest_value_fits_one_link_frame(frame_bytes):
    outbox, key = create_outbox(), (EntryKind.LABELS, 2**21 - 1)
    outbox.queue_update(make_update(key, 1, length=get_max_value_bytes(frame_bytes)))
    assert send_packet(outbox, [frame_bytes]) == {key}


@pytest.mark.parametrize("seed", range(10))
def test_the_receiver_converges_over_a_lossy_link_and_the_outbox_goes_idle(seed):
    rng, outbox = random.Random(seed), create_outbox(refresh_rate=0.002)
    decoder, inbox, expected, received = FrameDecoder(LINK_CONFIG), Inbox(DIVE), {}, {}
    frame_sizes = [rng.choice([32, 64, 256])] * rng.randint(1, 4)
    for packet_index in range(400):
        if packet_index < 100:
            key = (rng.choice([EntryKind.LABELS, EntryKind.TRACK]), rng.choice([0, 120, 70_000]) + rng.randrange(12))
            expected[key] = rng.randbytes(rng.randint(1, get_max_value_bytes(frame_sizes[0])))
            outbox.queue_update(EntryUpdate(key, expected[key], rng.uniform(0.1, 100)))
        packet, _ = outbox.build_packet(frame_sizes, with_hello=not inbox.received_count)
        assert len(packet) <= len(frame_sizes)
        assert all(len(data) <= frame_sizes[0] for data in packet)
        for data in rng.sample(packet, len(packet)):
            if rng.random() > 0.3 and (link_frame := decoder.decode_frame(data)):
                received |= inbox.apply_frame(link_frame)
        if inbox.received_count:
            ack = inbox.encode_ack(20)
            inbox.record_ack_sent()
            if rng.random() > 0.3:
                outbox.apply_ack(ack)
    assert received == expected
    assert outbox.build_packet(frame_sizes, False) == ([], {})
