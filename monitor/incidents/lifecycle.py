"""The life of an incident: when it opens, when people hear of it again, and when it ends."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.domain.alerts import Event, Finding, Incident, Milestone, News, Status, TimelineEntry
from monitor.domain.digest import digest
from monitor.domain.runs import RunAlert
from monitor.incidents.news import news, on_todays_scale, told

# A run takes the place of the worst so far only by this much, or a steady fault would be told by its unluckiest day.
WORST_MARGIN = 0.02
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
    current = {each.finding.subject: _resumed(each) for each in open_incidents}
    steps = []
    for finding in findings:
        incident, earlier = current.get(finding.subject), None
        if finding.status is Status.FIRING:
            earlier = incident
            if incident:
                incident = replace(on_todays_scale(incident, finding), finding=finding, run_id=run_id, seen_at=now)
            else:
                incident = replace(new_incident(target, finding, now), run_id=run_id)
                incident = _recorded(incident, Milestone.OPENED, now, silenced=silenced)
        if incident is None:
            continue
        if finding.status.closes:
            steps.append(close(current.pop(finding.subject), finding, now, run_id=run_id))
        else:
            # A day we could not measure is not a recovery, so the incident stays and may still be due a reminder.
            incident, event = (incident, None) if silenced else _tell(incident, earlier, now, remind_after)
            steps.append(Step(_with_worst(incident, now) if earlier else incident, finding, event))
    return steps


def close(
    incident: Incident,
    finding: Finding,
    now: datetime,
    *,
    accepted: bool = False,
    run_id: int | None = None,
    by: str = "",
) -> Step:
    """Whoever heard that it opened hears that it closed, silence or not: their pager is waiting for it."""
    withdrawn = finding.status is Status.UNWATCHED
    closed = replace(incident, closed_at=now, accepted=accepted, withdrawn=withdrawn, closing_note=finding.summary)
    end = TimelineEntry(at=now, milestone=Milestone(closed.state), run_id=run_id, note=finding.summary, by=by)
    return Step(_with_entry(closed, end), finding, Event(closed.state) if incident.announced_at else None)


def reopen(incident: Incident, now: datetime, *, silenced: bool, by: str = "") -> Step:
    """Undo an acceptance. That released the pagers, so it is announced anew."""
    note = f"It had been accepted as the new normal, which was undone{f' by {by}' if by else ''}."
    entry = TimelineEntry(at=now, milestone=Milestone.REOPENED, note=note, by=by, silenced=silenced)
    opened = replace(_with_entry(incident, entry), closed_at=None, accepted=False, closing_note="", announced_at=None)
    finding = replace(incident.finding, notes=(note, *incident.finding.notes))
    opened = replace(opened, finding=finding)
    return Step(opened, finding, None) if silenced else Step(_announced(opened, now), finding, Event.OPENED)


def withdraw(incident: Incident, now: datetime) -> Step:
    """Release the pagers. The incident stays, with its frozen baseline, and is announced anew if its target returns."""
    summary = "This target is no longer in the configuration, so nobody is watching it. It was not seen to recover."
    finding = Finding(
        kind=incident.finding.kind, topic=incident.finding.topic, status=Status.UNWATCHED, summary=summary
    )
    untold = replace(incident, withdrawn=True, announced_at=None, announced_magnitude=0)
    if not incident.withdrawn:
        untold = _with_entry(untold, TimelineEntry(at=now, milestone=Milestone.WITHDRAWN, note=summary))
    return Step(untold, finding, Event.WITHDRAWN if incident.announced_at else None)


def new_incident(target: str, finding: Finding, now: datetime) -> Incident:
    return Incident(
        id=digest(target, finding.kind, finding.topic, now.isoformat())[:12],
        target=target,
        finding=finding,
        opened_at=now,
        since=finding.onset or now,
        seen_at=now,
    )


def _resumed(incident: Incident) -> Incident:
    if incident.announced_at and not (incident.heard.losses or incident.heard.causes):
        # The first release kept no record of what it had said. Its last finding is the nearest thing.
        incident = replace(incident, heard=told(incident).heard)
    return replace(incident, withdrawn=False)


def _tell(
    incident: Incident, earlier: Incident | None, now: datetime, remind_after: timedelta
) -> tuple[Incident, Event | None]:
    if incident.announced_at is None:
        if incident.opened_at != now:
            incident = _recorded(incident, Milestone.ANNOUNCED, now)
        return _announced(incident, now), Event.OPENED
    if incident.finding.kind.traits.told_once:
        return incident, None
    if change := news(incident, earlier, now):
        return _announced(_recorded(incident, Milestone.WORSENED, now, change=change), now), Event.WORSENED
    remind_after = max(remind_after, incident.finding.kind.traits.least_reminder_gap)
    if now - incident.announced_at >= remind_after - REMINDER_SLACK:
        return _announced(incident, now), Event.REMINDER
    return incident, None


def _announced(incident: Incident, now: datetime) -> Incident:
    return replace(told(incident), announced_at=now)


def _with_worst(incident: Incident, now: datetime) -> Incident:
    worst = incident.worst
    if worst and worst.finding and incident.finding.magnitude < worst.finding.magnitude + WORST_MARGIN:
        return incident
    rest = tuple(entry for entry in incident.timeline if entry.milestone is not Milestone.WORST)
    return _recorded(replace(incident, timeline=rest), Milestone.WORST, now)


def _recorded(
    incident: Incident, milestone: Milestone, now: datetime, *, change: News | None = None, silenced: bool = False
) -> Incident:
    """Keep the latest finding in the timeline."""
    entry = TimelineEntry(
        at=now, milestone=milestone, run_id=incident.run_id, finding=incident.finding, news=change, silenced=silenced
    )
    return _with_entry(incident, entry)


def _with_entry(incident: Incident, entry: TimelineEntry) -> Incident:
    return replace(incident, timeline=(*incident.timeline, entry))
