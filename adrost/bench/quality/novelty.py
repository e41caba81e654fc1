"""Measures how well new ground is noticed, and how often known ground is taken for new."""

import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from adrost.bench.missions import LabelledMission
from adrost.bench.quality.suite import FIELD_MISSIONS, QualitySuite
from adrost.bench.quality.table import Row, Target
from adrost.bench.trials import TrialResult
from adrost.results.label import learn_topics
from onboard.camera.image_frame import ImageFrame
from onboard.model.frozen import FrozenModel
from onboard.model.novelty import NOVELTY_THRESHOLD
from onboard.observation import Observation

_BLOCK_FRAMES = 10  # blocks of consecutive frames alternate between training and testing
_KNOWN_FRAME_COUNT = 10  # a class is known ground once the vehicle has seen this many of its frames

type _Sample = tuple[ImageFrame, Observation, str]


def _list_samples(suite: QualitySuite, mission: LabelledMission) -> list[_Sample]:
    """Each distinct usable image once, so that none is in both training and testing."""
    samples: dict[str, _Sample] = {}
    for vehicle_name, frame_index, label in mission.list_labelled_frames():
        image_frame = mission.image_frames[vehicle_name][frame_index]
        observation = suite.runner.observation_cache.get_observation(suite.fleet.words, image_frame)
        if observation.words:
            samples.setdefault(image_frame.file, (image_frame, observation, label))
    return list(samples.values())


def _leave_class_out(suite: QualitySuite, samples: Sequence[_Sample], omitted: str) -> tuple[float, float]:
    """Learn a model as `label` does, apply it as `label --model` does, and return the AUROC and false alarm rate."""
    training, testing = list[_Sample](), list[_Sample]()
    for index, sample in enumerate(samples):
        (testing if index // _BLOCK_FRAMES % 2 or sample[2] == omitted else training).append(sample)
    fleet = suite.fleet.with_vehicles(["dive"])
    extractor = suite.runner.observation_cache.get_extractor(fleet.words)
    observations = ((image_frame, observation) for image_frame, observation, _ in training)
    with tempfile.TemporaryDirectory() as directory:
        model = FrozenModel(learn_topics(observations, fleet, "dive", extractor, 0, Path(directory)).model)
    novelties = np.array([model.label_frame(0, o.words)[2] for _, o, _ in testing if o.words], np.float64)
    is_new = np.array([label == omitted for _, _, label in testing])
    new, known = novelties[is_new], novelties[~is_new]
    return mannwhitneyu(new, known).statistic / (len(new) * len(known)), float(np.mean(known >= NOVELTY_THRESHOLD))


def _measure_false_alarm_rate(mission: LabelledMission, result: TrialResult) -> float:
    alarms = []
    for vehicle_name, labels in mission.labels.items():
        seen_counts = Counter[str | None]()
        for label, novelty in zip(labels, result.dives[vehicle_name].novelties, strict=True):
            if label and novelty is not None and seen_counts[label] >= _KNOWN_FRAME_COUNT:
                alarms.append(novelty >= NOVELTY_THRESHOLD)
            seen_counts[label] += 1
    return statistics.fmean(alarms)


def measure_novelty(suite: QualitySuite) -> Iterator[Row]:
    if not suite.fleet.model.discover:  # the paper's model has no novelty score
        return
    results, missions = suite.simulate_missions(FIELD_MISSIONS), suite.load_missions(FIELD_MISSIONS)
    false_alarm_target = Target(0.02, is_maximum=True, mean_over=FIELD_MISSIONS)
    vehicle_rates = {
        mission.name: statistics.fmean(_measure_false_alarm_rate(mission, result) for result in results[mission.name])
        for mission in missions
    }
    yield Row("false alarms on the vehicles", vehicle_rates, false_alarm_target)
    aurocs, frozen_rates = {}, {}
    for mission in missions:
        samples = _list_samples(suite, mission)
        outcomes = [_leave_class_out(suite, samples, omitted) for omitted in sorted({label for *_, label in samples})]
        aurocs[mission.name], frozen_rates[mission.name] = np.mean(outcomes, axis=0).tolist()
    yield Row("false alarms with a saved model", frozen_rates, false_alarm_target)
    yield Row("AUROC for a class left out of a saved model", aurocs, Target(0.9, mean_over=FIELD_MISSIONS))
