"""What is remembered about a target from one run to the next."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, case, insert, literal, select, update

from monitor.domain.anchors import JudgeState
from monitor.domain.canary import CanaryState
from monitor.domain.ownership import Scope
from monitor.domain.runs import Trigger
from monitor.store.statements import insert_missing
from monitor.store.tables import Instant, markers, runs, targets

_JUDGE, _CANARY = TypeAdapter(JudgeState), TypeAdapter(CanaryState)
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Silence:
    until: datetime
    reason: str


def hold(connection: Connection, target: str) -> None:
    """Keep other transactions from changing this target's incidents until this one ends."""
    insert_missing(connection, targets, [{"name": target}])
    connection.execute(select(targets.c.name).where(targets.c.name == target).with_for_update())


def detector_state(connection: Connection, target: str) -> dict[str, Any]:
    return dict(
        json.loads(connection.scalar(select(targets.c.detector_memory).where(targets.c.name == target)) or "{}")
    )


def judge_state(connection: Connection, target: str) -> JudgeState:
    return _JUDGE.validate_json(
        connection.scalar(select(targets.c.judge_state).where(targets.c.name == target)) or "{}"
    )


def save_states(connection: Connection, target: str, detector: Mapping[str, Any], judge: JudgeState) -> None:
    values = {"detector_memory": json.dumps(detector), "judge_state": _JUDGE.dump_json(judge).decode()}
    connection.execute(update(targets).where(targets.c.name == target).values(values))


def canary_state(connection: Connection, target: str) -> CanaryState:
    return _CANARY.validate_json(
        connection.scalar(select(targets.c.canary_state).where(targets.c.name == target)) or "{}"
    )


def save_canary_state(connection: Connection, target: str, state: CanaryState) -> None:
    connection.execute(
        update(targets).where(targets.c.name == target).values(canary_state=_CANARY.dump_json(state).decode())
    )


def silences(connection: Connection, now: datetime) -> dict[str, Silence]:
    columns = select(targets.c.name, targets.c.silenced_until, targets.c.silence_reason)
    rows = connection.execute(columns.where(targets.c.silenced_until > now))
    return {name: Silence(until, reason) for name, until, reason in rows}


def set_silence(connection: Connection, target: str, silence: Silence | None) -> None:
    """A silence that is lifted stays as one that has run out, until what it held back is announced."""
    hold(connection, target)
    change = update(targets).where(targets.c.name == target)
    if silence:
        connection.execute(change.values(silenced_until=silence.until, silence_reason=silence.reason))
    else:
        connection.execute(change.where(targets.c.silenced_until.is_not(None)).values(silenced_until=_LONG_AGO))


def ended_silences(connection: Connection, scope: Scope, now: datetime) -> list[str]:
    """A target whose last run was backdated lives at that run's time."""
    its_now = case((runs.c.trigger == Trigger.BACKDATED, runs.c.started_at), else_=literal(now, Instant))
    query = select(targets.c.name, targets.c.owner).outerjoin(runs, runs.c.id == targets.c.last_run_id)
    rows = connection.execute(query.where(targets.c.silenced_until <= its_now))
    return sorted(name for name, owner in rows if scope.covers(name, owner))


def forget_silence(connection: Connection, target: str) -> None:
    connection.execute(update(targets).where(targets.c.name == target).values(silenced_until=None, silence_reason=None))


def restored_at(connection: Connection, target: str) -> datetime | None:
    at: datetime | None = connection.scalar(select(targets.c.restored_at).where(targets.c.name == target))
    return at


def mark_restored(connection: Connection, target: str, now: datetime) -> None:
    hold(connection, target)
    connection.execute(update(targets).where(targets.c.name == target).values(restored_at=now))


def add_marker(connection: Connection, target: str, at: datetime, label: str) -> None:
    connection.execute(insert(markers).values(target=target, at=at, label=label))


def markers_between(
    connection: Connection, target: str, start: datetime, end: datetime, *, limit: int | None = None
) -> list[tuple[datetime, str]]:
    """Oldest first; with `limit`, the newest of them."""
    query = select(markers.c.at, markers.c.label).where(markers.c.target == target, markers.c.at.between(start, end))
    rows = connection.execute(query.order_by(markers.c.at.desc(), markers.c.id.desc()).limit(limit))
    return [(at, label) for at, label in rows][::-1]
