"""An agent's setup and synthetic image frames, for tests that run an agent without a link."""

import functools

from vehicle import create_texture

from adrost.config.fleet import KEY_BYTES, Fleet
from adrost.factory import nodes
from onboard.camera.image_frame import ImageFrame
from onboard.observation import process_image
from onboard.words.extractor import WordExtractor

_FLEET = Fleet().with_vehicles(["auv"]).with_settings(model={"active_frames": 16})
EXTRACTOR = WordExtractor(_FLEET.words)
SETUP = nodes.create_agent_setup(_FLEET, "auv", nodes.create_link_config(_FLEET, EXTRACTOR, bytes(KEY_BYTES)), 0, None)


@functools.cache
def _get_observation():
    return process_image(ImageFrame("", 0, lambda _: create_texture(0)), EXTRACTOR)


def add_frames(agent, frame_count):
    """Adds `frame_count` copies of one image, one second apart, and saves."""
    for _ in range(frame_count):
        agent.add_observation(ImageFrame(f"{agent.frame_count}.jpg", agent.frame_count, None), _get_observation())
    agent.save_state()
