"""Builds a dive's frame records from the station's telemetry, for the frames that no store has."""

import math

from adrost_consensus.dive_telemetry import DiveTelemetry
from modem.protocol.telemetry import UNKNOWN, UNUSABLE
from onboard.navigation.fix import Fix
from onboard.storage.store import FrameRecord

_ERROR_MESSAGES = {UNKNOWN: "topic not heard", UNUSABLE: "unusable"}  # values of the `problem` column


def build_received_records(telemetry: DiveTelemetry, default_origin_s: float = 0.0) -> list[FrameRecord]:
    """The records have local topic ids and no proportions. An image frame whose time was not received is omitted.

    `default_origin_s` is the time of the dive's first frame, in case the station did not receive it.
    """
    records, grid = [], telemetry.grid
    points, topics = telemetry.get_track_points().tolist(), telemetry.get_labels().tolist()
    for frame_index, ((elapsed_s, east_m, north_m), topic) in enumerate(zip(points, topics, strict=True)):
        if math.isnan(elapsed_s):
            continue
        fix = Fix()
        if telemetry.origin_s is not None and not math.isnan(east_m):
            fix = Fix(*grid.to_degrees(east_m, north_m)) if grid else Fix(east_m=east_m, north_m=north_m)
        time_s = (default_origin_s if telemetry.origin_s is None else telemetry.origin_s) + elapsed_s
        error_message, surprise = _ERROR_MESSAGES.get(topic, ""), telemetry.surprises.get(frame_index)
        records.append(FrameRecord(frame_index, "", time_s, fix, error_message, surprise, topic))
    return records
