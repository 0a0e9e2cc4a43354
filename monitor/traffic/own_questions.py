"""Telling the monitor's own questions from users' in a log, or in traces of a service that ignores `traceparent`."""

from bisect import bisect_right
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from itertools import accumulate

from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.datasets.masking import masked
from monitor.domain.runs import RunStatus, Trigger
from monitor.domain.traffic import Query, question_key
from monitor.review.editing import with_edits
from monitor.store import runs, traces

_CLOCK_SKEW, _CANARY_LASTS = timedelta(seconds=30), timedelta(minutes=1)
_LATEST_RUNS = 100


class OwnQuestions:
    """Any question of the eval set that was asked during a run, or just as the canary was due."""

    def __init__(self, connection: Connection, target: Target) -> None:
        self._connection, self._target = connection, target
        self._by_second: dict[datetime, bool] = {}

    def includes(self, query: Query) -> bool:
        return not self._follows_traceparent and self._was_asked(query)

    def includes_logged(self, query: Query) -> bool:
        """A date alone, or the time of an import, says nothing of who asked."""
        return not query.undated and query.at.time() != time() and self._was_asked(query)

    def _was_asked(self, query: Query) -> bool:
        if not (self._target.cases and self._was_asking(query.at.replace(microsecond=0))):
            return False
        return self._key(query.case.question) in self._questions

    def _key(self, question: str) -> str:
        return question_key(masked(question) if self._target.settings.traffic.mask else question)

    def _was_asking(self, at: datetime) -> bool:
        starts, latest_ends = self._runs
        if (begun := bisect_right(starts, at)) and at <= latest_ends[begun - 1]:
            return True
        if at not in self._by_second:
            self._by_second[at] = self._canary_was_due(at)
        return self._by_second[at]

    def _canary_was_due(self, at: datetime) -> bool:
        """It asks nothing until a run has measured."""
        canary = self._target.settings.canary_timetable
        if canary is None or self._first_run is None or at < self._first_run:
            return False
        return canary.next_after(at - _CANARY_LASTS) <= at + _CLOCK_SKEW

    @cached_property
    def _first_run(self) -> datetime | None:
        return runs.first_measured_at(self._connection, self._target.name)

    @cached_property
    def _follows_traceparent(self) -> bool:
        return traces.has_probes(self._connection, self._target.name)

    @cached_property
    def _runs(self) -> tuple[list[datetime], list[datetime]]:
        """Their starts in order, and for each the latest end so far, since runs can overlap."""
        now = datetime.now(UTC)
        periods = sorted(
            (run.started_at - _CLOCK_SKEW, now if run.status is RunStatus.RUNNING else run.finished_at + _CLOCK_SKEW)
            for run in runs.recent(self._connection, self._target.name, triggers=list(Trigger), limit=_LATEST_RUNS)
            if run.status is not RunStatus.QUEUED
        )
        return [start for start, _ in periods], list(accumulate((end for _, end in periods), max))

    @cached_property
    def _questions(self) -> set[str]:
        return {self._key(case.question) for case in with_edits(self._connection, self._target).cases}
