"""Traffic's scores, summed without their text, and the topics that they are summed by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from monitor.domain.traffic import PERIOD, UNSORTED, start_of
from monitor.store.statements import insert_into
from monitor.store.tables import traffic, traffic_counts, traffic_grades, traffic_texts, traffic_topics
from monitor.store.traffic import TO_COUNT

# Pairs of user group and version in one period. Further pairs are counted as having neither.
MAX_AUDIENCES = 200


class CountKey(NamedTuple):
    period: int
    user_group: str
    version: str
    topic: int  # UNSORTED holds every record, including those that are also counted under a topic
    metric: str
    metric_version: str


class Sums(NamedTuple):
    records: int
    total: float
    squares: float


CountRow = tuple[int, str, str, int, int, float, float]  # the first four fields of a key, and then its sums


class StoredTopic(NamedTuple):
    number: int
    name: str
    vector: bytes
    seen_at: datetime


def add(connection: Connection, target: str, scores: Iterable[tuple[CountKey, float, int]]) -> None:
    """Each score comes with 1 to count it, or -1 to take it back."""
    sums: defaultdict[CountKey, list[float]] = defaultdict(lambda: [0, 0.0, 0.0])
    audiences: dict[int, set[tuple[str, str]]] = {}
    for key, score, sign in scores:
        if key.period not in audiences:
            audiences[key.period] = _audiences(connection, target, key.period)
        if len(known := audiences[key.period]) < MAX_AUDIENCES:
            known.add(key[1:3])
        own = sums[key if key[1:3] in known else key._replace(user_group="", version="")]
        own[0], own[1], own[2] = own[0] + sign, own[1] + sign * score, own[2] + sign * score**2
    # Sorted, or two PostgreSQL writers can deadlock.
    if rows := [
        {"target": target, **key._asdict(), **dict(zip(Sums._fields, own, strict=True))}
        for key, own in sorted(sums.items())
        if any(own)
    ]:
        statement = insert_into(connection, traffic_counts)
        added = {name: traffic_counts.c[name] + statement.excluded[name] for name in Sums._fields}
        connection.execute(
            statement.on_conflict_do_update(index_elements=["target", *CountKey._fields], set_=added), rows
        )


def of_metric(connection: Connection, target: str, metric: str, version: str, until: int) -> list[CountRow]:
    columns = traffic_counts.c
    query = select(*(columns[name] for name in (*CountKey._fields[:4], *Sums._fields)))
    where = columns.target == target, columns.metric == metric, columns.metric_version == version
    return [tuple(row) for row in connection.execute(query.where(*where, columns.period <= until))]


def totals(connection: Connection, target: str, start: int, end: int) -> dict[tuple[str, str], Sums]:
    """By metric and its version, from one period up to another."""
    columns = traffic_counts.c
    key, sums = (columns.metric, columns.metric_version), [func.sum(columns[name]) for name in Sums._fields]
    where = columns.target == target, columns.period >= start, columns.period < end, columns.topic == UNSORTED
    rows = connection.execute(select(*key, *sums).where(*where).group_by(*key))
    return {(metric, version): Sums(int(records), *rest) for metric, version, records, *rest in rows if records > 0}


def newest_record_at(connection: Connection, target: str) -> datetime | None:
    at: datetime | None = connection.scalar(select(func.max(traffic.c.at)).where(traffic.c.target == target))
    return at


def first_periods(connection: Connection, target: str) -> dict[str, int]:
    """Of each version."""
    query = select(traffic_counts.c.version, func.min(traffic_counts.c.period)).group_by(traffic_counts.c.version)
    return dict(connection.execute(query.where(traffic_counts.c.target == target)).all())


def some_records(
    connection: Connection,
    target: str,
    since: datetime,
    until: datetime,
    having: Mapping[str, object],
    *,
    graded: bool,
    limit: int,
) -> list[int]:
    """A fair sample of those whose columns have these values."""
    query = select(traffic.c.id).where(traffic.c.target == target, traffic.c.at.between(since, until))
    query = query.where(*(traffic.c[name] == value for name, value in having.items()))
    return list(
        connection.scalars((query.join(traffic_grades) if graded else query).order_by(traffic.c.key).limit(limit))
    )


def unsorted(connection: Connection, target: str, after_id: int, since: datetime) -> Iterable[tuple[int, datetime]]:
    where = traffic.c.target == target, traffic.c.at >= since, traffic.c.id > after_id, traffic.c.topic.is_(None)
    return ((row.id, row.at) for row in connection.execute(select(traffic.c.id, traffic.c.at).where(*where)))


def to_sort(
    connection: Connection, target: str, period: int, until: datetime, limit: int
) -> dict[int, tuple[str, datetime]]:
    """The questions without a topic among a fair sample of the period's, by the id of their record."""
    start = start_of(period)
    within = traffic.c.target == target, traffic.c.at.between(start, until), traffic.c.at < start + PERIOD, TO_COUNT
    sample = select(traffic.c.id, traffic.c.at, traffic.c.topic).where(*within).order_by(traffic.c.key)
    records = sample.limit(limit).subquery()
    query = select(records.c.id, traffic_texts.c.question, records.c.at).where(records.c.topic.is_(None))
    rows = connection.execute(query.join(traffic_texts, records.c.id == traffic_texts.c.record_id))
    return {row.id: (row.question, row.at) for row in rows}


def set_topics(connection: Connection, by_record: Mapping[int, int]) -> list[int]:
    """Gives the records that had none, so that none is counted twice."""
    changed: list[int] = []
    for number in sorted(set(by_record.values())):
        ids = [each for each, topic in by_record.items() if topic == number]
        statement = update(traffic).where(traffic.c.id.in_(ids), traffic.c.topic.is_(None)).values(topic=number)
        changed += connection.scalars(statement.returning(traffic.c.id))
    return changed


def topics(connection: Connection, target: str, model: str) -> list[StoredTopic]:
    columns = traffic_topics.c
    query = select(*(columns[name] for name in StoredTopic._fields)).order_by(columns.number)
    return [
        StoredTopic(*row) for row in connection.execute(query.where(columns.target == target, columns.model == model))
    ]


def last_topic_number(connection: Connection, target: str) -> int:
    """Counts outlive their topic, so its number is not given out again while they do."""
    numbers = (
        connection.scalar(select(func.max(column)).where(column.table.c.target == target))
        for column in (traffic_topics.c.number, traffic_counts.c.topic)
    )
    return max(number or UNSORTED for number in numbers)


def save_topics(connection: Connection, target: str, model: str, changed: Sequence[StoredTopic]) -> None:
    if changed:
        statement = insert_into(connection, traffic_topics)
        seen = {"seen_at": statement.excluded.seen_at}
        rows = [{"target": target, "model": model, **each._asdict()} for each in changed]
        connection.execute(statement.on_conflict_do_update(index_elements=["target", "number"], set_=seen), rows)


def topic_names(connection: Connection, target: str) -> dict[int, str]:
    """By number, whichever model made them."""
    query = select(traffic_topics.c.number, traffic_topics.c.name).where(traffic_topics.c.target == target)
    return dict(connection.execute(query).all())


def rename_topics(connection: Connection, target: str, names: Mapping[int, str]) -> None:
    for number, name in names.items():
        own = traffic_topics.c.target == target, traffic_topics.c.number == number
        connection.execute(update(traffic_topics).where(*own).values(name=name))


def sorted_questions(connection: Connection, target: str) -> Iterator[tuple[int, str]]:
    """Each question that has a topic, with its number, newest first."""
    query = select(traffic.c.topic, traffic_texts.c.question).join(traffic_texts)
    query = query.where(traffic.c.target == target, traffic.c.topic.is_not(None)).order_by(traffic.c.at.desc())
    with connection.execute(query.execution_options(yield_per=200)) as rows:
        yield from ((number, question) for number, question in rows)


def forget(connection: Connection, target: str, *, topics_before: datetime, counts_before: int) -> None:
    """A topic is made of users' words, so it goes with its last record."""
    spared = select(traffic.c.topic).where(traffic.c.target == target, traffic.c.at < topics_before)
    gone = (
        traffic_topics.c.seen_at < topics_before,
        traffic_topics.c.number.not_in(spared.where(traffic.c.topic.is_not(None))),
    )
    connection.execute(delete(traffic_topics).where(traffic_topics.c.target == target, *gone))
    connection.execute(
        delete(traffic_counts).where(traffic_counts.c.target == target, traffic_counts.c.period < counts_before)
    )


def _audiences(connection: Connection, target: str, period: int) -> set[tuple[str, str]]:
    columns = traffic_counts.c
    query = select(columns.user_group, columns.version).where(columns.target == target, columns.period == period)
    return {(group, version) for group, version in connection.execute(query.distinct())}
