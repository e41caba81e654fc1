"""The arrays and scalars that the map sampler's kernels share. docs/maps.md defines the model and its symbols."""

from typing import NamedTuple

from adrost_base.arrays import Bools, Floats, Ints

MISSING_SYMBOL = -1  # the sensor has no reading at this step


class Walk(NamedTuple):
    """The observations, and the node that each is assigned to."""

    xy: Floats  # [step, 2], relative to the centre of the prior on place positions
    symbols: Ints  # [step, sensor]: indices into the concatenation of all sensors' alphabets
    is_contiguous: Bools  # [step + 1]: the step directly follows the previous one; false at both ends
    nodes: Ints  # [step]


class NodeStatistics(NamedTuple):
    """Sufficient statistics of the observations assigned to each node."""

    observation_counts: Ints  # [node]
    position_sums: Floats  # [node, 2]
    symbol_counts: Floats  # [node, symbol], including the Dirichlet prior
    reading_counts: Floats  # [node, sensor], including the Dirichlet prior


class Graph(NamedTuple):
    """The walk's transition counts, and each node's latent variables."""

    transition_counts: Ints  # [source, target]: n
    departure_counts: Ints  # [node]: m
    start_counts: Ints  # [node]: contiguous segments of the walk that start here
    b: Floats  # [node]: the Beta process weight
    log_b: Floats  # stored too, since most weights underflow in `b`
    log_one_minus_b: Floats
    t: Floats  # [node]: the auxiliary variable that replaces the node's degree
    q: Floats  # [node]: the likelihood factor, given t, of each edge that leaves the node
    log_q: Floats


class ModelParameters(NamedTuple):
    """The model's scalars."""

    is_undirected: bool
    kappa: float  # Gamma shape of the transition weights; 0 for uniform transitions
    stay_probability: float
    position_variance: float  # of an observation about its place
    place_variance: float  # of places about the centre of the prior
