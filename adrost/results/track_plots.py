"""Plots the topics along each dive's track, as maps and as strips by frame index."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from adrost_base.arrays import Floats
from adrost_base.geodesy import create_measuring_grid
from onboard.storage.store import FrameRecord

_MAX_EXTENT_RATIO = 20  # tracks get separate maps if their joint extent is over this many times the largest track's
_SENTINEL_TOPIC = -9  # differs from every topic id, so that a run starts at frame 0


class LabelledDive(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def records(self) -> list[FrameRecord]: ...
    @property
    def topics(self) -> list[int]: ...


def _compute_positions_m(dives: Sequence[LabelledDive]) -> list[Floats]:
    """Return each dive's metres east and north of the first fix of any dive, with shape [2, frame]."""
    dive_fixes = [[record.fix for record in dive.records] for dive in dives]
    all_fixes = (fix for fixes in dive_fixes for fix in fixes)
    grid = next(
        (create_measuring_grid(fix.lat, fix.lon) for fix in all_fixes if fix.lat is not None and fix.lon is not None),
        None,
    )
    if grid is None:
        return [np.array([(fix.east_m, fix.north_m) for fix in fixes], float).reshape(-1, 2).T for fixes in dive_fixes]
    degrees = [np.array([(fix.lat, fix.lon) for fix in fixes], float).reshape(-1, 2).T for fixes in dive_fixes]
    return [np.array(grid.to_metres(lats, lons)) for lats, lons in degrees]


def _compute_extent_m(positions_m: Floats) -> float:
    return float((np.nanmax(positions_m, axis=1) - np.nanmin(positions_m, axis=1)).max())


def _draw_map(axes: Axes, colours: Mapping[int, str], positioned_dives: Sequence[tuple[LabelledDive, Floats]]) -> None:
    for dive, (east_m, north_m) in positioned_dives:
        axes.scatter(east_m, north_m, c=[colours[topic] for topic in dive.topics], s=14, linewidths=0)
        for first_index in np.flatnonzero(np.isfinite(east_m))[:1]:
            start = (east_m[first_index], north_m[first_index])
            axes.annotate(dive.name, start, (0, -11), textcoords="offset points", size=8, parse_math=False)
    axes.set(xlabel="east (m)", ylabel="north (m)")
    first_dive, _ = positioned_dives[0]
    if start_fix := next((record.fix for record in first_dive.records if record.fix.lat is not None), None):
        title = f"{first_dive.name} starts at {start_fix.lat:.5f}°, {start_fix.lon:.5f}°"
        axes.set_title(title, size=8, parse_math=False)
    axes.set_aspect("equal", adjustable="datalim")


def _draw_strips(axes: Axes, colours: Mapping[int, str], dives: Sequence[LabelledDive]) -> None:
    for row, dive in enumerate(dives):
        topics = dive.topics
        run_starts = np.flatnonzero(np.diff(topics, prepend=_SENTINEL_TOPIC))
        runs = list(zip(run_starts.tolist(), np.diff(run_starts, append=len(topics)).tolist(), strict=True))
        axes.broken_barh(runs, (row - 0.4, 0.8), facecolors=[colours[topics[start]] for start in run_starts])
    axes.set_yticks(range(len(dives)), [dive.name for dive in dives], parse_math=False)
    axes.set(xlabel="frame", ylim=(len(dives) - 0.5, -0.5))
    axes.margins(x=0)


def draw_tracks(figure: Figure | SubFigure, colours: Mapping[int, str], dives: Sequence[LabelledDive]) -> None:
    """Draw maps of the dives that have positions, above a strip of topics for each dive."""
    strip_figure = figure
    positioned_dives = [
        (dive, positions_m)
        for dive, positions_m in zip(dives, _compute_positions_m(dives), strict=True)
        if np.isfinite(positions_m).any()
    ]
    if positioned_dives:
        map_figure, strip_figure = np.ravel(figure.subfigures(2, 1, height_ratios=(12, 2 + len(dives)), squeeze=False))
        tracks = [positions_m for _, positions_m in positioned_dives]
        fits_one_map = _compute_extent_m(np.hstack(tracks)) <= _MAX_EXTENT_RATIO * max(map(_compute_extent_m, tracks))
        groups = [positioned_dives] if fits_one_map else [[pair] for pair in positioned_dives]
        column_count = int(np.ceil(np.sqrt(len(groups))))
        row_count = -(-len(groups) // column_count)
        for subplot_number, group in enumerate(groups, start=1):
            _draw_map(map_figure.add_subplot(row_count, column_count, subplot_number), colours, group)
    _draw_strips(strip_figure.subplots(), colours, dives)
