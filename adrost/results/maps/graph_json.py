"""Converts a topological map to the `graph.json` document and to GeoJSON features."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from adrost.results.geojson_features import Feature, make_lines, make_point
from adrost.results.maps.logs import TrackLog
from adrost_base.geodesy import LocalGrid
from onboard.places.chain import GRAPH_MODELS
from onboard.places.inference import TopologicalMap

FORMAT_VERSION = 1
_MIN_EDGE_PROBABILITY = 0.05  # an untravelled edge below this is omitted
_SUGGESTED_VISIT_COUNT = 5

type GraphDocument = dict[str, Any]


def build_graph_document(place_map: TopologicalMap, track_log: TrackLog) -> GraphDocument:
    is_directed = not GRAPH_MODELS[place_map.model_name].is_undirected
    entropy_bits, topics = place_map.compute_edge_entropy_bits(), place_map.find_place_topics()
    observation_counts = np.bincount(place_map.nodes, minlength=len(place_map.xy_m))
    nodes = [
        {
            "id": node,
            "x": round(x_m, 3),
            "y": round(y_m, 3),
            "deviation_m": round(float(place_map.deviation_m[node]), 3),
            "observations": int(observation_counts[node]),
            "terrain": track_log.terrains[topics[node]] if topics[node] >= 0 else None,
            "doubt_bits": round(float(entropy_bits[node]), 3),
        }
        for node, (x_m, y_m) in enumerate(place_map.xy_m.tolist())
    ]
    is_listed = (place_map.edge_probabilities >= _MIN_EDGE_PROBABILITY) | (place_map.travel_probabilities > 0)
    edges = [
        {
            "source": source,
            "target": target,
            "probability": round(float(place_map.edge_probabilities[source, target]), 3),
            "travelled": round(float(place_map.travel_probabilities[source, target]), 3),
        }
        for source, target in np.argwhere(is_listed if is_directed else np.triu(is_listed)).tolist()
    ]
    return {
        "format": FORMAT_VERSION,
        "model": place_map.model_name,
        "directed": is_directed,
        "origin": track_log.grid and {"lat": track_log.grid.lat, "lon": track_log.grid.lon},
        "radius_m": round(place_map.radius_m, 3),
        "places_range": [min(place_map.place_counts), max(place_map.place_counts)],
        "worth_a_visit": np.argsort(-entropy_bits, kind="stable")[:_SUGGESTED_VISIT_COUNT].tolist(),
        "nodes": nodes,
        "edges": edges,
    }


def iter_graph_features(document: GraphDocument, grid: LocalGrid) -> Iterator[Feature]:
    """Yield the places, then the edges whose travel probability exceeds 0.5."""
    positions = [grid.to_degrees(node["x"], node["y"]) for node in document["nodes"]]
    for position, node in zip(positions, document["nodes"], strict=True):
        yield make_point(position, {"place" if key == "id" else key: value for key, value in node.items()})
    for edge in document["edges"]:
        if edge["travelled"] > 0.5:
            yield from make_lines([positions[edge["source"]], positions[edge["target"]]], edge)
