"""One canary check of one target. It stores no answer and no score, so it feeds no baseline."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.detection.baseline import healthy_runs
from monitor.detection.canary import CanaryCheck, ReplyChange, difference, steady_streaks
from monitor.detection.noise import LONGEST_STREAK
from monitor.detection.score_matrix import ScoreMatrix
from monitor.detection.state import DetectorState
from monitor.domain.alert_kinds import Kind
from monitor.domain.canary import CanaryState
from monitor.domain.metrics import Role, metric_named
from monitor.domain.runs import Run, RunStatus, Trigger
from monitor.endpoints.client import HttpEndpoint
from monitor.review.editing import with_edits
from monitor.run import history
from monitor.run.behaviour_check import earlier_answers
from monitor.run.history import StoredHistory, TargetState
from monitor.run.layout import ScoreLayout
from monitor.run.monitor import Monitor
from monitor.store import runs, targets
from monitor.store.asks import case_key

log = logging.getLogger(__name__)


async def check_canary(monitor: Monitor, target: Target, now: datetime) -> Run | None:
    """Check if it is due and no other replica has. Returns the run that it queued, if it did."""
    database, settings, name = monitor.database, target.settings, target.name
    if settings.canary is None or settings.canary_timetable is None:
        return None
    async with database.lock(f"target {name}"):
        kept = await database.fetch(targets.canary_state, name)
        if not settings.canary_timetable.is_due(kept.checked_at, now):
            return None
        measured = await database.fetch(runs.recent, name, status=RunStatus.MEASURED, limit=1)
        if not measured or not await database.fetch(monitor.announcer.owns, name):
            return None
        target = await database.fetch(with_edits, target)
        state = await database.fetch(history.target_state, name)
        evaluator = await monitor.judges.evaluator(monitor.config, name, ())
        layout = ScoreLayout(target.cases, target.metrics, measured[0].scorer_versions, evaluator.custom)
        past = await database.fetch(history.load, settings, state, layout, now)
        streaks = _steady_cases(past, state, measured[0])
        indexes = {case_key(name, past.layout.cases[index].id): index for index in streaks}
        cases = {key: past.layout.cases[index] for key, index in indexes.items()}
        # People have heard of a drop that is open, so only an outage is news.
        compared = state.open_incident(Kind.QUALITY_DROP) is None

        async def look(keys: Sequence[str]) -> list[ReplyChange | None]:
            chosen = [cases[key] for key in keys]
            usual = await database.fetch(lambda each: dict(earlier_answers(each, past, {case.id for case in chosen})))
            replies = await evaluator.ask(chosen, endpoint)
            return [
                difference(case, usual.get(case.id, ()) if compared else (), reply)
                for case, reply in zip(chosen, replies, strict=True)
            ]

        last_run = await database.fetch(runs.last_started_at, name)
        check = CanaryCheck(
            streaks={key: streaks[indexes[key]] for key in sorted(cases)},
            must_pass=frozenset(key for key, case in cases.items() if case.must_pass),
            size=settings.canary.size,
            max_runs_per_day=settings.canary.max_runs_per_day,
            last_run=last_run or now,
            outage_known=state.open_incident(Kind.ENDPOINT_FAILING) is not None,
            now=now,
        )
        async with HttpEndpoint(settings.require_endpoint()) as endpoint:
            kept, reason = await check.run(kept, look)
        return await database.commit(_save, name, kept, reason, now)


def _save(connection: Connection, target: str, state: CanaryState, reason: str | None, now: datetime) -> Run | None:
    targets.save_canary_state(connection, target, state)
    if reason is None:
        return None
    log.info("The canary asks for a run of %s. %s", target, reason)
    return runs.request(connection, target, now, Trigger.CANARY, f"The canary started this run. {reason}")


def _steady_cases(past: StoredHistory, state: TargetState, last: Run) -> dict[int, int]:
    """By whether answers are right, where that is scored. If none is steady, any can still show an outage."""
    layout, marked = past.layout, list(last.pass_marks)
    deciding = [name for name in marked if metric_named(name).role is Role.RIGHTNESS] or marked
    detector = DetectorState.model_validate(state.detector)
    sheets = [
        replace(sheet, values=np.where(np.isin(layout.metrics, deciding), sheet.values, np.nan))
        for sheet in healthy_runs(past.sheets, detector, state.open_incidents, state.accepted_quality_at)
    ]
    scores = ScoreMatrix.of(sheets, np.arange(len(layout.cases)), len(layout.metrics), follow_ups=True)
    return steady_streaks(scores) or dict.fromkeys(range(len(layout.cases)), LONGEST_STREAK)
