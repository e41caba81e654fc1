"""`adrost init`."""

from pathlib import Path

import click

from adrost.cli.options import PATH


@click.command("init")
@click.argument("directory", type=PATH, default=".")
@click.option(
    "--vehicle", "vehicle_names", multiple=True, default=("auv-1", "auv-2"), help="A vehicle name; repeat for each."
)
@click.option("--mission", "mission_name", help="The mission name.  [default: from today's date]")
@click.option("--modem", "modem_kind", default="micromodem-1", help="The kind of modem.")
def init_fleet(directory: Path, vehicle_names: tuple[str, ...], mission_name: str | None, modem_kind: str) -> None:
    """Write a commented fleet file and a new key."""
    from datetime import date

    from adrost.config.fleet import parse_fleet
    from adrost.config.template import create_fleet_files

    fleet = parse_fleet({"mission": mission_name or f"mission-{date.today()}", "modem": {"kind": modem_kind}})
    fleet = fleet.with_vehicles(list(vehicle_names))
    # Slots for the station, each vehicle and one spare, plus one free slot: a fixed cycle lets a spare join later.
    fleet = fleet.with_settings(schedule={"slots": len(fleet.vehicles) + 3})
    fleet_path = directory / "fleet.toml"
    key_path = create_fleet_files(fleet, fleet_path)
    click.echo(f"Wrote {fleet_path} and {key_path}. Set each port, deck and camera, then copy both to every node.")


COMMANDS = (init_fleet,)
