"""Whether answers are in their question's language. Telling one is slower than all of intake, so the checks do it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.review import Ruling
from monitor.domain.traffic import TrafficReport, TrafficRow, period_of
from monitor.store import traffic
from monitor.store.asks import TEXTS_AT_ONCE
from monitor.store.database import Database
from monitor.traffic.counting import count_grades
from monitor.traffic.signals import LANGUAGE_MATCH, Signals
from monitor.traffic.sorting import LOOK_BACK

_A_PERIOD = 250

_Graded = tuple[TrafficRow, dict[str, Ruling]]


async def count_languages(database: Database, target: TargetSettings, after_id: int, now: datetime) -> int:
    """Of a fair sample of each period's new records. Gives the next call's `after_id`."""
    up_to = await database.fetch(traffic.last_id)
    grades = await database.fetch(_grades, target, now - LOOK_BACK, after_id, up_to)
    await database.commit(_save, target.name, grades, up_to)
    return up_to


def _grades(
    connection: Connection, target: TargetSettings, since: datetime, after_id: int, up_to: int
) -> list[_Graded]:
    taken, sample = Counter[int](), list[TrafficRow]()
    for record in traffic.shuffled(connection, target.name, since, after_id, up_to):
        taken[period := period_of(record.at)] += 1
        if taken[period] <= _A_PERIOD:
            sample.append(record)
    signals, grades = Signals(target.traffic.decline_phrases), []
    version = signals.versions[LANGUAGE_MATCH]
    for start in range(0, len(sample), TEXTS_AT_ONCE):
        records = {each.id: each for each in sample[start : start + TEXTS_AT_ONCE]}
        for record_id, query in traffic.load(connection, records).items():
            if score := signals.of(query).get(LANGUAGE_MATCH):
                grades.append((records[record_id], {LANGUAGE_MATCH: Ruling(score=score.value, version=version)}))
    return grades


def _save(connection: Connection, target: str, grades: Sequence[_Graded], up_to: int) -> None:
    """With the mark, so that none is counted twice if the rest of the check breaks off."""
    report = traffic.report(connection, target, to_change=True) or TrafficReport()
    traffic.save_report(connection, target, replace(report, languages_up_to=up_to))
    count_grades(connection, target, [LANGUAGE_MATCH], grades)
