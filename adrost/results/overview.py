"""Draws `overview.png`: the topics along each track, and example images by topic and vehicle."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from adrost.results.dive_result import DiveResult
from adrost.results.survey import Survey
from adrost.results.track_plots import draw_tracks
from topside.palette import assign_topic_colours

_MAX_TOPICS = 16
_TILE_PX, _GAP_PX = 96, 10


def _draw_examples(
    axes: Axes, colours: Mapping[int, str], results: Sequence[DiveResult], frame_counts: Mapping[int, int]
) -> None:
    """Draw a row of images for each topic in `frame_counts`, with a column for each dive."""
    tiles_per_dive = max(1, 12 // len(results))
    column_px, row_px = tiles_per_dive * _TILE_PX + _GAP_PX, _TILE_PX + _GAP_PX
    mosaic = Image.new("RGB", (column_px * len(results) + 3 * _GAP_PX, row_px * len(frame_counts)), "white")
    for row, topic in enumerate(frame_counts):
        mosaic.paste(colours[topic], (0, row * row_px, 2 * _GAP_PX, row * row_px + _TILE_PX))
        for column, result in enumerate(results):
            frame_indices = np.flatnonzero(np.array(result.topics) == topic)
            for tile_index, chunk in enumerate(np.array_split(frame_indices, tiles_per_dive)):
                if len(chunk) and (jpeg := result.store.read_preview(result.dive.dive_id, int(chunk[len(chunk) // 2]))):
                    tile = ImageOps.fit(Image.open(io.BytesIO(jpeg)), (_TILE_PX - 2, _TILE_PX))
                    mosaic.paste(tile, (3 * _GAP_PX + column * column_px + tile_index * _TILE_PX, row * row_px))
    axes.imshow(mosaic)
    column_labels = [result.name for result in results]
    axes.set_xticks((np.arange(len(results)) + 0.5) * column_px + 2.5 * _GAP_PX, column_labels, parse_math=False)
    row_labels = [f"topic {topic}\n{frame_count} frames" for topic, frame_count in frame_counts.items()]
    axes.set_yticks(np.arange(len(frame_counts)) * row_px + _TILE_PX / 2, row_labels, size=8)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_frame_on(False)
    axes.set_anchor("N")


def draw_overview(path: Path, title: str, vehicle_results: Sequence[DiveResult], survey: Survey) -> None:
    """Draw the topics and colours of `survey`, which is the merge of `vehicle_results`."""
    merged_topics = {track.vehicle: track.topics for track in survey.tracks}
    results = [replace(result, topics=merged_topics.get(result.name, result.topics)) for result in vehicle_results]
    frame_topics = [topic for result in results for topic in result.topics]
    frame_counts = dict(sorted(Counter(topic for topic in frame_topics if topic >= 0).most_common(_MAX_TOPICS)))
    colours = assign_topic_colours(frame_topics, {topic.id: topic.colour for topic in survey.topics})
    figure = Figure(figsize=(17, max(7.5, 0.75 * len(frame_counts))), layout="constrained")
    figure.suptitle(title, parse_math=False)
    track_figure, example_figure = np.ravel(figure.subfigures(1, 2, width_ratios=(4, 5), squeeze=False))
    draw_tracks(track_figure, colours, results)
    if frame_counts:
        _draw_examples(example_figure.subplots(), colours, results, frame_counts)
    figure.savefig(path, dpi=100)
