"""Builds the station. It is separate from `nodes` so that a vehicle never imports scipy."""

import numpy as np

from adrost.config.fleet import STATION, Fleet
from adrost.factory.nodes import build_provenance
from adrost_consensus.saved_model import SavedModel
from modem.protocol.link_frames import LinkConfig
from topside.log import MissionLog
from topside.mission import Mission
from topside.station import Station


def create_station(
    fleet: Fleet,
    link_config: LinkConfig,
    mission_log: MissionLog,
    rng: np.random.Generator,
    seed: int | None,
    starting_model: SavedModel | None,
    *,
    is_armed: bool,
) -> Station:
    mission = Mission(
        name=fleet.mission,
        fingerprint=link_config.fingerprint,
        vocabulary_size=link_config.vocabulary_size,
        tokens_per_frame=link_config.frame_tokens,
        roster={vehicle.id: name for name, vehicle in fleet.vehicles.items()},
        consensus=fleet.consensus,
        cycle_s=fleet.get_slot(STATION).cycle_s,
        provenance=build_provenance(fleet, link_config, seed),
        prior=starting_model,
    )
    return Station(link_config, mission, mission_log, rng, is_armed=is_armed, sends_beacon=fleet.schedule.needs_beacon)
