"""Where each target stands, for `status`, the API and the front page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal

from sqlalchemy import Connection

from monitor.config.schedule import is_in_the_future
from monitor.config.targets import TargetSettings
from monitor.domain.alerts import CONFIGURATION, Incident
from monitor.domain.runs import Run, RunStatus
from monitor.domain.schemas import Shape, Time, about
from monitor.domain.text import moment
from monitor.domain.traffic import RECENT_DAYS
from monitor.reports.documents import incident_document, run_document
from monitor.reports.schemas import IncidentDocument, RunDocument
from monitor.store import configurations, incidents, outbox, runs, targets, traffic
from monitor.traffic import punctuality

_OVERDUE_AFTER = timedelta(hours=1)
_UNDELIVERED_AFTER = timedelta(minutes=15)
_MISDATED = "The last run is dated in the future: the clock was wrong then, or is now."

State = Literal["monitor failing", "alerting", "not measured", "overdue", "no recent traffic", "no runs yet", "ok"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Overview:
    target: str
    is_traffic_only: bool = False
    state: State
    last_run: Run | None
    last_measured_run: Run | None
    running: int | None = None  # the id of a run under way
    next_run_at: datetime
    open_incidents: Sequence[Incident]
    silence: targets.Silence | None
    undelivered: Sequence[outbox.Backlog]
    lapses: Sequence[str]  # why a drop might now go unnoticed or untold

    @property
    def is_alerting(self) -> bool:
        return _is_alerting(self.open_incidents)


def overviews(
    connection: Connection, watched: Sequence[TargetSettings], now: datetime, database_trouble: str | None = None
) -> list[Overview]:
    latest, measured = runs.latest(connection), runs.latest_measured(connection)
    names, backlog = [target.name for target in watched], outbox.backlog(connection)
    still_open = configurations.incidents_for(connection, names, incidents.still_open(connection))
    silences, running = targets.silences(connection, now), runs.running(connection, names)
    found = []
    for target in watched:
        name, last = target.name, latest.get(target.name)
        misdated = last is not None and is_in_the_future(last.started_at, now)
        due = target.timetable.next_after(last.started_at) if last and not misdated else now
        failure = database_trouble or (_MISDATED if misdated else None)
        undelivered = [waiting for waiting in backlog if waiting.target == name]
        open_incidents = [incident for incident in still_open if incident.target in (name, CONFIGURATION)]
        if target.is_traffic_only:
            due = target.timetable.next_after(now)
            state, lapses = _of_traffic(connection, target, now)
        else:
            state, lapses = _of_runs(last, due, now)
        if _is_alerting(open_incidents):
            state = "alerting"
        found.append(
            Overview(
                target=name,
                is_traffic_only=target.is_traffic_only,
                state="monitor failing" if failure else state,
                last_run=last,
                last_measured_run=measured.get(name),
                running=running.get(name),
                next_run_at=due,
                open_incidents=open_incidents,
                silence=silences.get(name),
                undelivered=undelivered,
                lapses=[*filter(None, [failure]), *lapses, *_delivery_lapses(undelivered, now)],
            )
        )
    return found


class BacklogDocument(Shape):
    """The messages that one channel has not taken."""

    channel: str
    state: Annotated[str, about("`pending` while they are tried again, and then `abandoned`.")]
    messages: int
    error: str | None


class TargetDocument(Shape):
    """Where a target stands."""

    name: str
    state: State
    lapses: Annotated[Sequence[str], about("Why a drop might now go unnoticed or untold.")]
    last_run: RunDocument | None
    last_measured_run: RunDocument | None
    next_run_at: Time
    open_incidents: list[IncidentDocument]
    silenced_until: Time | None
    undelivered: list[BacklogDocument]


def overview_document(overview: Overview) -> TargetDocument:
    return {
        "name": overview.target,
        "state": overview.state,
        "lapses": overview.lapses,
        "last_run": run_document(overview.last_run) if overview.last_run else None,
        "last_measured_run": run_document(overview.last_measured_run) if overview.last_measured_run else None,
        "next_run_at": overview.next_run_at.isoformat(),
        "open_incidents": [incident_document(incident) for incident in overview.open_incidents],
        "silenced_until": overview.silence.until.isoformat() if overview.silence else None,
        "undelivered": [
            {"channel": each.channel, "state": each.state, "messages": each.messages, "error": each.last_error}
            for each in overview.undelivered
        ],
    }


def _of_traffic(connection: Connection, target: TargetSettings, now: datetime) -> tuple[State, list[str]]:
    """The state and lapses of a target that has no runs to go by."""
    lapses = punctuality.lapses(connection, target.name, now, may_take=_OVERDUE_AFTER)
    if not traffic.count(connection, target.name, now - timedelta(days=RECENT_DAYS)):
        return "no recent traffic", lapses
    state, late = _overdue("check of its traffic", "begun", punctuality.due_at(connection, target), now)
    return state, lapses + late


def _of_runs(last: Run | None, due: datetime, now: datetime) -> tuple[State, list[str]]:
    state, late = _overdue("run", "finished", due, now)
    if last is None:
        return "no runs yet", ["No run has finished yet.", *late]
    if last.status is not RunStatus.MEASURED:
        return "not measured", ["The last run could not measure quality.", *late]
    return state, late


def _overdue(work: str, awaited: str, due: datetime | None, now: datetime) -> tuple[State, list[str]]:
    if due and now - due > _OVERDUE_AFTER:
        return "overdue", [f"The {work} that was due on {moment(due)} has not {awaited}. Is the daemon running?"]
    return "ok", []


def _delivery_lapses(undelivered: Sequence[outbox.Backlog], now: datetime) -> Iterator[str]:
    for waiting in undelivered:
        if waiting.state is outbox.State.PENDING and now - waiting.oldest > _UNDELIVERED_AFTER:
            yield f"A message has been waiting for {waiting.channel} since {moment(waiting.oldest)}."


def _is_alerting(open_incidents: Sequence[Incident]) -> bool:
    return not all(incident.finding.kind.traits.chore for incident in open_incidents)
