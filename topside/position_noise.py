"""Estimates and removes the noise in a track's fixes, which are rows of seconds, metres east and metres north."""

import numpy as np

from adrost_base.arrays import Array, Floats

TOLERANCE_DEVIATIONS = 3.0  # 4.7 deviations of the difference between two averages of 5 fixes
_MIN_NOISE_M = 0.02  # less is the rounding of coordinates
_MIN_FIXES = 12
_MAX_SEGMENT_FIXES = 1024  # bounds the number of passes in `remove_noise`
_FIT_ITERATIONS = 8
_AVERAGING_RADIUS = 2


def _compute_elapsed_s(fixes: Floats) -> Floats:
    """Return strictly increasing times, even if timestamps repeat or step backwards."""
    return np.append(0, np.maximum(np.abs(np.diff(fixes[:, 0])), 1e-3).cumsum())


def estimate_noise_m(fixes: Floats) -> float:
    """Return the standard deviation of independent noise on each axis, or 0 if it is negligible.

    It is the median of the third differences, to which steady motion, steady turns and rare corners add nothing.
    """
    if len(fixes) < _MIN_FIXES:
        return 0.0
    durations_s, displacements_m = np.diff(_compute_elapsed_s(fixes))[:, None], np.diff(fixes[:, 1:], axis=0)
    weights = durations_s[:-1] / (durations_s[:-1] + durations_s[1:])
    residuals_m = (1 - weights) * displacements_m[:-1] - weights * displacements_m[1:]
    # Each difference has 5 times the noise's variance, and a Rayleigh median is sqrt(2 ln 2) deviations.
    noise_m = float(np.median(np.hypot(*np.diff(residuals_m, axis=0).T)) / np.sqrt(10 * np.log(2)))
    return noise_m if noise_m >= _MIN_NOISE_M else 0.0


def _interpolate_positions(elapsed_s: Floats, vertex_indices: Array, vertices_m: Floats) -> Floats:
    return np.column_stack([np.interp(elapsed_s, elapsed_s[vertex_indices], axis_m) for axis_m in vertices_m.T])


def _fit_polyline(elapsed_s: Floats, positions_m: Floats, vertex_indices: Array) -> Floats:
    """Move the vertices, which are noisy fixes themselves, to the least-squares fit by Jacobi iteration."""
    vertex_count, vertices_m = len(vertex_indices), positions_m[vertex_indices]
    coordinates = np.interp(elapsed_s, elapsed_s[vertex_indices], np.arange(vertex_count))
    segments = np.minimum(coordinates.astype(np.int64), vertex_count - 2)
    end_weights = coordinates - segments

    def sum_by_vertex(values: Floats) -> Floats:
        start_sums = np.bincount(segments, (1 - end_weights) * values, vertex_count)
        return np.asarray(start_sums + np.bincount(segments + 1, end_weights * values, vertex_count))

    weight_sums = sum_by_vertex(np.ones(len(elapsed_s)))
    for _ in range(_FIT_ITERATIONS):
        residuals_m = positions_m - _interpolate_positions(elapsed_s, vertex_indices, vertices_m)
        vertices_m += np.column_stack([sum_by_vertex(axis_m) / weight_sums for axis_m in residuals_m.T])
    return _interpolate_positions(elapsed_s, vertex_indices, vertices_m)


def remove_noise(fixes: Floats, noise_m: float, is_break: Array) -> Floats:
    """Return each fix's position on a polyline of constant-velocity segments (time-synchronized Douglas-Peucker).

    `is_break` marks the steps between fixes whose two ends must be vertices.
    """
    elapsed_s = _compute_elapsed_s(fixes)
    # Vertices are selected on a moving average, or the largest outliers would be selected first.
    padded = np.pad(np.column_stack([elapsed_s, fixes[:, 1:]]), ((_AVERAGING_RADIUS,), (0,)), mode="edge")
    averaged = np.lib.stride_tricks.sliding_window_view(padded, 2 * _AVERAGING_RADIUS + 1, axis=0).mean(axis=2)
    is_vertex = np.append(True, is_break) | np.append(is_break, True)
    is_vertex[::_MAX_SEGMENT_FIXES] = True
    while True:
        vertex_indices = np.flatnonzero(is_vertex)
        chords_m = _interpolate_positions(averaged[:, 0], vertex_indices, averaged[vertex_indices, 1:])
        errors_m = np.hypot(*(averaged[:, 1:] - chords_m).T)
        is_worst = errors_m == np.maximum.reduceat(errors_m, vertex_indices)[is_vertex.cumsum() - 1]
        if not (is_new_vertex := is_worst & ~is_vertex & (errors_m > TOLERANCE_DEVIATIONS * noise_m)).any():
            return _fit_polyline(elapsed_s, fixes[:, 1:], vertex_indices)
        is_vertex |= is_new_vertex
