"""Moving back what a clock that was ahead has dated in the future."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, select, union, update

from monitor.domain.alerts import LONGEST_SILENCE
from monitor.domain.runs import RunStatus
from monitor.store.tables import incidents, outbox, review_items, runs, targets, traffic_reports

Move = Callable[[datetime], datetime]


def times_after(connection: Connection, target: str, now: datetime) -> list[datetime]:
    """When the target's runs began and its incidents closed, if after `now`. Earliest first."""
    begun = select(runs.c.started_at).where(runs.c.target == target, runs.c.started_at > now)
    closed = select(incidents.c.closed_at).where(incidents.c.target == target, incidents.c.closed_at > now)
    return sorted(connection.scalars(union(begun.where(runs.c.status != RunStatus.QUEUED), closed)))


def move_back(connection: Connection, target: str, moved: Move, now: datetime) -> None:
    """Every time after `now` that the target's later runs depend on. Messages keep their wording."""
    for table, where, *columns in (
        (runs, runs.c.started_at > now, "started_at", "document"),
        (incidents, True, "opened_at", "closed_at", "document"),
        (outbox, outbox.c.next_attempt_at > now, "queued_at", "next_attempt_at"),
        (review_items, review_items.c.drawn_at > now, "drawn_at", "labelled_at"),
        (traffic_reports, True, "document"),
    ):
        _rewrite(connection, table, (table.c.target == target) & where, columns, moved)
    _rewrite(connection, targets, targets.c.name == target, ["detector_memory"], moved)


def shorten_silence(connection: Connection, target: str, by: timedelta, now: datetime) -> None:
    """One that ends later than any that a right clock could have set."""
    too_far = (targets.c.name == target) & (targets.c.silenced_until > now + LONGEST_SILENCE)
    _rewrite(connection, targets, too_far, ["silenced_until"], lambda until: until - by)


def make_messages_due(connection: Connection, now: datetime, after: datetime) -> None:
    """Those whose next attempt is set for later than `after`."""
    waiting = (outbox.c.state == "pending") & (outbox.c.next_attempt_at > after)
    _rewrite(connection, outbox, waiting, ["queued_at", "next_attempt_at"], lambda at: min(at, now))


def _rewrite(connection: Connection, table: Table, where: ColumnElement[bool], columns: list[str], move: Move) -> None:
    """Each column holds a time or a JSON document."""
    (key,) = table.primary_key
    for identity, *values in connection.execute(select(key, *map(table.c.__getitem__, columns)).where(where)).all():
        moved = {
            column: _to_json(_moved(json.loads(value), move)) if isinstance(value, str) else value and move(value)
            for column, value in zip(columns, values, strict=True)
        }
        connection.execute(update(table).where(key == identity).values(moved))


def _to_json(document: Any) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


def _moved(document: Any, move: Move) -> Any:
    if isinstance(document, dict):
        return {key: _moved(value, move) for key, value in document.items()}
    if isinstance(document, list):
        return [_moved(item, move) for item in document]
    try:
        return document if (at := move(written := datetime.fromisoformat(document))) == written else at.isoformat()
    except (TypeError, ValueError):  # not a time, or one without a zone, which none of ours is
        return document
