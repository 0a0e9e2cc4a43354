"""Turning findings into stored incidents and queued messages, inside the caller's transaction."""

import logging
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from monitor.channels.settings import AlertSettings
from monitor.domain.alert_kinds import ACCEPTABLE, Kind
from monitor.domain.alerts import CONFIGURATION, Event, Finding, Incident, Message, Status
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.ownership import Scope
from monitor.domain.runs import Trigger
from monitor.domain.text import moment
from monitor.incidents.lifecycle import Step, advance, close, new_incident, reopen, withdraw
from monitor.store import configurations, incidents, outbox, runs, targets

log = logging.getLogger(__name__)

_UNCLAIMED = "No configuration has claimed %s, which has an open alert. If it is gone: rag-monitor claim --removed %s"
_NEVER = timedelta(days=36_500)
_AFTER_A_SILENCE = "This was found during a silence, and has not been checked since. `rag-monitor run` checks it now."
_NEW_KEY = (
    "This was paged before, under another PagerDuty key. Only that key can resolve the earlier page, "
    "so resolve that one by hand."
)


@dataclass(frozen=True)
class Announcer:
    alerts: AlertSettings
    link_root: str
    scope: Scope = field(default_factory=Scope)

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
        # Anyone who shares the database may finish a chore, such as labelling the last of a sample.
        ours = self.owns(connection, target)
        findings = [each for each in findings if ours or each.kind is Kind.REVIEW_DUE]
        owner = self.scope.owner if target == CONFIGURATION else None
        still_open = [each for each in incidents.still_open(connection, target) if each.owner == owner]
        self._end_lost_pages(connection, target, findings, still_open, now)
        steps = advance(
            target,
            still_open,
            findings,
            now=now,
            remind_after=timedelta(days=remind_after_days),
            silenced=target in targets.silences(connection, now),
            run_id=run_id,
        )
        return [
            self._save(connection, replace(step, incident=replace(step.incident, owner=owner)), now) for step in steps
        ]

    def owns(self, connection: Connection, target: str) -> bool:
        """Unless both this process and the target are known to belong to different configurations."""
        return self.scope.owner is None or configurations.owner_of(connection, target) in (None, self.scope.owner)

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
            raise InputError("This incident is of a kind that ends only when it is fixed.")
        self._require_ours(connection, incident)
        now = _time_of(connection, incident.target, now)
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
        self._require_ours(connection, incident)
        if reason := why_final(connection, incident):
            raise InputError(reason)
        silenced = incident.target in targets.silences(connection, now)
        return self._save(connection, reopen(incident, now, silenced=silenced, by=by), now).incident

    def withdraw_unwatched(self, connection: Connection, watches: Callable[[str], bool], now: datetime) -> None:
        """End the alerts of targets that have been removed, which no run would ever resolve."""
        owners = configurations.owners(connection)
        unwatched = {each.target for each in incidents.still_open(connection) if not watches(each.target)}
        for target in sorted(unwatched - owners.keys()):
            if any(each.announced_at for each in incidents.still_open(connection, target)):
                log.warning(_UNCLAIMED, target, shlex.quote(target))
        for target in sorted(name for name in unwatched if self.scope.covers(name, owners.get(name))):
            targets.hold(connection, target)
            for incident in incidents.still_open(connection, target):
                self._save(connection, withdraw(incident, now), now)

    def end_silence(self, connection: Connection, target: str, now: datetime) -> None:
        """Say what a silence that is over has kept from people, without waiting for the next run."""
        targets.hold(connection, target)
        if target not in targets.ended_silences(connection, self.scope, now):
            return  # renewed or ended while we waited
        targets.forget_silence(connection, target)
        at = _time_of(connection, target, now)
        for step in held_back(connection, target, now):
            self._save(connection, step, at, note=_AFTER_A_SILENCE)

    def follow_channels(self, connection: Connection, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """After an edit, given each channel's name and destination: a queue follows its channel, and a page its key."""
        name_of = {(name.partition(":")[0], to): name for name, to in after.items()}
        moved = {old: name_of.get((old.partition(":")[0], to)) for old, to in before.items() if after.get(old) != to}
        lost_keys = _pagers(old for old, new in moved.items() if new is None)
        for told in outbox.latest_of_open_incidents(connection, self.scope) if lost_keys else ():
            if not told.event.closes and lost_keys.intersection(outbox.channels_reached(connection, told.incident_id)):
                now, finding = datetime.now(UTC), replace(told.finding, notes=(_NEW_KEY, *told.finding.notes))
                again = replace(told, key=digest(told.key, now.isoformat()), event=Event.REMINDER, finding=finding)
                new_keys = _pagers(name for name in self.alerts.routes(again) if after[name] not in before.values())
                outbox.queue(connection, again, sorted(new_keys), now, self.scope.owner)
        outbox.readdress(connection, self.scope, {old: new for old, new in moved.items() if new})

    def message(self, incident: Incident, finding: Finding, event: Event, now: datetime) -> Message:
        return Message(
            key=digest(incident.id, event, now.isoformat()),
            incident_id=incident.id,
            page_key=digest(self.scope.owner, incident.target, *incident.finding.subject)[:16]
            if self.scope.owner
            else "",
            target=incident.target,
            severity=self.alerts.severity_of(finding.kind),
            event=event,
            finding=finding,
            opened_at=incident.opened_at,
            at=now,
            link=f"{self.link_root}/incidents/{incident.id}",
            news=incident.timeline[-1].news if event is Event.WORSENED and incident.timeline else None,
        )

    def _save(self, connection: Connection, step: Step, now: datetime, note: str = "") -> Step:
        incidents.save(connection, step.incident)
        if step.event:
            finding = step.finding if step.event.closes else step.incident.finding
            if step.finding.status is Status.UNKNOWN and step.finding.summary not in ("", finding.summary):
                note = f"These figures are from an earlier run. The latest: {step.finding.summary}"
            if note:
                finding = replace(finding, notes=(note, *finding.notes))
            self._queue(connection, self.message(step.incident, finding, step.event, now))
        return step

    def _queue(self, connection: Connection, message: Message) -> None:
        if earlier := outbox.last_message(connection, message.incident_id):
            message = replace(message, page_key=earlier.page_key)
        owner = (
            self.scope.owner if message.target == CONFIGURATION else configurations.owner_of(connection, message.target)
        )
        knows_the_channels = self.scope.owner is None or self.scope.covers(message.target, owner)
        routes = set(self.alerts.routes(message) if knows_the_channels else ())
        if message.event.closes or not knows_the_channels:
            # A filter edited in the meantime must not leave a page open for good.
            told = set(outbox.channels_told(connection, message.incident_id))
            routes |= told.intersection(configurations.channels(connection, owner)) if owner else told
        if message.event.closes and message.finding.kind.traits.told_once:
            routes = _pagers(routes, "alertmanager")  # people need no second message, but these hold it open
        # The real clock, as the message's own may be a backdated run's.
        outbox.queue(connection, message, sorted(routes), datetime.now(UTC), owner)

    def _end_lost_pages(
        self, connection: Connection, target: str, findings: Iterable[Finding], known: Iterable[Incident], now: datetime
    ) -> None:
        """A restored database may have lost an open incident. Once a subject is seen to be well, its page is ended."""
        if (restored_at := targets.restored_at(connection, target)) is None:
            return
        subjects = {each.finding.subject for each in known}
        for finding in findings:
            if finding.status.closes and finding.subject not in subjects:
                lost = new_incident(target, finding, restored_at)
                message = self.message(lost, finding, Event.RESOLVED, now)
                if not outbox.channels_told(connection, lost.id):
                    pagers = sorted(_pagers(self.alerts.routes(message)))
                    outbox.queue(connection, message, pagers, datetime.now(UTC), self.scope.owner)

    def _require_ours(self, connection: Connection, incident: Incident) -> None:
        if not self.owns(connection, incident.target):
            raise InputError(f"This incident belongs to another configuration, which watches {incident.target}.")


def held_back(connection: Connection, target: str, now: datetime) -> list[Step]:
    """What people would hear of the target's incidents as they stand, but for a silence."""
    watched = [each for each in incidents.still_open(connection, target) if not each.withdrawn]
    unchecked = [replace(each.finding, status=Status.UNKNOWN) for each in watched]
    steps = advance(target, watched, unchecked, now=_time_of(connection, target, now), remind_after=_NEVER)
    return [step for step in steps if step.event]


def _time_of(connection: Connection, target: str, now: datetime) -> datetime:
    """By the real clock, all the backdated runs still to be made would come before it."""
    last = runs.latest(connection).get(target)
    return last.started_at + timedelta(microseconds=1) if last and last.trigger is Trigger.BACKDATED else now


def _pagers(channels: Iterable[str], *others: str) -> set[str]:
    return {name for name in channels if name.partition(":")[0] in ("pagerduty", *others)}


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
