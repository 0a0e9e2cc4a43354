"""Telling people that the monitor itself cannot work. It writes nothing, since the trouble may be the database."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CONFIGURATION, DeliveryError, Event, Finding, Message, Status
from monitor.domain.digest import digest
from monitor.run.monitor import Monitor

log = logging.getLogger(__name__)

_PASSING_SECONDS = 90  # a failover takes less
_RETRY_SECONDS = 30
_DATABASE = "(database)"  # no target has such a name


@dataclass(frozen=True)
class _Trouble:
    reason: str
    alert_at: float


class Watchdog:
    """One alert for as long as anything is wrong, and one recovery."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._troubles: dict[str, _Trouble] = {}
        self._opened: Message | None = None
        self._told: set[str] = set()
        self._retry_at: dict[str, float] = {}

    @property
    def database_trouble(self) -> str | None:
        return trouble.reason if (trouble := self._troubles.get(_DATABASE)) else None

    def note(self, subject: str, reason: str | None, *, passing: bool = True) -> None:
        """What is now wrong with a target or the database, if anything. Trouble that may pass is given time to."""
        known = self._troubles.pop(subject, None)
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

    async def tell(self) -> None:
        lasting = [each.reason for each in self._troubles.values() if each.alert_at <= time.monotonic()]
        if lasting and not self._opened:
            self._opened = self._alert(lasting)
        if (opened := self._opened) is None:
            return
        if self._troubles:
            self._told |= await self._send(opened, self._routes(opened) - self._told)
            return
        finding = Finding(kind=Kind.MONITOR_FAILING, status=Status.OK, summary="The monitor is working again.")
        key = digest(opened.key, Event.RESOLVED)
        resolved = replace(opened, key=key, event=Event.RESOLVED, finding=finding, at=datetime.now(UTC))
        self._told &= self._monitor.channels.channels.keys()
        self._told -= await self._send(resolved, self._told)
        if not self._told:
            self._opened = None

    def _alert(self, reasons: list[str]) -> Message:
        config, now = self._monitor.config, datetime.now(UTC)
        notes = (*reasons[1:], "Until this is fixed, a drop in quality may go unnoticed.")
        # The same on every replica and after a restart, so that a pager shows one incident.
        incident_id = digest(Kind.MONITOR_FAILING, self._monitor.database.name, config.server.link_root)[:12]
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

    async def _send(self, message: Message, channels: set[str]) -> set[str]:
        """Returns those that took it."""

        async def taken_by(name: str) -> bool:
            try:
                await self._monitor.channels.channels[name].send(message)
            except DeliveryError as error:
                log.warning("%s did not accept %s: %s", name, Kind.MONITOR_FAILING, error)
                self._retry_at[name] = time.monotonic() + max(_RETRY_SECONDS, error.retry_after_seconds or 0)
                return False
            return True

        due = [name for name in channels if self._retry_at.get(name, 0) <= time.monotonic()]
        return {name for name, taken in zip(due, await asyncio.gather(*map(taken_by, due)), strict=True) if taken}
