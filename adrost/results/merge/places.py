"""Converts a dive's topological map, from its store or from the station's telemetry, to the survey's places."""

from collections.abc import Callable, Mapping

from adrost.results.merge.inputs import StoredDive
from adrost.results.survey import Place
from adrost_base.geodesy import LocalGrid
from adrost_consensus.dive_telemetry import DiveTelemetry
from modem.protocol.places import Place as PlaceEntry
from modem.protocol.places import decode_edges
from modem.protocol.track import decode_origin, encode_origin

type FleetIdLookup = Callable[[int], int]  # from a local topic id to a fleet topic id


def _convert_places(
    entries: Mapping[int, PlaceEntry],
    edges: Mapping[int, list[int]],
    grid: LocalGrid | None,
    get_fleet_id: FleetIdLookup,
) -> list[Place]:
    places = []
    for place_id, entry in sorted(entries.items()):
        east_m, north_m = float(entry.east_m), float(entry.north_m)
        lat, lon = grid.to_degrees(east_m, north_m) if grid else (None, None)
        neighbours = [neighbour_id for neighbour_id in edges.get(place_id, ()) if neighbour_id in entries]
        places.append(Place(place_id, east_m, north_m, lat, lon, entry.radius_m, get_fleet_id(entry.topic), neighbours))
    return places


def build_received_places(telemetry: DiveTelemetry, get_fleet_id: FleetIdLookup) -> list[Place]:
    return _convert_places(telemetry.places, telemetry.edges, telemetry.grid, get_fleet_id)


def build_stored_places(stored_dive: StoredDive, get_fleet_id: FleetIdLookup) -> list[Place]:
    if (map_state := stored_dive.dive.map_state) is None:
        return []
    # Places are relative to the dive's first position, quantized as on the link.
    fixes = (record.fix for record in stored_dive.records)
    positions = ((fix.lat, fix.lon) for fix in fixes if fix.lat is not None and fix.lon is not None)
    _, origin = decode_origin(encode_origin(0, next(positions, None)))
    entries = {place_id: entry for place_id, value in map_state.places.items() if (entry := PlaceEntry.decode(value))}
    edges = {place_id: decode_edges(value) for place_id, value in map_state.edges.items()}
    return _convert_places(entries, edges, LocalGrid(*origin) if origin else None, get_fleet_id)
