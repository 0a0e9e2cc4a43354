"""Telling the monitor's own questions from users' in the traces of a service that ignores `traceparent`."""

from datetime import UTC, datetime, timedelta
from functools import cached_property

from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.datasets.masking import masked
from monitor.domain.runs import RunStatus, Trigger
from monitor.domain.traffic import Query, question_key
from monitor.review.editing import with_edits
from monitor.store import runs

_CLOCK_SKEW = timedelta(seconds=30)
_LATEST_RUNS = 100


class AskedByRuns:
    """Any question of the eval set that was asked during a run."""

    def __init__(self, connection: Connection, target: Target) -> None:
        self._connection, self._target = connection, target

    def includes(self, query: Query) -> bool:
        during_a_run = any(start <= query.at <= end for start, end in self._periods)
        return during_a_run and question_key(query.case.question) in self._questions

    @cached_property
    def _periods(self) -> list[tuple[datetime, datetime]]:
        now = datetime.now(UTC)
        return [
            (
                run.started_at - _CLOCK_SKEW,
                now
                if run.status is RunStatus.RUNNING
                else run.started_at + timedelta(seconds=run.duration_seconds) + _CLOCK_SKEW,
            )
            for run in runs.recent(self._connection, self._target.name, triggers=list(Trigger), limit=_LATEST_RUNS)
            if run.status is not RunStatus.QUEUED
        ]

    @cached_property
    def _questions(self) -> set[str]:
        as_stored = masked if self._target.settings.traffic.mask else str
        return {question_key(as_stored(case.question)) for case in with_edits(self._connection, self._target).cases}
