"""Rows of figures by mission, their targets, and their Markdown table."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    limit: float
    is_maximum: bool = False
    mean_over: tuple[str, ...] = ()  # the missions whose mean it limits; if empty, it limits each mission's value

    def is_met_by(self, value: float | None) -> bool:
        return value is not None and (value <= self.limit if self.is_maximum else value >= self.limit)

    def __str__(self) -> str:
        return f"{'mean' if self.mean_over else 'each'} {'<=' if self.is_maximum else '>='} {self.limit:g}"


@dataclass(frozen=True)
class Row:
    title: str
    values: Mapping[str, float | None]  # by mission name; None where the figure is undefined, which meets no target
    target: Target | None = None
    decimal_places: int = 3

    @property
    def mean(self) -> float | None:
        return compute_mean(self.values.values())

    @property
    def is_target_met(self) -> bool | None:
        """None if there is no target, or if the missions that it covers were not run."""
        if self.target is None or not self.values:
            return None
        if not self.target.mean_over:
            return all(map(self.target.is_met_by, self.values.values()))
        return self.target.is_met_by(self.mean) if set(self.target.mean_over) == set(self.values) else None


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return None if any value is undefined: a mean of the others would flatter the result."""
    values = list(values)
    defined_values = [value for value in values if value is not None]
    return statistics.fmean(defined_values) if values and len(defined_values) == len(values) else None


def average_runs[Result](
    results: Mapping[str, Sequence[Result]], get_value: Callable[[Result], float | None]
) -> dict[str, float | None]:
    """Return each mission's mean of `get_value` over its runs."""
    return {mission_name: compute_mean(map(get_value, runs)) for mission_name, runs in results.items()}


def format_table(title: str, rows: Sequence[Row]) -> str:
    mission_names = list(dict.fromkeys(name for row in rows for name in row.values))
    table = [[title, *mission_names, "Mean", "Target"]]
    for row in rows:
        cells = {
            name: "undefined" if value is None else f"{value:.{row.decimal_places}f}"
            for name, value in (*row.values.items(), ("Mean", row.mean))
        }
        verdict = {True: "met", False: "MISSED", None: "not all missions run"}[row.is_target_met]
        target = f"{row.target}: {verdict}" if row.target else ""
        table.append([row.title, *(cells.get(name, "") for name in (*mission_names, "Mean")), target])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in table)
