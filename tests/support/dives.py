"""Real agents and a real station on an emulated acoustic channel, fed with synthetic observations."""

from functools import cache

import numpy as np

from adrost.config.fleet import STATION, parse_fleet
from adrost.simulation.seabed import TERRAINS, make_lawnmower_track, render_terrain
from adrost.simulation.virtual_fleet import VirtualFleet
from onboard.camera.image_frame import ImageFrame
from onboard.navigation.fix import Fix
from onboard.observation import process_image
from onboard.words.extractor import WordExtractor
from onboard.words.settings import WordSettings

EXTRACTOR = WordExtractor(WordSettings())
_VARIANT_COUNT = 24
_IMAGE_PERIOD_S = 4


@cache
def make_observation(terrain, variant):
    """Return the observation of a synthetic image of `terrain`. `variant` seeds the image."""
    image = render_terrain(terrain, np.random.default_rng([TERRAINS.index(terrain), variant]))
    return process_image(ImageFrame("", 0, lambda _: image), EXTRACTOR)


class SyntheticFleet(VirtualFleet):
    def __init__(
        self, modem="micromodem-1", vehicles="ab", loss=0.0, seed=0, state_directory=None, autostart=True, **settings
    ):
        fleet = parse_fleet({"modem": {"kind": modem}, **settings}).with_vehicles(list(vehicles))
        super().__init__(fleet, EXTRACTOR, loss, seed, state_directory)
        self.rng = np.random.default_rng(seed)
        for name in (STATION, *vehicles) if autostart else ():
            self.start_node(name)

    def start_node(self, name):
        self.start_station() if name == STATION else self.start_vehicle(name)

    def restart_node(self, name, keep_state):
        self.stop_node(name)
        (self.station.state.log if name == STATION else self.agents[name].store).close()
        for path in () if keep_state else self.get_state_path(name).parent.glob(f"*.{name}.sqlite*"):
            path.unlink()
        self.start_node(name)

    def survey_terrains(self, frame_count, **terrains):
        """Feed `frame_count` image frames to each vehicle named in `terrains`, while the link runs."""
        for _ in range(frame_count):
            for name, terrain in terrains.items():
                east_m, north_m = make_lawnmower_track(0, self.agents[name].frame_count + 1)[-1].tolist()
                fix = Fix(east_m=east_m, north_m=north_m, depth_m=30.0)
                observation = make_observation(terrain, int(self.rng.integers(_VARIANT_COUNT)))
                self.feed_observation(name, ImageFrame("synthetic", self.wall_s, None, fix), observation)
            self.run_for(_IMAGE_PERIOD_S)

    def get_dive_telemetry(self, name):
        """Return what the station has received of the vehicle's current dive."""
        return self.station.state.dives[self.fleet.get_node_id(name), self.agents[name].dive.dive_id]

    def get_own_counts(self, name):
        topics = self.agents[name].dive_model.snapshot_topics()
        return {local_id: counts for local_id, (header, counts) in topics.items() if header.token_count}

    def get_frame_topics(self, name):
        """Return each image frame's fleet topic id, according to the vehicle."""
        agent = self.agents[name]
        agent.save_state()
        return [agent.dive.get_fleet_topic_id(record.topic) for record in agent.store.read_records(agent.dive.dive_id)]
