"""Copies of traffic's text outside its own tables: drafts for the eval set, reviews and alerts."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import Column, Connection, delete, select, update

from monitor.domain.alert_kinds import Kind
from monitor.domain.traffic import DraftCase, question_key
from monitor.store.documents import CASE
from monitor.store.handing_out import hand_out
from monitor.store.statements import insert_into, insert_missing
from monitor.store.tables import incidents, outbox, review_items, traffic
from monitor.store.tables import traffic_drafts as drafts

_ORIGIN = "traffic "
_QUOTED_TOPIC = re.compile(r'(?<=the topic ")[^"]+')
_WAITING = ~drafts.c.done & drafts.c.left_out_key.is_(None)
_FORGOTTEN = ""  # the document of a question that was left out, once retention leaves only its key


def replace_draft(connection: Connection, target: str, drawn: Sequence[DraftCase]) -> None:
    """The questions that people have dealt with stay."""
    connection.execute(delete(drafts).where(drafts.c.target == target, _WAITING))
    insert_missing(connection, drafts, [_draft_row(target, each) for each in drawn])


def draft(connection: Connection, target: str) -> list[DraftCase]:
    """In the order drawn, which is the most useful first."""
    query = select(drafts).where(drafts.c.target == target, drafts.c.document != _FORGOTTEN)
    return [
        DraftCase(
            id=row.id,
            case=CASE.validate_json(row.document),
            asked_at=row.asked_at,
            times_asked=row.times_asked,
            suggestion=row.suggestion,
            left_out=row.left_out_key is not None,
        )
        for row in connection.execute(query.order_by(drafts.c.id))
    ]


def next_in_draft(connection: Connection, target: str, after: int, now: datetime) -> int | None:
    waiting = connection.scalars(select(drafts.c.id).where(drafts.c.target == target, _WAITING)).all()
    return hand_out(connection, drafts, waiting, after, now)


def save_draft_case(connection: Connection, target: str, entry: DraftCase) -> None:
    """By its question, as a new draw may have dropped or renumbered its row."""
    row = _draft_row(target, entry)
    decided = {name: row[name] for name in ("document", "done", "left_out_key")}
    statement = insert_into(connection, drafts).values(row)
    connection.execute(statement.on_conflict_do_update(index_elements=["target", "case_id"], set_=decided))


def left_out_keys(connection: Connection, target: str) -> set[str]:
    """The `question_key` of each question that is not to be drawn again."""
    keys = select(drafts.c.left_out_key).where(drafts.c.target == target, drafts.c.left_out_key.is_not(None))
    return set(connection.scalars(keys))


def _draft_row(target: str, entry: DraftCase) -> dict[str, object]:
    return {
        "target": target,
        "case_id": entry.case.id,
        "asked_at": entry.asked_at,
        "times_asked": entry.times_asked,
        "suggestion": entry.suggestion,
        "done": entry.is_done,
        "left_out_key": question_key(entry.case.question) if entry.left_out else None,
        "document": CASE.dump_json(entry.case, exclude_defaults=True).decode(),
    }


def review_origin(record_id: int) -> str:
    return f"{_ORIGIN}{record_id}"


def records_in_review(connection: Connection, target: str) -> set[int]:
    query = select(review_items.c.origin).where(review_items.c.target == target)
    origins = connection.scalars(query.where(review_items.c.origin.startswith(_ORIGIN)))
    return {int(origin.removeprefix(_ORIGIN)) for origin in origins}


def forget_drafts(connection: Connection, target: str, before: datetime) -> None:
    """Not while their record is spared."""
    spared = select(traffic.c.id).where(traffic.c.target == target, traffic.c.at == drafts.c.asked_at).exists()
    old = drafts.c.target == target, drafts.c.asked_at < before, ~spared
    connection.execute(delete(drafts).where(*old, _WAITING))
    connection.execute(update(drafts).where(*old, ~drafts.c.done).values(document=_FORGOTTEN))
    connection.execute(update(drafts).where(*old, drafts.c.suggestion.is_not(None)).values(suggestion=None))


def forget_unlabelled(connection: Connection, target: str, record_ids: Collection[int]) -> int:
    """Gives the number of review items that went."""
    gone = review_items.c.origin.in_(map(review_origin, record_ids)), review_items.c.labelled_at.is_(None)
    return connection.execute(delete(review_items).where(review_items.c.target == target, *gone)).rowcount


def forget_notes(connection: Connection, target: str, notes: Collection[str]) -> None:
    _forget(connection, target, Kind.COVERAGE_DROP, "notes", notes.__contains__)


def forget_examples(connection: Connection, target: str) -> None:
    """Those whose record has gone."""

    def is_gone(example: Any) -> bool:
        return not connection.scalar(select(traffic.c.id).where(traffic.c.id == example["record_id"]))

    _forget(connection, target, Kind.TRAFFIC_DROP, "examples", is_gone)


def rename_topics(connection: Connection, target: str, new_name: Callable[[str], str]) -> None:
    """In the figures of alerts, and in their sentences, which quote a name."""
    alerts = list(_alerts(connection, target, Kind.TRAFFIC_DROP))
    parts = (drop.get("slice") for *_, alert in alerts for finding in _findings(alert) for drop in finding["drops"])
    names = {name: new_name(name) for dimension, name in filter(None, parts) if dimension == "topic"}

    def renamed(value: Any) -> Any:
        match value:
            case ["topic", str(name)]:
                return ["topic", names.get(name, name)]
            case list():
                return list(map(renamed, value))
            case dict():
                return {key: renamed(each) for key, each in value.items()}
            case str():
                return _QUOTED_TOPIC.sub(lambda found: names.get(found[0], found[0]), value)
        return value

    for column, row_id, alert in alerts if any(old != new for old, new in names.items()) else ():
        if (changed := renamed(alert)) != alert:
            _rewrite(connection, column, row_id, changed)


def _forget(connection: Connection, target: str, kind: Kind, field: str, goes: Callable[[Any], bool]) -> None:
    """Take items out of a field of findings."""
    for column, row_id, alert in _alerts(connection, target, kind):
        if any(goes(item) for finding in _findings(alert) for item in finding[field]):
            for finding in _findings(alert):
                finding[field] = [item for item in finding[field] if not goes(item)]
            _rewrite(connection, column, row_id, alert)


def _alerts(connection: Connection, target: str, kind: Kind) -> Iterator[tuple[Column[str], object, Any]]:
    """The target's incidents and every message about them: where each is stored, and its JSON."""
    about = incidents.c.target == target, incidents.c.kind == kind
    messages = (outbox.c.incident_id.in_(select(incidents.c.id).where(*about)),)
    for column, where in (incidents.c.document, about), (outbox.c.message, messages):
        for row_id, text in connection.execute(select(column.table.c.id, column).where(*where)).all():
            yield column, row_id, from_json(text)


def _findings(alert: Any) -> list[Any]:
    return [each["finding"] for each in (alert, *alert.get("timeline", ())) if "finding" in each]


def _rewrite(connection: Connection, column: Column[str], row_id: object, alert: Any) -> None:
    connection.execute(
        update(column.table).where(column.table.c.id == row_id).values({column: to_json(alert).decode()})
    )
