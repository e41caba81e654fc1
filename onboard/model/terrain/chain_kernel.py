"""The terrain sampler's Markov chain."""

import numpy as np

from adrost_base.jit import kernel
from onboard.model.terrain.gibbs_kernel import run_gibbs_sweep
from onboard.model.terrain.split_merge_kernel import run_split_merge
from onboard.model.terrain.state import ChainState, Hyperparameters, Track


@kernel
def run_chain(
    state: ChainState, track: Track, prior: Hyperparameters, iteration_count: int, rng: np.random.Generator
) -> ChainState:
    """An iteration is a Gibbs sweep over all frames, then a few split-merge proposals. Overwrites `state`."""
    for _ in range(iteration_count):
        run_gibbs_sweep(state, track, prior, rng)
        state = run_split_merge(state, track, prior, rng)
    return state
