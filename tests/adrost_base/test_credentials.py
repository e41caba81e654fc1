import json
from pathlib import Path

import pytest

import adrost
from adrost.config.fleet import Fleet
from adrost.factory import nodes
from adrost_base.credentials import redact_source
from adrost_base.errors import InputError
from onboard.words.extractor import WordExtractor

ADDRESSES = [
    ("rtsp://user:SECRET@127.0.0.1:554", "rtsp://127.0.0.1:554"),
    ("rtsp://user:a@SECRET@[::1]:554/x", "rtsp://[::1]:554/***"),
    ("rtsp://user:SECRET/#?@127.0.0.1/x", "rtsp://***"),
    ("http://127.0.0.1/video?user=a&pwd=SECRET", "http://127.0.0.1/***"),
    ("http://127.0.0.1/video?pwd=a@SECRET", "http://***"),
    ("rtsp://127.0.0.1/user=admin_password=SECRET_channel=1", "rtsp://127.0.0.1/***"),
    ("nmea:tcp://user:SECRET@127.0.0.1:10110", "nmea:tcp://127.0.0.1:10110"),
]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *ADDRESSES,
        ("pipe:curl -u user:SECRET 127.0.0.1", "pipe:curl ***"),
        ("pipe:KEY=SECRET capture", "pipe:***"),
        ("user:SECRET@127.0.0.1", "127.0.0.1"),
        *((source, source) for source in ("nmea:/dev/ttyS0@4800", "watch:/data/a@b", "udp://127.0.0.1:8470")),
    ],
)
def test_sources_are_redacted_idempotently(source, expected):
    assert redact_source(source) == redact_source(expected) == expected


@pytest.mark.parametrize(("address", "expected"), ADDRESSES)
def test_error_messages_are_redacted(address, expected):
    assert str(InputError(f"camera {address!r}: no video")) == f"camera {expected!r}: no video"
    assert "SECRET" not in str(InputError(f"{Path(address)}: no such file"))


def test_new_provenance_has_no_credentials():
    fleet = Fleet().with_vehicles(["auv"]).with_settings(vehicles={"auv": {"camera": ADDRESSES[0][0]}})
    link_config = nodes.create_link_config(fleet, WordExtractor(fleet.words), bytes(32))
    assert nodes.build_provenance(fleet, link_config, 0)["settings"]["vehicles"]["auv"]["camera"] == ADDRESSES[0][1]


def test_exports_of_a_version_1_result_have_no_credentials(tmp_path):
    document = json.loads(next(Path(__file__).parents[1].glob("compatibility/**/result/survey.json")).read_bytes())
    for owner in (document, document["model"], *document["tracks"]):
        owner["provenance"]["camera"] = ADDRESSES[0][0]
    (tmp_path / "survey.json").write_text(json.dumps(document))
    for path in adrost.export(adrost.open_survey(tmp_path), tmp_path / "export"):
        assert b"SECRET" not in path.read_bytes(), path.name
