"""Queries for the pages and the API, which read text only for the rows they show."""

from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain
from math import ceil
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Row, Select, select

from monitor.domain.cases import Case
from monitor.domain.runs import MONITORING, Run, RunStatus
from monitor.store.asks import TEXTS_AT_ONCE, StoredAsk, at_places
from monitor.store.documents import CASE, RUN
from monitor.store.statements import in_batches
from monitor.store.tables import ask_texts, asks, cases, runs


class Outline(NamedTuple):
    """An ask without its case or text. A metric that failed maps to None."""

    position: int
    round: int
    answered: bool
    latency_seconds: float | None
    scores: dict[str, float | None]


def trend(
    connection: Connection, target: str, since: datetime, until: datetime, *, at_most: int
) -> tuple[list[Run], int]:
    """Finished monitoring runs without their slices, oldest first. Of too many, every nth; n comes with them."""
    query = select(runs.c.id).where(
        runs.c.target == target,
        runs.c.started_at.between(since, until),
        runs.c.trigger.in_(MONITORING),
        runs.c.status.in_([RunStatus.MEASURED, RunStatus.UNMEASURED]),
    )
    ids = connection.scalars(query.order_by(runs.c.started_at.desc())).all()
    step = ceil(len(ids) / at_most) or 1
    return sorted(runs_by_id(connection, ids[::step]).values(), key=lambda run: run.started_at), step


def runs_by_id(connection: Connection, ids: Collection[int]) -> dict[int, Run]:
    """Without their slices."""
    rows = connection.execute(select(runs.c.id, runs.c.document).where(runs.c.id.in_(ids)))
    return {run_id: replace(RUN.validate_json(document), id=run_id) for run_id, document in rows}


def outlines(connection: Connection, run_id: int, positions: Container[int] | None = None) -> Iterator[Outline]:
    """In the order asked; all of them, or those at these positions."""
    columns = asks.c.position, asks.c.round, asks.c.unanswered_reason, asks.c.latency_seconds, asks.c.scores
    query = select(*columns).where(asks.c.run_id == run_id).order_by(asks.c.position)
    return (
        Outline(at, round_, why is None, latency, from_json(scores))
        for at, round_, why, latency, scores in _streamed(connection, query)
        if positions is None or at in positions
    )


def cases_asked(connection: Connection, run_id: int, holding: str) -> Iterator[tuple[int, Case | None]]:
    """Each with its position. One that nowhere holds this text, in any letter case, is left unparsed as None."""
    query = select(asks.c.position, cases.c.document).join(cases).where(asks.c.run_id == run_id)
    as_stored = to_json(holding.casefold()).decode()[1:-1]
    rows = _streamed(connection, query)
    return ((at, CASE.validate_json(document) if as_stored in document.casefold() else None) for at, document in rows)


def answer_texts(connection: Connection, run_id: int, positions: Iterable[int]) -> Iterator[tuple[int, str]]:
    """Each with its position, and followed by the ids of its documents."""
    query = select(ask_texts.c.position, ask_texts.c.answer).where(ask_texts.c.run_id == run_id)
    for batch in in_batches(positions):
        for at, answer in _streamed(connection, query.where(ask_texts.c.position.in_(batch)), TEXTS_AT_ONCE):
            stored = from_json(answer)
            yield at, "\n".join((stored["text"], *stored.get("document_ids", ())))


def asks_of_cases(connection: Connection, run_id: int, keys: Collection[str]) -> list[StoredAsk]:
    """Every round of these cases in one run."""
    query = select(asks.c.position).where(asks.c.run_id == run_id, asks.c.case_key.in_(keys))
    return at_places(connection, [(run_id, position) for position in connection.scalars(query)])


def _streamed(
    connection: Connection, query: Select[*tuple[Any, ...]], rows: int = 500
) -> Iterator[Row[*tuple[Any, ...]]]:
    """A large run is never held whole."""
    return chain.from_iterable(connection.execute(query.execution_options(yield_per=rows)).partitions())
