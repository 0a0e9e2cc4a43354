"""Scores into stored counts, and stored counts into arrays."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.cases import Slice
from monitor.domain.review import Ruling
from monitor.domain.traffic import PERIOD, UNSORTED, Query, TrafficRow, period_of, start_of
from monitor.store import traffic_counts
from monitor.store.traffic_counts import CountKey, CountRow
from monitor.traffic.baseline import Dimension, Part
from monitor.traffic.expected import Codes, Counts
from monitor.traffic.scores import MAX_GROUPS
from monitor.traffic.signals import FEEDBACK, LANGUAGE_MATCH, Signals

_SATURDAY = 5


def count_signals(
    connection: Connection,
    target: TargetSettings,
    added: Iterable[Query],
    withdrawn: Iterable[Query] = (),
    topics: Mapping[str, int] | None = None,
) -> None:
    """With `topics`, by the key of each record, they are counted a second time, under their topic."""
    signals = Signals(target.traffic.decline_phrases, without=[LANGUAGE_MATCH])  # which `count_languages` does

    def scores(queries: Iterable[Query], sign: int) -> Iterator[tuple[CountKey, float, int]]:
        for query in queries:
            where = *_place(query), topics[query.key] if topics else UNSORTED
            for name, score in signals.of(query).items():
                yield CountKey(*where, name, signals.versions[name]), score.value, sign

    traffic_counts.add(connection, target.name, [*scores(added, 1), *scores(withdrawn, -1)])


def count_grades(
    connection: Connection,
    target: str,
    metrics: Collection[str],
    graded: Iterable[tuple[TrafficRow, Mapping[str, Ruling]]],
) -> None:
    scores = [
        (CountKey(*_place(record), topic, name, ruling.version), ruling.score, 1)
        for record, rulings in graded
        for name, ruling in rulings.items()
        if name in metrics
        for topic in {UNSORTED, record.topic or UNSORTED}
    ]
    traffic_counts.add(connection, target, scores)


class CountReader:
    """Gives groups and versions the same codes in every metric's counts."""

    def __init__(self, target: TargetSettings, now: datetime) -> None:
        self._target, self._until = target, period_of(now)
        self._codes: dict[Dimension, dict[str, int]] = {"user_group": {}, "version": {}}

    def names(self, connection: Connection) -> dict[Part, Slice]:
        topics = traffic_counts.topics(connection, self._target.name, self._target.traffic.embedding_model)
        named = {Part("topic", each.number): Slice("topic", each.name) for each in topics if each.name}
        for dimension, codes in self._codes.items():
            named |= {Part(dimension, code): Slice(dimension, name) for name, code in codes.items()}
        return named

    def read(self, connection: Connection, metric: str, version: str) -> Counts | None:
        rows = _without_repeats(traffic_counts.of_metric(connection, self._target.name, metric, version, self._until))
        if metric in FEEDBACK:
            # Until the first complaint, nothing says that users had a way to make one.
            first = min((row[0] for row in rows if row[5] < row[4]), default=self._until + 1)
            rows = [row for row in rows if row[0] >= first]
        if not rows:
            return None
        periods, groups, versions, topics, records, total, squares = zip(*rows, strict=True)
        weekends = {period: _is_weekend(period, self._target.timezone) for period in set(periods)}
        # The versions that matter are the latest, however few their records are so far.
        lately = [each / (1 + self._until - period) ** 2 for each, period in zip(records, periods, strict=True)]
        return Counts(
            period=np.array(periods),
            weekend=np.array([weekends[period] for period in periods], np.int64),
            user_group=self._coded("user_group", groups, records),
            version=self._coded("version", versions, lately),
            topic=np.array(topics),
            records=np.array(records, float),
            total=np.array(total, float),
            squares=np.array(squares, float),
        )

    def _coded(self, dimension: Dimension, names: Sequence[str], weights: Sequence[float]) -> Codes:
        sizes, codes = defaultdict[str, float](float), self._codes[dimension]
        for name, weight in zip(names, weights, strict=True):
            sizes[name] += weight
        largest = {
            name: codes.setdefault(name, len(codes) + 1)
            for name in sorted(filter(None, sizes), key=lambda name: -sizes[name])[:MAX_GROUPS]
        }
        return np.array([largest.get(name, 0) for name in names])


def _without_repeats(rows: Sequence[CountRow]) -> list[CountRow]:
    """Leave under UNSORTED only the records that have no topic."""
    rest = {row[:3]: row[4:] for row in rows if row[3] == UNSORTED}
    sorted_rows = [row for row in rows if row[3] != UNSORTED]
    for row in sorted_rows:
        if whole := rest.get(row[:3]):
            rest[row[:3]] = whole[0] - row[4], whole[1] - row[5], whole[2] - row[6]
    # No records and yet a sum is feedback that came late. Fewer than none were stored before there were counts.
    return sorted_rows + [
        (*place, UNSORTED, *sums)
        for place, sums in rest.items()
        if sums[0] > 0 or (sums[0] == 0 and abs(sums[1]) > 0.5)
    ]


def _place(record: Query | TrafficRow) -> tuple[int, str, str]:
    return period_of(record.at), record.user_group or "", record.version or ""


def _is_weekend(period: int, zone: ZoneInfo) -> bool:
    return (start_of(period) + PERIOD / 2).astimezone(zone).weekday() >= _SATURDAY
