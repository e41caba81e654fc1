"""The counterparts of Fig. 3 to 7 of the AD-ROST paper."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from adrost.bench.missions import LabelledMission
from adrost.bench.paper import PaperResults, ResultsByPeriod, collect_values
from adrost.bench.trials import DiveLabels
from topside.palette import assign_topic_colours

_ILLUSTRATED_PERIOD = 100  # T in Fig. 3 and 7


def save_figures(mission: LabelledMission, results: PaperResults, output_directory: Path) -> None:
    for name, figure in (
        ("fig3-mixes", _plot_topic_proportions(mission, results)),
        ("fig4-6-periods", _plot_periods(results)),
        ("fig7-examples", _plot_examples(mission, results)),
    ):
        figure.suptitle(f"{mission.name}: simulated fleet on a lossless link")
        figure.savefig(output_directory / f"{mission.name}-{name}.png", dpi=100)


def _get_illustrated_dives(results_by_period: ResultsByPeriod) -> dict[str, DiveLabels]:
    return results_by_period[min(results_by_period, key=lambda period: abs(period - _ILLUSTRATED_PERIOD))][0].dives


def _plot_topic_proportions(mission: LabelledMission, results: PaperResults) -> Figure:
    figure = Figure(figsize=(13, 7), layout="constrained")
    axes_grid = figure.subplots(len(results) + 1, len(mission.labels), squeeze=False, sharey=True)
    classes = sorted({label for _, _, label in mission.list_labelled_frames()})
    panels: dict[str, dict[str, Any]] = {
        "labels": {
            vehicle_name: {index: np.array(labels) == label for index, label in enumerate(classes)}
            for vehicle_name, labels in mission.labels.items()
        }
    }
    for method, results_by_period in results.items():
        panels[method] = {
            name: dive.topic_proportions for name, dive in _get_illustrated_dives(results_by_period).items()
        }
    for axes_row, (title, by_vehicle) in zip(axes_grid, panels.items(), strict=True):
        colours = assign_topic_colours(topic_id for proportions in by_vehicle.values() for topic_id in proportions)
        for axes, (vehicle_name, proportions) in zip(axes_row, by_vehicle.items(), strict=True):
            topic_ids = sorted(proportions)
            axes.stackplot(
                range(len(mission.labels[vehicle_name])),
                [proportions[topic_id] for topic_id in topic_ids],
                colors=[colours[topic_id] for topic_id in topic_ids],
                linewidth=0,
            )
            axes.set(title=f"{title}, {vehicle_name}", ylim=(0, 1), xmargin=0)
    figure.supxlabel("frame")
    return figure


def _plot_periods(results: PaperResults) -> Figure:
    figure = Figure(figsize=(13, 4), layout="constrained")
    panels = (
        ("score.nmi", "NMI", "linear"),
        ("divergence", "divergence (Eq. 7)", "log"),
        ("bytes_per_hour", "bytes per hour per node", "log"),
    )
    for axes, (attribute, title, scale) in zip(figure.subplots(1, 3), panels, strict=True):
        for method, results_by_period in results.items():
            values, periods = collect_values(results_by_period, attribute), list(results_by_period)
            axes.errorbar(periods, values.mean(axis=1), values.std(axis=1), marker="o", capsize=3, label=method)
        axes.set(xlabel="T, frames between exchanges", ylabel=title, yscale=scale)
    figure.axes[0].legend()
    return figure


def _plot_examples(mission: LabelledMission, results: PaperResults) -> Figure:
    figure = Figure(figsize=(12, 1.5 * len(results) * len(mission.labels)), layout="constrained")
    panels = np.ravel(figure.subfigures(len(results), squeeze=False))
    for panel, (method, results_by_period) in zip(panels, results.items(), strict=True):
        dives = _get_illustrated_dives(results_by_period)
        topic_ids = sorted({topic_id for dive in dives.values() for topic_id in dive.topics if topic_id >= 0})
        panel.supylabel(method)
        axes_grid = panel.subplots(len(dives), len(topic_ids), squeeze=False)
        for axes_row, (vehicle_name, dive) in zip(axes_grid, dives.items(), strict=True):
            for axes, topic_id in zip(axes_row, topic_ids, strict=True):
                axes.set_axis_off()
                caption = "no frame"
                if topic_id in dive.topics:
                    frame_index = int(np.argmax(dive.topic_proportions[topic_id] * (np.array(dive.topics) == topic_id)))
                    axes.imshow(mission.image_frames[vehicle_name][frame_index].load_image(128)[..., ::-1])
                    caption = mission.labels[vehicle_name][frame_index] or "no label"
                axes.set_title(f"{vehicle_name}, topic {topic_id}\n{caption}", size=8, parse_math=False)
    return figure
