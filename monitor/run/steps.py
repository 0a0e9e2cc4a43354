"""One whole run of one target: choose, ask, score, decide, save."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from monitor.config.targets import Target, TargetSettings
from monitor.datasets.lint import cases_unverified, stale_cases
from monitor.detection import health
from monitor.detection.detector import Conclusion, DropDetector
from monitor.diagnosis.causes import diagnose
from monitor.diagnosis.notes import MARKER_WINDOW
from monitor.diagnosis.symptoms import Change, broken_and_steady
from monitor.domain.alerts import Finding, Kind, Status
from monitor.domain.anchors import Anchor
from monitor.domain.answers import Endpoint
from monitor.domain.errors import MeasurementError
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.summaries import summarised
from monitor.grading.evaluator import Evaluator
from monitor.incidents.announce import Announcer
from monitor.run import history
from monitor.run.judge_check import JudgeWatch
from monitor.run.notices import eval_set_hash, notices
from monitor.store import asks as ask_store
from monitor.store import cache, incidents, runs, targets
from monitor.store.database import Database

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    run: Run
    asks: Sequence[Ask]
    findings: Sequence[Finding]
    memory: Mapping[str, Any]
    anchors: Sequence[Anchor]


async def check(
    run: Run, target: Target, endpoint: Endpoint, evaluator: Evaluator, database: Database, announcer: Announcer
) -> Run:
    """Carry out a run that has been begun, holding the target's lock. Its messages are queued, not sent."""
    started = time.monotonic()
    state = await database.fetch(history.target_state, target.name)
    outcome = await _Check(target, state, endpoint, evaluator, database, run.started_at).carry_out(run)
    finished = replace(outcome.run, usage=evaluator.usage, duration_seconds=time.monotonic() - started)
    return await database.commit(_save, replace(outcome, run=finished), target.settings, state, announcer)


class _Check:
    def __init__(
        self,
        target: Target,
        state: history.TargetState,
        endpoint: Endpoint,
        evaluator: Evaluator,
        database: Database,
        now: datetime,
    ) -> None:
        self.target, self.settings, self.state, self.now = target, target.settings, state, now
        self.endpoint, self.evaluator, self.database = endpoint, evaluator, database
        self.layout = history.ScoreLayout(target.cases, target.metrics, evaluator.versions)
        self.watch = JudgeWatch(evaluator, state, self.settings.judge_anchors)
        self.asks: list[Ask] = []

    async def carry_out(self, run: Run) -> _Outcome:
        inputs = await self.database.fetch(history.detector_inputs, self.settings, self.state, self.layout, self.now)
        detector = DropDetector(**inputs, now=self.now)
        first = await self._ask(self.evaluator, detector.next_asks(), round=0)
        cases = self.target.cases
        run = summarised(
            replace(
                run,
                set_size=len(cases),
                eval_set_hash=eval_set_hash(cases),
                stale_cases=len(stale_cases(cases, self.now.date())),
            ),
            first,
            self.target.metrics,
            pass_marks=self.target.pass_marks,
            min_coverage=self.settings.min_coverage,
        )
        latest = await self.database.fetch(
            runs.recent, run.target, status=RunStatus.MEASURED, limit=health.LASTING_RUNS - 1
        )
        findings = await self.database.fetch(self._health, run, first, latest)
        memory = self.state.memory
        if run.status is RunStatus.MEASURED:
            await self.watch.check_anchors(first)
            conclusion = await self._follow_up(self.evaluator, detector, first)
            quality = await self._explained(conclusion.findings)
            findings += [*quality, self.watch.finding]
            run = self._with_baselines(run, conclusion)
            memory = conclusion.state
        elif run.answered >= self.settings.min_coverage * run.cases and not self.state.open_incident(Kind.QUALITY_DROP):
            findings += await self._without_models(detector, first)
        # Whatever this run could not look into stays open, and may be due a reminder.
        findings += [
            replace(incident.finding, status=Status.UNKNOWN)
            for incident in self.state.open_incidents
            if not any(each.subject == incident.finding.subject for each in findings)
        ]
        run = replace(
            run, extra_asks=len(self.asks) - len(first), scorer_versions=self._trusted_versions(self.evaluator)
        )
        if latest:
            run = replace(run, notices=tuple(notices(latest[-1], run)))
        if self.watch.unreliable_metrics:
            # Reused after the judge is back, these would look like a drop.
            await self.database.commit(cache.discard, self.evaluator.new_verdict_keys)
        return _Outcome(run=run, asks=self.asks, findings=findings, memory=memory, anchors=self.watch.anchors)

    async def _ask(self, evaluator: Evaluator, indexes: Sequence[int], *, round: int) -> list[Ask]:
        made = await evaluator.evaluate([self.target.cases[i] for i in indexes], self.endpoint, round=round)
        self.asks += made
        return made

    async def _without_models(self, detector: DropDetector, first: Sequence[Ask]) -> list[Finding]:
        """A judge's outage must not hide a lost index. What needs no model may still open an incident, but end none."""
        if not (plain := self.evaluator.without_models()).scorers:
            return []
        findings = (await self._follow_up(plain, detector, first)).findings
        new = [
            each for each in findings if each.status is Status.FIRING and not self.state.open_incident(*each.subject)
        ]
        return await self._explained(new)

    async def _follow_up(self, evaluator: Evaluator, detector: DropDetector, made: Sequence[Ask]) -> Conclusion:
        while True:
            rows = (ask_store.without_text(0, position, ask) for position, ask in enumerate(made))
            detector.record(self.layout.sheet(self.now, self._trusted_versions(evaluator), rows))
            if not (indexes := await asyncio.to_thread(detector.next_asks)):
                return await asyncio.to_thread(detector.conclude)
            log.info("Gathering more evidence: %d more asks.", len(indexes))
            made = await self._ask(evaluator, indexes, round=made[0].round + 1)

    def _trusted_versions(self, evaluator: Evaluator) -> dict[str, str]:
        """Without its version, a score is compared with nothing, today or later."""
        return {name: each for name, each in evaluator.versions.items() if name not in self.watch.unreliable_metrics}

    def _health(self, connection: Connection, run: Run, first: Sequence[Ask], latest: Sequence[Run]) -> list[Finding]:
        def usual(kind: Kind, topic: str = "") -> dict[str, Any]:
            usual_runs = history.usual_runs(connection, self.target.name, self.state, kind, topic)
            return {"usual_runs": usual_runs, "is_open": self.state.open_incident(kind, topic) is not None}

        return [
            health.endpoint_failing(run, first, self.settings.min_coverage),
            *health.judge_failing(run, first, self.settings.min_coverage),
            health.endpoint_slow(run, **usual(Kind.ENDPOINT_SLOW), limit=self.settings.max_latency_seconds),
            health.sources_missing(run, **usual(Kind.COVERAGE_DROP, "sources")),
            health.more_unanswered(run, first, latest, **usual(Kind.COVERAGE_DROP, "unanswered")),
            cases_unverified(self.target.cases, self.now.date()),
        ]

    async def _explained(self, findings: Sequence[Finding]) -> list[Finding]:
        explained = []
        fell = any(each.kind is Kind.QUALITY_DROP and each.status is Status.FIRING for each in findings)
        for finding in findings:
            incident = self.state.open_incident(*finding.subject)
            if finding.status is Status.OK and incident and finding.kind is Kind.QUALITY_DROP:
                failed = await self.database.fetch(history.broken_asks, self.layout, incident)
                await self.watch.check_broken_answers(failed, incident)
            elif finding.status is Status.FIRING:
                if incident:
                    finding = replace(finding, onset=incident.since)
                broken, steady, markers = await self.database.fetch(self._changes, finding)
                await self.watch.check_old_answers(finding, broken, incident)
                finding = await asyncio.to_thread(diagnose, finding, broken, steady, markers=markers, quality_fell=fell)
                if extra := sum(ask.round > 0 for ask in self.asks):
                    note = f"These figures include {extra} follow-up asks, which the run's own score leaves out."
                    finding = replace(finding, notes=(*finding.notes, note))
            explained.append(finding)
        return [self.watch.screened(each, self.state.open_incident(*each.subject)) for each in explained]

    def _changes(
        self, connection: Connection, finding: Finding
    ) -> tuple[list[Change], list[Change], list[tuple[datetime, str]]]:
        onset, metrics = finding.onset or self.now, finding.metrics
        # A broken case is shown at its worst.
        by_score = sorted(self.asks, key=lambda ask: -sum(ask.score(metric) or 0 for metric in metrics))
        asked = {ask.case.id for ask in self.asks}
        before = history.best_before(connection, self.settings, self.layout, asked, metrics, onset)
        markers = targets.markers_between(connection, self.target.name, onset - MARKER_WINDOW, self.now)
        return *broken_and_steady(finding.cases, by_score, before), markers

    def _with_baselines(self, run: Run, conclusion: Conclusion) -> Run:
        summaries = (
            replace(
                summary,
                baseline=conclusion.baselines.get((summary.metric, summary.slice)),
                floor=None if summary.slice else self.settings.floors.get(summary.metric),
                detectable_drop=None if summary.slice else conclusion.detectable_drops.get(summary.metric),
            )
            for summary in run.summaries
        )
        return replace(run, summaries=tuple(summaries))


def _save(
    connection: Connection,
    outcome: _Outcome,
    settings: TargetSettings,
    state: history.TargetState,
    announcer: Announcer,
) -> Run:
    """The run, its incidents and their messages go in together or not at all."""
    run, run_id = outcome.run, outcome.run.id
    assert run_id is not None
    targets.hold(connection, run.target)
    if (stored := runs.get(connection, run_id)) and stored.status is not RunStatus.RUNNING:
        if stored.status is RunStatus.INTERRUPTED:
            raise MeasurementError(f"Run {run.id} lost its lock, and another process has taken its place.")
        return stored  # an earlier attempt went through, though its reply was lost
    # What was accepted while the run was under way was judged against the old normal.
    accepted = incidents.last_accepted(connection, run.target)
    findings = [each for each in outcome.findings if accepted.get(each.subject) == state.accepted.get(each.subject)]
    steps = announcer.report(
        connection,
        run.target,
        findings,
        now=run.started_at,
        remind_after_days=settings.remind_after_days,
        run_id=run.id,
    )
    run = replace(run, alerts=tuple(step.as_alert(run.started_at) for step in steps))
    runs.finish(connection, run)
    ask_store.save(connection, run.target, run_id, outcome.asks)
    targets.save_memory(connection, run.target, outcome.memory, outcome.anchors)
    return run
