"""Creates the agent of each dive, and recovers from a corrupt store or a full disk."""

import logging
import shutil
import sqlite3
import zlib
from pathlib import Path

import msgspec
import numpy as np

from adrost_base.database import is_corruption_error, quarantine_database
from adrost_base.errors import InputError
from onboard.agent import Agent, AgentSetup
from onboard.storage.command_backup import CommandBackup
from onboard.storage.disk_quota import RESERVE_BYTES
from onboard.storage.store import VehicleStore
from onboard.transmit_permission import TransmitPermission

log = logging.getLogger(__name__)

# Checking a larger store would delay the start; its corruption is detected when it is read.
_MAX_INTEGRITY_CHECK_BYTES = 64_000_000
_CORRUPT_CONTENT_ERRORS = (msgspec.DecodeError, zlib.error, ValueError, KeyError, IndexError, TypeError, sqlite3.Error)


class AgentFactory:
    def __init__(self, store_path: Path, setup: AgentSetup, rng: np.random.Generator) -> None:
        self._store_path, self._setup, self._rng = store_path, setup, rng
        self._command_backup = CommandBackup(store_path)

    def open_agent(self, keep_ended: bool, transmit_permission: TransmitPermission | None = None) -> Agent:
        """Resumes the store's last dive if the store is intact and writable, and otherwise begins a new dive."""
        # A store that is truncated to 0 bytes opens as a new one.
        if self._store_path.exists() and not self._store_path.stat().st_size:
            return self._reopen_with_commands(transmit_permission)
        return self._attach_backup(self._open_agent(keep_ended, transmit_permission))

    def _attach_backup(self, agent: Agent) -> Agent:
        agent.store.on_commit = self._command_backup.write_commands
        self._command_backup.write_commands(agent.dive)
        return agent

    def _open_agent(self, keep_ended: bool, transmit_permission: TransmitPermission | None) -> Agent:
        store_existed = self._store_path.exists()
        try:
            store = VehicleStore(self._store_path)
            if self._store_path.stat().st_size < _MAX_INTEGRITY_CHECK_BYTES:
                store.check_integrity()
            agent = Agent(self._setup, store, self._rng, keep_ended=keep_ended, transmit_permission=transmit_permission)
        except InputError as error:
            if store_existed and is_corruption_error(error):
                return self._quarantine_and_reopen(error.__cause__, transmit_permission)
            if not error.__cause__ or shutil.disk_usage(self._store_path.parent).free > RESERVE_BYTES:
                raise
            log.warning("%s; using a store in memory", error)
            return Agent(self._setup, VehicleStore(None), self._rng, transmit_permission=transmit_permission)
        except _CORRUPT_CONTENT_ERRORS as error:
            if not store_existed:
                raise
            return self._quarantine_and_reopen(error, transmit_permission)
        # If this start's link counters are not on disk, the next start would use them again.
        if store.error_message and agent.dive.start_count > 1:
            resumed_dive, agent = agent.dive, self.create_next_agent(agent)
            agent.inherit_commands(resumed_dive)
        return agent

    def create_next_agent(self, previous_agent: Agent) -> Agent:
        """Begins a new dive in the store of `previous_agent`."""
        store, permission = previous_agent.store, previous_agent.transmit_permission
        return Agent(self._setup, store, self._rng, new_dive=True, transmit_permission=permission)

    def replace_corrupt_store(self, previous_agent: Agent, error: sqlite3.Error) -> Agent:
        """Begins a new dive in a new store, with the commands that `previous_agent` had received."""
        agent = self._quarantine_and_reopen(error, previous_agent.transmit_permission)
        agent.inherit_commands(previous_agent.dive)
        return agent

    def _quarantine_and_reopen(
        self, error: BaseException | None, transmit_permission: TransmitPermission | None
    ) -> Agent:
        reason, quarantine_path = " ".join(str(error).split()), quarantine_database(self._store_path)
        log.warning("the store is damaged (%s); it is kept as %s, and a new dive begins", reason, quarantine_path)
        return self._reopen_with_commands(transmit_permission)

    def _reopen_with_commands(self, transmit_permission: TransmitPermission | None) -> Agent:
        """Begins a new dive with the commands of the dive that the lost store would have resumed."""
        commands, setup = self._command_backup.read_commands(), self._setup
        if commands and (commands.vehicle_id, commands.fingerprint) == (
            setup.vehicle_id,
            setup.link_config.fingerprint,
        ):
            permission = transmit_permission or TransmitPermission(commands.is_armed, commands.quiet_state)
            agent = self._open_agent(keep_ended=False, transmit_permission=permission)
            agent.inherit_commands(commands)
            agent.save_state()
        else:
            agent = self._open_agent(keep_ended=False, transmit_permission=transmit_permission)
        return self._attach_backup(agent)
