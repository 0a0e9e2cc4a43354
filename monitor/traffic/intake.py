"""Storing queries a batch at a time, and counting what became of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from monitor.config.targets import TargetSettings
from monitor.datasets.rows import BadRow
from monitor.domain.traffic import Query
from monitor.store import traffic
from monitor.store.database import Database

MAX_PROBLEMS = 100
# Small enough for flat memory, and for a run to get the write lock in between.
_BATCH_RECORDS, _BATCH_CHARACTERS = 2000, 4_000_000


@dataclass
class Intake:
    added: int = 0
    duplicates: int = 0
    rejected: int = 0
    without_answer: int = 0
    past_retention: int = 0  # stored all the same, so that a set can be drawn from an old log
    problems: list[BadRow] = field(default_factory=list)  # the first of the rejected


def take_in(
    database: Database, target: TargetSettings, rows: Iterable[Query | BadRow], now: datetime, intake: Intake
) -> None:
    """If reading breaks off, what was read before is stored and counted in `intake`."""
    batch: list[Query] = []
    characters, cutoff = 0, now - timedelta(days=target.traffic.retention_days)

    def store(queries: list[Query]) -> None:
        with database.write() as connection:
            traffic.keep_for(connection, target.name, target.traffic.retention_days)
            added = traffic.add(connection, target.name, queries)
        intake.added += added
        intake.duplicates += len(queries) - added

    try:
        for row in rows:
            if isinstance(row, BadRow):
                intake.rejected += 1
                intake.problems += [row] * (intake.rejected <= MAX_PROBLEMS)
                continue
            intake.past_retention += row.at < cutoff
            batch.append(row)
            intake.without_answer += row.answer is None
            characters += _size(row)
            if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
                full, batch, characters = batch, [], 0
                store(full)
    finally:
        if batch:
            store(batch)


def _size(query: Query) -> int:
    said = (query.answer.text, *(query.answer.contexts or ())) if query.answer else ()
    return len(query.case.question) + sum(len(turn.content) for turn in query.case.history) + sum(map(len, said))
