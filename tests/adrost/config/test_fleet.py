import re

from command import get_error_line, run_adrost

from adrost.config.fleet import load_fleet


def test_init_writes_a_fleet_file_and_a_private_key_and_overwrites_neither(tmp_path):
    run_adrost("init", tmp_path, "--vehicle", "Sentry II", "--vehicle", "b")
    fleet_path = tmp_path / "fleet.toml"
    fleet = load_fleet(fleet_path)
    key = fleet.read_key()
    ids_and_slots = {name: (vehicle.id, vehicle.slot) for name, vehicle in fleet.vehicles.items()}
    assert ids_and_slots == {"Sentry II": (1, 1), "b": (2, 2)}
    assert (tmp_path / "fleet.key").stat().st_mode & 0o077 == 0
    assert "exists already" in get_error_line("init", tmp_path)
    assert fleet.read_key() == key

    fleet_path.write_text(re.sub(r"(?m)^#(\w)", r"\1", fleet_path.read_text()))
    assert load_fleet(fleet_path) == fleet  # the commented-out values are the actual defaults
