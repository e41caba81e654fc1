"""Loads a past mission from its log alone."""

from pathlib import Path

from adrost_base.errors import InputError
from topside.log import MissionLog
from topside.mission_state import MissionState


def load_mission_state(log_path: Path) -> MissionState:
    mission_log = MissionLog.load_copy(log_path)
    mission = mission_log.read_mission()
    if mission is None:
        raise InputError(f"{log_path}: the station never started on this log")
    return MissionState(mission, mission_log)
