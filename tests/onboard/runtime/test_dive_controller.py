import numpy as np
import pytest
from agent_dive import SETUP, add_frames

from onboard.navigation.fix import Fix
from onboard.runtime.agent_factory import AgentFactory
from onboard.runtime.dive_controller import OFF_BOTTOM_TIMEOUT_S, DiveController
from onboard.settings import VehicleSettings

ASCENT_S = 60


@pytest.fixture
def new_agents():
    return []


@pytest.fixture
def controller(tmp_path, new_agents):
    factory = AgentFactory(tmp_path / "m.sqlite", SETUP, np.random.default_rng(0))
    settings = VehicleSettings(id=1, slot=1, max_altitude_m=5)
    return DiveController(factory.open_agent(keep_ended=True), factory, settings, True, ASCENT_S, new_agents.append)


def test_dive_ends_after_the_off_bottom_timeout_and_the_next_descent_begins_one(controller, new_agents):
    now_s = 0

    def hold_altitude(duration_s, altitude_m):
        """Returns whether frames count, whether the dive has ended, and the number of dives."""
        nonlocal now_s
        for now_s in range(now_s, now_s + int(duration_s)):  # noqa: B020
            controller.update_bottom_lock(Fix(altitude_m=altitude_m), now_s)
            controller.update_dive_state(now_s)
        return not controller.waiting_for, controller.agent.dive.is_ended, len(controller.agent.store.read_dives())

    assert hold_altitude(3600, None) == hold_altitude(1, 2) == hold_altitude(9, None) == (False, False, 1)
    assert hold_altitude(5, 2) == hold_altitude(15, None) == hold_altitude(60, 5.5) == (True, False, 1)
    add_frames(controller.agent, 3)
    assert hold_altitude(30, None) == (False, False, 1)
    assert hold_altitude(OFF_BOTTOM_TIMEOUT_S, 40) == (False, True, 1)
    assert hold_altitude(5, 2) == (True, False, 2)
    assert new_agents == [controller.agent]
    controller.apply_command("end", now_s)
    assert hold_altitude(60, 2) == (False, True, 2)


def test_arming_passes_to_the_next_dive_and_expires_after_the_ascent(controller):
    for command in ("arm", "end", "start", "end"):
        controller.apply_command(command, 0)
    assert [dive.is_armed for dive in controller.agent.store.read_dives()] == [True, True]
    for now_s, may_transmit in ((ASCENT_S - 1, True), (ASCENT_S, False)):
        controller.update_dive_state(now_s)
        assert controller.agent.link.may_transmit(now_s) == may_transmit


def test_labelling_continues_when_navigation_stops_at_the_bottom(controller):
    fixes = [Fix(depth_m=1000, altitude_m=2)] * 5 + [Fix()] * 2 * int(OFF_BOTTOM_TIMEOUT_S)
    for now_s, fix in enumerate(fixes):
        controller.update_bottom_lock(fix, now_s)
        controller.update_dive_state(now_s)
    assert not controller.waiting_for
    controller.update_bottom_lock(Fix(depth_m=0), len(fixes))
    assert "surface" in controller.waiting_for
