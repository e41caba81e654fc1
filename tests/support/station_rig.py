"""A station that receives synthetic entries, and an HTTP client and a browser for its console."""

import contextlib
import http.client
import json
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest

from adrost.config.fleet import KEY_BYTES, Fleet
from adrost.factory.nodes import create_link_config
from adrost.factory.station import create_station
from modem.counts.replica import Replica
from modem.counts.topic import TopicHeader
from modem.protocol import telemetry, track
from modem.protocol.entries import EntryKind
from modem.protocol.link_frames import LinkFrame, encode_frame
from onboard.words.extractor import WordExtractor
from topside.console.backend import ConsoleBackend
from topside.log import MissionLog

START_S = 1_780_300_800


class StationRig:
    """A real station, on a clock that the test sets through `now_s`."""

    def __init__(self, vehicles=("auv-1", "auv-2"), path=None, chart=None):
        self.fleet = Fleet(mission="trial").with_vehicles(list(vehicles))
        self.link_config = create_link_config(self.fleet, WordExtractor(self.fleet.words), bytes(KEY_BYTES))
        rng = np.random.default_rng(0)
        self.station = create_station(self.fleet, self.link_config, MissionLog(path), rng, 0, None, is_armed=True)
        self.now_s, self._counters = START_S, {}
        self.backend = ConsoleBackend.for_station(self.station, lambda: self.now_s, chart=chart)

    def encode_next_frame(self, vehicle_id, entries, dive_id=1, link_config=None):
        counter = self._counters[vehicle_id, dive_id] = self._counters.get((vehicle_id, dive_id), -1) + 1
        return encode_frame(link_config or self.link_config, LinkFrame(vehicle_id, dive_id, counter, entries, True))

    def receive_entries(self, vehicle_id, entries, dive_id=1, link_config=None):
        self.station.link.receive_frame(self.encode_next_frame(vehicle_id, entries, dive_id, link_config), self.now_s)
        self.station.update_consensus(self.now_s)

    def receive_survey(self, vehicle_id, topics, positions=None, lat_lon=(-43.0, 147.0)):
        """Receive one image frame a second. Each local topic reports the fleet topic with the same id."""
        stride = Replica(self.link_config.vocabulary_size).block_count + 1
        entries = {(EntryKind.ORIGIN, 0): track.encode_origin(START_S, lat_lon if positions is not None else None)}
        for topic_id in set(topics):
            if topic_id >= 0:
                entries[EntryKind.COUNTS, topic_id * stride] = TopicHeader(1, 0.1, topic_id).encode()
        entries[EntryKind.HEALTH, 0] = telemetry.Health(len(topics), 30.0, 12).encode()
        positions = np.full((len(topics), 2), np.nan) if positions is None else positions
        points = np.column_stack([np.arange(len(topics)), positions])
        for entry_index, start in enumerate(range(0, len(topics), 32)):
            entries[EntryKind.LABELS, entry_index] = telemetry.encode_labels(topics[start : start + 32], 60)
            entries[EntryKind.TRACK, entry_index] = track.encode_track(points[start : start + 32], 60)
        with self.station.lock:
            matching = self.station.state.consensus.matching
            matching.next_topic_id = max(matching.next_topic_id, max(topics) + 1)
        self.receive_entries(vehicle_id, entries)

    def get_state(self):
        return self.backend.reader.get_state()

    def get_alert_texts(self):
        return [alert.text for alert in self.get_state().alerts]


def send_request(url, path, body=None, **headers):
    """Return the status code and the response body, decoded if it is JSON."""
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): text for name, text in headers.items()}
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        content = response.read()
        return response.status, json.loads(content) if "json" in response.getheader("content-type", "") else content


@contextlib.contextmanager
def launch_chromium():
    from playwright.sync_api import expect, sync_playwright

    if not (executable_path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@contextlib.contextmanager
def open_page(browser, url, **context_options):
    """Fail if the page throws, violates its content security policy, or requests a URL outside the console."""
    errors, base_url = [], url.partition("?")[0]

    def block_request(route):
        errors.append(route.request.url)
        route.abort()

    with browser.new_context(viewport={"width": 1440, "height": 900}, **context_options) as context:
        context.set_default_timeout(60_000)
        context.route(lambda request_url: not request_url.startswith(base_url), block_request)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        page.goto(url)
        try:
            yield page
        finally:
            assert not errors
