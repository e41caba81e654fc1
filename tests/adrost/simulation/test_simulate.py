import json
import shutil

import cv2
import numpy as np
import pytest
from command import get_error_line, read_csv_rows, run_adrost

from adrost.simulation.seabed import write_mission
from adrost_consensus.distance import compute_squared_hellinger
from onboard.storage.store import VehicleStore
from topside.palette import COLOURS


def score_nmi(output_directory, truth_path):
    return json.loads(run_adrost("score", output_directory, "--truth", truth_path, "--json").stdout)["nmi"]


def test_a_seed_is_reproducible_and_vehicles_agree(small_mission, tmp_path):
    outputs = []
    for _ in range(2):
        run_adrost("simulate", small_mission, "--out", tmp_path, "--loss", 0.2, "--seed", 3)
        outputs.append([(tmp_path / name).read_bytes() for name in ("frames.csv", "topside.csv", "summary.json")])
    assert outputs[0] == outputs[1]
    rows = read_csv_rows(tmp_path / "frames.csv")
    assert list(rows[0]) == [
        "vehicle",
        "frame",
        "file",
        "time",
        "lat",
        "lon",
        "topic",
        "surprise",
        "probability",
        "novelty",
    ]
    assert [int(row["frame"]) for row in rows] == [*range(90), *range(90)]
    assert rows[1]["time"] == "2026-06-01T08:00:04Z"
    assert float(rows[30]["surprise"]) > 3 * float(rows[29]["surprise"])  # frame 30 is the first of sand
    assert float(rows[29]["novelty"]) < 0.5 < float(rows[30]["novelty"])
    assert float(rows[60]["probability"]) > 0.9
    assert score_nmi(tmp_path, small_mission.parent / "truth.csv") > 0.95
    summary = json.loads(outputs[0][2])
    assert summary["duration_s"] == 89 * 4 + 10 * 40
    assert all(0 < summary["bytes_sent"][node] <= 19 * 192 for node in ("topside", "auv-1", "auv-2"))
    assert cv2.imread(str(tmp_path / "overview.png")).std() > 10


def test_on_the_serial_bench_each_vehicle_learns_a_terrain_that_only_the_other_observed(tmp_path):
    # Long enough that the dives overlap by many cycles, even if the processes start at different times.
    first, second = ["coral"] * 30 + ["sand"] * 220 + ["seagrass"], ["seagrass"] * 30 + ["sand"] * 220 + ["coral"]
    run_adrost("simulate", write_mission(tmp_path, [first, second]), "--out", tmp_path, "--serial", "--speed", 30)
    rows = {(row["vehicle"], int(row["frame"])): row for row in read_csv_rows(tmp_path / "frames.csv")}
    assert rows["auv-1", 70]["topic"] == rows["auv-2", 70]["topic"]
    for receiver, observer in (("auv-1", "auv-2"), ("auv-2", "auv-1")):
        assert rows[receiver, 250]["topic"] == rows[observer, 15]["topic"]
        assert rows[receiver, 250]["topic"] not in {rows[receiver, frame]["topic"] for frame in range(250)}
        assert float(rows[receiver, 250]["novelty"]) < 0.5  # known on arrival, through the link alone


def test_directories_videos_and_unreadable_images_are_simulated(small_mission, tmp_path):
    image_paths = sorted((small_mission / "images").glob("auv-1-*"))[20:40]
    mission_directory = tmp_path / "mission"
    (image_directory := mission_directory / "stills").mkdir(parents=True)
    video = cv2.VideoWriter(str(mission_directory / "film.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 1, (192, 192))
    for index, image_path in enumerate(image_paths):
        shutil.copy(image_path, image_directory / f"IMG{index}.JPG")
        video.write(cv2.imread(str(image_path)))
    video.release()
    (image_directory / "IMG5.JPG").write_bytes(image_paths[5].read_bytes()[:2000])
    (image_directory / "._IMG6.JPG").write_bytes(b"macOS metadata")
    (mission_directory / "listed.csv").write_text(f"file\n{image_paths[0]}\nabsent.jpg\n{image_paths[1]}\n")
    stderr = run_adrost("simulate", mission_directory, "--out", tmp_path / "out").stderr
    assert stderr.count("IMG5.JPG") == stderr.count("absent.jpg") == 1
    rows = read_csv_rows(tmp_path / "out" / "frames.csv")
    assert [row["vehicle"] for row in rows] == ["film"] * 20 + ["listed"] * 3 + ["stills"] * 20
    assert [row["file"] for row in rows if row["topic"] == "-1"] == ["absent.jpg", "IMG5.JPG"]


@pytest.mark.parametrize("method", ["id", "sim"])
def test_the_paper_preset_converges_only_if_the_vehicles_communicate(small_mission, tmp_path, method):
    (config_path := tmp_path / "paper.toml").write_text(f'preset = "paper"\n[consensus]\nmethod = "{method}"\n')

    def measure_disagreement(loss):
        """Return the distance between the vehicles' word distributions for each topic that a frame has."""
        run_adrost(
            "simulate", small_mission, "--out", tmp_path, "--config", config_path, "--modem", "ideal", "--loss", loss
        )
        dives = [VehicleStore(path).read_dives()[0] for path in sorted(tmp_path.glob("state/*.auv-*.sqlite"))]
        first, second = (np.array([np.frombuffer(phi, "<f4") for phi in dive.phi.values()]) for dive in dives)
        return compute_squared_hellinger(first, second).min(axis=1).max()

    assert measure_disagreement(loss=0) < measure_disagreement(loss=1) / 2


def test_the_overview_shows_the_topics_and_colours_of_a_merge(small_mission, tmp_path):
    run_adrost(
        "simulate", small_mission, "--out", tmp_path, "--loss", 0.95
    )  # so that vehicles end with provisional ids
    assert any(int(row["topic"]) >= 100_000 for row in read_csv_rows(tmp_path / "frames.csv"))
    run_adrost("merge", tmp_path / "state", "--out", tmp_path / "merged")
    merged_colours = {row["colour"] for row in read_csv_rows(tmp_path / "merged" / "topics.csv")}
    pixels = cv2.imread(str(tmp_path / "overview.png"), cv2.IMREAD_COLOR_RGB).reshape(-1, 3)
    drawn_colours = {
        colour for colour in COLOURS if (pixels == list(bytes.fromhex(colour[1:]))).all(axis=1).sum() > 500
    }
    assert drawn_colours == merged_colours
    assert len(merged_colours) == 3


@pytest.mark.parametrize(
    ("toml_text", "expected_text"),
    [
        ("[model]\ntopcis = 3", "topcis"),
        ("[model]\nalpha = -1", "model.alpha"),
        ('[modem]\nkind = "sonar"', "sonar"),
        ("[schedule]\nslot_s = 3", "slot_s"),
        ("[vehicles.auv-1]\nid = 1\nslot = 1\ncpu_budget = 9", "auv-1"),
        ("[vehicles.auv-1]\nid = 1\nslot = 0", "slot 0"),
        ('[words]\nvocabulary = "absent.npz"', "absent.npz"),
        ("mission = ", "line 1"),
    ],
)
def test_an_invalid_setting_is_named_in_a_one_line_error(small_mission, tmp_path, toml_text, expected_text):
    (config_path := tmp_path / "fleet.toml").write_text(toml_text + "\n")
    assert expected_text in get_error_line("simulate", small_mission, "--out", tmp_path, "--config", config_path)


def test_a_missing_file_is_named_in_a_one_line_error(tmp_path):
    assert "nowhere" in get_error_line("simulate", "nowhere", "--out", tmp_path)
    assert "frames.csv" in get_error_line("score", tmp_path, "--truth", "truth.csv")
    assert "fleet.toml" in get_error_line("onboard", "auv-1", cwd=tmp_path)


def test_real_dives_with_black_and_overexposed_frames_are_labelled(data_directory, tmp_path):
    run_adrost("simulate", data_directory / "missions" / "seamounts-4", "--out", tmp_path, "--loss", 0.3)
    topics = [int(row["topic"]) for row in read_csv_rows(tmp_path / "frames.csv")]
    assert len(topics) == 400
    assert topics[81] == -1  # overexposed
    assert topics.count(-1) < 20
