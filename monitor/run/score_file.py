"""Scoring answers that were recorded elsewhere, for `score` and `calibrate`."""

import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime

from monitor.config.settings import Config
from monitor.config.targets import MIN_COVERAGE, TargetSettings
from monitor.domain.answers import Record
from monitor.domain.runs import Ask, Run, RunStatus, Trigger
from monitor.domain.summaries import summarised
from monitor.grading.evaluator import Progress
from monitor.grading.judges import Judges


async def score_records(
    config: Config,
    records: Sequence[Record],
    metrics: Sequence[str],
    target: TargetSettings | None = None,
    *,
    stored: bool,
    progress: Progress,
) -> tuple[Run, list[Ask]]:
    """Records without an answer are asked of `target`. With `stored`, the database's verdicts and budget apply."""
    started = time.monotonic()
    run = Run(
        target=target.name if target else "",
        trigger=Trigger.SCORE,
        status=RunStatus.RUNNING,
        started_at=datetime.now(UTC),
    )
    with closing(config.open_database()) if stored else nullcontext() as database:
        async with Judges(database) as judges:
            evaluator, asked = await judges.evaluator(config, run.target, metrics, progress), []
            if target and (unanswered := [each.case for each in records if each.answer is None]):
                from monitor.endpoints.client import HttpEndpoint  # slow to import, and seldom needed

                target.require_endpoint().require_context(unanswered)
                async with HttpEndpoint(target.require_endpoint()) as endpoint:
                    asked = await evaluator.ask(unanswered, endpoint)
            missing = iter(asked)
            asks = await evaluator.score(
                [each.case for each in records], [each.answer or next(missing) for each in records]
            )
    coverage = target.min_coverage if target else MIN_COVERAGE
    run = summarised(run, asks, metrics, pass_marks=config.pass_marks_of(target), min_coverage=coverage)
    run = replace(run, set_size=len(records), scorer_versions=evaluator.versions)
    return replace(run, usage=evaluator.spent.usage, duration_seconds=time.monotonic() - started), asks
