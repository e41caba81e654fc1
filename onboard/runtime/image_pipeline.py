"""Passes each image frame from the camera or recording to the agent, or records why it was skipped."""

import math
from collections import deque
from enum import StrEnum

from adrost_base.arrays import Array
from adrost_base.clock import Clock
from onboard.camera.image_frame import ImageFrame
from onboard.camera.live import LiveCamera
from onboard.camera.watched_directory import WatchedDirectory
from onboard.observation import Observation, process_image
from onboard.runtime.catch_up import CatchUp
from onboard.runtime.cpu_governor import CpuGovernor
from onboard.runtime.dive_controller import DiveController
from onboard.runtime.sensors import Sensors
from onboard.words.extractor import WordExtractor

_MAX_DELAY_S = 2.0  # real seconds after which an image frame is skipped
_MAX_SLICE_S = 0.02  # real seconds


class SkipReason(StrEnum):
    """Each value is stored as the frame record's error message."""

    CPU_BUDGET = "skipped: too little CPU"
    WITHIN_PERIOD = "skipped: within period_s of the last frame"


class ImagePipeline:
    def __init__(
        self,
        sensors: Sensors,
        dive_controller: DiveController,
        cpu_governor: CpuGovernor,
        extractor: WordExtractor,
        mask: Array | None,
        clock: Clock,
    ) -> None:
        self._sensors, self._dive_controller, self._cpu_governor = sensors, dive_controller, cpu_governor
        self._extractor, self._mask, self._clock = extractor, mask, clock
        recording = sensors.recording
        self._replay = recording.iter_replay(skip_count=dive_controller.agent.frame_count) if recording else iter(())
        self._next_replay_item = next(self._replay, None)
        self._replay_started_at_s = clock.get_monotonic_s()
        self._live_queue: deque[tuple[float, ImageFrame]] = deque()  # with the monotonic time of arrival
        camera, agent = sensors.camera, dive_controller.agent
        self._catch_up = CatchUp(camera, agent, clock) if isinstance(camera, WatchedDirectory) else None
        self._last_processed_time_s = -math.inf
        self._newest_image_frame: ImageFrame | None = None

    @property
    def is_recording_finished(self) -> bool:
        return not self._sensors.camera and not self._next_replay_item

    def process_newest_image(self) -> Observation | None:
        """Processes the newest image frame without recording it. Returns None before the first."""
        image_frame = self._newest_image_frame
        return process_image(image_frame, self._extractor, self._mask) if image_frame else None

    def run_slice(self, has_cpu_credit: bool) -> bool:
        """Processes at most one image frame, and records overdue ones as skipped. Returns whether any was recorded."""
        agent = self._dive_controller.agent
        previous_frame_count = agent.frame_count
        if self._sensors.camera:
            self._run_live_slice(self._sensors.camera, has_cpu_credit)
        elif has_cpu_credit and not agent.dive.is_ended:
            self._run_replay_slice()
        return agent.frame_count > previous_frame_count

    def _record_frame(self, image_frame: ImageFrame, skip_reason: str | None) -> None:
        agent, camera = self._dive_controller.agent, self._sensors.camera
        if skip_reason or agent.dive.is_paused:
            observation = Observation(error_message=str(skip_reason or ""))
        else:
            observation = process_image(image_frame, self._extractor, self._mask)
        if skip_reason is SkipReason.CPU_BUDGET:
            self._cpu_governor.record_skipped_frame()
        if not (observation.is_unreadable and camera and camera.schedule_retry(image_frame)):
            agent.add_observation(image_frame, observation)

    def _run_replay_slice(self) -> None:
        now_s, speed = self._clock.get_monotonic_s(), self._clock.speed
        while self._next_replay_item:
            due_s, image_frame = self._next_replay_item
            if (delay_s := now_s - self._replay_started_at_s - due_s) < 0:
                return
            self._newest_image_frame = image_frame = self._sensors.attach_fix(image_frame)
            self._dive_controller.update_bottom_lock(image_frame.fix, image_frame.time_s)
            skip_reason: str | None = None
            if waiting_for := self._dive_controller.waiting_for:
                skip_reason = f"skipped: waiting for {waiting_for}"
            elif delay_s > _MAX_DELAY_S * speed:
                skip_reason = SkipReason.CPU_BUDGET
            self._record_frame(image_frame, skip_reason)
            self._next_replay_item = next(self._replay, None)
            # A skipped video frame is still decoded, and the link must be served between image frames.
            if not skip_reason or self._clock.get_monotonic_s() - now_s > _MAX_SLICE_S * speed:
                return

    def _receive_live_frames(self, camera: LiveCamera) -> None:
        """Queues the camera's new image frames if they count."""
        controller, catch_up, queue = self._dive_controller, self._catch_up, self._live_queue
        is_accepting = not controller.waiting_for or (catch_up is not None and catch_up.is_active)
        for image_frame in camera.drain_image_frames():
            self._newest_image_frame = image_frame
            if is_accepting:
                queue.append((self._clock.get_monotonic_s(), image_frame))
        if catch_up:
            fix = self._sensors.get_current_fix() if catch_up.is_waiting_for_navigation else None
            catch_up.update_state(controller.agent, not controller.waiting_for, fix, is_queue_empty=not queue)
        elif not is_accepting:
            queue.clear()

    def _run_live_slice(self, camera: LiveCamera, has_cpu_credit: bool) -> None:
        self._receive_live_frames(camera)
        queue, catch_up = self._live_queue, self._catch_up
        if catch_up and catch_up.is_waiting_for_navigation:
            return
        max_delay_s = math.inf if catch_up and catch_up.is_active else _MAX_DELAY_S * self._clock.speed
        while queue:
            received_at_s, image_frame = queue[0]
            time_s, is_overdue = image_frame.time_s, self._clock.get_monotonic_s() - received_at_s > max_delay_s
            skip_reason: str | None
            if waiting_for := self._dive_controller.waiting_for:
                skip_reason = f"skipped: waiting for {waiting_for}"
            elif camera.keeps_old_frames and 0 <= time_s - self._last_processed_time_s < 0.9 * camera.period_s:
                skip_reason = SkipReason.WITHIN_PERIOD
            elif len(queue) > 1 and (is_overdue or not camera.keeps_old_frames):
                skip_reason = SkipReason.CPU_BUDGET
            elif has_cpu_credit or self._cpu_governor.is_decoding_over_budget:
                skip_reason, self._last_processed_time_s = None, time_s
            else:
                return
            queue.popleft()
            image_frame = self._sensors.attach_fix(image_frame)
            self._record_frame(catch_up.interpolate_fix(image_frame) if catch_up else image_frame, skip_reason)
            if not skip_reason:
                return
