"""What a case was answered before it broke."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.diagnosis.symptoms import Before
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.runs import RunStatus
from monitor.run.history import runs_between, scores_of
from monitor.run.layout import RunScores, ScoreLayout
from monitor.store import asks, regrades, runs

_A_BAD_ANSWER = 0.5  # under the case's best


def best_before(
    connection: Connection,
    settings: TargetSettings,
    layout: ScoreLayout,
    case_ids: Collection[str],
    metrics: Collection[str],
    onset: datetime,
) -> dict[str, Before]:
    """For each case, its best ask on these metrics in the baseline before `onset`; the latest of equals.

    The asks have today's case, and today's standard of scores on these metrics.
    """
    # Like the baseline, it counts back from the last run, so that a pause in monitoring does not empty it.
    last = runs.recent(connection, settings.name, before=onset, status=RunStatus.MEASURED, limit=1)
    since = (last[0].started_at if last else onset) - timedelta(days=settings.baseline_days)
    baseline = runs_between(connection, settings.name, since, onset - timedelta(microseconds=1))
    layout = replace(
        layout, regrades={**regrades.of_runs(connection, [run.id or 0 for run in baseline]), **layout.regrades}
    )
    candidates = _earlier_asks(scores_of(connection, settings.name, baseline, case_ids), layout, case_ids, metrics)
    if len(candidates) < len(case_ids):  # the others may have had other ids
        candidates = _earlier_asks(scores_of(connection, settings.name, baseline), layout, case_ids, metrics)

    best = {max(own, key=lambda each: (each.total, each.place)).place: own for own in candidates.values()}
    found = {}
    for stored in asks.at_places(connection, best):
        own = best[place := (stored.run_id, stored.position)]
        chosen = next(each for each in own if each.place == place)
        grades = {name: grade for name, grade in stored.ask.grades.items() if name not in metrics}
        for name, value in chosen.scores.items():
            grades[name] = stored.ask.grades[name] if stored.ask.score(name) == value else Score(value)
        wavered = any(len(each.scores) == len(metrics) and chosen.total - each.total >= _A_BAD_ANSWER for each in own)
        if stored.has_text:
            found[chosen.case.id] = Before(
                replace(stored.ask, case=chosen.case, grades=grades), stored.at, stored.run_id, wavered
            )
    return found


class _EarlierAsk(NamedTuple):
    place: tuple[int, int]
    case: Case
    scores: Mapping[str, float]

    @property
    def total(self) -> float:
        return sum(self.scores.values())


def _earlier_asks(
    scored: Iterable[RunScores], layout: ScoreLayout, case_ids: Collection[str], metrics: Collection[str]
) -> dict[str, list[_EarlierAsk]]:
    found: dict[str, list[_EarlierAsk]] = {}
    for run, rows in scored:
        for row in rows:
            index = layout.index_of(row.case)
            if row.answer_hash and index is not None and (case := layout.cases[index]).id in case_ids:
                today = layout.scores(row, run.scorer_versions)
                scores = {name: value for name in metrics if (value := today.get(name)) is not None}
                found.setdefault(case.id, []).append(_EarlierAsk((row.run_id, row.position), case, scores))
    return found
