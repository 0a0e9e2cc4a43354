"""Prometheus Alertmanager, which keeps an alert only until its end time or its own restart."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from monitor.channels.plain import plain_text
from monitor.channels.settings import AlertmanagerSettings
from monitor.channels.transport import HttpDestination, Json
from monitor.channels.wording import line, word
from monitor.domain.alerts import Message

REHEARSAL_LASTS = timedelta(minutes=2)  # longer than the usual group_wait, so that people do hear of it
_USUAL_LIFE = timedelta(days=8)

# Alertmanager's templates put annotations into Slack unescaped, where <!channel> would call everyone.
_NO_MARKUP = str.maketrans("<>", "\u2039\u203a")


class Alertmanager:
    """Alerts end days ahead, not minutes: neither a dead daemon nor the gap between two jobs may read as a recovery."""

    def __init__(self, settings: AlertmanagerSettings) -> None:
        self._settings = settings
        self._destination = HttpDestination("Alertmanager", settings.url, settings.ca_file, settings.headers)
        self._kept: list[Message] = []
        self._run_gaps: Mapping[str, timedelta] = {}
        self._closed: dict[str, datetime] = {}
        self._in_order = asyncio.Lock()

    async def send(self, message: Message) -> None:
        async with self._in_order:
            if message.event.closes and not message.is_test:
                self._closed[message.incident_id] = message.at
            await self._destination.post([self._alert(message, ended=message.event.closes)], "/api/v2/alerts")

    async def keep_alive(self, open_messages: Sequence[Message], run_gaps: Mapping[str, timedelta]) -> None:
        """Post these again, and end those that were kept before and are open no longer."""
        async with self._in_order:
            self._run_gaps = run_gaps
            # The caller's list may be a moment older than a recovery that was just sent.
            firing = [m for m in open_messages if not (m.is_test or m.event.closes or self._is_stale(m))]
            labels = [self._labels(message) for message in firing]
            ended = [message for message in self._kept if self._labels(message) not in labels]
            self._kept = firing + ended
            if alerts := [self._alert(m, ended=False) for m in firing] + [self._alert(m, ended=True) for m in ended]:
                await self._destination.post(alerts, "/api/v2/alerts")
            self._kept = firing

    def _is_stale(self, message: Message) -> bool:
        """By its time, as an incident that was withdrawn can return."""
        return message.incident_id in self._closed and message.at <= self._closed[message.incident_id]

    async def holds(self, message: Message) -> bool:
        """Whether an alert of this incident is firing there."""
        found = await self._destination.peek("/api/v2/alerts", {"filter": f'incident="{message.incident_id}"'})
        return b"".join(found.split()).startswith(b"[{")

    async def probe(self) -> None:
        await self._destination.get("/api/v2/status")

    def _labels(self, message: Message) -> dict[str, str]:
        """The alert's identity, so nothing here changes during an incident."""
        kind = message.finding.kind
        return {
            **self._settings.labels,
            "alertname": "RagMonitorRehearsal" if message.is_test else f"RagMonitor{kind.title().replace('_', '')}",
            "rag_target": line(message.target, 255),
            "kind": kind,
            "severity": message.severity,
            "incident": line(message.incident_id, 255),
        }

    def _life(self, message: Message) -> timedelta:
        if message.is_test:
            return REHEARSAL_LASTS
        if days := self._settings.expire_after_days:
            return timedelta(days=days)
        # Without a daemon only the next run posts it again, and that run may be late or missed.
        return max(_USUAL_LIFE, 2 * self._run_gaps.get(message.target, timedelta(0)))

    def _alert(self, message: Message, *, ended: bool) -> Json:
        notice, now = word(message), datetime.now(UTC)
        annotations = {"summary": notice.subject, "description": plain_text(notice)}
        return {
            "labels": self._labels(message),
            "annotations": {name: text.translate(_NO_MARKUP) for name, text in annotations.items()},
            "startsAt": min(message.opened_at, now).isoformat(),
            "endsAt": (now if ended else now + self._life(message)).isoformat(),
            **({"generatorURL": notice.link.text} if notice.link else {}),
        }
