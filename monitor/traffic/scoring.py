"""Scoring a day's sample of users' answers, with what the eval runs can spare of the judge's budget."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

from sqlalchemy import Connection

from monitor.config.targets import Target, TargetSettings
from monitor.domain.grades import Usage
from monitor.domain.metrics import metric_named
from monitor.domain.summaries import why_ungraded
from monitor.domain.traffic import RECENT_DAYS, Drawn, TrafficReport, TrafficRow
from monitor.grading.evaluator import Evaluator
from monitor.review.labels import rulings_of
from monitor.scorers.llm.settings import DailyBudget, JudgeSettings
from monitor.store import runs, traffic
from monitor.store.database import Database
from monitor.traffic import scores
from monitor.traffic.counting import count_grades
from monitor.traffic.signals import Signals

MAX_GRADED = 25_000
_CANDIDATES = 50_000
_FAIR = Drawn.RANDOM, Drawn.FOLLOW_UP, Drawn.USER_GROUP
_LEAST_KEPT_BACK = 0.25  # for runs that are not on the schedule


class TrafficScorer:
    def __init__(self, database: Database, target: Target, evaluator: Evaluator) -> None:
        self._database, self._target = database, target
        # Verdicts quote the answer, and the cache would keep them past retention.
        self._evaluator = replace(evaluator, cache=None)
        on_every_record = Signals().versions.items()
        self._judged = {name: each for name, each in evaluator.versions.items() if (name, each) not in on_every_record}
        self._got_grades: dict[int, bool] = {}  # by record, as a follow-up may try one again
        self.problem: str | None = None  # why less than `min_coverage` of all that was tried has been graded

    async def score_sample(self, report: TrafficReport, now: datetime) -> TrafficReport:
        database, since, name = self._database, now - timedelta(days=RECENT_DAYS), self._target.name
        newest = await database.fetch(traffic.last_id)
        waiting = await database.fetch(traffic.ungraded, name, since, now, offered=report.offered, limit=_CANDIDATES)
        scored = await self._score(waiting, scores.choose(waiting, self._target.settings.traffic.sample_size))
        graded = await database.fetch(traffic.graded, name, now, self._evaluator.versions, limit=MAX_GRADED)
        return replace(
            report,
            scores=tuple(scores.group_scores([each for each in graded if each.record.at >= since])),
            predictions=await asyncio.to_thread(lambda: tuple(scores.predictions(graded))),
            offered=report.offered if self.problem and not scored else (newest, now),
            judged_versions=self._judged,
        )

    async def score_more(self, since: datetime, until: datetime, size: int) -> int | None:
        """Gives how many were scored, or None once the judge has failed."""
        if self.problem:
            return None
        waiting = await self._database.fetch(
            traffic.ungraded, self._target.name, since, until, offered=None, limit=size
        )
        return (
            await self._score(waiting, dict.fromkeys((each.id for each in waiting), Drawn.FOLLOW_UP)) if waiting else 0
        )

    async def _score(self, records: Sequence[TrafficRow], chosen: Mapping[int, Drawn]) -> int:
        queries, target = await self._database.fetch(traffic.load, chosen), self._target
        # The random ones first, in case the budget ends.
        items = {each: (query.case, query.answer) for each in chosen if (query := queries.get(each)) and query.answer}
        asks = await self._evaluator.score(
            [case for case, _ in items.values()], [answer for _, answer in items.values()]
        )
        got_grades = {each: not ask.failures for each, ask in zip(items, asks, strict=True)}
        self._got_grades |= got_grades
        self.problem = why_ungraded(asks) if self._too_few(self._got_grades) else None
        versions, is_outage = self._evaluator.versions, self._too_few(got_grades)
        marks = {metric: target.pass_marks.get(metric, metric_named(metric).pass_mark) for metric in versions}
        grades = {
            each: (chosen[each], rulings_of(ask, marks, versions))
            for each, ask in zip(items, asks, strict=True)
            # An empty answer scores 0 with no judge. Were only such answers kept, an outage would look like a drop.
            if not ask.failures and (not is_outage or (ask.answer and ask.answer.text.strip()))
        }

        def save(connection: Connection) -> None:
            new = traffic.add_grades(connection, grades)
            # Those drawn for their feedback would pull the means down.
            fair = [(each, grades[each.id][1]) for each in records if each.id in new and chosen[each.id] in _FAIR]
            count_grades(connection, target.name, self._judged, fair)

        await self._database.commit(save)
        return len(grades)

    def _too_few(self, got_grades: Mapping[int, bool]) -> bool:
        return bool(got_grades) and sum(got_grades.values()) / len(got_grades) < self._target.settings.min_coverage


def spare_budget(
    connection: Connection, judge: JudgeSettings, targets: Sequence[TargetSettings], now: datetime
) -> DailyBudget:
    """The day's spending at which traffic stops, so that each run still to come can ask and follow up in full."""
    spent = sum((each.usage for each in runs.totals(connection).values()), Usage())
    calls = judge.median_of * _asks_to_come(connection, targets, now)

    def left(limit: float, so_far: float) -> float:
        needed = calls * so_far / spent.calls if spent.calls else limit * bool(calls)
        return max(limit - max(needed, limit * _LEAST_KEPT_BACK), 0)

    tokens, cost = judge.daily_budget.tokens, judge.daily_budget.cost
    return DailyBudget(
        tokens=tokens and int(left(tokens, spent.prompt_tokens + spent.completion_tokens)),
        cost=cost and left(cost, spent.cost),
    )


def _asks_to_come(connection: Connection, targets: Sequence[TargetSettings], now: datetime) -> int:
    midnight = datetime.combine(now.date() + timedelta(days=1), time(), UTC)
    latest: Mapping[str, datetime] = {name: run.started_at for name, run in runs.latest(connection).items()}
    asks = 0
    for target in (each for each in targets if not each.is_traffic_only):
        to_come, slot = int(target.timetable.is_due(latest.get(target.name), now)), now
        while (slot := target.timetable.next_after(slot)) < midnight:
            to_come += 1
        asks += to_come * (target.sample_size + target.extra_asks_allowed + target.judge_anchors)
    return asks
