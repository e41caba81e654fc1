"""Commands that run on the vehicle."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adrost.cli.options import (
    PATH,
    StrictFloatRange,
    arm_option,
    config_option,
    json_option,
    seed_option,
    speed_option,
    state_option,
)
from adrost.cli.output import enable_info_logging, print_json

if TYPE_CHECKING:
    from onboard.runtime.control_socket import CommandName

name_argument = click.argument("name", envvar="ADROST_VEHICLE", required=False)


@click.command("onboard")
@click.argument("name", envvar="ADROST_VEHICLE")
@config_option
@state_option
@arm_option
@speed_option
@seed_option
def run_onboard(name: str, config: Path, state: Path, arm: bool, speed: float, seed: int | None) -> None:
    """Run the agent of vehicle NAME."""
    from adrost.service.signals import exit_immediately, exit_on_signals

    exit_on_signals()
    sys.modules["scipy"] = None  # type: ignore[assignment]  # numba would import it only to test its presence
    from adrost.config.fleet import load_fleet
    from adrost.service.vehicle import run_vehicle
    from adrost_base.clock import Clock

    enable_info_logging()
    run_vehicle(load_fleet(config), name, state, arm, Clock(speed), seed)
    exit_immediately()


def _send_commands(state_directory: Path, name: str | None, *commands: CommandName, as_json: bool = False) -> None:
    """Prints the status that the agent returns for the last of `commands`."""
    from onboard.runtime.control_socket import send_request
    from onboard.runtime.status import VehicleStatus

    *_, status = [send_request(state_directory, name, command, VehicleStatus) for command in commands]
    if as_json:
        print_json(status)
    else:
        click.echo(status.format_text())


@click.command("status")
@name_argument
@state_option
@json_option
def show_status(name: str | None, state: Path, as_json: bool) -> None:
    """Show what the running agent is doing, or waiting for."""
    _send_commands(state, name, "status", as_json=as_json)


@click.group("dive")
def dive_group() -> None:
    """Start or end the running agent's dive."""


@dive_group.command("start")
@name_argument
@state_option
@arm_option
def start_dive(name: str | None, state: Path, arm: bool) -> None:
    """Learn from now until `dive end`, whatever the altitude."""
    if arm:
        _send_commands(state, name, "start", "arm")
    else:
        _send_commands(state, name, "start")


@dive_group.command("end")
@name_argument
@state_option
def end_dive(name: str | None, state: Path) -> None:
    """Stop learning, and finalize the dive's labels."""
    _send_commands(state, name, "end")


@dive_group.command("arm")
@name_argument
@state_option
def arm_modem(name: str | None, state: Path) -> None:
    """Let the modem transmit: its transducer is in water."""
    _send_commands(state, name, "arm")


@dive_group.command("disarm")
@name_argument
@state_option
def disarm_modem(name: str | None, state: Path) -> None:
    """Transmit only while navigation says it is under water."""
    _send_commands(state, name, "disarm")


@click.command("doctor")
@name_argument
@config_option
@state_option
@click.option(
    "--wait", "timeout_s", type=StrictFloatRange(0.1, 600), help="Seconds for each device or node.  [default: 12; 3]"
)
@click.option("--fleet", "whole_fleet", is_flag=True, help="Check every running node, over the deck network.")
@click.option("--without", "excluded_nodes", multiple=True, metavar="NAME", help="With --fleet: a node to leave out.")
@json_option
def run_doctor(
    name: str | None,
    config: Path,
    state: Path,
    timeout_s: float | None,
    whole_fleet: bool,
    excluded_nodes: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check vehicle NAME, `topside` or the fleet before a dive. Nothing is transmitted."""
    if whole_fleet:
        _print_fleet_check(config, excluded_nodes, timeout_s or 3.0, as_json)
    elif excluded_nodes:
        raise click.UsageError("--without needs --fleet")
    else:
        _print_node_check(config, name, state, timeout_s or 12.0, as_json)


def _print_fleet_check(config_path: Path, excluded_nodes: tuple[str, ...], timeout_s: float, as_json: bool) -> None:
    from adrost.config.fleet import load_fleet
    from adrost.diagnostics.fleet_check import check_fleet, format_table

    results = check_fleet(load_fleet(config_path), excluded_nodes, timeout_s)
    if as_json:
        print_json(results)
    else:
        click.echo("\n".join(format_table(results)))
    sys.exit(int(not all(result.is_go for result in results)))


def _print_node_check(
    config_path: Path, name: str | None, state_directory: Path, timeout_s: float, as_json: bool
) -> None:
    import logging

    from adrost.diagnostics.doctor import check_node
    from adrost.service.signals import exit_immediately

    logging.disable(logging.WARNING)  # each warning would repeat a finding
    findings = []
    for finding in check_node(config_path, name, state_directory, timeout_s):
        findings.append(finding)
        if not as_json:
            click.echo(f"{finding.verdict:<5}{finding.check:<13}{finding.detail}")
            if finding.remedy:
                click.echo(f"{'':<18}{finding.remedy}")
    if as_json:
        print_json(findings)
    exit_immediately(any(finding.verdict == "FAIL" for finding in findings))


@click.command("compile")
@click.option("--config", type=PATH, envvar="ADROST_CONFIG", help="The fleet file.  [default: the default settings]")
@click.option("--node", help="Also check that the fleet file has this node, and a key.")
def compile_kernels(config: Path | None, node: str | None) -> None:
    """Compile the kernels now, so that no start has to."""
    from adrost.config.fleet import Fleet, load_fleet
    from adrost.factory.warm_up import warm_up_kernels
    from adrost_base.jit import get_cache_directory
    from onboard.words.extractor import WordExtractor

    fleet = load_fleet(config) if config else Fleet()
    if node:
        fleet.get_node_id(node)
        fleet.read_key()
    warm_up_kernels(fleet, WordExtractor(fleet.words))
    click.echo(f"The kernels are in {get_cache_directory()}.")


COMMANDS = (run_onboard, show_status, dive_group, run_doctor, compile_kernels)
