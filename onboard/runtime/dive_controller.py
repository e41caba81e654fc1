"""Decides when image frames count, and when one dive ends and the next begins."""

import logging
import sqlite3
from collections.abc import Callable

from onboard.agent import Agent
from onboard.navigation.bottom_lock import BottomLock
from onboard.navigation.fix import Fix
from onboard.runtime.agent_factory import AgentFactory
from onboard.runtime.control_socket import CommandName
from onboard.settings import VehicleSettings

log = logging.getLogger(__name__)

OFF_BOTTOM_TIMEOUT_S = 900.0  # without bottom lock, after which the dive ends
_START_COMMAND = "`adrost dive start`"


class DiveController:
    """Holds the current dive's agent. A recording (`is_live` False) is one dive, which needs no start command.

    `ascent_s` is the time for which an ended dive keeps its link. `on_new_agent` receives each agent after the first.
    """

    def __init__(
        self,
        agent: Agent,
        agent_factory: AgentFactory,
        settings: VehicleSettings,
        is_live: bool,
        ascent_s: float,
        on_new_agent: Callable[[Agent], None],
    ) -> None:
        self._agent, self._agent_factory, self._on_new_agent = agent, agent_factory, on_new_agent
        self._is_live, self._ascent_s = is_live, ascent_s
        max_altitude_m = settings.max_altitude_m
        self._bottom_lock = BottomLock(max_altitude_m, settings.dropout_s, is_live) if max_altitude_m else None
        self._start_condition = "bottom lock" if self._bottom_lock else _START_COMMAND if is_live else ""
        self._must_leave_bottom = False  # otherwise a dive that is ended at the bottom would begin again at once
        self._left_bottom_at_s: float | None = None
        self._ended_at_s: float | None = None

    @property
    def agent(self) -> Agent:
        return self._agent

    @property
    def waiting_for(self) -> str:
        """The condition for image frames to count; empty while they do."""
        dive = self._agent.dive
        if dive.is_started:
            return ""
        return self._start_condition or (f"{_START_COMMAND}, or the next descent" if dive.is_ended else "")

    def is_ascent_over(self, now_s: float) -> bool:
        return self._ended_at_s is not None and now_s - self._ended_at_s >= self._ascent_s

    def update_bottom_lock(self, fix: Fix, time_s: float) -> None:
        if self._bottom_lock:
            self._start_condition = self._bottom_lock.update_lock(fix, time_s)

    def update_dive_state(self, now_s: float) -> None:
        """Expires the arming after the ascent, and begins or ends a dive according to the bottom lock."""
        dive = self._agent.dive
        if dive.is_ended and self._ended_at_s is None:
            self._ended_at_s = now_s
        if self.is_ascent_over(now_s):
            self._agent.transmit_permission.expire_persistent_arming()
        if not (self._bottom_lock and self._is_live) or dive.is_started:
            return
        if self._bottom_lock.is_locked:
            self._left_bottom_at_s = None
            if dive.is_ended and not self._must_leave_bottom:
                self._begin_next_dive()
        else:
            self._must_leave_bottom = False
            if self._left_bottom_at_s is None:
                self._left_bottom_at_s = now_s
            if self._agent.frame_count and now_s - self._left_bottom_at_s >= OFF_BOTTOM_TIMEOUT_S:
                self.end_dive(now_s)

    def _replace_agent(self, agent: Agent) -> None:
        self._agent, self._ended_at_s = agent, None
        self._on_new_agent(agent)

    def _begin_next_dive(self) -> None:
        self._agent.save_state()
        self._replace_agent(self._agent_factory.create_next_agent(self._agent))
        log.info("dive %08x begins", self._agent.dive.dive_id)

    def end_dive(self, now_s: float) -> None:
        agent = self._agent
        if not agent.dive.is_ended:
            agent.end_dive()
            self._ended_at_s, self._must_leave_bottom = now_s, True
            log.info("dive %08x has ended after %d frames", agent.dive.dive_id, agent.frame_count)

    def replace_corrupt_store(self, error: sqlite3.Error, now_s: float) -> None:
        had_ended = self._agent.dive.is_ended
        self._replace_agent(self._agent_factory.replace_corrupt_store(self._agent, error))
        if had_ended:
            self.end_dive(now_s)

    def apply_command(self, command: CommandName, now_s: float) -> None:
        """Applies `start`, `end`, `arm` or `disarm`. Each is idempotent, and is committed before this returns."""
        match command:
            case "start":
                if self._agent.dive.is_ended:
                    self._begin_next_dive()
                self._agent.start_dive()
            case "end":
                self.end_dive(now_s)
            case "arm":
                self._agent.transmit_permission.arm(persistent=True)
                self._ended_at_s = None  # restarts the ascent timer
            case "disarm":
                self._agent.transmit_permission.disarm()
                self._ended_at_s = None
        self._agent.save_state()
