"""One check of whether a target's real answers have got worse."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np
from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Incident
from monitor.domain.traffic import PERIODS_A_DAY, RECENT_DAYS, TrafficReport, Watched, period_of, start_of
from monitor.store import incidents
from monitor.store.database import Database
from monitor.traffic import falls
from monitor.traffic.counting import CountReader
from monitor.traffic.explaining import explained
from monitor.traffic.shortfalls import BASELINE_DAYS, Shortfalls
from monitor.traffic.signals import Signals

# Scores up to so many more answers from between two times. Gives how many, or None if the judge has failed.
ScoreMore = Callable[[datetime, datetime, int], Awaitable[int | None]]

_DAY = timedelta(days=1)


async def watch(
    database: Database, target: TargetSettings, report: TrafficReport, score_more: ScoreMore | None, now: datetime
) -> tuple[TrafficReport, Finding]:
    """With a judge to `score_more`, a thin baseline is filled and a low score is followed up."""
    ours = [
        each for each in await database.fetch(incidents.recent, target.name) if each.finding.kind is Kind.TRAFFIC_DROP
    ]
    settings, judged = target.traffic, report.judged_versions
    check = _TrafficCheck(CountReader(target, now), ours, judged, now)
    incident = next((each for each in ours if not each.closed_at), None)
    await database.fetch(check.measure, {**Signals(settings.decline_phrases).versions, **judged})
    if score_more and judged:
        allowed = settings.extra_scores_allowed
        scored = [check.scored[metric] for metric in judged if metric in check.scored]
        if filled := await _fill_baseline(scored, score_more, settings.sample_size // 2, allowed // 2, now):
            await database.fetch(check.measure, judged)
        for size in falls.follow_up_sizes(settings.sample_size, allowed - filled):
            since = falls.suspected_since(check.measured, judged, incident, settings)
            if not (since and await score_more(since, now, size)):
                break
            await database.fetch(check.measure, judged)
    names = await database.fetch(check.reader.names)
    verdict = falls.decide(check.measured, judged, names, incident, settings)
    finding = await database.fetch(explained, verdict, target, judged, incident, now)
    return replace(report, watched=tuple(_figures(check.measured, judged))), finding


@dataclass(frozen=True)
class _TrafficCheck:
    reader: CountReader
    incidents: list[Incident]
    judged: Collection[str]
    now: datetime
    measured: dict[str, Shortfalls | None] = field(default_factory=dict)
    scored: dict[str, list[float]] = field(default_factory=dict)  # of each metric, by how many days ago

    def measure(self, connection: Connection, versions: Mapping[str, str]) -> None:
        for metric, version in versions.items():
            found = None
            if counts := self.reader.read(connection, metric, version):
                days_ago = (period_of(self.now) - counts.period) // PERIODS_A_DAY
                self.scored[metric] = np.bincount(days_ago, counts.records).tolist()
                # Traffic that has stopped says nothing about now.
                if days_ago.min() < RECENT_DAYS:
                    found = falls.measure(metric, counts, self.incidents, self.measured, self.judged)
            self.measured[metric] = found


async def _fill_baseline(
    scored: list[list[float]], score_more: ScoreMore, a_day: int, allowed: int, now: datetime
) -> int:
    """For the days of an imported log, and those that another judge scored. Gives how many answers that took."""
    end, used = start_of(period_of(now) + 1), 0
    for days_ago in range(1, BASELINE_DAYS):
        have = max((sum(own[days_ago : days_ago + 1]) for own in scored), default=0)
        if (wanted := min(a_day - int(have), allowed - used)) > 0:
            if (done := await score_more(end - (days_ago + 1) * _DAY, end - days_ago * _DAY, wanted)) is None:
                break
            used += done
    return used


def _figures(measured: Mapping[str, Shortfalls | None], judged: Mapping[str, str]) -> Iterator[Watched]:
    for metric, found in measured.items():
        if found:
            at = min(len(found.records), PERIODS_A_DAY * (RECENT_DAYS if metric in judged else 1)) - 1, 0
            if records := int(found.records[at]):
                value, expected = float(found.value[at]), float(found.expected[at])
                yield Watched(metric=metric, value=value, expected=expected, records=records)
