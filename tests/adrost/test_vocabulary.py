import json

from command import run_adrost


def test_simulate_uses_a_trained_vocabulary(small_mission, tmp_path):
    run_adrost("vocabulary", small_mission / "auv-1.csv", "--out", tmp_path / "custom.npz")
    (tmp_path / "fleet.toml").write_text('[words]\nvocabulary = "custom.npz"\n')
    run_adrost("simulate", small_mission, "--out", tmp_path, "--config", tmp_path / "fleet.toml")
    score_json = run_adrost("score", tmp_path, "--truth", small_mission.parent / "truth.csv", "--json").stdout
    assert json.loads(score_json)["nmi"] > 0.9
