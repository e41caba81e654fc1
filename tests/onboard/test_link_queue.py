import numpy as np
from agent_dive import SETUP

from modem.protocol.entries import EntryKind
from modem.protocol.link_frames import FrameDecoder
from modem.protocol.outbox import EntryUpdate
from onboard.agent import Agent
from onboard.storage.store import VehicleStore


def test_update_queue_is_bounded_without_transmission_and_keeps_each_newest_value():
    link = Agent(SETUP, VehicleStore(None), np.random.default_rng(0)).link
    link.queue_updates([EntryUpdate((EntryKind.ORIGIN, 0), b"origin", 1.0)])
    for index in range(20_000):
        link.queue_updates([EntryUpdate((EntryKind.HEALTH, 0), b"%d" % index, 0.1)])
    assert len(link._queued_updates) <= 4096
    (data,) = link.build_packet([256], 0.0)
    entries = FrameDecoder(SETUP.link_config).decode_frame(data).entries
    assert entries == {(EntryKind.ORIGIN, 0): b"origin", (EntryKind.HEALTH, 0): b"19999"}
