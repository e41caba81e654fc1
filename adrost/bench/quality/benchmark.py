"""Runs the selected parts of the quality benchmark and reports their tables."""

from collections.abc import Callable, Collection
from pathlib import Path

from adrost.bench.peer_process import PeerUnavailableError
from adrost.bench.quality.link_figure import save_link_figure
from adrost.bench.quality.parts import PARTS
from adrost.bench.quality.suite import QualitySuite
from adrost.bench.quality.table import format_table
from adrost_base.errors import InputError


def run_quality_benchmark(
    suite: QualitySuite, part_names: Collection[str], output_directory: Path, write_line: Callable[[str], object]
) -> list[str]:
    """Return the titles of the rows that miss their targets. Empty `part_names` selects every part."""
    if unknown_names := set(part_names) - set(PARTS):
        raise InputError(f"unknown part {min(unknown_names)!r}; choose from {', '.join(PARTS)}")
    missed_titles, has_output = [], False
    for name, (title, measure_part) in PARTS.items():
        if part_names and name not in part_names:
            continue
        try:
            rows = [row for row in measure_part(suite) if row.values]
        except PeerUnavailableError as error:
            if part_names:
                raise
            write_line(f"{title}: skipped, because {error}\n")
            continue
        if rows:
            has_output = True
            write_line(f"{format_table(title, rows)}\n")
            missed_titles += [f"{title}: {row.title}" for row in rows if row.is_target_met is False]
            if name == "link":
                save_link_figure(suite, figure_path := output_directory / "quality.png")
                write_line(f"See {figure_path}\n")
    if not has_output:
        raise InputError("none of the selected parts uses a selected mission")
    return missed_titles
