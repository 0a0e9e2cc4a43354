"""Telling people that the monitor itself cannot work. It does without the database, which may be the trouble."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import gettempdir

from monitor.channels.alertmanager import Alertmanager
from monitor.channels.pagerduty import PagerDuty
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CONFIGURATION, DeliveryError, Event, Finding, Message, Status
from monitor.domain.digest import digest
from monitor.run.monitor import Monitor

log = logging.getLogger(__name__)

_PASSING_SECONDS = 90  # a failover takes less
_RETRY_SECONDS, _REPEAT_SECONDS = 30, 60
_DATABASE = "(database)"  # no target has such a name


@dataclass(frozen=True)
class _Trouble:
    reason: str
    alert_at: float


class Watchdog:
    """One alert for as long as anything is wrong, and one recovery, which may fall to the next process."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._troubles: dict[str, _Trouble] = {}
        self._checked: set[str] = set()
        self._opened: Message | None = None
        self._told: set[str] = set()
        self._repeat_at = 0.0
        self._resolved: Message | None = None  # None until this process has first been well
        self._owed: set[str] = set()  # the channels that wait for it
        self._perhaps_owed: set[str] = set()
        self._retry_at: dict[str, float] = {}

    @property
    def database_trouble(self) -> str | None:
        return trouble.reason if (trouble := self._troubles.get(_DATABASE)) else None

    def note(self, subject: str, reason: str | None, *, passing: bool = True) -> None:
        """What is now wrong with a target or the database, if anything. Trouble that may pass is given time to."""
        known = self._troubles.pop(subject, None)
        self._checked.add(subject)
        if reason:
            alert_at = time.monotonic() + _PASSING_SECONDS * passing
            self._troubles[subject] = _Trouble(reason, min(alert_at, known.alert_at) if known else alert_at)

    async def check_database(self) -> bool:
        """Returns whether it has just recovered."""
        before, error = self.database_trouble, await asyncio.to_thread(self._monitor.database.write_error)
        if error and not before:
            log.error("%s", error)
        reason = f"Runs cannot be saved: {error}." if error else None
        self.note(_DATABASE, reason, passing=bool(error and error.passing))
        return bool(before and not error)

    async def tell(self, targets: Collection[str]) -> None:
        """It is not known to be well until the database and each of these targets have been tried."""
        if self._troubles:
            await self._raise()
        elif self._opened or self._checked >= {_DATABASE, *targets}:
            await self._end()

    async def _raise(self) -> None:
        lasting = [each.reason for each in self._troubles.values() if each.alert_at <= time.monotonic()]
        if lasting and not self._opened:
            notes = (*lasting[1:], "Until this is fixed, a drop in quality may go unnoticed.")
            finding = Finding(kind=Kind.MONITOR_FAILING, status=Status.FIRING, summary=lasting[0], notes=notes)
            self._opened, self._told = self._message(Event.OPENED, finding), set()
        if (opened := self._opened) is None:
            return
        due = (routes := self._routes(opened)) - self._told
        if self._repeat_at <= time.monotonic():  # Alertmanager forgets an alert that is not posted again
            self._repeat_at = time.monotonic() + _REPEAT_SECONDS
            due |= routes & self._channels_of(Alertmanager)
        if taken := await self._send(opened, due):
            self._told |= taken
            self._owed |= taken
            with suppress(OSError):
                self._marker.touch(exist_ok=False)

    async def _end(self) -> None:
        if self._opened or self._resolved is None:
            finding = Finding(kind=Kind.MONITOR_FAILING, status=Status.OK, summary="The monitor is working again.")
            resolved = self._message(Event.RESOLVED, finding)
            if self._resolved is None:
                resolved = self._inherited(resolved)
            self._resolved = replace(resolved, opened_at=self._opened.opened_at) if self._opened else resolved
            self._opened = None
        if not (owed := (self._owed | self._perhaps_owed) & self._monitor.channels.channels.keys()):
            return
        owed -= await self._send(self._resolved, owed)
        self._owed &= owed
        self._perhaps_owed &= owed
        if not self._owed:
            with suppress(OSError):
                self._marker.unlink()

    def _inherited(self, resolved: Message) -> Message:
        """Take on the alert that the process before this one may have left open."""
        if self._monitor.config.database_file is None:
            # With no volume, the marker goes with its pod. Ending a page that is not open disturbs nobody.
            self._perhaps_owed = self._routes(resolved) & self._channels_of(PagerDuty, Alertmanager)
        if not self._opened:
            with suppress(OSError):
                resolved = replace(resolved, opened_at=datetime.fromtimestamp(self._marker.stat().st_mtime, UTC))
                self._owed = self._routes(resolved)
        return resolved

    @property
    def _incident_id(self) -> str:
        """The same on every replica and after a restart, so that a pager shows one incident."""
        monitor = self._monitor
        deployment = monitor.database.name, monitor.scope.owner, monitor.config.server.link_root
        return digest(Kind.MONITOR_FAILING, *deployment)[:12]

    @property
    def _marker(self) -> Path:
        """This file says that people have been told. It is empty, so that it fits on a full disk."""
        database = self._monitor.config.database_file
        return Path(database.parent if database else gettempdir(), f".monitor-failing-{self._incident_id}")

    def _channels_of(self, *types: type) -> set[str]:
        return {name for name, channel in self._monitor.channels.channels.items() if isinstance(channel, types)}

    def _message(self, event: Event, finding: Finding) -> Message:
        now = datetime.now(UTC)
        return Message(
            key=digest(self._incident_id, event, now.isoformat()),
            incident_id=self._incident_id,
            target=CONFIGURATION,
            severity=self._monitor.config.alerts.severity_of(Kind.MONITOR_FAILING),
            event=event,
            finding=finding,
            opened_at=now,
            at=now,
        )

    def _routes(self, message: Message) -> set[str]:
        """It concerns whoever hears of any target."""
        config = self._monitor.config
        names = CONFIGURATION, *(target.name for target in config.targets)
        return {channel for name in names for channel in config.alerts.routes(replace(message, target=name))}

    async def _send(self, message: Message, channels: set[str]) -> set[str]:
        """Returns those that need it no more."""

        async def taken_by(name: str) -> bool:
            channel, is_a_guess = self._monitor.channels.channels[name], message.event.closes and name not in self._owed
            try:
                # Alertmanager would tell people even of an alert that it never had, if others of its group are firing.
                if not (is_a_guess and isinstance(channel, Alertmanager)) or await channel.holds(message):
                    await channel.send(message)
            except DeliveryError as error:
                log.warning("%s did not accept %s: %s", name, Kind.MONITOR_FAILING, error)
                self._retry_at[name] = time.monotonic() + max(_RETRY_SECONDS, error.retry_after_seconds or 0)
                return is_a_guess and not error.retryable
            return True

        due = [name for name in channels if self._retry_at.get(name, 0) <= time.monotonic()]
        return {name for name, taken in zip(due, await asyncio.gather(*map(taken_by, due)), strict=True) if taken}
