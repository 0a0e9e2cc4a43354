"""Telling people that the monitor itself cannot work. It does without the database, which may be the trouble."""

import asyncio
import logging
import math
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class _Told:
    """An alert that is open on one channel."""

    opened: Message
    is_a_guess: bool = False
    at: float = field(default_factory=time.monotonic)


class Watchdog:
    """One alert for as long as anything is wrong, and one recovery, which may fall to the next process."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._troubles: dict[str, _Trouble] = {}
        self._checked: set[str] = set()
        self._opened: Message | None = None
        self._told = self._left_open()  # by channel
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
        """A new process is not known to be well until the database and each of these targets have been tried."""
        lasting = [each.reason for each in self._troubles.values() if each.alert_at <= time.monotonic()]
        if lasting and not self._opened:
            self._opened = self._alert(lasting)
        if self._troubles:
            if opened := self._opened:
                await asyncio.gather(*(self._open_on(name, opened) for name in self._routes(opened)))
        elif self._opened or self._checked >= {_DATABASE, *targets}:
            self._opened = None
            await asyncio.gather(*map(self._end_on, self._told.keys() & self._monitor.channels.channels.keys()))

    async def _open_on(self, name: str, opened: Message) -> None:
        channel, told = self._monitor.channels.channels[name], self._told.get(name)
        # Alertmanager forgets an alert that is not posted again.
        remembered_for = _REPEAT_SECONDS if isinstance(channel, Alertmanager) else math.inf
        knows = told and told.opened is opened and time.monotonic() - told.at < remembered_for
        if knows or not self._may_try(name):
            return
        try:
            await channel.send(opened)
        except DeliveryError as error:
            self._wait_after(name, error)
            return
        self._told[name] = _Told(opened)
        with suppress(OSError):
            self._marker(name, opened).touch(exist_ok=False)

    async def _end_on(self, name: str) -> None:
        channel, told = self._monitor.channels.channels[name], self._told[name]
        if not self._may_try(name):
            return
        try:
            # Alertmanager would tell people even of an alert that it never had, if others of its group are firing.
            if not (told.is_a_guess and isinstance(channel, Alertmanager)) or await channel.holds(told.opened):
                await channel.send(_recovery_from(told.opened))
        except DeliveryError as error:
            self._wait_after(name, error)
            if error.retryable or not told.is_a_guess:
                return
        del self._told[name]
        with suppress(OSError):
            self._marker(name, told.opened).unlink()

    def _left_open(self) -> dict[str, _Told]:
        """What the process before this one told each channel, and did not end."""
        found, alert = {}, self._alert(["An earlier process was failing."])
        for name, channel in self._monitor.channels.channels.items():
            try:
                since = datetime.fromtimestamp(self._marker(name, alert).stat().st_mtime, UTC)
                found[name] = _Told(replace(alert, opened_at=since))
            except OSError:
                # With no volume, a marker goes with its pod. Ending a page that is not open disturbs nobody.
                may_be_lost = self._monitor.config.database_file is None
                if may_be_lost and isinstance(channel, PagerDuty | Alertmanager) and name in self._routes(alert):
                    found[name] = _Told(alert, is_a_guess=True)
        return found

    def _marker(self, channel: str, alert: Message) -> Path:
        """This file says that the channel has been told. It is empty, so that it fits on a full disk."""
        database = self._monitor.config.database_file
        name = f".monitor-failing-{digest(alert.incident_id, channel)[:12]}"
        return Path(database.parent if database else gettempdir(), name)

    def _alert(self, reasons: list[str]) -> Message:
        monitor, config, now = self._monitor, self._monitor.config, datetime.now(UTC)
        notes = (*reasons[1:], "Until this is fixed, a drop in quality may go unnoticed.")
        # The same on every replica and after a restart, so that a pager shows one incident.
        deployment = monitor.database.name, monitor.scope.owner, config.server.link_root
        incident_id = digest(Kind.MONITOR_FAILING, *deployment)[:12]
        return Message(
            key=digest(incident_id, now.isoformat()),
            incident_id=incident_id,
            target=CONFIGURATION,
            severity=config.alerts.severity_of(Kind.MONITOR_FAILING),
            event=Event.OPENED,
            finding=Finding(kind=Kind.MONITOR_FAILING, status=Status.FIRING, summary=reasons[0], notes=notes),
            opened_at=now,
            at=now,
        )

    def _routes(self, message: Message) -> set[str]:
        """It concerns whoever hears of any target."""
        config = self._monitor.config
        names = CONFIGURATION, *(target.name for target in config.targets)
        return {channel for name in names for channel in config.alerts.routes(replace(message, target=name))}

    def _may_try(self, channel: str) -> bool:
        return self._retry_at.get(channel, 0) <= time.monotonic()

    def _wait_after(self, channel: str, error: DeliveryError) -> None:
        log.warning("%s did not accept %s: %s", channel, Kind.MONITOR_FAILING, error)
        self._retry_at[channel] = time.monotonic() + max(_RETRY_SECONDS, error.retry_after_seconds or 0)


def _recovery_from(opened: Message) -> Message:
    finding = Finding(kind=Kind.MONITOR_FAILING, status=Status.OK, summary="The monitor is working again.")
    key = digest(opened.key, Event.RESOLVED)
    return replace(opened, key=key, event=Event.RESOLVED, finding=finding, at=datetime.now(UTC))
