"""What is remembered about a target from one run to the next."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, insert, select, update

from monitor.domain.anchors import JudgeState
from monitor.store.statements import insert_missing
from monitor.store.tables import markers, targets

_JUDGE = TypeAdapter(JudgeState)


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


def silences(connection: Connection, now: datetime) -> dict[str, Silence]:
    columns = select(targets.c.name, targets.c.silenced_until, targets.c.silence_reason)
    rows = connection.execute(columns.where(targets.c.silenced_until > now))
    return {name: Silence(until, reason) for name, until, reason in rows}


def set_silence(connection: Connection, target: str, silence: Silence | None) -> None:
    hold(connection, target)
    values = {"silenced_until": silence and silence.until, "silence_reason": silence and silence.reason}
    connection.execute(update(targets).where(targets.c.name == target).values(values))


def add_marker(connection: Connection, target: str, at: datetime, label: str) -> None:
    connection.execute(insert(markers).values(target=target, at=at, label=label))


def markers_between(
    connection: Connection, target: str, start: datetime, end: datetime, *, limit: int | None = None
) -> list[tuple[datetime, str]]:
    """Oldest first; with `limit`, the newest of them."""
    query = select(markers.c.at, markers.c.label).where(markers.c.target == target, markers.c.at.between(start, end))
    rows = connection.execute(query.order_by(markers.c.at.desc(), markers.c.id.desc()).limit(limit))
    return [(at, label) for at, label in rows][::-1]
