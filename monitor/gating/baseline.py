"""What a candidate is held against, graded by the standard that the candidate will be."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from monitor.config.targets import TargetSettings
from monitor.diagnosis.symptoms import Before
from monitor.domain.alert_kinds import Kind
from monitor.domain.answers import Answer, UsualSources
from monitor.domain.errors import MeasurementError
from monitor.domain.grades import Score
from monitor.domain.runs import Run
from monitor.domain.summaries import why_ungraded
from monitor.gating.regression import Reference
from monitor.gating.saved import SavedRun, whole_answers
from monitor.grading.evaluator import Evaluator
from monitor.run import history
from monitor.run.behaviour_check import earlier_answers
from monitor.run.earlier_answers import best_before
from monitor.run.history import StoredHistory
from monitor.run.layout import RunScores, ScoreLayout
from monitor.run.regrading import Regrading, regrade, regraded_history, stale_asks
from monitor.store import runs
from monitor.store.asks import TEXT_DROPPED, without_text
from monitor.store.database import Database


@dataclass(frozen=True, kw_only=True)
class GateBaseline:
    reference: Reference
    run: Run  # the latest in it
    sources: UsualSources
    notes: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ProductionBaseline(GateBaseline):
    """The one that production's next run would be held against."""

    database: Database
    settings: TargetSettings
    past: StoredHistory
    healthy_until: datetime

    @classmethod
    async def read(
        cls, database: Database, settings: TargetSettings, layout: ScoreLayout, evaluator: Evaluator, now: datetime
    ) -> Self | None:
        if (run := (await database.fetch(runs.latest_measured)).get(settings.name)) is None:
            return None
        state = await database.fetch(history.target_state, settings.name)
        past = replace(await database.fetch(history.load, settings, state, layout, now), broken={})
        sources = past.sources or UsualSources()
        evaluator = replace(evaluator, usual_sources=sources)
        past, regrading = await regraded_history(past, evaluator, database, settings, state, now)
        reference = Reference.of_history(
            past.sheets, len(layout.cases), settings, state.detector, state.open_incidents, state.accepted_quality_at
        )
        notes = _notes(regrading)
        if incident := state.open_incident(Kind.QUALITY_DROP):
            notes.append("Production has an open quality incident, so its baseline is from before that.")
        if reference is None:
            return None
        return cls(
            reference=reference,
            run=run,
            sources=sources,
            notes=notes,
            database=database,
            settings=settings,
            past=past,
            healthy_until=incident.since if incident else now,
        )

    async def answers(self, case_ids: Collection[str], metrics: Sequence[str]) -> Mapping[str, Before]:
        return await self.database.fetch(
            best_before, self.settings, self.past.layout, case_ids, metrics, self.healthy_until
        )

    async def earlier(self, case_ids: Collection[str]) -> Mapping[str, Sequence[Answer]]:
        return await self.database.fetch(lambda connection: dict(earlier_answers(connection, self.past, case_ids)))


@dataclass(frozen=True, kw_only=True)
class SavedBaseline(GateBaseline):
    before: Mapping[str, Before]

    @classmethod
    async def read(
        cls,
        saved: SavedRun,
        settings: TargetSettings,
        layout: ScoreLayout,
        evaluator: Evaluator,
        chosen: Collection[int],
    ) -> Self:
        """Only the answers to the `chosen` cases are graded again."""
        run, asks, sources = saved.run, list(saved.first_asks.values()), history.usual_sources([saved.run], settings)
        rows = [without_text(0, position, ask) for position, ask in enumerate(asks)]
        wanted = RunScores(run, [row for row in rows if layout.index_of(row.case) in chosen])
        answers = {(0, at): ask.answer for at, ask in enumerate(asks) if ask.answer and ask.answer.text != TEXT_DROPPED}
        stale = stale_asks(layout, [wanted], layout.metrics)
        regrading = await regrade(layout, stale, answers, replace(evaluator, usual_sources=sources), len(wanted.rows))
        layout = replace(layout, regrades=regrading.scores)
        before = {}
        for row, ask in zip(rows, asks, strict=True):
            if (0, row.position) in answers and (index := layout.index_of(row.case)) is not None:
                scores = layout.scores(row, run.scorer_versions).items()
                grades = {
                    name: Score(value) for name, value in scores if value is not None and value != ask.score(name)
                }
                regraded = replace(ask, case=layout.cases[index], grades={**ask.grades, **grades})
                before[regraded.case.id] = Before(regraded, run.started_at, run.id)
        reference = Reference.of_run(layout.sheet(run.started_at, run.scorer_versions, rows), len(layout.cases))
        return cls(reference=reference, run=run, sources=sources, notes=_notes(regrading), before=before)

    async def answers(self, case_ids: Collection[str], metrics: Sequence[str]) -> Mapping[str, Before]:
        return self.before

    async def earlier(self, case_ids: Collection[str]) -> Mapping[str, Sequence[Answer]]:
        return whole_answers(self.before[case_id].ask for case_id in case_ids if case_id in self.before)


def _notes(regrading: Regrading) -> list[str]:
    if regrading.mostly_failed:
        raise MeasurementError(f"The baseline's answers must be graded again. {why_ungraded(regrading.asks)}")
    again = f"The judge or cases have changed, so {len(regrading.asks)} of the baseline's answers were graded again."
    return [again] if regrading.asks else []
