"""Every name that a user of version 0.1.0 could depend on still exists."""

import inspect
import json
import re
import shutil
from functools import reduce
from pathlib import Path

import msgspec
import pytest
from interface_names import collect_api_names, collect_file_names, collect_socket_messages, find_key_paths, serve_replay

import adrost
from adrost.cli.main import cli
from adrost.config.fleet import load_fleet
from topside.console.state import ConsoleState

DIRECTORY = Path(__file__).parent
RELEASED = json.loads((DIRECTORY / "released_names.json").read_bytes())


def assert_no_name_is_missing(released_names, current_names):
    """Both arguments map a group, such as a file or a command, to its names."""
    missing_names = {group: set(names) - set(current_names[group]) for group, names in released_names.items()}
    assert {group: names for group, names in missing_names.items() if names} == {}


def test_commands_and_options():
    options = {}
    for name in RELEASED["commands"]:
        command = reduce(lambda group, word: group.commands[word], name.split(), cli)
        options[name] = [
            option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)
        ]
    assert_no_name_is_missing(RELEASED["commands"], options)


def test_settings():
    path = DIRECTORY / "released_settings.toml"
    assert list(load_fleet(path).vehicles) == ["NAME"]  # an unknown key raises


def test_columns_json_keys_and_stored_field_names(small_mission, tmp_path):
    names = collect_file_names(small_mission, tmp_path)
    # These are read but not written, since operators' edits are logged as operations. See test_version_1_files.py.
    names["simulation/state/mission.topside.sqlite"] |= {"state.choices.names", "state.choices.left_out"}
    assert_no_name_is_missing(RELEASED["files"], names)


def test_json_api(tmp_path):
    fixture_directory = shutil.copytree(DIRECTORY / "version_1", tmp_path / "copy")
    requests = [*RELEASED["api_requests"].items()]
    requests += [("/api/command", requests[1][1] | {"action": action}) for action in RELEASED["api_actions"]]
    with serve_replay(fixture_directory / "day-2" / "day-2.topside.sqlite") as send_request:
        assert send_request("/api/examples/0/0")[0] == 200
        assert b"no chart" in send_request("/api/chart")[1]
        # A replay validates a request's body before it refuses the change.
        for path, body in requests:
            status, response = send_request(path, body)
            assert (status, "replay" in json.loads(response)["error"]) == (400, True), path
            assert b"replay" not in send_request(path, body | {"other": 1})[1]
    with serve_replay(fixture_directory / "day-1" / "day-1.topside.sqlite") as send_request:
        assert_no_name_is_missing(RELEASED["api_responses"], collect_api_names(send_request))


@pytest.mark.parametrize("field_names", RELEASED["api_state_objects"], ids="-".join)
def test_state_objects(field_names):
    """This also covers objects of which the replayed log has no instance, such as alerts."""
    definitions = msgspec.json.schema(ConsoleState)["$defs"].values()
    assert any(set(field_names) <= set(definition["properties"]) for definition in definitions)


def test_socket_messages(small_mission, tmp_path):
    messages = collect_socket_messages(small_mission, tmp_path)
    assert {command: message["type"] for command, message in messages.items()} == RELEASED["socket_responses"]
    key_paths = {message["type"]: find_key_paths(message) for message in reversed(messages.values())}
    assert_no_name_is_missing(RELEASED["socket_messages"], key_paths)


@pytest.mark.parametrize(("name", "documented_signature"), RELEASED["python_functions"].items())
def test_python_functions(name, documented_signature):
    signature = inspect.signature(getattr(adrost, name))
    positional_part, _, keyword_part = documented_signature.partition("*")
    positional_names = re.findall(r"\w+", positional_part)
    keywords = dict.fromkeys(re.findall(r"(\w+)=", keyword_part))
    arguments = signature.bind(*(positional_names or ["first path", "second path"]), **keywords).arguments
    assert [arguments.get(parameter) for parameter in positional_names] == positional_names


def test_python_objects():
    survey = adrost.open_survey(DIRECTORY / "version_1" / "result")
    objects = {"adrost": adrost, "Survey": survey, "cover": survey.cover()[0], "topics": survey.topics[0]}
    assert_no_name_is_missing(RELEASED["python_attributes"], {name: dir(value) for name, value in objects.items()})
    assert set(RELEASED["python_frame_keys"]) <= set(next(survey.frames()))
