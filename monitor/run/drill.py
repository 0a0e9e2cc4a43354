"""Drills: replaying a target's history with breaks added, and sending a test alert. Neither stores anything."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from monitor.config.targets import Target
from monitor.detection.drill import Drill, drill
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Channel, DeliveryError, Drop, Event, Finding, Status
from monitor.domain.errors import InputError
from monitor.incidents.announce import Announcer
from monitor.incidents.lifecycle import new_incident
from monitor.run import history
from monitor.run.layout import ScoreLayout
from monitor.store import runs
from monitor.store.database import Database

_TEST_DROP = 0.1


async def replay(
    database: Database, target: Target, versions: Mapping[str, str], metric: str | None, now: datetime
) -> Drill:
    state = await database.fetch(history.target_state, target.name)
    layout = ScoreLayout(target.cases, target.metrics, versions)
    past = await database.fetch(history.load, target.settings, state, layout, now)
    return drill(**history.detector_inputs(target.settings, state, past, now), metric=metric)


async def send_test_alert(
    database: Database,
    announcer: Announcer,
    channels: Mapping[str, Channel],
    target: Target,
    metric: str | None,
    now: datetime,
) -> dict[str, str | None]:
    """Send an alert and its recovery by the routes that a real drop would take. Gives each channel's error or None."""
    metric = metric or target.metrics[0]
    last = (await database.fetch(runs.latest_measured)).get(target.name)
    level = summary.mean.value if last and (summary := last.overall.get(metric)) and summary.mean else 1.0
    fallen = Finding(
        kind=Kind.QUALITY_DROP,
        status=Status.FIRING,
        summary=f"A drill: this is how a drop of {_TEST_DROP * 100:.0f} points in {metric} would reach you.",
        drops=(Drop(metric=metric, value=max(level - _TEST_DROP, 0), expected=level),),
    )
    recovered = replace(fallen, status=Status.OK, summary="The drill is over.", drops=())
    incident = new_incident(target.name, fallen, now)
    messages = [
        replace(announcer.message(incident, finding, event, now), is_test=True, link=None)
        for finding, event in ((fallen, Event.OPENED), (recovered, Event.RESOLVED))
    ]

    async def send_both(channel: str) -> str | None:
        try:
            for message in messages:
                await channels[channel].send(message)
        except DeliveryError as error:
            return str(error)
        return None

    if not (routes := announcer.alerts.routes(messages[0])):
        raise InputError(f"No channel under `alerts` would get a quality drop of {target.name}.")
    return dict(zip(routes, await asyncio.gather(*map(send_both, routes)), strict=True))
