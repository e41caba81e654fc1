"""Combines the console's read side and write side."""

from collections.abc import Callable, Mapping
from typing import Self

from adrost_base.errors import InputError
from topside.console.chart import Chart
from topside.console.operator_service import OperatorService
from topside.console.state_reader import LiveSource, StateReader
from topside.mission_state import MissionState
from topside.station import Station


class ConsoleBackend:
    def __init__(self, reader: StateReader, operator: OperatorService | None) -> None:
        self.reader, self._operator = reader, operator

    @classmethod
    def for_station(
        cls,
        station: Station,
        get_wall_s: Callable[[], float],
        *,
        signal_quality: Mapping[int, float] = {},
        get_port_error: Callable[[], str] = str,
        chart: Chart | None = None,
        note: str = "",
    ) -> Self:
        live_source = LiveSource(station, get_wall_s, signal_quality, get_port_error)
        return cls(StateReader(station.state, live_source, chart, note), OperatorService(station, get_wall_s))

    @classmethod
    def for_replay(cls, mission_state: MissionState, chart: Chart | None = None) -> Self:
        return cls(StateReader(mission_state, None, chart, ""), None)

    @property
    def operator(self) -> OperatorService:
        if self._operator is None:
            raise InputError("a replay cannot be changed")
        return self._operator
