import itertools

import numpy as np
import pytest

from modem.emulators.acoustic_channel import AcousticChannel, Packet
from modem.emulators.event_scheduler import EventScheduler


def create_three_node_channel(loss=0.0):
    channel, received = AcousticChannel(EventScheduler(), loss), {name: [] for name in "abc"}
    for name, packets in received.items():
        channel.add_node(name, lambda packet, packets=packets: packets.append((packet.source, channel.scheduler.now_s)))
    return channel, received


@pytest.mark.parametrize("loss", [0.1, 0.3, 0.7])
def test_loss_has_expected_rate_and_burst_length_and_is_independent_per_path(loss):
    channel, received = create_three_node_channel(loss)
    for packet_index in range(20_000):
        channel.transmit_packet("a", Packet(packet_index, 0, (b"x",)), 1, 1)
        channel.scheduler.run_until(channel.scheduler.now_s + 2)
    lost_b, lost_c = (
        ~np.isin(np.arange(20_000), [packet_index for packet_index, _ in received[name]]) for name in "bc"
    )
    assert lost_b.mean() == pytest.approx(loss, abs=0.02)
    assert np.mean([len(list(burst)) for is_lost, burst in itertools.groupby(lost_b) if is_lost]) == pytest.approx(
        3, abs=0.25
    )
    assert abs(np.corrcoef(lost_b, lost_c)[0, 1]) < 0.05


def test_packets_arrive_after_air_time_and_delay_and_collisions_are_lost():
    channel, received = create_three_node_channel()
    channel.transmit_packet("a", Packet(1, 0, (b"x",)), 3, 1)
    channel.scheduler.run_until(10)
    assert received == {"a": [], "b": [(1, 3.7)], "c": [(1, 3.7)]}
    channel.transmit_packet("a", Packet(2, 0, (b"x",)), 3, 1)
    channel.scheduler.run_until(12)
    channel.transmit_packet("b", Packet(3, 0, (b"x",)), 3, 1)
    channel.scheduler.run_until(30)
    assert received == {"a": [], "b": [(1, 3.7)], "c": [(1, 3.7)]}
