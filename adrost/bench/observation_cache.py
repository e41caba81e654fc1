"""Extracts each image's words once, however many trials use them."""

from functools import partial

from adrost.bench.missions import LabelledMission
from onboard.camera.image_frame import ImageFrame
from onboard.observation import Observation, process_ahead, process_image
from onboard.words.extractor import WordExtractor
from onboard.words.settings import WordSettings


class ObservationCache:
    def __init__(self) -> None:
        self._extractors: dict[WordSettings, WordExtractor] = {}
        self._observations: dict[tuple[WordSettings, str], Observation] = {}

    def get_extractor(self, settings: WordSettings) -> WordExtractor:
        if settings not in self._extractors:
            self._extractors[settings] = WordExtractor(settings)
        return self._extractors[settings]

    def add_mission(self, settings: WordSettings, mission: LabelledMission) -> None:
        """Process, on every core, the images of `mission` that are not cached for `settings`."""
        missing_frames = {
            image_frame.file: image_frame
            for image_frames in mission.image_frames.values()
            for image_frame in image_frames
            if (settings, image_frame.file) not in self._observations
        }
        process = partial(process_image, extractor=self.get_extractor(settings))
        for image_frame, observation in process_ahead(missing_frames.values(), process):
            self._observations[settings, image_frame.file] = observation

    def get_observation(self, settings: WordSettings, image_frame: ImageFrame) -> Observation:
        return self._observations[settings, image_frame.file]
