"""The description of a mission that is stored in its log."""

from collections.abc import Mapping

import msgspec

from adrost_consensus.saved_model import SavedModel
from adrost_consensus.settings import ConsensusSettings


class Mission(msgspec.Struct, frozen=True, rename={"vocabulary_size": "words", "tokens_per_frame": "frame_tokens"}):
    """The settings that are needed to read a mission log without the fleet file or the vocabulary."""

    name: str
    fingerprint: bytes
    vocabulary_size: int
    tokens_per_frame: int
    roster: Mapping[int, str]  # vehicle id: vehicle name
    consensus: ConsensusSettings
    cycle_s: float
    provenance: dict[str, object]
    prior: SavedModel | None = None  # the starting model
