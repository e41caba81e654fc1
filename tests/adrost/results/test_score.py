"""Scoring of small result tables."""

import json

import pytest
from command import run_adrost

from adrost.results.score import score_directory
from adrost_base.errors import InputError


def score_tables(directory, frames_csv, truth_csv):
    (directory / "frames.csv").write_text(frames_csv)
    (directory / "truth.csv").write_text(truth_csv)
    return score_directory(directory, directory / "truth.csv")


def test_a_file_name_that_matches_two_images_is_rejected(tmp_path):
    frames_csv = "vehicle,frame,file,topic\na,0,x/1.jpg,0\na,1,y/1.jpg,1\nb,0,y/1.jpg,2\n"
    with pytest.raises(InputError, match="more than one image"):
        score_tables(tmp_path, frames_csv, "file,label\n1.jpg,sand\n")
    assert score_tables(tmp_path, frames_csv, "vehicle,file,label\n,x/1.jpg,sand\nb,1.jpg,mud\n").frame_count == 2


def test_labels_that_match_no_frame_are_counted(tmp_path, caplog):
    truth_csv = "vehicle,frame,label\nAUV,0,sand\nauv,n/a,mud\nrov,1,mud\n"
    assert score_tables(tmp_path, "vehicle,frame,topic\nauv,0,0\nauv,1,1\n", truth_csv).frame_count == 1
    assert "2 labels match no vehicle and frame" in caplog.text


def test_a_vehicle_with_two_dives_is_scored_by_dive_or_file(tmp_path):
    frames_csv = "vehicle,dive,frame,file,topic\na,d1,0,1.jpg,0\na,d2,0,2.jpg,1\n"
    for column, first, second in (("dive", "d1", "d2"), ("file", "1.jpg", "2.jpg")):
        truth_csv = f"vehicle,frame,{column},label\na,0,{first},sand\na,0,{second},mud\n"
        assert score_tables(tmp_path, frames_csv, truth_csv).f1 == {"mud": 1, "sand": 1}
    with pytest.raises(InputError, match="needs a `dive` or `file` column"):
        score_tables(tmp_path, frames_csv, "vehicle,frame,label\na,0,sand\n")


def test_score_prints_name_transfer_and_calibration_error(tmp_path):
    # Each vehicle has 8 frames of sand in topic 0, 2 unusable frames of sand, and one frame that is not labelled.
    values = ["0,0.75"] * 8 + ["-1,"] * 2 + ["5,0.1"]
    frame_rows = [f"{vehicle},{index},{value}\n" for vehicle in "ab" for index, value in enumerate(values)]
    truth_rows = [f"{vehicle},{index},sand\n" for vehicle in "ab" for index in range(10)]
    (tmp_path / "frames.csv").write_text("vehicle,frame,topic,probability\n" + "".join(frame_rows))
    (tmp_path / "truth.csv").write_text("vehicle,frame,label\n" + "".join(truth_rows))
    arguments = ("score", tmp_path, "--truth", tmp_path / "truth.csv")
    lines = [" ".join(line.split()) for line in run_adrost(*arguments).stdout.splitlines()]
    assert {"name transfer 0.8000", "calibration error 0.2500"} <= set(lines)
    score = json.loads(run_adrost(*arguments, "--json").stdout)
    keys = ("frames", "topics", "name_transfer", "name_transfer_undefined_reason", "calibration_error")
    assert [score[key] for key in keys] == [20, 2, 0.8, None, 0.25]


@pytest.mark.parametrize(("second_vehicle", "reason"), [("a", "two or more vehicles"), ("b", "10 or more")])
def test_undefined_name_transfer_is_reported_with_its_reason(tmp_path, second_vehicle, reason):
    frames_csv = f"vehicle,frame,topic\na,0,0\n{second_vehicle},1,0\n"
    score = score_tables(tmp_path, frames_csv, f"vehicle,frame,label\na,0,sand\n{second_vehicle},1,sand\n")
    assert (score.name_transfer, score.calibration_error) == (None, None)
    stdout = run_adrost("score", tmp_path, "--truth", tmp_path / "truth.csv").stdout
    assert reason in stdout
    assert "calibration" not in stdout


@pytest.mark.parametrize("probability", ["1.5", "-0.1", "high"])
def test_an_invalid_probability_is_rejected_with_its_line(tmp_path, probability):
    frames_csv = f"vehicle,frame,topic,probability\na,0,0,0.5\na,1,0,{probability}\n"
    with pytest.raises(InputError, match="line 3: probability"):
        score_tables(tmp_path, frames_csv, "vehicle,frame,label\na,0,sand\n")
