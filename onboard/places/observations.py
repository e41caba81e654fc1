"""Discretises a track's sensor readings into the observations that the models take."""

from typing import NamedTuple

import numpy as np

from adrost_base.arrays import Bools, Floats, Ints
from onboard.places.sampler_state import MISSING_SYMBOL
from onboard.places.track import Track

_OPEN_SIDE_RADII = 4.0  # a side is open if its clearance exceeds this
_BAND_COUNT = 8
_MIN_BAND_WIDTH_M = 2.0


class Observations(NamedTuple):
    xy_m: Floats  # [step, 2]
    symbols: Ints  # [step, sensor]: from 0, or MISSING_SYMBOL
    alphabet_sizes: tuple[int, ...]  # [sensor]
    is_contiguous: Bools  # [step]: the step directly follows the previous one


def _quantize_to_bands(values_m: Floats) -> Floats:
    if np.isnan(values_m).all():
        return values_m
    low_m, high_m = np.nanquantile(values_m, [0.01, 0.99])
    width_m = max((high_m - low_m) / (_BAND_COUNT - 1), _MIN_BAND_WIDTH_M)
    bands: Floats = np.round((values_m.clip(low_m, high_m) - (low_m + high_m) / 2) / width_m)
    return bands


def build_observations(track: Track, radius_m: float) -> Observations:
    """Convert each sensor's readings to symbols. A sensor with a constant reading is omitted."""
    is_open = np.where(np.isnan(track.clearance_m), np.nan, track.clearance_m > _OPEN_SIDE_RADII * radius_m)
    topics = np.where(track.topics < 0, np.nan, track.topics)
    columns, alphabet_sizes = [], []
    for readings in (*is_open.T, _quantize_to_bands(track.depth_m), _quantize_to_bands(track.altitude_m), topics):
        alphabet = np.unique(readings[~np.isnan(readings)])
        if len(alphabet) > 1:
            columns.append(np.where(np.isnan(readings), MISSING_SYMBOL, np.searchsorted(alphabet, readings)))
            alphabet_sizes.append(len(alphabet))
    symbols = np.array(columns, np.int64).reshape(len(columns), len(topics)).T
    return Observations(track.xy_m, symbols, tuple(alphabet_sizes), track.is_contiguous)
