"""One run of one target, top to bottom."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from monitor.config.targets import Target, TargetSettings
from monitor.datasets.lint import stale_cases
from monitor.detection import health
from monitor.detection.changed_system import old_news
from monitor.detection.detector import Conclusion, DropDetector, panel_due
from monitor.detection.sampling import CaseIndex
from monitor.detection.state import DetectorState, with_bad_period
from monitor.domain.alerts import Finding
from monitor.domain.answers import Item
from monitor.domain.cases import Case
from monitor.domain.grades import Tally
from monitor.domain.runs import Ask, MetricSummary, Run, RunStatus, Trigger
from monitor.domain.summaries import summarised
from monitor.endpoints.client import HttpEndpoint
from monitor.grading.evaluator import Progress, no_progress
from monitor.review.editing import conflict_notices, for_a_run
from monitor.review.sample import draw_if_due
from monitor.run import history
from monitor.run.alert_figures import with_alert_figures
from monitor.run.behaviour_check import BehaviourCheck
from monitor.run.blind_spots import plainly_broken, ungraded_findings
from monitor.run.explaining import explained, filled
from monitor.run.floor_scales import floor_scales, in_force
from monitor.run.follow_up import follow_up
from monitor.run.health import health_findings
from monitor.run.history import TargetState
from monitor.run.judge_check import JudgeCheck, answers_in_question
from monitor.run.layout import ScoreLayout
from monitor.run.lost_documents import with_lost_documents
from monitor.run.monitor import Monitor
from monitor.run.must_pass import check_must_pass
from monitor.run.notices import eval_set_hash, notices
from monitor.run.recovery import reviewed
from monitor.run.regrading import regraded_history
from monitor.run.retention import prune
from monitor.run.saving import RunOutcome, save
from monitor.run.starting import begun
from monitor.store import cache, runs
from monitor.traffic import daily, punctuality

log = logging.getLogger(__name__)

_FAIR_SAMPLE = 0.1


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
    So does a target that has only traffic, once that has been checked.
    """
    database, settings, spent = monitor.database, target.settings, Tally()
    await monitor.forget_old_traffic(as_of)  # first, so that it happens whatever becomes of the run
    if settings.is_traffic_only:
        await monitor.check_traffic_if_due(target, now := as_of or datetime.now(UTC), progress)
        if not await database.fetch(punctuality.lapses, target.name, now):
            await monitor.channels.heartbeat()
        return None
    async with begun(monitor, settings, trigger, as_of, spent) as run, AsyncExitStack() as stack:
        if run is None:
            return None
        log.info("Started.")
        started, now = time.monotonic(), run.started_at
        endpoint = await stack.enter_async_context(HttpEndpoint(settings.require_endpoint()))
        state = await database.fetch(history.target_state, target.name)
        evaluator = await monitor.judges.evaluator(monitor.config, target.name, target.metrics, progress)
        evaluator = replace(evaluator, spent=spent)
        latest = await database.fetch(runs.recent, run.target, status=RunStatus.MEASURED, limit=health.LASTING_RUNS - 1)

        # Choose
        target = await database.commit(for_a_run, target)
        run = _with_eval_set(run, target.cases)
        cases = CaseIndex(target.cases)
        layout = ScoreLayout(cases, target.metrics, evaluator.versions, evaluator.custom)
        past = await database.fetch(history.load, settings, state, layout, now)
        due = panel_due(settings, cases, past.former_ids, DetectorState.model_validate(state.detector), now)
        chosen = [cases[index] for index in due[: settings.sample_size].tolist()]

        # Ask
        replies = await evaluator.ask(chosen, endpoint)
        asks = [Ask(case=case, reply=reply) for case, reply in zip(chosen, replies, strict=True)]
        sources = history.expected_sources(past, _summarised(run, asks, target), settings)
        behaviour = await database.fetch(BehaviourCheck.of, past, asks)
        evaluator = replace(evaluator, usual_sources=sources, usual_answers=behaviour.usual_answers)

        # Score and decide. If the decision turns out to rest on a judge that has moved, both are done again.
        items = [Item(ask.case, ask.answer) for ask in asks if ask.answer]
        judge = await JudgeCheck.on_anchors(evaluator, state, settings.judge_anchors, items, now)
        extra_asks, thorough = 0, behaviour.wants_evidence or run.trigger is Trigger.CANARY
        for is_last_pass in (False, True):
            evaluator = replace(evaluator, drift_revision=judge.state.revision)
            first = await evaluator.score(chosen, replies)
            run = _summarised(run, first, target)
            working = evaluator.only(_worth_testing(run, filled(first, sources)))
            past, regrading = await regraded_history(past, working, database, settings, state, now)
            scales = floor_scales(settings.floors, past)
            allowed, floors = _allowing(settings, run, extra_asks), _floors(settings, scales, run)
            inputs = history.detector_inputs(allowed, state, past, now)
            detector = DropDetector(**inputs, now=now, former_ids=past.former_ids, floors=floors, thorough=thorough)
            asks = await follow_up(detector, first, past.layout, working, endpoint, now)
            extra_asks += len(asks) - len(first)
            review = partial(reviewed, past=past, asks=asks, drifted=judge.state.has_drifted)
            conclusion = await asyncio.to_thread(
                detector.conclude, measured=run.status is RunStatus.MEASURED, review=review
            )
            conclusion = await database.fetch(
                with_lost_documents, conclusion, filled(asks, sources), settings, past.layout, now, behaviour.changes
            )
            if is_last_pass or not working.judged or not settings.judge_anchors:
                break
            doubted = await database.fetch(
                answers_in_question, conclusion.findings, asks, working.judged, settings, past, now
            )
            if (moved := await judge.on_answers(doubted)) is None:
                break
            # Reused after the judge is back, these would look like a drop.
            await database.commit(cache.discard, evaluator.new_verdict_keys)
            judge = moved

        run = replace(
            _with_baselines(run, conclusion, settings, scales),
            scorer_versions=evaluator.versions,
            usual_sources=sources,
            in_doubt=judge.state.has_drifted or regrading.mostly_failed,
        )
        change = None
        if not (run.in_doubt or regrading.is_incomplete):  # or a change that nobody could weigh would become normal
            conclusion, change = behaviour.weighed(conclusion, run, first, latest, state, settings)
        is_broken, broken = await plainly_broken(run, first, latest, conclusion, evaluator, state)
        news = [change] if change and not is_broken else []
        insisted, failing = await check_must_pass(run, asks, past.layout.cases, working, endpoint, past.open_incidents)
        findings = [
            *await database.fetch(health_findings, run, first, regrading.asks, latest, target, state),
            *await ungraded_findings(run, first, latest, evaluator, database, settings, state, past.layout),
            *await database.fetch(
                explained, conclusion.findings, filled(asks, sources), settings, past.layout, now, behaviour.changes
            ),
            *old_news(state.open_incidents, now, superseded=bool(news)),
            *news,
            broken,
            failing,
            judge.finding,
        ]

        # Save
        run = replace(
            with_alert_figures(run, findings),
            plainly_broken=is_broken,
            extra_asks=extra_asks + len(insisted),
            notices=(
                *run.notices,
                *(notices(latest[-1], run, regrading.asks) if latest else ()),
                *conflict_notices(target),
            ),
            usage=spent.usage,
            duration_seconds=time.monotonic() - started,
        )
        outcome = RunOutcome(
            run=run,
            asks=[*asks, *insisted],
            findings=findings,
            detector_state=_after(broken, conclusion, state, now),
            judge_state=judge.next_state(first),
            regrades=regrading.scores,
        )
        run = await database.commit(save, outcome, settings, state, monitor.announcer)
        if run.status is RunStatus.MEASURED and settings.review_size:
            run = await database.commit(draw_if_due, run, monitor.announcer, settings.review_size)
        _log(run)
        await database.commit(prune, settings, monitor.config.retention_days, run, past)
        if run.status is RunStatus.MEASURED:
            await monitor.channels.heartbeat()
    return daily.with_alerts(run, await monitor.check_traffic_if_due(target, now, progress))


def _with_eval_set(run: Run, cases: Sequence[Case]) -> Run:
    stale = len(stale_cases(cases, run.started_at.date()))
    return replace(run, set_size=len(cases), eval_set_hash=eval_set_hash(cases), stale_cases=stale)


def _summarised(run: Run, first: Sequence[Ask], target: Target) -> Run:
    return summarised(
        run, first, target.metrics, pass_marks=target.pass_marks, min_coverage=target.settings.min_coverage
    )


def _floors(settings: TargetSettings, scales: Mapping[str, float], run: Run) -> dict[str, float]:
    """Those in force. The mean of what a failing scorer has left is no ground to hold against a floor."""
    return {
        metric: in_force(settings.floors[metric], scale)
        for metric, scale in scales.items()
        if run.overall[metric].failed <= (1 - settings.min_coverage) * run.cases
    }


def _worth_testing(run: Run, first: Sequence[Ask]) -> list[str]:
    """The metrics whose scorer works. One that is down still gives a 0 for no text or no passages: no fair sample."""
    ruled = [ask for ask in first if ask.answer and ask.answer.text.strip() and ask.answer.contexts != ()]
    return [
        name
        for name, summary in run.overall.items()
        if not summary.failed or sum(ask.score(name) is not None for ask in ruled) >= _FAIR_SAMPLE * run.answered
    ]


def _allowing(settings: TargetSettings, run: Run, asked_already: int) -> TargetSettings:
    """With the follow-up asks that are left. An endpoint that is mostly down gets none."""
    left = settings.extra_asks_allowed - asked_already if run.answered >= run.cases / 2 else 0
    return settings.model_copy(update={"max_extra_asks": left})


def _with_baselines(run: Run, conclusion: Conclusion, settings: TargetSettings, scales: Mapping[str, float]) -> Run:
    def completed(summary: MetricSummary) -> MetricSummary:
        summary = replace(summary, baseline=conclusion.baselines.get((summary.metric, summary.slice)))
        if summary.slice:
            return summary
        configured, scale = settings.floors.get(summary.metric), scales.get(summary.metric, 1)
        floor = configured and in_force(configured, scale)
        return replace(
            summary,
            floor=floor,
            floor_scale=scale,
            configured_floor=None if floor == configured else configured,
            detectable_drop=conclusion.detectable_drops.get(summary.metric),
        )

    return replace(run, summaries=tuple(map(completed, run.summaries)))


def _after(broken: Finding, conclusion: Conclusion, state: TargetState, now: datetime) -> Mapping[str, Any]:
    """The detector's state. The runs of a target that was plainly broken are no baseline once it is mended."""
    if broken.status.closes and (incident := state.open_incident(*broken.subject)):
        return with_bad_period(conclusion.state, incident.since, now)
    return conclusion.state


def _log(run: Run) -> None:
    log.info("Finished: %s, %d of %d cases graded. %s", run.status, run.graded, run.cases, run.note or "")
    for notice in run.notices:
        log.info("%s", notice)
    for alert in run.alerts:
        log.info("Alert %s %s: %s", alert.kind, alert.shown_state, alert.summary)
