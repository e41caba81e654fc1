"""What the agent needs from a topic model, whichever it is."""

from dataclasses import dataclass
from typing import Protocol

from adrost_base.arrays import Floats, Ints
from modem.counts.topic import Topic
from onboard.model.topic_ids import FleetPrior
from onboard.words.frame_words import FrameWords

type TopicProportions = dict[int, float]  # local topic id: fraction of a frame, largest first

_MIN_FRACTION = 0.002


@dataclass(frozen=True)
class FrameLabel:
    frame_index: int
    topic: int  # local id
    topic_proportions: TopicProportions
    probability: float | None = None  # that `topic` is the frame's terrain


def round_proportions(topic_ids: list[int], fractions: list[float]) -> TopicProportions:
    """Sort by decreasing fraction, and omit negligible topics."""
    pairs = sorted(zip(topic_ids, fractions, strict=True), key=lambda pair: -pair[1])
    return {topic_id: round(fraction, 3) for topic_id, fraction in pairs if fraction >= _MIN_FRACTION}


class Learner(Protocol):
    """Learns in slices of bounded work. Old image frames retire: they keep their counts and their last label."""

    @property
    def added_frame_count(self) -> int: ...

    @property
    def active_frame_count(self) -> int: ...

    @property
    def is_converged(self) -> bool:
        """True while more refinement would not improve the labels."""

    def add_frame(self, frame_index: int, words: FrameWords, is_contiguous: bool) -> FrameLabel: ...

    def restore_frame(self, label: FrameLabel, words: FrameWords, is_contiguous: bool) -> None:
        """Add an image frame that an earlier start of the process has labelled."""

    def get_retired_counts(self) -> Ints:
        """Return the retired frames' counts as [word, column of the `TopicIdMap`]."""

    def restore_retired_counts(self, counts: Ints) -> None:
        """Call before any frame is added."""

    def apply_fleet_prior(self, fleet_prior: FleetPrior) -> None: ...

    def refine_labels(self, token_budget: int) -> int:
        """Do about as much work as `token_budget` token updates take, and return the amount done."""

    def finalize_labels(self) -> None:
        """Refine, or schedule refinement, after the dive's last image frame."""

    def collect_changed_labels(self, include_unchanged: bool) -> list[FrameLabel]:
        """Return the labels of frames that have retired, or whose topic has changed, since the previous call."""

    def get_reference_topics(self) -> list[Topic]:
        """Return the ground that is known so far, on this vehicle or another, to score a new frame against."""

    def get_frame_roots(self) -> Floats | None:
        """Return the square roots of the active frames' word distributions, or None if novelty cannot be scored."""

    def find_typical_frames(self, local_topic_ids: set[int]) -> list[int]:
        """Return the index of an example frame for each of these topics that has a few frames."""

    def get_own_topics(self) -> dict[int, Topic]:
        """Return a copy of this vehicle's counts, for each open local topic id."""

    def compute_phi(self) -> dict[int, Floats]:
        """Return the word distribution of each local topic, as the model uses it."""

    def warm_up_kernels(self) -> None:
        """Compile the kernels that the first few frames of a dive do not reach. Changes the model."""
