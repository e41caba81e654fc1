"""The arrays that the terrain sampler's kernels share."""

from typing import NamedTuple

from adrost_base.arrays import Array


class Track(NamedTuple):
    """The active image frames, oldest first."""

    features: Array  # [frame, dimension] float64, scaled so that a component has unit covariance
    is_contiguous: Array  # [frame] bool: whether the frame directly follows the previous one


class Hyperparameters(NamedTuple):
    """The prior. Its first `len(anchor_weights)` components are anchors, which exist even without frames."""

    anchor_sums: Array  # [anchor, dimension] float64: the sum of an anchor's pseudo-observations
    anchor_weights: Array  # [anchor] float64: their number
    distinct_anchor_count: int  # this many of the first anchors never share a topic
    component_log_prior: float  # for each component that is not an anchor
    topic_log_prior: float  # for each topic
    cohesion: float  # precision with which the components of one topic attract each other
    cohesion_per_frame: float  # added to `cohesion` for each frame that the component is expected to have
    max_cheap_distance: float  # squared; beyond it, the cost of sharing a topic grows with the fourth power
    max_component_count: int
    max_topic_count: int


class ChainState(NamedTuple):
    """One state of the Markov chain."""

    assignments: Array  # [frame] int64: component
    means: Array  # [component, dimension] float64
    weights: Array  # [component] float64: unnormalised frequency
    topics: Array  # [component] int64: topic label, below `len(topics)`
    # [3] float64: the probabilities that a frame keeps the previous frame's component, draws a component of the
    # same topic, or draws any component.
    persistence: Array
