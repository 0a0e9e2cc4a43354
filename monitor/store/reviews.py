"""Answers set aside for people, and their labels."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json
from sqlalchemy import Connection, Select, delete, func, literal, select, update

from monitor.domain.answers import Item
from monitor.domain.review import Candidate, Label, Marking, Pool, ReviewItem, Ruling
from monitor.domain.runs import MONITORING, RunStatus
from monitor.store.asks import case_key
from monitor.store.handing_out import hand_out
from monitor.store.statements import insert_missing
from monitor.store.tables import asks, runs
from monitor.store.tables import review_items as items

MAX_CANDIDATES = 10_000

_ITEM, _LABEL, _RULINGS = TypeAdapter(Item), TypeAdapter(Label), TypeAdapter[Mapping[str, Ruling]](Mapping[str, Ruling])
_MEASURED = (runs.c.status == RunStatus.MEASURED) & runs.c.trigger.in_(MONITORING)
_WAITING = items.c.labelled_at.is_(None) & items.c.discarded_at.is_(None) & (items.c.pool != Pool.PICKED)


def ask_origin(run_id: int, position: int) -> str:
    return f"ask {run_id} {position}"


def ask_place(origin: str) -> tuple[int, int]:
    _, run_id, position = origin.split()
    return int(run_id), int(position)


def candidates(connection: Connection, target: str, since: datetime) -> list[Candidate]:
    """The latest first answers that still have their text and are not in review.

    Follow-up asks are left out: they are made because something looks wrong.
    """
    recent = select(runs.c.id).where(runs.c.target == target, runs.c.started_at >= since, ~runs.c.texts_dropped)
    query = select(asks.c.run_id, asks.c.position, asks.c.case_key, asks.c.scores).where(
        asks.c.run_id.in_(recent.where(_MEASURED)), asks.c.round == 0, asks.c.unanswered_reason.is_(None)
    )
    rows = connection.execute(query.order_by(asks.c.run_id.desc()).limit(MAX_CANDIDATES)).all()
    taken = set(connection.scalars(select(items.c.origin).where(items.c.target == target, items.c.drawn_at >= since)))
    return [
        Candidate(origin, key, from_json(scores))
        for run_id, position, key, scores in rows
        if (origin := ask_origin(run_id, position)) not in taken
    ]


def first_measured_at(connection: Connection, target: str) -> datetime | None:
    at: datetime | None = connection.scalar(
        select(func.min(runs.c.started_at)).where(runs.c.target == target, _MEASURED)
    )
    return at


def add(connection: Connection, drawn: Sequence[ReviewItem]) -> None:
    """An answer that is in review already stays as it is."""
    rows = [
        {
            "target": each.target,
            "origin": each.origin,
            "case_key": case_key(each.target, each.item.case.id),
            "pool": each.pool,
            "monthly": each.monthly,
            "drawn_at": each.drawn_at,
            "rulings": _RULINGS.dump_json(each.rulings).decode(),
            "item": _ITEM.dump_json(each.item, exclude_defaults=True).decode(),
        }
        for each in drawn
    ]
    insert_missing(connection, items, rows)


def drop_unlabelled(connection: Connection, target: str, drawn_before: datetime) -> None:
    old = items.c.target == target, items.c.labelled_at.is_(None), items.c.drawn_at <= drawn_before
    connection.execute(delete(items).where(*old))


def set_label(connection: Connection, item_id: int, label: Label, now: datetime) -> None:
    document = _LABEL.dump_json(label, exclude_defaults=True).decode()
    values = {"label": document, "blind_label": func.coalesce(items.c.blind_label, document), "labelled_at": now}
    connection.execute(update(items).where(items.c.id == item_id).values(values))


def get(connection: Connection, item_id: int) -> ReviewItem | None:
    found = _load(connection, select(items).where(items.c.id == item_id)) if 0 < item_id < 2**31 else []
    return next(iter(found), None)


def id_of(connection: Connection, target: str, origin: str) -> int | None:
    found: int | None = connection.scalar(select(items.c.id).where(items.c.target == target, items.c.origin == origin))
    return found


def waiting(connection: Connection, target: str, *, only_monthly: bool = False) -> list[int]:
    """The ids of drawn items without a label, in the order to show them."""
    query = select(items.c.id).where(items.c.target == target, _WAITING).order_by(items.c.id)
    return list(connection.scalars(query.where(items.c.monthly) if only_monthly else query))


def next_waiting(connection: Connection, target: str, after: int, now: datetime) -> int | None:
    return hand_out(connection, items, waiting(connection, target), after, now)


def discard_waiting(connection: Connection, target: str, now: datetime) -> None:
    """The rows stay, so that whoever has one open can still save a label."""
    connection.execute(update(items).where(items.c.target == target, _WAITING).values(discarded_at=now))


def release_discarded(connection: Connection, target: str) -> None:
    """So that they can be drawn again. Those of a monthly sample stay, as they say when it was drawn."""
    discarded = items.c.discarded_at.is_not(None), items.c.labelled_at.is_(None), ~items.c.monthly
    connection.execute(delete(items).where(items.c.target == target, *discarded))


def labelled_pools(connection: Connection, target: str) -> set[Pool]:
    query = select(items.c.pool).where(items.c.target == target, items.c.labelled_at.is_not(None))
    return set(map(Pool, connection.scalars(query.distinct())))


def last_monthly_draw(connection: Connection, target: str) -> datetime | None:
    query = select(func.max(items.c.drawn_at)).where(items.c.target == target, items.c.monthly)
    at: datetime | None = connection.scalar(query)
    return at


def labelled(
    connection: Connection, target: str, *, case_key: str | None = None, limit: int | None = None, rulings: bool = False
) -> list[ReviewItem]:
    """Oldest label first; with `limit`, the newest of them. The judge's `rulings` come only if asked for."""
    columns = (each if rulings or each is not items.c.rulings else literal("{}").label("rulings") for each in items.c)
    query = select(*columns).where(items.c.target == target, items.c.labelled_at.is_not(None))
    if case_key:
        query = query.where(items.c.case_key == case_key)
    return _load(connection, query.order_by(items.c.labelled_at.desc(), items.c.id.desc()).limit(limit))[::-1]


def markings(connection: Connection, target: str, pool: Pool, *, limit: int) -> list[Marking]:
    """The newest labels of one pool, without the text that they are about."""
    query = select(items.c.rulings, items.c.blind_label, items.c.label).where(
        items.c.target == target, items.c.labelled_at.is_not(None), items.c.pool == pool
    )
    return [
        Marking(_RULINGS.validate_json(rulings), _LABEL.validate_json(blind), _LABEL.validate_json(final))
        for rulings, blind, final in connection.execute(query.order_by(items.c.labelled_at.desc()).limit(limit))
    ]


def _load(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[ReviewItem]:
    return [
        ReviewItem(
            id=row["id"],
            target=row["target"],
            origin=row["origin"],
            pool=Pool(row["pool"]),
            monthly=row["monthly"],
            drawn_at=row["drawn_at"],
            item=_ITEM.validate_json(row["item"]),
            rulings=_RULINGS.validate_json(row["rulings"]),
            label=_LABEL.validate_json(row["label"]) if row["label"] else None,
            blind_label=_LABEL.validate_json(row["blind_label"]) if row["blind_label"] else None,
            labelled_at=row["labelled_at"],
        )
        for row in connection.execute(query).mappings()
    ]
