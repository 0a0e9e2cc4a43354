"""Real traffic day by day, in the shape of runs, which is what charts draw."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.runs import Band, MetricSummary, Run, RunStatus, Trigger
from monitor.domain.traffic import PERIODS_A_DAY, TrafficReport, period_of, start_of
from monitor.store import traffic, traffic_counts
from monitor.traffic.baseline import FEWEST_RECORDS
from monitor.traffic.signals import Signals


def watched_versions(connection: Connection, target: TargetSettings) -> Mapping[str, str]:
    report = traffic.report(connection, target.name) or TrafficReport()
    return {**Signals(target.traffic.decline_phrases).versions, **report.judged_versions}


def daily_means(connection: Connection, target: TargetSettings, since: datetime, until: datetime) -> list[Run]:
    """Oldest first. Each covers the 24 hours before its time."""
    versions, days = watched_versions(connection, target).items(), []
    for end in range(period_of(until) + 1, period_of(since) + 1, -PERIODS_A_DAY):
        totals = traffic_counts.totals(connection, target.name, end - PERIODS_A_DAY, end)
        means = {
            key[0]: own.total / own.records
            for key, own in totals.items()
            if key in versions and own.records >= FEWEST_RECORDS
        }
        if means:
            summaries = tuple(MetricSummary(metric=name, mean=Band(mean, mean, mean)) for name, mean in means.items())
            at = min(start_of(end), until)
            days.append(
                Run(
                    target=target.name,
                    trigger=Trigger.SCORE,
                    status=RunStatus.MEASURED,
                    started_at=at,
                    summaries=summaries,
                )
            )
    return days[::-1]
