"""Files written by version 0.1.0 open whole, and give the labels that they gave then."""

import json
import shutil
from pathlib import Path

import pytest
from command import read_csv_rows, run_adrost
from interface_names import serve_replay

import adrost

FIXTURE_DIRECTORY = Path(__file__).with_name("version_1")
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_bytes())
STORE_PATHS = [f"day-1/day-1.auv-{vehicle_id}.sqlite" for vehicle_id in (1, 2, 3)]
LOG_PATH = "day-1/day-1.topside.sqlite"


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path, monkeypatch):
    """Each test runs in a copy of the fixtures, and must leave them unchanged."""
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "copy"))
    yield
    for path in FIXTURE_DIRECTORY.rglob("*.*"):
        assert path.relative_to(FIXTURE_DIRECTORY).read_bytes() == path.read_bytes(), f"{path.name} was modified"


def summarize_survey(survey):
    labels = {}
    for row in survey.frames():
        labels.setdefault(row["dive"], []).append(row["topic"])
    return {"topics": [[topic.id, topic.name, topic.colour] for topic in survey.topics], "labels": labels}


def select_keys(rows, reference_rows):
    """Drop the keys that later releases have added."""
    return [{key: row[key] for key in reference_rows[0]} for row in rows]


@pytest.mark.parametrize(
    ("case", "paths"),
    [
        ("stores", STORE_PATHS),
        ("log", [LOG_PATH]),
        ("stores_and_log", ["day-1"]),
        ("all_dives", ["day-1"]),
        ("day_2", ["day-2"]),
        ("both_days", ["day-1", "day-2"]),
    ],
)
def test_merge_gives_the_released_labels(case, paths):
    assert summarize_survey(adrost.merge(*paths, all_dives=case == "all_dives")) == EXPECTED[case]


def test_merge_command_gives_the_released_tables_counts_and_images():
    run_adrost("merge", "day-1", "--out", "merged")
    for name in ("frames.csv", "topics.csv"):
        expected_rows = read_csv_rows(Path("result", name))
        assert select_keys(read_csv_rows(Path("merged", name)), expected_rows) == expected_rows
    survey, expected_survey = (json.loads(Path(name, "survey.json").read_bytes()) for name in ("merged", "result"))
    for track, expected_track in zip(survey["tracks"], expected_survey["tracks"], strict=True):
        assert (track["pictures"], track["places"]) == (expected_track["pictures"], expected_track["places"])
    for topic, expected_topic in zip(survey["model"]["topics"], expected_survey["model"]["topics"], strict=True):
        assert topic["counts"] == expected_topic["counts"]


def test_log_replays_with_its_names_left_out_dive_commands_and_thumbnails():
    with serve_replay(LOG_PATH) as send_request:
        state = json.loads(send_request("/api/state")[1])
        status, thumbnail = send_request(state["orders"][0]["thumbnail"])
    for key, expected_rows in EXPECTED["replay"].items():
        assert select_keys(state[key], expected_rows) == expected_rows
    assert (status, thumbnail[8:12]) == (200, b"WEBP")


def test_result_directory_opens_and_exports():
    survey = adrost.open_survey("result")
    assert summarize_survey(survey) == EXPECTED["stores_and_log"]
    adrost.export(survey, "export")
    expected_rows = read_csv_rows(Path("result/frames.csv"))
    assert select_keys(read_csv_rows(Path("export/frames.csv")), expected_rows) == expected_rows
    topics, expected_topics = (
        json.loads(Path(path).read_bytes())["topics"] for path in ("export/model.json", "model.json")
    )
    assert select_keys(topics, expected_topics) == expected_topics
    adrost.report(survey, "report.html")
    assert "sand" in Path("report.html").read_text(encoding="utf-8")


def test_saved_model_labels_images():
    run_adrost("label", "images", "--model", "model.json", "--out", "labelled")
    rows = read_csv_rows(Path("labelled/frames.csv"))
    assert {row["file"]: [int(row["topic"]), row["topic_name"]] for row in rows} == EXPECTED["saved_model"]


def test_mission_starts_from_the_saved_model(small_mission):
    Path("next.toml").write_text('mission = "next"\n[model]\nstart_from = "model.json"\n')
    run_adrost("simulate", small_mission, "--config", "next.toml", "--out", "next")
    rows = list(adrost.merge("next/state").frames())
    for vehicle, frames, terrain in (
        ("auv-1", range(30), "coral"),
        ("auv-2", range(30), "seagrass"),
        ("auv-2", range(30, 90), "sand"),
    ):
        topics = [
            [row["topic"], row["topic_name"]] for row in rows if row["vehicle"] == vehicle and row["frame"] in frames
        ]
        assert topics.count(EXPECTED["saved_model"][f"{terrain}.jpg"]) >= 0.9 * len(frames), terrain


def test_vocabulary_keeps_its_fingerprint():
    Path("words.toml").write_text('[words]\nvocabulary = "vocabulary.npz"\n')
    survey = adrost.label("images", config="words.toml")
    assert survey.provenance["vocabulary_fingerprint"] == EXPECTED["vocabulary"]["fingerprint"]


def test_fleet_file_loads():
    settings = adrost.label("images", config="fleet.toml").provenance["settings"]
    assert settings["schedule"]["slots"] == 5  # the default is 0
