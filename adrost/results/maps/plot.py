"""Plots maps in the paper's style: crosses for observations, circles for places and lines for edges."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure

from onboard.places.inference import TopologicalMap
from topside.palette import assign_topic_colours

_MAX_PLOTTED_OBSERVATIONS = 3000


def _draw_map(axes: Axes, place_map: TopologicalMap, title: str) -> None:
    observations_m = place_map.track.xy_m[:: math.ceil(len(place_map.nodes) / _MAX_PLOTTED_OBSERVATIONS)]
    axes.scatter(observations_m[:, 0], observations_m[:, 1], s=9, marker="+", linewidths=0.5, color="0.65")
    probabilities = np.maximum(place_map.travel_probabilities, place_map.travel_probabilities.T)
    edge_masks = {"solid": probabilities > 0.5, "dotted": (probabilities > 0.1) & (probabilities <= 0.5)}
    for line_style, edge_mask in edge_masks.items():
        segments = list(place_map.xy_m[np.argwhere(np.triu(edge_mask))])
        axes.add_collection(LineCollection(segments, colors="black", linewidths=1, linestyles=line_style))
    topics = place_map.find_place_topics().tolist()
    colours = assign_topic_colours(topics) | {-1: "#0072B2"}
    axes.scatter(place_map.xy_m[:, 0], place_map.xy_m[:, 1], s=22, c=[colours[topic] for topic in topics], zorder=3)
    diameters_m = 6 * place_map.deviation_m
    axes.add_collection(
        EllipseCollection(
            diameters_m,
            diameters_m,
            0,
            units="xy",
            offsets=place_map.xy_m,
            offset_transform=axes.transData,
            facecolors="none",
            edgecolors="#D55E00",
        )
    )
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title(f"{title}: {len(place_map.xy_m)} places, {len(place_map.get_edges())} edges", parse_math=False)


def save_map_plot(maps_by_title: Mapping[str, TopologicalMap], path: Path) -> None:
    """Plot one panel for each map. A circle's radius is three standard deviations of the place's position."""
    column_count = min(len(maps_by_title), 3)
    row_count, panel_inches = math.ceil(len(maps_by_title) / column_count), 9 if column_count == 1 else 5.5
    figure = Figure(figsize=(panel_inches * column_count, panel_inches * row_count), layout="constrained")
    for panel_number, (title, place_map) in enumerate(maps_by_title.items(), start=1):
        _draw_map(figure.add_subplot(row_count, column_count, panel_number), place_map, title)
    figure.savefig(path, dpi=110)
