import numpy as np
import pytest
from sklearn import metrics

from adrost.results import measures


@pytest.mark.parametrize("seed", range(4))
def test_nmi_and_ami_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=300)
    topics = np.where(rng.random(300) < seed / 3, labels, rng.integers(9, size=300))
    table = measures.build_contingency_table(labels, topics)
    assert measures.compute_nmi(table) == pytest.approx(metrics.normalized_mutual_info_score(labels, topics))
    assert measures.compute_ami(table) == pytest.approx(metrics.adjusted_mutual_info_score(labels, topics))


def test_divergence_is_equation_7():
    first = {0: np.array([1.0, 0.0]), 1: np.array([0.5, 0.5]), 2: np.array([0.0, 1.0])}
    assert measures.compute_divergence([first, {0: np.array([0.5, 0.5]), 1: np.array([0.25, 0.75])}]) == 0.625


def compute_transfer(*groups):
    """Each group is (vehicle, label, topic, frame_count)."""
    frames = [(label, topic, vehicle) for vehicle, label, topic, frame_count in groups for _ in range(frame_count)]
    return measures.compute_name_transfer(*zip(*frames, strict=True))


def test_name_transfer_pools_each_class_over_vehicles_and_averages_the_classes():
    transfer = compute_transfer(
        ("a", "sand", 0, 30),
        ("a", "mud", 1, 10),
        ("b", "sand", 0, 6),
        ("b", "sand", 1, 4),  # missed: `a` names topic 1 mud
        ("b", "mud", 1, 8),
        ("b", "mud", 2, 2),  # missed: `a` has no topic 2
    )
    assert transfer == pytest.approx((36 / 40 + 18 / 20) / 2)
    # With unequal classes the mean of the recalls, (1 + 0) / 2, differs from the accuracy, 0.9.
    assert compute_transfer(("a", "sand", 0, 90), ("a", "mud", 0, 10), ("b", "sand", 0, 90), ("b", "mud", 0, 10)) == 0.5


def test_name_transfer_is_0_when_topics_follow_vehicles_and_1_when_they_subdivide_classes():
    assert compute_transfer(("a", "sand", 0, 10), ("b", "sand", 1, 10)) == 0
    assert compute_transfer(*((vehicle, "sand", topic, 5) for vehicle in "ab" for topic in (0, 1))) == 1


def test_name_transfer_counts_a_frame_only_if_its_class_has_10_frames_on_the_other_vehicles():
    # Only b's 9 frames count, and 6 of them are in the topic that `a` names.
    assert compute_transfer(("a", "sand", 0, 10), ("b", "sand", 0, 6), ("b", "sand", 1, 3)) == pytest.approx(6 / 9)
    assert compute_transfer(("a", "sand", 0, 9), ("b", "sand", 0, 9)) is None
    assert compute_transfer(*((vehicle, "sand", 0, 5) for vehicle in "abc")) == 1
    assert compute_transfer(("a", "sand", 0, 50)) is None


def test_name_transfer_gives_negative_topics_no_name():
    assert compute_transfer(("a", "sand", 0, 5), ("a", "sand", -1, 5), ("b", "sand", 0, 5), ("b", "sand", -1, 5)) == 0.5


def test_a_tie_names_a_topic_after_the_label_that_sorts_first():
    groups = [("a", "sand", 0, 10), ("a", "mud", 0, 10), ("b", "mud", 0, 1)]
    assert compute_transfer(*groups) == compute_transfer(*reversed(groups)) == 1


def test_calibration_error_weights_each_bin_by_its_frames():
    frames = [
        ("sand", 0, 1.0),  # [0.9, 1]: 2 of 3 correct, mean probability 0.95
        ("sand", 0, 0.95),
        ("mud", 0, 0.9),
        ("mud", 1, 0.6),  # [0.6, 0.7): 2 of 2 correct, mean probability 0.62
        ("mud", 1, 0.64),
        ("mud", -1, 0.2),  # [0.2, 0.3): 0 of 1 correct, since a negative topic has no name
        *[("mud", 0, None)] * 5,  # ignored, also when topic 0 is named
    ]
    expected = (3 * (0.95 - 2 / 3) + 2 * (1 - 0.62) + 1 * 0.2) / 6
    assert measures.compute_calibration_error(*zip(*frames, strict=True)) == pytest.approx(expected)


def test_calibration_error_is_0_for_exact_probabilities_and_none_without_any():
    labels, topics = ["sand", "sand", "sand", "mud"], [0] * 4
    assert measures.compute_calibration_error(labels, topics, [0.75] * 4) == 0
    assert measures.compute_calibration_error(labels, topics, [None] * 4) is None
