"""`adrost bench paper`: the experiments of the AD-ROST paper on other photographs, compared with the default."""

import itertools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from adrost.bench.missions import LabelledMission
from adrost.bench.trials import Trial, TrialResult, TrialRunner
from adrost.config.fleet import parse_fleet
from adrost.results.progress import ProgressCallback
from adrost_base.arrays import Floats

_SETTINGS_BY_METHOD: dict[str, dict[str, Any]] = {
    "AD-ROST-ID": {"preset": "paper", "consensus": {"method": "id"}},
    "AD-ROST-SIM": {"preset": "paper"},
    "default": {},
}

type ResultsByPeriod = dict[int, list[TrialResult]]  # by T, the number of frames between exchanges
type PaperResults = dict[str, ResultsByPeriod]  # by method


def run_experiments(
    mission: LabelledMission, periods: Sequence[int], run_count: int, on_progress: ProgressCallback
) -> PaperResults:
    """For each T in `periods`, a cycle of a lossless `ideal` link lasts T frames."""
    first_track = next(iter(mission.image_frames.values()))
    frame_period_s = float(np.median(np.diff([image_frame.time_s for image_frame in first_track])))
    node_count = len(mission.image_frames) + 1

    def create_trial(period: int, method: str, seed: int) -> Trial:
        schedule = {"slots": node_count, "slot_s": period * frame_period_s / node_count, "guard_s": 0.0}
        fleet = parse_fleet(_SETTINGS_BY_METHOD[method] | {"modem": {"kind": "ideal"}, "schedule": schedule})
        return Trial(mission, fleet, 0.0, seed)

    cases = list(itertools.product(periods, _SETTINGS_BY_METHOD, range(run_count)))
    trial_results = TrialRunner().run_trials([create_trial(*case) for case in cases], on_progress)
    results: PaperResults = {}
    for (period, method, _), trial_result in zip(cases, trial_results, strict=True):
        results.setdefault(method, {}).setdefault(period, []).append(trial_result)
    return results


def collect_values(results_by_period: ResultsByPeriod, attribute: str) -> Floats:
    """Return an attribute of each result, indexed [period, run]."""
    return np.array([list(map(attrgetter(attribute), runs)) for runs in results_by_period.values()], float)


def format_table(results: PaperResults) -> str:
    periods = list(results["default"])
    lines = ["| T | " + " | ".join(map(str, periods)) + " |", "|---" * (len(periods) + 1) + "|"]
    for title, attribute, scale, decimal_places in (
        ("NMI", "score.nmi", 1, 2),
        ("divergence x 1000", "divergence", 1000, 2),
        ("kB per hour per node", "bytes_per_hour", 0.001, 0),
    ):
        for method, results_by_period in results.items():
            means = collect_values(results_by_period, attribute).mean(axis=1) * scale
            lines.append(f"| {title}, {method} | " + " | ".join(f"{mean:.{decimal_places}f}" for mean in means) + " |")
    return "\n".join(lines)
