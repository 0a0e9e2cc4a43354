"""Runs and their summaries."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Column, Connection, Row, Select, exists, insert, literal, select, update

from monitor.domain.grades import Usage
from monitor.domain.runs import MONITORING, MetricSummary, Run, RunStatus, Trigger
from monitor.store.documents import RUN
from monitor.store.statements import add_to, rows_in
from monitor.store.tables import run_totals, runs, targets
from monitor.store.targets import hold

MAX_RUN_ID = 2**31 - 1

_SUMMARIES = TypeAdapter(tuple[MetricSummary, ...])


@dataclass
class Totals:
    runs: dict[RunStatus, int] = field(default_factory=dict)
    usage: Usage = Usage()


def begin(connection: Connection, target: str, trigger: Trigger, now: datetime) -> Run:
    return _add(connection, Run(target=target, trigger=trigger, status=RunStatus.RUNNING, started_at=now))


def request(connection: Connection, target: str, now: datetime, trigger: Trigger = Trigger.API, *notices: str) -> Run:
    """Queue a run to follow any that is under way. Requests made before it begins share it."""
    hold(connection, target)
    if waiting := recent(connection, target, status=RunStatus.QUEUED):
        return waiting[0]
    return _add(
        connection, Run(target=target, trigger=trigger, status=RunStatus.QUEUED, started_at=now, notices=notices)
    )


def begin_requested(connection: Connection, target: str, now: datetime) -> Run | None:
    hold(connection, target)
    for waiting in recent(connection, target, status=RunStatus.QUEUED):
        run = replace(waiting, status=RunStatus.RUNNING, started_at=now)
        connection.execute(update(runs).where(runs.c.id == run.id).values(_columns(run)))
        return run
    return None


def finish(connection: Connection, run: Run) -> bool:
    """Save the outcome of a run. False if it was already over: another process took its lock and gave up on it."""
    hold(connection, run.target)  # before the totals, or a gate and a run could each wait for the other
    still_running = update(runs).where(runs.c.id == run.id, runs.c.status == RunStatus.RUNNING)
    if not connection.execute(still_running.values(_columns(run))).rowcount:
        return False
    add_to(connection, run_totals, {"target": run.target, "status": run.status}, {"runs": 1, **asdict(run.usage)})
    if run.trigger in MONITORING and run.status is not RunStatus.INTERRUPTED:
        measured = {"last_measured_run_id": run.id} if run.status is RunStatus.MEASURED else {}
        connection.execute(update(targets).where(targets.c.name == run.target).values(last_run_id=run.id, **measured))
    return True


def give_up(connection: Connection, run: Run) -> None:
    finish(connection, replace(run, status=RunStatus.INTERRUPTED, note="It was stopped before it finished."))


def give_up_unfinished(connection: Connection, target: str) -> None:
    """Call while holding the target's lock: any run still marked as running has lost its process."""
    unfinished = _select().where(runs.c.target == target, runs.c.status == RunStatus.RUNNING)
    for row in connection.execute(unfinished.where(runs.c.trigger.in_(MONITORING))).all():
        give_up(connection, _run(row))


def get(connection: Connection, run_id: int) -> Run | None:
    if not 0 < run_id <= MAX_RUN_ID:
        return None
    row = connection.execute(_select(slices=True).where(runs.c.id == run_id)).first()
    return _run(row) if row else None


def recent(
    connection: Connection,
    target: str,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
    triggers: Collection[Trigger] = MONITORING,
    status: RunStatus | None = None,
    limit: int | None = None,
    slices: bool = False,
) -> list[Run]:
    """A target's runs, oldest first; with `limit`, the newest of them."""
    query = _select(slices=slices).where(runs.c.target == target, runs.c.trigger.in_(triggers))
    if since:
        query = query.where(runs.c.started_at >= since)
    if before:
        query = query.where(runs.c.started_at < before)
    if status:
        query = query.where(runs.c.status == status)
    rows = connection.execute(query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(limit))
    return [_run(row) for row in rows][::-1]


def measured_times(connection: Connection, target: str, since: datetime, until: datetime) -> dict[int, datetime]:
    """The ids and times of the runs that feed the target's baseline, oldest first."""
    query = select(runs.c.id, runs.c.started_at).where(runs.c.target == target, runs.c.started_at.between(since, until))
    query = query.where(runs.c.status == RunStatus.MEASURED, runs.c.trigger.in_(MONITORING))
    return dict(connection.execute(query.order_by(runs.c.started_at, runs.c.id)).all())


def latest(connection: Connection) -> dict[str, Run]:
    """Each target's last finished run, measured or not, without its slices."""
    return _pointed_at(connection, targets.c.last_run_id)


def latest_measured(connection: Connection) -> dict[str, Run]:
    return _pointed_at(connection, targets.c.last_measured_run_id)


def running(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """The id of the run under way, for each of these targets that has one."""
    query = select(runs.c.target, runs.c.id).where(runs.c.status == RunStatus.RUNNING, runs.c.trigger.in_(MONITORING))
    return {row.target: row.id for row in rows_in(connection, query, runs.c.target, names)}


def last_started_at(connection: Connection, target: str) -> datetime | None:
    """When the target's last finished run began."""
    query = select(runs.c.started_at).join(targets, targets.c.last_run_id == runs.c.id)
    started_at: datetime | None = connection.scalar(query.where(targets.c.name == target))
    return started_at


def last_started_before(connection: Connection, target: str, moment: datetime) -> datetime | None:
    """Of the finished runs that feed baselines and alerts."""
    query = select(runs.c.started_at).where(runs.c.target == target, runs.c.started_at < moment)
    query = query.where(runs.c.status.in_([RunStatus.MEASURED, RunStatus.UNMEASURED]), runs.c.trigger.in_(MONITORING))
    started_at: datetime | None = connection.scalar(query.order_by(runs.c.started_at.desc()).limit(1))
    return started_at


def first_measured_at(connection: Connection, target: str) -> datetime | None:
    query = select(runs.c.started_at).where(runs.c.target == target, runs.c.status == RunStatus.MEASURED)
    started_at: datetime | None = connection.scalar(query.order_by(runs.c.started_at).limit(1))
    return started_at


def has_scheduled_runs(connection: Connection, target: str) -> bool:
    return bool(connection.scalar(select(exists().where(runs.c.target == target, runs.c.trigger == Trigger.SCHEDULE))))


def totals(connection: Connection) -> defaultdict[str, Totals]:
    by_target: defaultdict[str, Totals] = defaultdict(Totals)
    for row in connection.execute(select(run_totals)).mappings():
        usage = dict(row)
        total = by_target[usage.pop("target")]
        total.runs[RunStatus(usage.pop("status"))] = usage.pop("runs")
        total.usage += Usage(**usage)
    return by_target


def _add(connection: Connection, run: Run) -> Run:
    return replace(run, id=connection.execute(insert(runs).values(_columns(run)).returning(runs.c.id)).scalar_one())


def _pointed_at(connection: Connection, pointer: Column[Any]) -> dict[str, Run]:
    rows = connection.execute(_select().where(runs.c.id.in_(select(pointer))))
    return {run.target: run for run in map(_run, rows)}


def _select(*, slices: bool = False) -> Select[Any, Any, Any]:
    return select(runs.c.id, runs.c.document, runs.c.slices if slices else literal("[]").label("slices"))


def _run(row: Row[Any, Any, Any]) -> Run:
    run = RUN.validate_json(row.document)
    return replace(run, id=row.id, summaries=run.summaries + _SUMMARIES.validate_json(row.slices))


def _columns(run: Run) -> dict[str, object]:
    overall = replace(run, id=None, summaries=tuple(run.overall.values()))
    sliced = tuple(summary for summary in run.summaries if summary.slice)
    return {
        "target": run.target,
        "trigger": run.trigger,
        "status": run.status,
        "started_at": run.started_at,
        "document": RUN.dump_json(overall, exclude_none=True).decode(),
        "slices": _SUMMARIES.dump_json(sliced, exclude_none=True).decode(),
    }
