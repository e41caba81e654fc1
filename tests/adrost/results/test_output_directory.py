import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import adrost
from adrost.cli.main import cli
from adrost.results.output_directory import OutputDirectory
from adrost.results.result_directory import carry_over_names

FIXTURE_DIRECTORY = next(Path(__file__).parents[2].glob("compatibility/**/result/survey.json")).parents[1]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(*arguments):
    cli(list(map(str, arguments)), standalone_mode=False)


def write_files(text, source_id="a", **options):
    with OutputDirectory(Path(), [source_id], **options).stage_files() as staging_directory:
        for name in ("1.txt", "2.txt"):
            (staging_directory / name).write_text(text)


def read_files():
    return [path.read_text() for path in sorted(Path().glob("*.txt"))]


def test_only_unedited_output_of_the_same_source_is_replaced():
    write_files("first")
    write_files("second")
    with pytest.raises(adrost.InputError, match="same source"):
        write_files("third", "b")
    Path("2.txt").write_text("edited")
    with pytest.raises(adrost.InputError, match="was edited"):
        write_files("third")
    with pytest.raises(adrost.InputError, match="is an input"):
        write_files("third", overwrite=True, input_paths=[Path("2.txt")])
    assert read_files() == ["second", "edited"]
    write_files("third", "b", overwrite=True)
    assert read_files() == ["third", "third"]


@pytest.mark.parametrize(("method_name", "expected"), [("write_text", "old"), ("replace", "new")])
def test_an_interrupt_never_mixes_old_and_new_files(monkeypatch, method_name, expected):
    write_files("old")
    method = getattr(Path, method_name)

    def interrupt_once(path, argument):
        if path.name == "2.txt":
            monkeypatch.setattr(Path, method_name, method)
            raise KeyboardInterrupt
        return method(path, argument)

    monkeypatch.setattr(Path, method_name, interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        write_files("new")
    assert read_files() == [expected] * 2
    assert len(list(Path().iterdir())) == 3


def test_label_refreshes_its_own_result_and_refuses_another_dives():
    arguments = ("label", "images", "--model", FIXTURE_DIRECTORY / "model.json", "--out", "result")
    image_directory = Path(shutil.copytree(FIXTURE_DIRECTORY / "images", "images"))
    run_command(*arguments)
    run_command(*arguments)
    Image.new("RGB", (64, 64), "red").save(min(image_directory.iterdir()))
    with pytest.raises(adrost.InputError, match="same source"):
        run_command(*arguments)
    Path("frames.csv").write_text("file,note\nimages/sand.jpg,mine\n")
    with pytest.raises(adrost.InputError, match="is an input"):
        run_command("label", "frames.csv", "--out", ".")


def test_map_refuses_an_unrelated_plot():
    Path("track.csv").write_text("x,y\n0,0\n1,1\n")
    Path("site.png").write_text("photo")
    with pytest.raises(adrost.InputError, match=r"site\.png"):
        run_command("map", "track.csv", "--out", "site.json")


def test_vocabulary_refuses_an_unrelated_file():
    Path("notes.txt").write_text("notes")
    with pytest.raises(adrost.InputError, match=r"notes\.txt"):
        run_command("vocabulary", FIXTURE_DIRECTORY / "images", "--out", "notes.txt")


def test_merge_refreshes_a_version_1_result_and_keeps_given_names():
    shutil.copytree(FIXTURE_DIRECTORY / "result", "result")
    topic_id = adrost.open_survey("result").topics[0].id
    run_command("merge", FIXTURE_DIRECTORY / "day-1", "--out", "result", "--name", f"{topic_id}=maerl")
    run_command("merge", FIXTURE_DIRECTORY / "day-1", "--out", "result")
    assert adrost.open_survey("result").topics[0].name == "maerl"
    assert Path("result/frames.csv.bak").read_bytes() == (FIXTURE_DIRECTORY / "result/frames.csv").read_bytes()


def test_names_follow_frames_when_topic_ids_change():
    previous, survey = (adrost.open_survey(FIXTURE_DIRECTORY / "result") for _ in range(2))
    first_id, second_id = (topic.id for topic in survey.topics[:2])
    previous.rename({first_id: "maerl"})
    for record in (record for track in survey.tracks for record in track.records):
        record.topic = {first_id: second_id, second_id: first_id}.get(record.topic, record.topic)
    carry_over_names(previous, survey)
    assert survey.topics[1].name == "maerl" != survey.topics[0].name


@pytest.mark.parametrize("has_merge_base", [True, False])
def test_export_keeps_ifdo_edits_and_refreshes_the_rest(has_merge_base):
    survey = adrost.open_survey(FIXTURE_DIRECTORY / "result")
    path = next(path for path in adrost.export(survey, "export") if "ifdo" in path.name)
    header, items = (document := json.loads(path.read_text())).values()
    header |= (additions := {"image-license": {"name": "CC-BY"}, "image-set-handle": "urn:example:1"})
    items[min(items)]["image-uuid"] = "added"
    path.write_text(json.dumps(document))
    if not has_merge_base:
        path.with_name(f".{path.name}.gz").unlink()
    survey.rename({survey.topics[0].id: "maerl"})
    for _ in range(2):
        adrost.export(survey, "export")
        header, items = json.loads(path.read_text()).values()
        assert additions.items() <= header.items()
        assert (items[min(items)]["image-uuid"], header["image-annotation-labels"][0]["name"]) == ("added", "maerl")
