import sys

import numpy as np
import pytest

from adrost.bench.peer_process import ROSTPY, PeerEnvironment, PeerUnavailableError, call_peer
from adrost.bench.rostpy_fit import fit_rostpy
from onboard.words.frame_words import FrameWords


@pytest.fixture
def rostpy_environment():
    try:
        ROSTPY.create()
    except PeerUnavailableError as error:
        pytest.skip(str(error))
    return ROSTPY


def test_rostpy_returns_topics_in_token_order(rostpy_environment):
    rng = np.random.default_rng(0)
    frames = []
    for _ in range(40):
        xy = rng.random((200, 2))
        frames.append(FrameWords(rng.integers(10, size=200) + 10 * (xy[:, 0] >= 0.5), xy))  # one topic on each side
    frames.insert(20, FrameWords(np.zeros(0, np.int64), np.zeros((0, 2))))
    fit = fit_rostpy(frames, vocabulary_size=20, topic_count=2, alpha=0.1, beta=0.1, sweep_count=200)
    assert [len(topics) for topics in fit.token_topics] == [len(words.ids) for words in frames]
    is_right_side = np.concatenate([words.ids for words in frames]) >= 10
    assert abs(np.corrcoef(np.concatenate(fit.token_topics), is_right_side)[0, 1]) > 0.9
    assert len(fit.sweep_cpu_s) == 200 and fit.sweep_cpu_s.sum() > 0


def test_exception_in_the_child_is_reported(rostpy_environment):
    with pytest.raises(RuntimeError, match=r"missing .* 'sweep_count'"):
        call_peer(rostpy_environment, "rostpy_peer", "fit_model")


def test_unavailable_peer_names_the_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(PeerUnavailableError, match="wheels for vax only"):
        PeerEnvironment("peer", ("numpy",), machine="vax").create()
    environment = PeerEnvironment("peer", ("numpy",), python_version=sys.executable)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    for _ in range(2):  # a failed installation is not cached
        with pytest.raises(PeerUnavailableError, match="could not install peer"):
            environment.create()
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(PeerUnavailableError, match="`bench` extra"):
        environment.create()
