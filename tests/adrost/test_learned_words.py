import json

from command import run_adrost
from tiny_network import write_tiny_model

from onboard.words.extractor import WordExtractor
from onboard.words.settings import WordSettings


def test_simulate_uses_learned_words_relative_to_the_fleet_file(small_mission, tmp_path):
    model_directory, words_path = write_tiny_model(tmp_path / "model"), tmp_path / "custom.npz"
    run_adrost("learned-words", model_directory, "--images", small_mission / "auv-1.csv", "--out", words_path)
    (tmp_path / "fleet.toml").write_text('[words]\nlearned = "custom.npz"\n')
    run_adrost("simulate", small_mission, "--out", tmp_path, "--config", tmp_path / "fleet.toml")
    score_json = run_adrost("score", tmp_path, "--truth", small_mission.parent / "truth.csv", "--json").stdout
    assert json.loads(score_json)["nmi"] > 0.9
    expected = WordExtractor(WordSettings(learned=str(words_path))).fingerprint.hex()[:16]
    assert json.loads((tmp_path / "summary.json").read_text())["vocabulary_fingerprint"] == expected
