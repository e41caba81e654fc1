"""The real agents, station and drivers, on a virtual clock and an emulated acoustic channel."""

from pathlib import Path

import numpy as np

from adrost.config.fleet import KEY_BYTES, STATION, Fleet
from adrost.factory import nodes
from adrost.factory.station import create_station
from adrost.simulation.station_endpoint import SynchronousEndpoint
from adrost.simulation.virtual_port import VirtualPort
from modem.emulators.acoustic_channel import AcousticChannel
from modem.emulators.event_scheduler import EventScheduler
from modem.emulators.registry import create_emulator
from modem.protocol.endpoint import Endpoint
from onboard.agent import REFINED_TOKENS, Agent
from onboard.camera.image_frame import ImageFrame
from onboard.observation import Observation
from onboard.storage.store import VehicleStore
from onboard.words.extractor import WordExtractor
from topside.log import MissionLog
from topside.station import Station

_PUBLISH_LEAD_S = 0.01  # a vehicle publishes its telemetry this long before its slot
_PROPAGATION_DELAY_S = 0.7
_SLICES_PER_CYCLE = 8  # work slices for each cycle of the link, besides one for each image frame


class VirtualFleet:
    def __init__(
        self,
        fleet: Fleet,
        extractor: WordExtractor,
        loss: float,
        seed: int,
        state_directory: Path | None = None,
        epoch_s: float = 0,
        token_budget: int = REFINED_TOKENS,
    ) -> None:
        """Nodes keep their state in `state_directory`, or in memory if it is None. Each must be started explicitly."""
        self.fleet, self._seed, self._state_directory = fleet, seed, state_directory
        self.token_budget = token_budget  # of each work slice
        self.cycle_s = fleet.get_slot(STATION).cycle_s
        self._epoch_s = epoch_s - epoch_s % self.cycle_s
        self._rng = np.random.default_rng(seed)
        self.link_config = nodes.create_link_config(fleet, extractor, self._rng.bytes(KEY_BYTES))
        self.starting_model = nodes.load_starting_model(fleet, extractor)
        self.scheduler = EventScheduler()
        delay_s = _PROPAGATION_DELAY_S if fleet.modem.profile.packet_s else 0.0
        self.channel = AcousticChannel(self.scheduler, loss, seed, delay_s)
        self.emulators = {name: create_emulator(fleet.modem, self.channel, name) for name in (STATION, *fleet.vehicles)}
        self.ports: dict[str, VirtualPort] = {}
        self.agents: dict[str, Agent] = {}
        self.station: Station
        self.station_endpoint: SynchronousEndpoint

    @property
    def wall_s(self) -> float:
        return self._epoch_s + self.scheduler.now_s

    def get_state_path(self, name: str) -> Path | None:
        return self._state_directory and self.fleet.get_state_path(self._state_directory, name)

    def start_station(self, mission_log: MissionLog | None = None) -> None:
        mission_log = mission_log or MissionLog(self.get_state_path(STATION))
        rng = self._rng.spawn(1)[0]
        self.station = create_station(
            self.fleet, self.link_config, mission_log, rng, self._seed, self.starting_model, is_armed=True
        )
        self.station_endpoint = SynchronousEndpoint(self.station)
        self._open_port(STATION, self.station_endpoint)

    def start_vehicle(self, name: str, store: VehicleStore | None = None) -> None:
        setup = nodes.create_agent_setup(self.fleet, name, self.link_config, self._seed, self.starting_model)
        agent = Agent(setup, store or VehicleStore(self.get_state_path(name)), self._rng.spawn(1)[0])
        agent.transmit_permission.arm(persistent=False)
        self.agents[name] = agent
        port = self._open_port(name, agent.link)

        def prepare_slot() -> None:
            if port.is_open:
                self.refine_between_frames(name)
                agent.publish_telemetry()
                self.scheduler.call_later(self.cycle_s, prepare_slot)

        slot = self.fleet.get_slot(name)
        first_delay_s = (slot.index * slot.slot_s - _PUBLISH_LEAD_S - self.wall_s) % self.cycle_s
        self.scheduler.call_later(first_delay_s, prepare_slot)

    def stop_node(self, name: str) -> None:
        """Simulate a power failure: the node stops without saving its state."""
        self.ports.pop(name).is_open = False

    def _open_port(self, name: str, endpoint: Endpoint) -> VirtualPort:
        transceiver = nodes.create_transceiver(self.fleet, name, endpoint)
        self.ports[name] = VirtualPort(transceiver, self.emulators[name], self._epoch_s)
        return self.ports[name]

    def feed_observation(self, name: str, image_frame: ImageFrame, observation: Observation) -> None:
        """Add one image frame to a vehicle's model, and run the refinement that follows it."""
        agent = self.agents[name]
        agent.add_observation(image_frame, observation)
        agent.run_work_slice(self.token_budget)

    def refine_between_frames(self, name: str) -> None:
        """Apply what the vehicle's link has received, and run the refinement that it causes."""
        agent = self.agents[name]
        agent.process_link_input()
        for _ in range(_SLICES_PER_CYCLE):
            if agent.is_converged or not agent.run_work_slice(self.token_budget):
                break

    def run_for(self, duration_s: float) -> None:
        self.scheduler.run_until(self.scheduler.now_s + duration_s)

    def close(self) -> None:
        for agent in self.agents.values():
            agent.store.close()
        self.station.state.log.close()
