import numpy as np
import pytest
from dives import EXTRACTOR, SyntheticFleet, make_observation

from adrost.results.measures import build_contingency_table, compute_nmi
from adrost.simulation.seabed import render_terrain
from onboard.agent import REFINED_TOKENS
from onboard.model.settings import ModelSettings
from onboard.model.terrain.learner import TerrainLearner
from onboard.model.topic_ids import TopicIdMap
from onboard.words.frame_words import FrameWords


def learn_labels(frames, token_budget=REFINED_TOKENS, **settings):
    """Return each frame's last label, and the id map."""
    id_map = TopicIdMap()
    learner = TerrainLearner(ModelSettings(**settings), EXTRACTOR.channel_sizes, 960, np.random.default_rng(0), id_map)
    for frame_index, words in enumerate(frames):
        learner.add_frame(frame_index, words, is_contiguous=True)
        learner.refine_labels(token_budget)
    learner.finalize_labels()
    while learner.refine_labels(token_budget):
        pass
    labels = {label.frame_index: label for label in learner.collect_changed_labels(include_unchanged=True)}
    assert sum(topic.header.token_count for topic in learner.get_own_topics().values()) == sum(
        len(w.ids) for w in frames
    )
    return [labels[frame_index] for frame_index in range(len(frames))], id_map


def render_words(terrains):
    return [make_observation(terrain, index % 24).words for index, terrain in enumerate(terrains)]


def score_nmi(terrains, **options):
    labels, id_map = learn_labels(render_words(terrains), **options)
    return compute_nmi(build_contingency_table(terrains, [id_map.resolve_alias(label.topic) for label in labels]))


@pytest.mark.parametrize(
    "terrains",
    [
        np.random.default_rng(0).choice(["sand", "coral", "mud", "seagrass"], 120).tolist(),
        ["sand", "sand", "coral", "coral"] * 25,
        ["mud"] * 60 + ["sand", "sand", "coral", "coral"] * 15,
        (["sand"] * 25 + ["coral"]) * 5,
        (["sand"] * 70 + ["crabs"] * 5 + ["cobbles"] * 40) * 2,
    ],
    ids=["shuffled", "alternating", "alternating beside a long run", "lone frames", "rare bursts"],
)
def test_terrains_are_separated_however_long_they_last(terrains):
    assert score_nmi(terrains) > 0.97


def test_labels_depend_on_refinement():
    assert score_nmi(["sand"] * 40 + ["coral"] * 40, token_budget=0) == 0


def test_terrains_keep_their_topics_after_all_their_frames_have_retired():
    assert score_nmi(np.repeat(["sand", "coral", "mud"] * 3, 50).tolist(), active_frames=32) > 0.97


def test_a_coarse_resolution_finds_fewer_topics():
    frames = render_words(np.repeat(["sand", "coral", "mud", "seagrass", "crabs"], 20))
    fine, coarse = ({label.topic for label in learn_labels(frames, resolution=value)[0]} for value in (0.03, 0.6))
    assert len(coarse) < len(fine) == 5


def test_appearances_that_alternate_within_long_runs_are_one_terrain():
    rng = np.random.default_rng(1)
    terrains = np.repeat([0, 1, 2] * 3, 40)
    bases = rng.dirichlet(np.ones(160), (3, 1))
    appearances = 0.5 * bases + 0.5 * rng.dirichlet(np.ones(160), (3, 2))
    frames = [
        FrameWords(rng.choice(160, 960, p=appearances[terrain, rng.integers(2)]), rng.random((960, 2)))
        for terrain in terrains
    ]
    assert compute_nmi(build_contingency_table(terrains, [label.topic for label in learn_labels(frames)[0]])) > 0.97


def test_a_frame_on_a_border_has_both_topics():
    rng = np.random.default_rng(0)
    image = np.hstack([render_terrain("sand", rng)[:, :96], render_terrain("cobbles", rng)[:, 96:]])
    frames = [*render_words(["sand"] * 40), EXTRACTOR.extract_words(image), *render_words(["cobbles"] * 40)]
    labels, _ = learn_labels(frames)
    sand, cobbles = labels[20].topic, labels[60].topic
    assert min(labels[40].topic_proportions[sand], labels[40].topic_proportions[cobbles]) > 0.25
    assert min(labels[20].topic_proportions[sand], labels[60].topic_proportions[cobbles]) > 0.95


def test_a_full_model_uses_every_topic_and_does_not_churn():
    frames = render_words(np.repeat(["sand", "coral", "mud", "seagrass", "crabs"] * 4, 20))
    labels, id_map = learn_labels(frames, topics=3)
    assert len({label.topic for label in labels}) == 3
    assert id_map.next_topic_id < 8


def test_a_terrain_learned_from_another_vehicle_labels_a_single_frame():
    fleet = SyntheticFleet()
    fleet.survey_terrains(60, a="crabs", b="sand")
    fleet.survey_terrains(1, b="crabs")
    fleet.survey_terrains(10, b="sand")
    assert fleet.get_frame_topics("b")[60] == fleet.get_frame_topics("a")[0] != fleet.get_frame_topics("b")[0]
