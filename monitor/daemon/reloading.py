"""Taking up edits to the configuration and the eval sets. A broken edit keeps the last good one and raises an alert."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from monitor.config.load import load_config, load_target, load_token, load_watched
from monitor.config.targets import Target
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CONFIGURATION, Finding, Status
from monitor.domain.errors import InputError
from monitor.run.monitor import Monitor

log = logging.getLogger(__name__)

_NEED_A_RESTART = ("database", "parallel_runs")

Stamp = tuple[tuple[int, int, int] | None, ...]


class Reloader:
    def __init__(self, monitor: Monitor, config_file: Path | None) -> None:
        """Without a `config_file`, only the eval sets are watched."""
        self.targets: dict[str, Target] = {}
        self.problems: dict[str, str | None] = {CONFIGURATION: None}
        self._monitor, self._config_file = monitor, config_file
        self._stamps: dict[str, Stamp] = {CONFIGURATION: _stamp(monitor.config.sources)}
        # That a copy can be read says nothing of the original, so it ends only the alerts that it raises.
        self._reported: dict[str, str | None] = dict.fromkeys(monitor.scope.only or ())
        self._watched: set[str] = set()

    def read_targets(self) -> None:
        """Read each eval set whose file or settings have changed."""
        config, loaded = self._monitor.config, {}
        for settings in config.targets:
            name, stamp = settings.name, _stamp(filter(None, [settings.dataset]))
            if last_good := self.targets.get(name):
                loaded[name] = last_good
            if self._stamps.get(name) == stamp:
                continue
            self._stamps[name] = stamp
            try:
                loaded[name], self.problems[name] = load_watched(config, settings), None
            except InputError as error:
                self.problems[name] = str(error)
                if last_good and last_good.cases:
                    with suppress(InputError):  # the new settings may not suit those cases either
                        loaded[name] = load_target(config, settings, last_good.cases)
        self.targets = loaded

    async def refresh(self) -> None:
        await asyncio.to_thread(self._read_configuration)
        await asyncio.to_thread(self.read_targets)
        await self._let_go_of_removed_targets()
        for name, problem in list(self.problems.items()):
            if name not in self._reported or self._reported[name] != problem:
                await self._report(name, problem)

    async def _let_go_of_removed_targets(self) -> None:
        """Only at a change, or a replica that has yet to see a new target would withdraw its alerts."""
        monitor, config = self._monitor, self._monitor.config
        if (names := {target.name for target in config.targets}) != self._watched:
            await monitor.database.commit(monitor.announcer.withdraw_unwatched, config.watches, datetime.now(UTC))
            for name in self._watched - names:
                self.problems.pop(name, None)
                self._reported.pop(name, None)
            self._watched = names

    def _read_configuration(self) -> None:
        old = self._monitor.config
        if self._config_file is None or self._stamps[CONFIGURATION] == (stamp := _stamp(old.sources)):
            return
        # First and alone: a token that has leaked cannot wait for a mistake or the database to be mended.
        if (token := load_token(self._config_file, old)) not in (None, old.server.token):
            self._monitor.config = old.model_copy(update={"server": old.server.model_copy(update={"token": token})})
            log.info("Reloaded server.token.")
        try:
            config = load_config(self._config_file)
            config.select(None)
            self._monitor.claim(config)
        except InputError as error:
            # The stamp stays, so that a fix outside these files, such as a missing secret, is noticed too.
            self.problems[CONFIGURATION] = str(error)
            return
        server = config.server.model_copy(update={"host": old.server.host, "port": old.server.port})
        in_force = config.model_copy(update={"server": server} | {key: getattr(old, key) for key in _NEED_A_RESTART})
        if in_force != config:
            log.warning("The database, parallel_runs, and the server's host and port change only at a restart.")
        self._monitor.config, self.problems[CONFIGURATION] = in_force, None
        self._stamps = {CONFIGURATION: stamp}
        log.info("Reloaded the configuration.")

    async def _report(self, name: str, problem: str | None) -> None:
        if problem:
            log.error("%s", problem)
        in_use = name == CONFIGURATION or name in self.targets
        note = "The last good version stays in use until a restart." if in_use else "This target is not being checked."
        finding = Finding(
            kind=Kind.CONFIG_INVALID,
            status=Status.FIRING if problem else Status.OK,
            summary=problem or "The file can be read again.",
            notes=(note,) if problem else (),
        )
        await self._monitor.database.commit(self._monitor.announcer.report, name, [finding], now=datetime.now(UTC))
        self._reported[name] = problem


def _stamp(paths: Iterable[Path]) -> Stamp:
    """The inode too, as Kubernetes updates a mounted file by swapping a link."""
    return tuple(map(_file_stamp, paths))


def _file_stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
