"""A topic as nodes exchange it: a header and one count for each word."""

from typing import NamedTuple

from adrost_base.arrays import Ints
from adrost_base.errors import ProtocolError
from modem.protocol import varint

MAX_TOPIC_ID = 2**16 - 1
MAX_DISPERSION_CODE = 127  # encodes a dispersion of 1
_MAX_TOKEN_COUNT = 2**34


class TopicHeader(NamedTuple):
    """Every attribute of a topic except its word counts."""

    token_count: int = 0
    dispersion: float = 0.0  # mean squared Hellinger distance of an image frame from the topic
    fleet_topic_id: int | None = None  # the fleet topic that a vehicle's topic is mapped to
    merged_into: int | None = None

    def to_wire_fields(self) -> tuple[int, int, int]:
        """Return the token count, the dispersion code and the reference, which encodes one of the two ids."""
        reference = 0 if self.fleet_topic_id is None else 2 * self.fleet_topic_id + 1
        if self.merged_into is not None:
            reference = 2 * self.merged_into + 2
        return self.token_count, round(self.dispersion * MAX_DISPERSION_CODE), reference

    @classmethod
    def from_wire_fields(cls, token_count: int, dispersion_code: int, reference: int) -> TopicHeader:
        topic_id, is_merged = divmod(reference - 1, 2)
        if token_count > _MAX_TOKEN_COUNT or topic_id > MAX_TOPIC_ID or dispersion_code > MAX_DISPERSION_CODE:
            raise ProtocolError(
                f"topic header out of range: token count {token_count}, dispersion code {dispersion_code}, "
                f"reference {reference}"
            )
        return cls(
            token_count,
            dispersion_code / MAX_DISPERSION_CODE,
            fleet_topic_id=None if is_merged else topic_id,
            merged_into=topic_id if is_merged and reference else None,
        )

    def encode(self) -> bytes:
        return varint.pack(self.to_wire_fields())

    @classmethod
    def decode(cls, value: bytes) -> TopicHeader:
        return cls.from_wire_fields(*varint.unpack(value, 3))


class Topic(NamedTuple):
    header: TopicHeader
    counts: Ints

    @classmethod
    def from_counts(cls, counts: Ints, dispersion: float = 0.0) -> Topic:
        return cls(TopicHeader(int(counts.sum()), min(float(dispersion), 1.0)), counts)
