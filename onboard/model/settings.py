"""The `[model]` section."""

from typing import Annotated

import msgspec
from msgspec import Meta

from adrost_base.settings import SettingsSection


class ModelSettings(SettingsSection, frozen=True):
    topics: Annotated[
        int,
        Meta(ge=2, le=64, description="K: maximum topic count of a vehicle; all are used if `discover` is off."),
    ] = 24
    discover: Annotated[
        bool, Meta(description="Learn terrains and their number from whole frames; `false` is the paper's ROST.")
    ] = True
    regroup: Annotated[
        bool, Meta(description="With `discover` off: merge two similar topics in order to split a mixed one.")
    ] = True
    alpha: Annotated[
        float, Meta(ge=1e-3, le=100, description="With `discover` off: Dirichlet prior on a neighbourhood's topics.")
    ] = 0.1
    beta: Annotated[
        float, Meta(ge=1e-2, le=1000, description="With `discover` off: Dirichlet prior on a topic's words.")
    ] = 1.0
    cells: Annotated[int, Meta(ge=1, le=8, description="With `discover` off: cells along each side of a frame.")] = 2
    neighbour_weight: Annotated[
        float, Meta(ge=0, le=10, description="With `discover` off: weight of the six cells around a cell; 0 is LDA.")
    ] = 0.5
    resolution: Annotated[
        float,
        Meta(
            gt=0, le=1, description="How unlike two terrains must be, in squared Hellinger distance; lower finds more."
        ),
    ] = 0.03
    others_frames: Annotated[
        float, Meta(ge=0, description="Maximum weight of the other vehicles' counts in one topic, in frames.")
    ] = 10.0
    active_frames: Annotated[
        int,
        Meta(
            ge=16,
            le=65536,
            description="Number of recent frames that are refined; older ones keep their counts and topic.",
        ),
    ] = 4096
    start_from: Annotated[
        str, Meta(description="An earlier mission's model, from `adrost export`. Its ids and names are kept.")
    ] = ""
    gap_s: Annotated[float, Meta(gt=0, description="Frames further apart than this are not neighbours.")] = 60.0

    def encode_identity(self) -> bytes:
        """Return the bytes that enter the link fingerprint. The starting model enters by its content, not its path."""
        fields = list(msgspec.structs.asdict(self).items())
        # Stores and logs hold fingerprints that cover one more field, at this position and value.
        fields[7:7] = [("anchor", 2.0)]
        return msgspec.json.encode(dict(fields) | {"start_from": ""})
