"""Labelled missions for the quality benchmarks, and variations of them."""

import os
import random
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from adrost.results.truth import read_truth
from adrost.simulation.mission import find_recordings
from adrost_base.arrays import Array
from adrost_base.errors import InputError
from onboard.camera.image_frame import ImageFrame
from onboard.camera.recordings import STILLS_PERIOD_S, open_recording
from onboard.navigation.fix import Fix


@dataclass(frozen=True)
class LabelledMission:
    """`name` identifies the mission's content, and an image frame's `file` its image: both are cache keys."""

    name: str
    image_frames: dict[str, list[ImageFrame]]  # by vehicle name
    labels: dict[str, list[str | None]]  # by vehicle name; None for a frame that the truth omits

    def list_labelled_frames(self) -> list[tuple[str, int, str]]:
        """Return the vehicle name, frame index and label of each frame that has a label."""
        return [
            (vehicle_name, frame_index, label)
            for vehicle_name, labels in self.labels.items()
            for frame_index, label in enumerate(labels)
            if label is not None
        ]


def load_mission(data_directory: Path, name: str) -> LabelledMission:
    """Load `missions/NAME/` and `truth/NAME.csv`."""
    sources = find_recordings(data_directory / "missions" / name)
    truth = read_truth(truth_path := data_directory / "truth" / f"{name}.csv")
    mission = LabelledMission(name, {}, {})
    for vehicle_name, source in sources.items():
        directory = source if source.is_dir() else source.parent
        mission.image_frames[vehicle_name] = image_frames = [
            replace(image_frame, file=os.path.normpath(directory / image_frame.file))
            for image_frame in open_recording(source).image_frames
        ]
        mission.labels[vehicle_name] = [truth.get((vehicle_name, index)) for index in range(len(image_frames))]
    if not mission.list_labelled_frames():
        raise InputError(f"{truth_path} labels no frame of mission {name}")
    return mission


def apply_camera_change(image: Array) -> Array:
    """Return `image` with 80 % of the field of view, 80 % of the resolution, gamma 1.25 and a blue cast."""
    margin_y, margin_x = image.shape[0] // 10, image.shape[1] // 10
    cropped = image[margin_y:-margin_y, margin_x:-margin_x]
    resized = cv2.resize(cropped, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
    return np.asarray(np.clip(255 * (resized / 255) ** 1.25 * (1.1, 1.0, 0.85), 0, 255), np.uint8)


def _load_with_camera_change(image_frame: ImageFrame, side_px: int) -> Array:
    return apply_camera_change(image_frame.load_image(2 * side_px))


def change_last_camera(mission: LabelledMission, _seed: int) -> LabelledMission:
    """Return `mission` with `apply_camera_change` applied to the last vehicle's images."""
    *_, (vehicle_name, image_frames) = mission.image_frames.items()
    changed_frames = [
        replace(
            image_frame, file=f"{image_frame.file} changed", load_image=partial(_load_with_camera_change, image_frame)
        )
        for image_frame in image_frames
    ]
    name = f"{mission.name}, one camera changed"
    return LabelledMission(name, mission.image_frames | {vehicle_name: changed_frames}, mission.labels)


def resample_tracks(
    mission: LabelledMission, seed: int, *, vehicle_count: int, frame_count: int, mean_run_length: int
) -> LabelledMission:
    """Put the photographs of `mission` on new tracks, with runs of one class. Each vehicle lacks two classes."""
    rng = random.Random(seed)
    frames_by_label: dict[str, dict[str, ImageFrame]] = {}
    for vehicle_name, frame_index, label in mission.list_labelled_frames():
        image_frame = mission.image_frames[vehicle_name][frame_index]
        frames_by_label.setdefault(label, {})[image_frame.file] = image_frame
    candidates = {label: list(frames.values()) for label, frames in sorted(frames_by_label.items())}
    name = f"{mission.name}, {vehicle_count} x {frame_count} frames, runs of {mean_run_length}, seed {seed}"
    resampled = LabelledMission(name, {}, {})
    for vehicle_id in range(1, vehicle_count + 1):
        classes, labels = rng.sample(list(candidates), max(1, len(candidates) - 2)), list[str]()
        while len(labels) < frame_count:
            labels += [rng.choice(classes)] * max(2, round(rng.gammavariate(2, mean_run_length / 2)))
        resampled.labels[f"auv-{vehicle_id}"] = list(labels[:frame_count])
        resampled.image_frames[f"auv-{vehicle_id}"] = [
            replace(rng.choice(candidates[label]), time_s=frame_index * STILLS_PERIOD_S, fix=Fix())
            for frame_index, label in enumerate(labels[:frame_count])
        ]
    return resampled
