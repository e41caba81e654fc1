import numpy as np
import pytest

from topside.cover import TopicTotals, compute_cover, compute_frame_lengths_m
from topside.palette import COLOURS, assign_topic_colours


def compute_totals(topics, east_m, times_s=None):
    times_s = np.arange(len(topics)) if times_s is None else times_s
    return TopicTotals.from_frames(
        np.array(topics), compute_frame_lengths_m(np.column_stack([times_s, east_m, np.multiply(east_m, 0.0)]))
    )


def test_hovering_and_unusable_frames_add_no_cover():
    east_m = [*range(100), *[99] * 900, *range(100, 250)]
    fractions = compute_cover([compute_totals([0] * 1000 + [1] * 100 + [-1] * 50, east_m)])
    assert fractions == pytest.approx({0: 0.5, 1: 0.5}, abs=0.005)


def test_navigation_slower_than_the_camera_gives_the_same_cover():
    topics = ([0] * 9 + [1]) * 100
    assert compute_cover([compute_totals(topics, (np.arange(1000) + 1) // 10 * 10)])[1] == pytest.approx(0.1, abs=0.005)


def test_frame_gaps_and_position_jumps_add_no_length():
    east_m = np.array([*range(50), *range(1000, 1050)], float)
    east_m[20] = 700
    totals = compute_totals([0] * 50 + [1] * 50, east_m, [*range(50), *range(2000, 2050)])
    assert totals.lengths_m == pytest.approx({0: 47, 1: 49})


def test_dives_with_no_positions_count_by_frame():
    untracked = compute_totals([0] * 30 + [1] * 10, [np.nan] * 40)
    assert compute_cover([untracked]) == {0: 0.75, 1: 0.25}
    assert compute_cover([untracked, compute_totals([2] * 40, np.arange(40) * 3)])[2] == pytest.approx(0.5)
    assert compute_cover([compute_totals([-1], [0])]) == {}


def test_a_topic_keeps_its_colour_and_shares_it_with_no_other():
    first = assign_topic_colours([0, 1, 2])
    later = assign_topic_colours([2, *range(18, 17 + len(COLOURS))], first)
    assert later[2] == first[2]
    assert len(set(later.values())) == len(COLOURS)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("noise_m", [0.1, 0.5, 2])
def test_position_noise_while_hovering_adds_little_cover(noise_m, seed):
    east_m = np.concatenate([np.arange(0, 400, 2), np.linspace(400, 404, 300), np.arange(406, 806, 2)])
    points = np.column_stack([2 * np.arange(700), east_m, np.zeros(700)])
    points[:, 1:] += np.random.default_rng(seed).normal(0, noise_m, (700, 2))
    lengths_m = compute_frame_lengths_m(points)
    assert lengths_m.sum() == pytest.approx(804, rel=0.05)
    assert lengths_m[200:500].sum() / lengths_m.sum() < 0.04


@pytest.mark.parametrize("is_frozen", [True, False])
def test_frames_after_navigation_freezes_or_stops_get_the_mean_length(is_frozen):
    east_m = 5 * np.arange(100) + np.random.default_rng(0).normal(0, 0.5, 100)
    east_m[50:] = east_m[49] if is_frozen else np.nan
    fractions = compute_cover([compute_totals([0] * 50 + [1] * 50, east_m, 5 * np.arange(100))])
    assert fractions[1] == pytest.approx(0.5, abs=0.02)
