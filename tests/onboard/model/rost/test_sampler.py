import itertools

import numpy as np
import pytest
from scipy.special import gammaln

from adrost.results.measures import build_contingency_table, compute_nmi
from onboard.model.rost.regroup import Regrouper
from onboard.model.rost.sampler import Rost
from onboard.model.settings import ModelSettings
from onboard.words.frame_words import FrameWords


def build_model(documents, vocabulary_size, seed=0, initial_topics=None, **settings):
    rng = np.random.default_rng(seed)
    settings = ModelSettings(**{"discover": False, "active_frames": 256, **settings})
    model = Rost(settings, vocabulary_size, max(map(len, documents)), rng)
    for index, ids in enumerate(documents):
        topics = None if initial_topics is None else initial_topics[index]
        model.add_frame(FrameWords(np.array(ids), rng.random((len(ids), 2))), True, topics)
    return model


def enumerate_lda_posterior(documents, vocabulary_size, topic_count, alpha, beta):
    document_indices = [index for index, ids in enumerate(documents) for _ in ids]
    log_weights = []
    for assignment in itertools.product(range(topic_count), repeat=len(document_indices)):
        by_document, by_word = np.zeros((len(documents), topic_count)), np.zeros((vocabulary_size, topic_count))
        np.add.at(by_document, (document_indices, list(assignment)), 1)
        np.add.at(by_word, (np.concatenate(documents), list(assignment)), 1)
        log_weights.append(
            gammaln(by_document + alpha).sum()
            + gammaln(by_word + beta).sum()
            - gammaln(by_word.sum(0) + vocabulary_size * beta).sum()
        )
    weights = np.exp(log_weights)
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("documents", "topic_count"),
    [([[0, 0, 1], [1, 2, 2]], 2), ([[0, 1], [0, 2]], 3), ([[0, 1]], 11)],  # 11 topics span two vectors
)
def test_sampler_matches_the_enumerated_posterior(documents, topic_count):
    model = build_model(documents, 3, topics=topic_count, alpha=0.4, beta=0.3, cells=1, neighbour_weight=0)
    rows, sweep_count = model.get_active_rows(), 80_000
    samples = np.empty((sweep_count, sum(map(len, documents))), np.int64)
    for sweep in range(sweep_count):
        model.refine_rows(rows, batch_tokens=1)
        samples[sweep] = model.corpus.topics[: len(rows)].ravel()
    expected = enumerate_lda_posterior(documents, 3, topic_count, 0.4, 0.3)
    observed = (
        np.bincount(np.ravel_multi_index(samples.T, (topic_count,) * samples.shape[1]), minlength=len(expected))
        / sweep_count
    )
    assert np.abs(observed - expected).sum() / 2 < 0.025
    assert (
        np.abs(observed - enumerate_lda_posterior(documents, 3, topic_count, 1.6, 0.3)).sum() / 2 > 0.05
    )  # a wrong alpha would fail


@pytest.mark.parametrize("neighbour_weight", [0, 0.5])
def test_planted_topics_are_recovered(neighbour_weight):
    rng = np.random.default_rng(1)
    phi = rng.dirichlet(np.full(200, 0.1), 4)
    planted = np.repeat(rng.permutation(12) % 4, 10)
    model = build_model(
        [rng.choice(200, 120, p=phi[k]) for k in planted],
        200,
        topics=4,
        beta=0.5,
        neighbour_weight=neighbour_weight,
    )
    for _ in range(150):
        model.refine_rows(model.get_active_rows())
    assert (
        compute_nmi(
            build_contingency_table(planted, model.count_tokens_by_topic(model.get_active_rows()).argmax(axis=1))
        )
        > 0.97
    )
    assert (np.abs(model.compute_phi()[:4, None] - phi).sum(axis=2).min(axis=0) < 0.25).all()


@pytest.mark.parametrize("has_peer_counts", [False, True])
def test_regrouping_merges_duplicate_topics_and_splits_a_mixed_one_unless_they_have_peer_counts(has_peer_counts):
    rng = np.random.default_rng(1)
    phi, planted = rng.dirichlet(np.full(200, 0.1), 3), np.repeat([0, 0, 1, 2], 40)
    local_optimum = np.repeat([0, 1, 2, 2], 40)
    documents = [rng.choice(200, 120, p=phi[k]) for k in planted]
    model = build_model(documents, 200, initial_topics=local_optimum, topics=3, beta=0.5)
    model.peer_counts[0, 1] = has_peer_counts
    Regrouper(model).regroup_if_due(10**9)
    labels = model.count_tokens_by_topic(model.get_active_rows()).argmax(axis=1)
    assert compute_nmi(build_contingency_table(local_optimum if has_peer_counts else planted, labels)) > 0.99
    expected_counts = np.zeros_like(model.tables.own_counts)
    np.add.at(expected_counts, (model.corpus.words[:160].ravel(), model.corpus.topics[:160].ravel()), 1)
    assert (model.tables.own_counts == expected_counts).all()
    Regrouper(model).regroup_if_due(10**9)
    assert (model.count_tokens_by_topic(model.get_active_rows()).argmax(axis=1) == labels).all()


def test_counts_stay_consistent_while_frames_retire():
    rng = np.random.default_rng(2)
    documents = rng.integers(50, size=(40, 30))
    model = build_model(documents, 50, topics=20, active_frames=16)
    model.refine_rows(model.sample_rows(20_000))
    active_counts = np.zeros_like(model.tables.own_counts)
    np.add.at(active_counts, (model.corpus.words.ravel(), model.corpus.topics.ravel()), 1)
    assert (model.tables.own_counts == active_counts + model.retired_counts).all()
    assert (model.tables.own_counts.sum(axis=1) == np.bincount(documents.ravel())).all()
    assert not model.tables.own_counts[:, 20:].any()


def test_refinement_favours_new_frames_and_revisits_old_ones():
    sample_counts = np.bincount(build_model([[0]] * 200, 2).sample_rows(20_000), minlength=200)
    assert sample_counts[-10:].mean() > 5 * sample_counts[:100].mean()
    assert sample_counts.all()
