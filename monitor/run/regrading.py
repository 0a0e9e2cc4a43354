"""Answers are the record, and grades are derived from them.

When the judge, a case or a scorer changes, stored answers are graded again. So the change is no drop, and hides none.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from monitor.config.targets import TargetSettings
from monitor.domain.answers import Answer
from monitor.domain.grades import Failed
from monitor.domain.runs import Ask
from monitor.grading.evaluator import Evaluator, together
from monitor.run import history
from monitor.run.history import StoredHistory, TargetState
from monitor.run.layout import RunScores, ScoreLayout
from monitor.store import asks as ask_store
from monitor.store.database import Database
from monitor.store.regrades import Regrades

Place = tuple[int, int]  # of an ask: its run's id and its position
Stale = Mapping[Place, tuple[int, tuple[str, ...]]]  # the index of its case, and the metrics that it lacks


@dataclass(frozen=True)
class Regrading:
    scores: Regrades = field(default_factory=dict)
    asks: Sequence[Ask] = ()
    out_of: int = 0  # the answers in the baseline, stale or not

    @property
    def is_incomplete(self) -> bool:
        return any(ask.failures for ask in self.asks)

    @property
    def mostly_failed(self) -> bool:
        return sum(bool(ask.failures) for ask in self.asks) > self.out_of / 2


def stale_asks(layout: ScoreLayout, scored: Iterable[RunScores], metrics: Sequence[str]) -> Stale:
    stale = {}
    for run, rows in scored:
        for row in rows:
            if (index := layout.index_of(row.case)) is not None:
                scores = layout.scores(row, run.scorer_versions)
                if lacking := tuple(metric for metric in metrics if metric not in scores):
                    stale[row.run_id, row.position] = index, lacking
    return stale


async def regrade(
    layout: ScoreLayout, stale: Stale, answers: Mapping[Place, Answer], evaluator: Evaluator, out_of: int
) -> Regrading:
    """What fails is left stale, so the next run tries it again."""
    groups: defaultdict[tuple[str, ...], list[Place]] = defaultdict(list)
    for place, (_, lacking) in stale.items():
        if place in answers:
            groups[lacking].append(place)
    by_group = await together(
        evaluator.only(lacking).score(
            [layout.cases[stale[place][0]] for place in places], [answers[place] for place in places]
        )
        for lacking, places in groups.items()
    )
    graded = {
        place: ask
        for places, asks in zip(groups.values(), by_group, strict=True)
        for place, ask in zip(places, asks, strict=True)
    }
    scores = {
        (*place, layout.standard(metric, stale[place][0])): ask.score(metric)
        for place, ask in graded.items()
        for metric, grade in ask.grades.items()
        if not isinstance(grade, Failed)
    }
    return Regrading(scores, list(graded.values()), out_of)


async def regraded_history(
    past: StoredHistory,
    evaluator: Evaluator,
    database: Database,
    settings: TargetSettings,
    state: TargetState,
    now: datetime,
) -> tuple[StoredHistory, Regrading]:
    """The history with a baseline by the evaluator's standard. The caller stores the new scores, if it wants them."""
    layout = past.layout
    if not evaluator.versions.items() <= layout.versions.items():
        layout = replace(layout, versions={**layout.versions, **evaluator.versions})
    regrading = Regrading()
    kept = [*past.broken.values(), *past.healthy]
    if stale := stale_asks(layout, kept, evaluator.metrics):
        stored = await database.fetch(ask_store.at_places, stale)
        answers = {
            (each.run_id, each.position): each.ask.answer for each in stored if each.has_text and each.ask.answer
        }
        # Today's usual answer is one of these, so it would agree with itself and flatter the baseline.
        evaluator = replace(evaluator, usual_answers={})
        regrading = await regrade(layout, stale, answers, evaluator, sum(len(each.rows) for each in kept))
    if regrading.scores or layout is not past.layout:
        past = await database.fetch(history.load, settings, state, replace(layout, regrades=regrading.scores), now)
    return past, regrading
