"""Compiles, or loads from the cache, every kernel that a fleet's settings use."""

from dataclasses import replace

import numpy as np

from adrost.config.fleet import KEY_BYTES, Fleet
from adrost.factory import nodes
from modem.counts.checkpoint import Checkpoint
from onboard.agent import Agent
from onboard.camera.image_frame import ImageFrame
from onboard.observation import process_image
from onboard.settings import VehicleSettings
from onboard.storage.store import VehicleStore
from onboard.words.extractor import WordExtractor


def create_scratch_agent(fleet: Fleet, extractor: WordExtractor) -> Agent:
    """Returns a disarmed agent with an in-memory store, an all-zero key and no map."""
    fleet = fleet.with_settings(model={"active_frames": 16}).with_vehicles([*fleet.vehicles] or ["warm-up"])
    link_config = nodes.create_link_config(fleet, extractor, bytes(KEY_BYTES))
    starting_model = nodes.load_starting_model(fleet, extractor)
    setup = nodes.create_agent_setup(fleet, next(iter(fleet.vehicles)), link_config, None, starting_model)
    return Agent(replace(setup, builds_map=False), VehicleStore(None), np.random.default_rng(0))


def warm_up_kernels(fleet: Fleet, extractor: WordExtractor, vehicle_settings: VehicleSettings | None = None) -> None:
    """Runs a scratch dive of two noise images. With `vehicle_settings`, omits kernels that only other vehicles use."""
    rng, agent = np.random.default_rng(0), create_scratch_agent(fleet, extractor)
    noise_frame = ImageFrame("", 0.0, lambda side_px: rng.integers(256, size=(side_px, side_px, 3), dtype=np.uint8))
    for _ in range(2):
        agent.add_observation(noise_frame, process_image(noise_frame, extractor))
        agent.run_work_slice(1)
    agent.dive_model.warm_up_kernels()
    agent.publish_telemetry()
    agent.link.build_packet((1024,) * 64, 0.0)
    if encoded := Checkpoint().encode(agent.dive_model.snapshot_topics(), extractor.vocabulary_size, 2**16):
        Checkpoint().decode(encoded[0], extractor.vocabulary_size)
    agent.link.update_fleet_prior()
    agent.store.close()
    if any(settings.map for settings in fleet.vehicles.values() if vehicle_settings in (None, settings)):
        from onboard.places.mapper import warm_up_mapper

        warm_up_mapper()
