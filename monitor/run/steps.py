"""One run of one target, top to bottom."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import datetime

from monitor.config.targets import Target
from monitor.datasets.lint import stale_cases
from monitor.detection import health
from monitor.detection.detector import Conclusion, DropDetector
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Status
from monitor.domain.grades import Tally
from monitor.domain.runs import Ask, Run, RunStatus, Trigger
from monitor.domain.summaries import summarised
from monitor.endpoints.client import HttpEndpoint
from monitor.grading.evaluator import Progress, no_progress
from monitor.review.sample import draw_if_due
from monitor.run import history
from monitor.run.alert_figures import with_alert_figures
from monitor.run.explaining import explained
from monitor.run.follow_up import follow_up
from monitor.run.health import health_findings
from monitor.run.judge_check import JudgeCheck
from monitor.run.layout import ScoreLayout
from monitor.run.monitor import Monitor
from monitor.run.notices import eval_set_hash, notices
from monitor.run.retention import prune
from monitor.run.saving import RunOutcome, save
from monitor.run.starting import begun
from monitor.store import cache, runs
from monitor.traffic import daily

log = logging.getLogger(__name__)


async def run_target(
    monitor: Monitor,
    target: Target,
    trigger: Trigger,
    *,
    as_of: datetime | None = None,
    progress: Progress = no_progress,
) -> Run | None:
    """Messages are queued, and the caller sends them.

    A scheduled or API run gives None if it is no longer wanted, as when another replica has just made it.
    """
    database, settings, spent = monitor.database, target.settings, Tally()
    await monitor.forget_old_traffic(as_of)  # first, so that it happens whatever becomes of the run
    async with begun(monitor, settings, trigger, as_of, spent) as run, AsyncExitStack() as stack:
        if run is None:
            return None
        log.info("Started.")
        started, now = time.monotonic(), run.started_at
        endpoint = await stack.enter_async_context(HttpEndpoint(settings.endpoint))
        state = await database.fetch(history.target_state, target.name)
        evaluator = await monitor.judges.evaluator(monitor.config, target.name, target.metrics, progress)
        evaluator = replace(evaluator, spent=spent)
        layout = ScoreLayout(target.cases, target.metrics, evaluator.versions)

        # Choose
        detector = DropDetector(**await database.fetch(history.detector_inputs, settings, state, layout, now), now=now)
        chosen = [target.cases[index] for index in detector.next_asks()]

        # Ask and score
        first = asks = await evaluator.evaluate(chosen, endpoint)
        run = _summarised(run, first, target)

        # Decide
        latest = await database.fetch(runs.recent, run.target, status=RunStatus.MEASURED, limit=health.LASTING_RUNS - 1)
        findings = await database.fetch(health_findings, run, first, latest, target, state)
        judge, detector_state, quality = JudgeCheck.of(evaluator, state, settings.judge_anchors), state.memory, []
        if run.status is RunStatus.MEASURED:
            judge = await judge.on_anchors(first)
            asks = await follow_up(detector, first, layout, judge.trusted, endpoint, now)
            conclusion = await asyncio.to_thread(detector.conclude)
            judge = await judge.on_findings(conclusion.findings, asks, database, target, layout, now)
            run, detector_state = _with_baselines(run, conclusion, target), conclusion.state
            quality = list(conclusion.findings)
        elif (
            run.answered >= settings.min_coverage * run.cases
            and not state.open_incident(Kind.QUALITY_DROP)
            and (plain := evaluator.without_models()).metrics
        ):
            # A judge's outage must not hide a lost index. What needs no model may open an incident, but end none.
            asks = await follow_up(detector, first, layout, plain, endpoint, now)
            found, _ = await asyncio.to_thread(detector.decide)
            quality = [
                each for each in found if each.status is Status.FIRING and not state.open_incident(*each.subject)
            ]
        findings += map(judge.screened, await database.fetch(explained, quality, asks, target, layout, now))
        findings += [judge.finding] * (run.status is RunStatus.MEASURED)
        if judge.unreliable_metrics:
            # Reused after the judge is back, these would look like a drop.
            await database.commit(cache.discard, evaluator.new_verdict_keys)

        # Save
        run = with_alert_figures(run, findings)
        run = replace(run, extra_asks=len(asks) - len(first), scorer_versions=judge.trusted.versions, usage=spent.usage)
        run = replace(
            run, notices=tuple(notices(latest[-1], run) if latest else ()), duration_seconds=time.monotonic() - started
        )
        outcome = RunOutcome(
            run=run, asks=asks, findings=findings, detector_state=detector_state, anchors=judge.anchors
        )
        run = await database.commit(save, outcome, settings, state, monitor.announcer)
        if run.status is RunStatus.MEASURED and settings.review_size:
            run = await database.commit(draw_if_due, run, monitor.announcer, settings.review_size)
        _log(run)
        await database.commit(prune, settings, monitor.config.retention_days, now)
        if run.status is RunStatus.MEASURED:
            await monitor.channels.heartbeat()
    return daily.with_alerts(run, await monitor.check_traffic_if_due(target, now, progress))


def _summarised(run: Run, first: Sequence[Ask], target: Target) -> Run:
    cases = target.cases
    stale = len(stale_cases(cases, run.started_at.date()))
    run = replace(run, set_size=len(cases), eval_set_hash=eval_set_hash(cases), stale_cases=stale)
    return summarised(
        run, first, target.metrics, pass_marks=target.pass_marks, min_coverage=target.settings.min_coverage
    )


def _with_baselines(run: Run, conclusion: Conclusion, target: Target) -> Run:
    summaries = (
        replace(
            summary,
            baseline=conclusion.baselines.get((summary.metric, summary.slice)),
            floor=None if summary.slice else target.settings.floors.get(summary.metric),
            detectable_drop=None if summary.slice else conclusion.detectable_drops.get(summary.metric),
        )
        for summary in run.summaries
    )
    return replace(run, summaries=tuple(summaries))


def _log(run: Run) -> None:
    log.info("Finished: %s, %d of %d cases graded. %s", run.status, run.graded, run.cases, run.note or "")
    for notice in run.notices:
        log.info("%s", notice)
    for alert in run.alerts:
        log.info("Alert %s %s: %s", alert.kind, alert.shown_state, alert.summary)
