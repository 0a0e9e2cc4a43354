"""Settings -> live channels."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from monitor.channels.alertmanager import Alertmanager
from monitor.channels.mail import Email
from monitor.channels.pagerduty import PagerDuty
from monitor.channels.settings import AlertSettings
from monitor.channels.slack import slack_payload
from monitor.channels.teams import teams_payload
from monitor.channels.transport import HttpDestination, JsonChannel
from monitor.channels.webhook import webhook_payload
from monitor.domain.alert_kinds import Kind, Severity
from monitor.domain.alerts import Channel, DeliveryError, Event, Finding, Message, Status
from monitor.domain.digest import digest

log = logging.getLogger(__name__)

_RETIRED_KEYS_KEPT = 3

# By their keys in AlertSettings.
_CHANNELS: dict[str, Callable[[Any], Channel]] = {
    "slack": lambda to: JsonChannel(HttpDestination("Slack", to.webhook_url, to.ca_file), slack_payload),
    "email": Email,
    "teams": lambda to: JsonChannel(HttpDestination("Teams", to.webhook_url, to.ca_file), teams_payload),
    "pagerduty": PagerDuty,
    "alertmanager": Alertmanager,
    "webhook": lambda to: JsonChannel(HttpDestination("The webhook", to.url, to.ca_file, to.headers), webhook_payload),
}


@dataclass(frozen=True)
class Channels:
    settings: AlertSettings
    channels: Mapping[str, Channel]

    async def keep_alive(self, open: Sequence[Message], run_gaps: Mapping[str, timedelta] | None = None) -> None:
        """Tell each Alertmanager what is open: the latest message of every open incident, of all targets.

        Call it each minute, or at the end of a run if there is no daemon. `run_gaps` gives the longest time between
        two runs of each target. A failure is logged.
        """
        await asyncio.gather(
            *(
                _logged(name, channel.keep_alive([m for m in open if name in self.settings.routes(m)], run_gaps or {}))
                for name, channel in self.channels.items()
                if isinstance(channel, Alertmanager)
            )
        )

    async def heartbeat(self) -> None:
        """Fetch the heartbeat URL, if there is one. A failure is logged."""
        if self.settings.heartbeat_url:
            await _logged("heartbeat_url", HttpDestination("The heartbeat service", self.settings.heartbeat_url).get())

    async def probe(self, name: str) -> bool:
        """Try a channel without sending a message. False if its protocol has no way to. Raises DeliveryError."""
        channel = self.channels[name]
        if not isinstance(channel, Email | Alertmanager):
            return False
        await channel.probe()
        return True


def open_channels(settings: AlertSettings, before: Channels | None = None) -> Channels:
    # httpx logs each URL at INFO, and a webhook's URL is its credential.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    channels = {name: _CHANNELS[name.partition(":")[0]](entry) for name, entry in settings.named_channels()}
    pagers = [each for each in channels.values() if isinstance(each, PagerDuty)]
    had = [each for each in (before.channels.values() if before else ()) if isinstance(each, PagerDuty)]
    every = dict.fromkeys(each for pager in had for each in (pager, *pager.predecessors))
    retired = [each for each in every if not any(map(each.has_key_of, pagers))]
    for pager in pagers:
        pager.predecessors = retired[:_RETIRED_KEYS_KEPT]
    return Channels(settings, channels)


def make_test_alert(target: str, now: datetime) -> Message:
    """A test alert, to be sent to each channel whatever its filters."""
    key = digest("trial", target, now.isoformat())[:12]
    summary = "A test alert from rag-monitor: if you can read it, this channel works."
    return Message(
        key=key,
        incident_id=key,
        target=target,
        severity=Severity.CRITICAL,
        event=Event.OPENED,
        finding=Finding(kind=Kind.QUALITY_DROP, status=Status.FIRING, summary=summary),
        opened_at=now,
        at=now,
        is_test=True,
    )


async def _logged(name: str, attempt: Awaitable[None]) -> None:
    try:
        await attempt
    except DeliveryError as error:
        log.warning("alerts.%s: %s", name, error)
