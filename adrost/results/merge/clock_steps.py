"""Corrects the times that a vehicle recorded while its clock was unset, as after a boot in 1970."""

import itertools
import logging
import statistics

from adrost.results.survey import Track

logger = logging.getLogger(__name__)

_MIN_STEP_S = 365 * 86_400.0  # a shorter jump cannot be distinguished from an interruption of the dive
_MIN_SET_TIME_S = 1.5e9  # July 2017; unset clocks start at an earlier epoch


def correct_clock_steps(track: Track) -> None:
    """Shift each run of frames with an unset clock so that it is one median frame period from its neighbour.

    The reference is the dive's last time from a clock that was set. Without one, `track` is unchanged.
    """
    records = track.records
    recorded_s = [record.time_s for record in records]
    reference_index = next((i for i in reversed(range(len(records))) if recorded_s[i] > _MIN_SET_TIME_S), None)
    if reference_index is None or max(recorded_s) - min(recorded_s) < _MIN_STEP_S:
        return
    periods_s = [
        (second.time_s - first.time_s) / (second.frame_index - first.frame_index)
        for first, second in itertools.pairwise(records)
        if 0 <= second.time_s - first.time_s < _MIN_STEP_S
    ]
    period_s, corrected_count = statistics.median(periods_s or [0.0]), 0
    for indices in (range(reference_index, -1, -1), range(reference_index, len(records))):
        for known_index, index in itertools.pairwise(indices):
            if abs(recorded_s[index] - recorded_s[reference_index]) < _MIN_STEP_S:
                continue
            interval_s = recorded_s[index] - recorded_s[known_index]
            if abs(interval_s) >= _MIN_STEP_S:
                interval_s = period_s * (records[index].frame_index - records[known_index].frame_index)
            records[index].time_s = records[known_index].time_s + interval_s
            corrected_count += 1
    track.provenance["clock_corrected_frames"] = corrected_count
    logger.warning(
        "%s's clock stepped in dive %s: corrected the times of %d frames", track.vehicle, track.dive, corrected_count
    )
