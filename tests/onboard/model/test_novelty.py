import cv2
import numpy as np
import pytest
from command import read_csv_rows, run_adrost
from dives import SyntheticFleet

from adrost.simulation.seabed import render_terrain
from onboard.model.novelty import NOVELTY_THRESHOLD


def test_only_the_first_frames_of_a_terrain_are_novel():
    fleet = SyntheticFleet(vehicles="a")
    for terrain in ("sand", "coral", "sand", "mud"):
        fleet.survey_terrains(40, a=terrain)
    records = fleet.agents["a"].store.read_records(fleet.agents["a"].dive.dive_id)
    novel_frames = {record.frame_index for record in records if record.novelty >= NOVELTY_THRESHOLD}
    assert {0, 40, 120} <= novel_frames <= {0, 1, 2, 40, 41, 42, 120, 121, 122}


@pytest.mark.parametrize("has_samples", [True, False])
def test_a_saved_model_leaves_frames_that_fit_no_topic_unknown(small_mission, tmp_path, has_samples):
    run_adrost("label", small_mission / "auv-1.csv", "--out", tmp_path / "learned")
    run_adrost("export", tmp_path / "learned", "--out", tmp_path / "learned")
    model_path = tmp_path / "learned" / "model.json"
    if not has_samples:  # as in a model from a mission log alone
        model_path.write_text(model_path.read_text().replace('"samples":', '"ignored":'))
    rng = np.random.default_rng(5)
    dark_image = np.clip(rng.normal(9, 3, (192, 192, 3)), 0, 255).astype(np.uint8)
    images = [*(render_terrain(terrain, rng) for terrain in ("sand", "coral", "seagrass")), dark_image]
    (image_directory := tmp_path / "images").mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(image_directory / f"{index}.png"), image)
    run_adrost("label", image_directory, "--model", model_path, "--out", tmp_path / "applied")
    sand, coral, *unknown_rows = read_csv_rows(tmp_path / "applied" / "frames.csv")
    assert {sand["topic"], coral["topic"]} == {"0", "1"}
    assert min(float(sand["probability"]), float(coral["probability"])) > 0.9
    assert [(row["topic"], row["problem"]) for row in unknown_rows] == [("-2", "fits no topic")] * 2
    assert all(float(row["novelty"]) >= NOVELTY_THRESHOLD for row in unknown_rows)
