"""Turning findings into stored incidents and queued messages, inside the caller's transaction."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from monitor.channels.settings import AlertSettings
from monitor.domain.alert_kinds import ACCEPTABLE, Kind
from monitor.domain.alerts import Event, Finding, Incident, Message, Status
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.runs import Trigger
from monitor.domain.text import moment
from monitor.incidents.lifecycle import Step, advance, close, reopen, withdraw
from monitor.store import incidents, outbox, runs, targets


@dataclass(frozen=True)
class Announcer:
    alerts: AlertSettings
    link_root: str

    def report(
        self,
        connection: Connection,
        target: str,
        findings: Iterable[Finding],
        *,
        now: datetime,
        remind_after_days: float = 7,
        run_id: int | None = None,
    ) -> list[Step]:
        targets.hold(connection, target)
        steps = advance(
            target,
            incidents.still_open(connection, target),
            findings,
            now=now,
            remind_after=timedelta(days=remind_after_days),
            silenced=target in targets.silences(connection, now),
            run_id=run_id,
        )
        return [self._save(connection, step, now) for step in steps]

    def accept(
        self, connection: Connection, incident_id: str, *, now: datetime, reason: str = "", by: str = ""
    ) -> Incident:
        """Close an open incident, and take what it found as the new normal."""
        if incident := incidents.get(connection, incident_id):
            targets.hold(connection, incident.target)
            incident = incidents.get(connection, incident_id)  # a run may have closed it while we waited
        if incident and incident.closed_at:
            raise InputError(f"This incident closed on {moment(incident.closed_at)}. {incident.closing_note}")
        if incident is None or incident.finding.kind not in ACCEPTABLE:
            raise InputError("This incident is of a kind that ends only when it is mended.")
        last = runs.latest(connection).get(incident.target)
        if last and last.trigger is Trigger.BACKDATED:
            # By the real clock, all the backdated runs still to be made would come before it.
            now = last.started_at + timedelta(microseconds=1)
        summary = f"Accepted{f' by {by}' if by else ''} as the new normal{f': {reason}' if reason else '.'}"
        finding = replace(incident.finding, status=Status.OK, summary=summary, notes=())
        return self._save(connection, close(incident, finding, now, accepted=True, by=by), now).incident

    def undo_accept(self, connection: Connection, incident_id: str, *, now: datetime, by: str = "") -> Incident:
        """Open an accepted incident again, and with it the baseline from before it."""
        if incident := incidents.get(connection, incident_id):
            targets.hold(connection, incident.target)
            incident = incidents.get(connection, incident_id)
        if incident is None or not incident.accepted:
            raise InputError("This incident is not accepted, so there is nothing to undo.")
        if reason := why_final(connection, incident):
            raise InputError(reason)
        silenced = incident.target in targets.silences(connection, now)
        return self._save(connection, reopen(incident, now, silenced=silenced, by=by), now).incident

    def withdraw_unwatched(self, connection: Connection, watches: Callable[[str], bool], now: datetime) -> None:
        """End the alerts of targets that have been removed, which no run would ever resolve."""
        for target in sorted({each.target for each in incidents.still_open(connection) if not watches(each.target)}):
            targets.hold(connection, target)
            for incident in incidents.still_open(connection, target):
                self._save(connection, withdraw(incident, now), now)

    def message(self, incident: Incident, finding: Finding, event: Event, now: datetime) -> Message:
        return Message(
            key=digest(incident.id, event, now.isoformat()),
            incident_id=incident.id,
            target=incident.target,
            severity=self.alerts.severity_of(finding.kind),
            event=event,
            finding=finding,
            opened_at=incident.opened_at,
            at=now,
            link=f"{self.link_root}/incidents/{incident.id}",
            news=incident.timeline[-1].news if event is Event.WORSENED and incident.timeline else None,
        )

    def _save(self, connection: Connection, step: Step, now: datetime) -> Step:
        incidents.save(connection, step.incident)
        if step.event:
            finding = step.finding if step.event.closes else step.incident.finding
            if step.finding.status is Status.UNKNOWN and step.finding.summary not in ("", finding.summary):
                note = f"These figures are from an earlier run. The latest: {step.finding.summary}"
                finding = replace(finding, notes=(note, *finding.notes))
            message = self.message(step.incident, finding, step.event, now)
            routes = set(self.alerts.routes(message))
            if step.event.closes:
                # A filter edited in the meantime must not leave a page open for good.
                known, told = dict(self.alerts.named_channels()), outbox.channels_told(connection, step.incident.id)
                # Whoever accepts may lack the channels' secrets, and so know of none.
                routes.update(told if step.event is Event.ACCEPTED and not known else known.keys() & told)
            # The real clock, as `now` may be a backdated run's.
            outbox.queue(connection, message, sorted(routes), datetime.now(UTC))
        return step


def why_final(connection: Connection, accepted: Incident) -> str | None:
    """Why an acceptance can no longer be undone, if so."""
    for later in incidents.recent(connection, accepted.target):
        # One that is over has left nothing that rests on the accepted level.
        stands = later.accepted or not later.closed_at
        if stands and later.finding.subject == accepted.finding.subject and later.opened_at > accepted.opened_at:
            return f"It cannot be undone while a later incident of its kind, {later.id}, is {later.state}."
    since = accepted.closed_at
    if accepted.finding.kind is Kind.JUDGE_DRIFT and runs.recent(connection, accepted.target, since=since, limit=1):
        return "It cannot be undone, as runs since have taken the judge's new grades for their standard."
    return None
