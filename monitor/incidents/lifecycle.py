"""The life of an incident: when it opens, when people hear of it again, and when it ends."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.domain.alerts import Event, Finding, Incident, Status
from monitor.domain.digest import digest
from monitor.domain.runs import RunAlert

# "Clearly worse": half as bad again as when people last heard of it, and by five points or more.
WORSE_FACTOR = 1.5
WORSE_MARGIN = 0.05
# Scheduled runs start a few seconds apart from day to day, which must not put a reminder off by a whole run.
REMINDER_SLACK = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Step:
    """An incident as a finding left it, and what people should be told, if anything."""

    incident: Incident
    finding: Finding  # this run's, which is the incident's own only while it fires
    event: Event | None

    def as_alert(self, now: datetime) -> RunAlert:
        """How the run that began at `now` reports it."""
        incident, finding = self.incident, self.incident.finding
        return RunAlert(
            incident_id=incident.id,
            kind=finding.kind,
            state="resolved" if incident.closed_at else "opened" if incident.opened_at == now else "ongoing",
            summary=self.finding.summary or finding.summary,
            metrics=finding.metrics,
            cause=finding.cause,
            cases=finding.cases,
            withdrawn=incident.withdrawn,
        )


def advance(
    target: str,
    open_incidents: Iterable[Incident],
    findings: Iterable[Finding],
    *,
    now: datetime,
    remind_after: timedelta,
    silenced: bool = False,
    run_id: int | None = None,
) -> list[Step]:
    """Return a step for each incident that a finding opens, keeps open or closes."""
    current = {each.finding.subject: replace(each, withdrawn=False) for each in open_incidents}
    steps = []
    for finding in findings:
        incident = current.get(finding.subject)
        if finding.status is Status.FIRING:
            incident = replace(incident or new_incident(target, finding, now), finding=finding, run_id=run_id)
        if incident is None:
            continue
        if finding.status.closes:
            steps.append(close(incident, finding, now))
        else:
            # A day we could not measure is not a recovery, so the incident stays and may still be due a reminder.
            event = None if silenced else _news(incident, now, remind_after)
            steps.append(Step(_announced(incident, now) if event else incident, finding, event))
    return steps


def close(incident: Incident, finding: Finding, now: datetime, *, accepted: bool = False) -> Step:
    """Whoever heard that it opened hears that it closed, silence or not: their pager is waiting for it."""
    withdrawn = finding.status is Status.UNWATCHED
    closed = replace(incident, closed_at=now, accepted=accepted, withdrawn=withdrawn, closing_note=finding.summary)
    return Step(closed, finding, Event(closed.state) if incident.announced_at else None)


def withdraw(incident: Incident) -> Step:
    """Release the pagers. The incident stays, with its frozen baseline, and is announced anew if its target returns."""
    summary = "This target is no longer in the configuration, so nobody is watching it. It was not seen to recover."
    finding = Finding(
        kind=incident.finding.kind, topic=incident.finding.topic, status=Status.UNWATCHED, summary=summary
    )
    untold = replace(incident, withdrawn=True, announced_at=None, announced_magnitude=0)
    return Step(untold, finding, Event.WITHDRAWN if incident.announced_at else None)


def new_incident(target: str, finding: Finding, now: datetime) -> Incident:
    return Incident(
        id=digest(target, finding.kind, finding.topic, now.isoformat())[:12],
        target=target,
        finding=finding,
        opened_at=now,
        since=finding.onset or now,
    )


def _news(incident: Incident, now: datetime, remind_after: timedelta) -> Event | None:
    if incident.announced_at is None:
        return Event.OPENED
    before = incident.announced_magnitude
    if incident.finding.magnitude >= max(before * WORSE_FACTOR, before + WORSE_MARGIN):
        return Event.WORSENED
    remind_after = max(remind_after, incident.finding.kind.traits.least_reminder_gap)
    if now - incident.announced_at >= remind_after - REMINDER_SLACK:
        return Event.REMINDER
    return None


def _announced(incident: Incident, now: datetime) -> Incident:
    # What people were shown counts, or growing surer of the same drop would pass for a worse one.
    shown = [drop.expected - drop.value for drop in incident.finding.drops[:1]]
    magnitude = max(incident.announced_magnitude, incident.finding.magnitude, *shown)
    return replace(incident, announced_at=now, announced_magnitude=magnitude)
