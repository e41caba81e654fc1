"""Collects the names that users' programs depend on, by running the `adrost` command and reading what it outputs."""

import contextlib
import csv
import json
import re
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.error
import urllib.request

import msgspec

_COMMAND = (sys.executable, "-P", "-m", "adrost")
_OPAQUE_KEYS = ("settings", "bytes_by_kind", "mappings")  # their own keys depend on the configuration or the run
_SOCKET_COMMANDS = ("status", "start", "arm", "disarm", "end")
_TIMEOUT_S = 300


def find_key_paths(value, prefix=""):
    """Return the dotted path of every key in a decoded document. Lists and numeric keys add nothing to a path."""
    if isinstance(value, list):
        return set().union(*(find_key_paths(item, prefix) for item in value))
    paths = set()
    for key, item in value.items() if isinstance(value, dict) else ():
        if str(key).lstrip("-").isdigit():
            paths |= find_key_paths(item, prefix)
        else:
            paths |= {prefix + key} | (set() if key in _OPAQUE_KEYS else find_key_paths(item, f"{prefix}{key}."))
    return paths


def collect_database_names(path):
    """Return each table's columns, and the keys of the MessagePack and JSON documents in them."""
    names = set()
    with contextlib.closing(sqlite3.connect(path)) as connection:
        for (table,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            rows = connection.execute(f"SELECT * FROM {table}")
            columns = [description[0] for description in rows.description]
            names |= {f"{table}.{column}" for column in columns}
            for row in rows:
                for column, value in zip(columns, row, strict=True):
                    # A key-value table's documents are named after their key.
                    prefix = f"{table}.{row[0] if isinstance(row[0], str) else column}."
                    codec = msgspec.msgpack if isinstance(value, bytes) else msgspec.json
                    with contextlib.suppress(msgspec.DecodeError, TypeError, UnicodeError):  # not a document
                        names |= find_key_paths(codec.decode(value), prefix)
    return names


def collect_file_names(mission_directory, directory):
    """Simulate, merge and export a mission. Return the columns or keys of each output file, by relative path."""
    (directory / "fleet.toml").write_text("[vehicles.auv-1]\nid = 1\nslot = 1\nmap = true\n")
    for arguments in (
        ("simulate", mission_directory, "--out", "simulation", "--config", "fleet.toml"),
        ("merge", "simulation/state", "--out", "result"),
        ("export", "result", "--out", "export"),
    ):
        subprocess.run([*_COMMAND, *arguments], cwd=directory, check=True, capture_output=True, timeout=_TIMEOUT_S)
    names = {}
    for path in sorted(directory.glob("*/**/*.*")):
        relative_path = str(path.relative_to(directory))
        if path.suffix == ".sqlite":
            names[relative_path] = collect_database_names(path)
        elif path.suffix in (".json", ".geojson") and ".ifdo" not in path.suffixes:
            names[relative_path] = find_key_paths(json.loads(path.read_bytes()))
        elif path.suffix == ".csv" and path.name != "rost-model.csv":  # which has no header
            names[relative_path] = set(next(csv.reader(path.read_text(encoding="utf-8").splitlines())))
    return names


@contextlib.contextmanager
def _run_in_background(*arguments, cwd=None):
    with subprocess.Popen([*_COMMAND, *arguments], cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serve_replay(log_path):
    """Run `adrost replay`, and yield a function that returns the HTTP status and body for a path."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with _run_in_background("replay", log_path, "--console-port", "0") as process:
        base_url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]

        def send_request(path, body=None):
            data = None if body is None else json.dumps(body).encode()
            request = urllib.request.Request(base_url + path, data, {"Content-Type": "application/json"})
            try:
                response = opener.open(request, timeout=_TIMEOUT_S)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                return response.status, response.read()

        yield send_request


def collect_api_names(send_request):
    state = json.loads(send_request("/api/state")[1])
    block = json.loads(send_request(f"/api/frames/{state['dives'][0]['id']}/0")[1])
    return {"/api/state": find_key_paths(state), "/api/frames": find_key_paths(block)}


def collect_socket_messages(mission_directory, directory):
    """Run a vehicle on a recording. Return its response to each command, and a frame message."""
    subprocess.run([*_COMMAND, "init"], cwd=directory, check=True, capture_output=True)
    camera = json.dumps(str(mission_directory / "auv-1.csv"))
    (directory / "fleet.toml").write_text(f"[vehicles.auv-1]\nid = 1\nslot = 1\ncamera = {camera}\n")
    socket_path = directory / "auv-1.sock"

    def exchange_messages(command, response_count=1):
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(_TIMEOUT_S)
            client.connect(str(socket_path))
            client.sendall(json.dumps({"command": command}).encode() + b"\n")
            with client.makefile() as lines:
                return [json.loads(lines.readline()) for _ in range(response_count)]

    arguments = ("onboard", "auv-1", "--config", "fleet.toml", "--state", ".", "--speed", "8")
    with _run_in_background(*arguments, cwd=directory) as process:
        while not socket_path.exists():
            assert process.poll() is None, "the vehicle exited before it opened its socket"
            time.sleep(0.05)
        time.sleep(0.05)  # between bind() and listen()
        messages = dict(zip(("subscribe", "frame"), exchange_messages("subscribe", 2), strict=True))
        return messages | {command: exchange_messages(command)[0] for command in ("unknown", *_SOCKET_COMMANDS)}
