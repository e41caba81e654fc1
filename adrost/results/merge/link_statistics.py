"""Collects each node's link counters for the summary and the report."""

from collections.abc import Sequence

from adrost.config.fleet import STATION
from adrost.results.merge.dive_selection import SelectedDive
from adrost.results.survey import LinkStatistics, Track
from topside.log import MissionLog


def collect_link_statistics(
    tracks: Sequence[Track], dives: Sequence[SelectedDive], mission_log: MissionLog | None
) -> list[LinkStatistics]:
    """Return a row for each of `tracks`, and one for the station if there is a `mission_log`."""
    dives_by_key = {dive.key: dive for dive in dives}
    rows = []
    for track in tracks:
        dive = dives_by_key[track.dive]
        row = LinkStatistics(track.name, dive.stored_dive.dive.bytes_sent if dive.stored_dive else None)
        if telemetry := dive.telemetry:
            row.received_count, row.missed_count = telemetry.inbox.received_count, telemetry.inbox.missed_count
            row.bytes_by_kind = dict(telemetry.bytes_by_kind)
        elif mission_log:
            row.received_count = 0
        rows.append(row)
    if mission_log:
        rows.append(LinkStatistics(STATION, mission_log.read_bytes_sent()))
    return rows
