import json
import re

import pytest
from command import get_error_line, read_csv_rows, run_adrost

from adrost.bench.quality.table import Row, Target
from adrost.results.formatting import write_csv


@pytest.mark.parametrize(
    ("values", "target", "expected"),
    [
        ({"a": 0.5, "b": 0.8}, Target(0.6, mean_over=("a", "b")), True),
        ({"a": 0.5, "b": 0.6}, Target(0.6, mean_over=("a", "b")), False),
        ({"a": 0.5, "b": 0.8}, Target(0.6), False),
        ({"a": 0.9, "b": None}, Target(0.6, mean_over=("a", "b")), False),
        ({"a": 0.9}, Target(0.6, mean_over=("a", "b")), None),
        ({"a": 0.05}, Target(0.1, is_maximum=True), True),
        ({"a": 0.15}, Target(0.1, is_maximum=True), False),
    ],
)
def test_target_verdict(values, target, expected):
    assert Row("figure", values, target).is_target_met is expected


def test_figures_equal_those_of_simulate_and_a_missed_target_fails(small_mission, tmp_path):
    # Every third label is omitted and every fourth is wrong, so no figure is trivially 1.
    truth_rows = [
        (row["vehicle"], row["frame"], row["label"] if index % 4 else "sand" if row["label"] != "sand" else "coral")
        for index, row in enumerate(read_csv_rows(small_mission.parent / "truth.csv"))
        if index % 3
    ]
    for directory_name in ("missions", "truth"):
        (tmp_path / directory_name).mkdir()
    for name in ("sidescan-2", "reef-2"):
        (tmp_path / "missions" / name).symlink_to(small_mission)
        write_csv(tmp_path / "truth" / f"{name}.csv", ("vehicle", "frame", "label"), truth_rows)
    (tmp_path / "fleet.toml").write_text("[words]\nsites = 100\n")
    run_adrost("simulate", small_mission, "--loss", 0.3, "--config", "fleet.toml", "--out", "result", cwd=tmp_path)
    score = json.loads(run_adrost("score", "result", "--truth", "truth/reef-2.csv", "--json", cwd=tmp_path).stdout)

    arguments = "bench quality --data . --config fleet.toml --seeds 1 --only field --only invented"
    process = run_adrost(
        *arguments.split(), "--mission=sidescan-2", "--mission=reef-2", cwd=tmp_path, expect_failure=True
    )
    assert re.findall(r"\| NMI +\| ([\d.]+)", process.stdout) == [f"{score['nmi']:.3f}"] * 2
    assert re.findall(r"\| name transfer +\| ([\d.]+)", process.stdout) == [f"{score['name_transfer']:.3f}"]
    assert process.stderr.splitlines()[-1].endswith("missed targets: Invented missions: NMI")


def test_unknown_part_is_an_error():
    assert "choose from field" in get_error_line("bench", "quality", "--only", "everything")
