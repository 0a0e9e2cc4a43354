"""Real traffic: its records, their grades, and the last report on them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, true, update

from monitor.domain.cases import Case, Turn
from monitor.domain.review import Ruling
from monitor.domain.traces import TraceOutcome
from monitor.domain.traffic import RECENT_DAYS, Drawn, Graded, Query, TrafficReport, TrafficRow, question_key
from monitor.store import forgotten_records
from monitor.store.asks import TEXTS_AT_ONCE
from monitor.store.documents import ANSWER
from monitor.store.statements import insert_into, insert_missing, rows_in
from monitor.store.tables import trace_counts, traffic, traffic_grades, traffic_reports, traffic_texts, traffic_vectors

_REPORT, _HISTORY = TypeAdapter(TrafficReport), TypeAdapter(tuple[Turn, ...])
_RULINGS = TypeAdapter[Mapping[str, Ruling]](Mapping[str, Ruling])
_ROW = tuple(traffic.c[name] for name in TrafficRow._fields)
TO_COUNT = traffic.c.returned.is_not(True)


def keep_for(connection: Connection, target: str, days: int) -> None:
    """Stored, so that a target's traffic still goes after the target has left the configuration."""
    statement = insert_into(connection, traffic_reports).values(
        target=target, retention_days=days, pruned_at=datetime.now(UTC), document="{}"
    )
    connection.execute(statement.on_conflict_do_update(index_elements=["target"], set_={"retention_days": days}))


def retention_clock(connection: Connection, target: str) -> tuple[datetime | None, datetime | None]:
    """When the target's traffic was last pruned, or else first stored; and since when the clock has been in doubt."""
    query = select(traffic_reports.c.pruned_at, traffic_reports.c.clock_doubted_at)
    pruned_at, doubted_at = connection.execute(query.where(traffic_reports.c.target == target)).one()
    return pruned_at, doubted_at


def set_retention_clock(connection: Connection, target: str, pruned_at: datetime, doubted_at: datetime | None) -> None:
    statement = update(traffic_reports).where(traffic_reports.c.target == target)
    connection.execute(statement.values(pruned_at=pruned_at, clock_doubted_at=doubted_at))


def side_calls_allowed(connection: Connection, target: str) -> int:
    return (
        connection.scalar(select(traffic_reports.c.side_calls_allowed).where(traffic_reports.c.target == target)) or 0
    )


def allow_side_calls(connection: Connection, target: str, calls: int) -> None:
    statement = update(traffic_reports).where(traffic_reports.c.target == target)
    connection.execute(statement.values(side_calls_allowed=calls))


def retentions(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(select(traffic_reports.c.target, traffic_reports.c.retention_days)).all())


def report(connection: Connection, target: str, *, to_change: bool = False) -> TrafficReport | None:
    """None for a target that has never had traffic."""
    query = select(traffic_reports.c.document).where(traffic_reports.c.target == target)
    document = connection.scalar(query.with_for_update() if to_change else query)
    return None if document is None else _REPORT.validate_json(document)


def save_report(connection: Connection, target: str, saved: TrafficReport) -> None:
    document = _REPORT.dump_json(saved, exclude_defaults=True).decode()
    connection.execute(update(traffic_reports).where(traffic_reports.c.target == target).values(document=document))


def ids_by_key(connection: Connection, target: str, keys: Iterable[str]) -> dict[str, int]:
    # The target is compared here, or SQLite would walk its whole index by time.
    rows = rows_in(connection, select(traffic.c.key, traffic.c.id, traffic.c.target), traffic.c.key, keys)
    return {row.key: row.id for row in rows if row.target == target}


def asked_at(connection: Connection, target: str, times: Iterable[datetime], up_to_id: int) -> dict[str, int]:
    """The ids of the records with one of these times, by key."""
    query = select(traffic.c.key, traffic.c.id).where(traffic.c.target == target, traffic.c.id <= up_to_id)
    return {row.key: row.id for row in rows_in(connection, query, traffic.c.at, times if up_to_id else ())}


def add(
    connection: Connection,
    target: str,
    queries: Sequence[Query],
    *,
    sampled: bool = False,
    arrived_at: datetime | None = None,
    returned: bool = False,
) -> list[Query]:
    """Store those whose key is new, and give them. No check counts those that have `returned` after retention."""
    by_key = {query.key: query for query in reversed(queries)}
    rows = [
        {"target": target, "key": key, "sample_day": query.at.date() if sampled else None, **_record_row(query)}
        for key, query in sorted(by_key.items())
    ]
    if not rows:
        return []
    insert = insert_into(connection, traffic).values(arrived_at=arrived_at, returned=returned)
    statement = insert.on_conflict_do_nothing().returning(traffic.c.id, traffic.c.key)
    added = {record_id: by_key[key] for record_id, key in connection.execute(statement, rows)}
    if added:
        connection.execute(traffic_texts.insert(), [{"record_id": n, **_text_row(each)} for n, each in added.items()])
    return list(added.values())


def rewrite(connection: Connection, record_id: int, query: Query) -> None:
    connection.execute(update(traffic).where(traffic.c.id == record_id).values(_record_row(query)))
    connection.execute(update(traffic_texts).where(traffic_texts.c.record_id == record_id).values(_text_row(query)))


def highest_key_kept(connection: Connection, target: str, day: date, size: int) -> str | None:
    """None while the day's sample has room."""
    query = select(traffic.c.key).where(traffic.c.target == target, traffic.c.sample_day == day)
    key: str | None = connection.scalar(query.order_by(traffic.c.key).offset(size - 1).limit(1))
    return key


def trim_sample(connection: Connection, target: str, day: date, size: int) -> None:
    """The lowest keys stay, and whatever has been graded."""
    if highest := highest_key_kept(connection, target, day, size):
        graded = select(traffic_grades.c.record_id).where(traffic_grades.c.record_id == traffic.c.id).exists()
        beyond = traffic.c.target == target, traffic.c.sample_day == day, traffic.c.key > highest
        erase_securely(connection)
        connection.execute(delete(traffic).where(*beyond, ~graded))


def newest(connection: Connection, target: str, *, offset: int, limit: int) -> Iterator[Query]:
    """A few at a time, as one record can be megabytes."""
    query = select(traffic.c.id).where(traffic.c.target == target).order_by(traffic.c.at.desc(), traffic.c.id.desc())
    ids = connection.scalars(query.offset(offset).limit(limit)).all()
    for start in range(0, len(ids), TEXTS_AT_ONCE):
        found = load(connection, batch := ids[start : start + TEXTS_AT_ONCE])
        yield from (found[each] for each in batch if each in found)


def count(connection: Connection, target: str, since: datetime | None = None, until: datetime | None = None) -> int:
    return connection.scalar(select(func.count()).where(_within(target, since, until))) or 0


def recent_groups(connection: Connection, target: str) -> list[str]:
    """The user groups of the newest few thousand records, commonest first."""
    newest = select(traffic.c.user_group).where(traffic.c.target == target).order_by(traffic.c.at.desc()).limit(5000)
    group = newest.subquery().c.user_group
    return list(
        connection.scalars(select(group).where(group.is_not(None)).group_by(group).order_by(func.count().desc()))
    )


def count_recent(connection: Connection, target: str, now: datetime) -> int:
    """With those that were only counted."""
    since = now - timedelta(days=RECENT_DAYS)
    return count(connection, target, since) + count_left_out(connection, target, since.date() + timedelta(days=1))


def count_left_out(connection: Connection, target: str, since: date) -> int:
    """Records of traces that are not in their day's sample, or no longer."""
    counts = trace_counts.c
    recorded = counts.target == target, counts.outcome == TraceOutcome.RECORDED, counts.day >= since
    kept = select(func.count()).where(traffic.c.target == target, traffic.c.sample_day == counts.day).scalar_subquery()
    return int(connection.scalar(select(func.sum(counts["count"] - kept)).where(*recorded)) or 0)


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(traffic.c.id))) or 0


def some_questions(
    connection: Connection, target: str, since: datetime, until: datetime, *, limit: int
) -> list[tuple[str, datetime]]:
    """A fair sample, as keys are hashes, and the same one each time, so that its embeddings are reused."""
    chosen = select(traffic.c.id, traffic.c.at).where(_within(target, since, until)).order_by(traffic.c.key)
    records = chosen.limit(limit).subquery()
    query = select(traffic_texts.c.question, records.c.at).join(records, records.c.id == traffic_texts.c.record_id)
    return [(question, at) for question, at in connection.execute(query)]


def distinct_questions(connection: Connection, target: str, *, commonest: bool, limit: int) -> dict[int, int]:
    """How often each was asked, by the id of the last record that asked it. The most asked, or else a fair sample."""
    times, key, ours = func.count().label("times"), traffic.c.question_key, traffic.c.target == target
    query = select(key, times, func.max(traffic.c.at).label("last_at")).where(ours).group_by(key)
    asked = query.order_by(*([times.desc()] if commonest else []), key).limit(limit).subquery()
    # Ids follow the order of storing, which is not that of asking.
    last = select(func.max(traffic.c.id), asked.c.times).join(
        asked, (key == asked.c.question_key) & (traffic.c.at == asked.c.last_at)
    )
    last = last.where(ours).group_by(asked.c.question_key, asked.c.times)
    return dict(
        connection.execute(last.order_by(*([asked.c.times.desc()] if commonest else []), asked.c.question_key)).all()
    )


def questions(connection: Connection, ids: Iterable[int]) -> dict[int, tuple[str, datetime]]:
    query = select(traffic.c.id, traffic_texts.c.question, traffic.c.at).join(traffic_texts)
    return {row.id: (row.question, row.at) for row in rows_in(connection, query, traffic.c.id, ids)}


def load(connection: Connection, ids: Iterable[int]) -> dict[int, Query]:
    query = select(traffic, traffic_texts).join(traffic_texts)
    return {row.id: _query(row) for row in rows_in(connection, query, traffic.c.id, ids)}


def ungraded(
    connection: Connection,
    target: str,
    since: datetime,
    until: datetime,
    *,
    offered: tuple[int, datetime] | None,
    limit: int,
) -> list[TrafficRow]:
    """Answers that have come in since `offered`, in a random order."""
    is_new = (traffic.c.id > offered[0]) | (traffic.c.at > offered[1]) if offered else true()
    query = select(*_ROW).where(_within(target, since, until), is_new, traffic.c.answered, TO_COUNT)
    query = query.where(traffic.c.id.not_in(select(traffic_grades.c.record_id))).order_by(traffic.c.key)
    return [TrafficRow(*row) for row in connection.execute(query.limit(limit))]


def shuffled(connection: Connection, target: str, since: datetime, after_id: int, up_to: int) -> Iterator[TrafficRow]:
    """The answers between two ids, in a random order."""
    query = select(*_ROW).where(_within(target, since, None), traffic.c.id > after_id, traffic.c.id <= up_to)
    query = query.where(traffic.c.answered, TO_COUNT).order_by(traffic.c.key)
    return (TrafficRow(*row) for row in connection.execute(query))


def add_grades(connection: Connection, grades: Mapping[int, tuple[Drawn, Mapping[str, Ruling]]]) -> set[int]:
    """Gives the records that had none. One that retention has taken meanwhile gets none."""
    query = select(traffic.c.id).outerjoin(traffic_grades).where(traffic_grades.c.record_id.is_(None))
    kept = sorted(row.id for row in rows_in(connection, query, traffic.c.id, grades))
    rows = [
        {"record_id": each, "drawn": grades[each][0], "rulings": _RULINGS.dump_json(grades[each][1]).decode()}
        for each in kept
    ]
    insert_missing(connection, traffic_grades, rows)
    return set(kept)


def rulings(connection: Connection, ids: Collection[int]) -> dict[int, Mapping[str, Ruling]]:
    query = select(traffic_grades.c.record_id, traffic_grades.c.rulings).where(traffic_grades.c.record_id.in_(ids))
    return {record_id: _RULINGS.validate_json(document) for record_id, document in connection.execute(query)}


def graded(
    connection: Connection, target: str, until: datetime, versions: Mapping[str, str] | None, *, limit: int
) -> list[Graded]:
    """The newest, with the scores that scorers of these `versions` gave, or any scorers."""
    query = select(*_ROW, traffic_grades.c.drawn, traffic_grades.c.rulings).join(traffic_grades)
    rows = connection.execute(query.where(_within(target, None, until)).order_by(traffic.c.at.desc()).limit(limit))

    def scores(document: str) -> dict[str, float]:
        given = _RULINGS.validate_json(document).items()
        return {name: each.score for name, each in given if versions is None or each.version == versions.get(name)}

    return [Graded(TrafficRow(*record), Drawn(drawn), scores(document)) for *record, drawn, document in rows]


def vectors(connection: Connection, target: str, keys: Iterable[str]) -> dict[str, bytes]:
    query = select(traffic_vectors.c.key, traffic_vectors.c.vector).where(traffic_vectors.c.target == target)
    return {row.key: row.vector for row in rows_in(connection, query, traffic_vectors.c.key, keys)}


def add_vectors(connection: Connection, target: str, new: Mapping[str, tuple[bytes, datetime]]) -> None:
    """Text can be partly recovered from its embedding, so each is dated like the record that it came from."""
    rows = [{"target": target, "key": key, "vector": new[key][0], "at": new[key][1]} for key in sorted(new)]
    insert_missing(connection, traffic_vectors, rows)


def forget(connection: Connection, target: str, before: datetime, *, arrived_before: datetime | None = None) -> None:
    """Texts and grades go with their records."""
    erase_securely(connection)
    connection.execute(delete(traffic_vectors).where(traffic_vectors.c.target == target, traffic_vectors.c.at < before))
    old = (traffic.c.target == target) & (traffic.c.at < before)
    if arrived_before:
        old &= traffic.c.arrived_at.is_(None) | (traffic.c.arrived_at < arrived_before)
    logged = select(traffic.c.key, traffic.c.at, traffic.c.question_key).where(old, traffic.c.sample_day.is_(None))
    rows = connection.execute(logged.where(TO_COUNT).execution_options(yield_per=5000))
    forgotten_records.add(connection, target, rows)
    connection.execute(delete(traffic).where(old))


def erase_securely(connection: Connection) -> None:
    """Call before deleting users' text, or it stays in the free pages of SQLite's file."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")


def _within(target: str, since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    after = traffic.c.at >= since if since else true()
    return (traffic.c.target == target) & after & (traffic.c.at <= until if until else true())


def _record_row(query: Query) -> dict[str, Any]:
    return {
        "at": query.at,
        "question_key": question_key(query.case.question),
        "answered": query.answer is not None,
        "user_group": query.user_group,
        "thumbs_down": query.thumbs_down,
        "asked_again": query.asked_again,
        "version": query.version,
        "trace_id": query.trace_id,
    }


def _text_row(query: Query) -> dict[str, Any]:
    return {
        "question": query.case.question,
        "history": to_json(query.case.history).decode() if query.case.history else None,
        "answer": query.answer and ANSWER.dump_json(query.answer, exclude_none=True).decode(),
        "model": query.model,
        "session": query.session,
    }


def _query(row: Row[*tuple[Any, ...]]) -> Query:
    history = _HISTORY.validate_json(row.history) if row.history else ()
    return Query(
        key=row.key,
        at=row.at,
        case=Case(id=f"traffic-{row.question_key[:12]}", question=row.question, history=history),
        answer=ANSWER.validate_json(row.answer) if row.answer else None,
        user_group=row.user_group,
        thumbs_down=row.thumbs_down,
        asked_again=row.asked_again,
        version=row.version,
        model=row.model,
        session=row.session,
        trace_id=row.trace_id,
    )
