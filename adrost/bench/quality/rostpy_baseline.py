"""Label quality of WHOI's ROST with every vehicle's frames pooled on one computer, and no link."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from adrost.bench.missions import LabelledMission
from adrost.bench.observation_cache import ObservationCache
from adrost.bench.rostpy_fit import fit_rostpy
from adrost.config.fleet import parse_fleet
from adrost.results.score import Score, score_labels
from modem.protocol.telemetry import UNUSABLE
from onboard.observation import Observation
from onboard.words.frame_words import FrameWords
from onboard.words.settings import WordSettings

# The topic count and beta of each of the five settings.
_ORB_SETTINGS = ((7, 10.0), (8, 0.5))
_ORB_AND_COLOUR_SETTINGS = ((8, 10.0), (8, 0.5), (12, 1.0))
_ALPHA = 0.1
_SWEEP_COUNT = 60
_HUE_WORD_COUNT, _INTENSITY_WORD_COUNT = 180, 256
_THUMBNAIL_SIDE_PX = 16
_NO_WORDS = FrameWords(np.zeros(0, np.int64), np.zeros((0, 2)))


@dataclass(frozen=True)
class _Corpus:
    frames: dict[str, list[FrameWords]]  # by vehicle name
    vocabulary_size: int


def _add_colour_words(observation: Observation, first_word_id: int) -> FrameWords:
    """Append a hue word and an intensity word for each pixel of a thumbnail, as ROST does."""
    words = observation.words or _NO_WORDS
    if not observation.preview_jpeg:
        return words
    image = cv2.imdecode(np.frombuffer(observation.preview_jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert image is not None
    thumbnail = cv2.resize(image, (_THUMBNAIL_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
    hue, intensity, _ = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2HLS).reshape(-1, 3).T.astype(np.int64)
    xy = (np.indices(thumbnail.shape[:2]).reshape(2, -1)[::-1].T + 0.5) / _THUMBNAIL_SIDE_PX
    hue_ids, intensity_ids = first_word_id + hue % _HUE_WORD_COUNT, first_word_id + _HUE_WORD_COUNT + intensity
    return FrameWords(np.concatenate([words.ids, hue_ids, intensity_ids]), np.concatenate([words.xy, xy, xy]))


def _build_corpus(
    mission: LabelledMission, cache: ObservationCache, settings: WordSettings, with_colour_words: bool = False
) -> _Corpus:
    cache.add_mission(settings, mission)
    vocabulary_size = cache.get_extractor(settings).vocabulary_size
    frames = {}
    for vehicle_name, image_frames in mission.image_frames.items():
        observations = [cache.get_observation(settings, image_frame) for image_frame in image_frames]
        frames[vehicle_name] = [
            _add_colour_words(observation, vocabulary_size) if with_colour_words else observation.words or _NO_WORDS
            for observation in observations
        ]
    return _Corpus(frames, vocabulary_size + with_colour_words * (_HUE_WORD_COUNT + _INTENSITY_WORD_COUNT))


def _score_fit(mission: LabelledMission, corpus: _Corpus, topic_count: int, beta: float) -> Score:
    """A frame's topic is the most common one among its tokens."""
    pooled_frames: list[FrameWords] = []
    offsets = {}
    for vehicle_name, frames in corpus.frames.items():
        offsets[vehicle_name] = len(pooled_frames)
        pooled_frames += [*frames, _NO_WORDS]
    fit = fit_rostpy(pooled_frames, corpus.vocabulary_size, topic_count, _ALPHA, beta, _SWEEP_COUNT)
    topics = [int(np.bincount(tokens).argmax()) if len(tokens) else UNUSABLE for tokens in fit.token_topics]
    labelled_frames = mission.list_labelled_frames()
    return score_labels(
        [label for _, _, label in labelled_frames],
        [topics[offsets[vehicle_name] + frame_index] for vehicle_name, frame_index, _ in labelled_frames],
        vehicles=[vehicle_name for vehicle_name, _, _ in labelled_frames],
    )


def _score_fits(mission: LabelledMission, fits: list[tuple[_Corpus, int, float]]) -> list[Score]:
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return list(pool.map(lambda fit: _score_fit(mission, *fit), fits))


def score_on_rost_words(mission: LabelledMission, cache: ObservationCache) -> list[Score]:
    """Return a score for each setting. The ORB words are the paper preset's: 500 features and 6,500 centres."""
    orb_settings = parse_fleet({"preset": "paper"}).words
    orb_corpus = _build_corpus(mission, cache, orb_settings)
    colour_corpus = _build_corpus(mission, cache, orb_settings, with_colour_words=True)
    fits = [(orb_corpus, *setting) for setting in _ORB_SETTINGS]
    return _score_fits(mission, fits + [(colour_corpus, *setting) for setting in _ORB_AND_COLOUR_SETTINGS])


def score_on_adrost_words(mission: LabelledMission, cache: ObservationCache, settings: WordSettings) -> list[Score]:
    """Return a score for the topic count and beta of each setting."""
    corpus = _build_corpus(mission, cache, settings)
    return _score_fits(mission, [(corpus, *setting) for setting in (*_ORB_SETTINGS, *_ORB_AND_COLOUR_SETTINGS)])
