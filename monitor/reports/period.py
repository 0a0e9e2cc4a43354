"""What happened to a target over some days, beside the same number of days before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from math import hypot
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Incident
from monitor.domain.grades import Usage
from monitor.domain.metrics import CORRECTNESS, Role, metric_named
from monitor.domain.runs import Run, RunStatus
from monitor.domain.text import Document
from monitor.domain.traffic import Topic, TrafficReport, period_of, start_of
from monitor.reports.always_failing import AlwaysFailing, always_failing
from monitor.reports.documents import incident_document
from monitor.store import asks, browsing, incidents, targets, traffic, traffic_counts
from monitor.traffic.days import daily_means, watched_versions
from monitor.traffic.signals import NO_THUMBS_DOWN

_MAX_RUNS, _RUNS_FOR_CASES = 20_000, 60
_SURE = 2.5  # standard errors
_DAY_SECONDS = 86_400

Direction = Literal["better", "worse", "same"]


class ReportSpan(NamedTuple):
    before: datetime
    start: datetime
    end: datetime

    @classmethod
    def ending(cls, end: datetime, days: int) -> "ReportSpan":
        return cls(end - timedelta(days=2 * days), end - timedelta(days=days), end)


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    name: str
    value: float
    before: float | None  # None where nothing like it was measured
    direction: Direction | None = None  # only for the eval set's scores, whose questions stay the same


class Happening(NamedTuple):
    at: datetime
    what: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetPeriod:
    target: str
    runs: Sequence[Run]  # of both periods, for charts
    measured: int
    unmeasured: int
    quality: Sequence[Comparison]
    incidents: Sequence[Incident]  # of both periods, oldest first
    changes: Sequence[Happening]
    costs: Sequence[Comparison]
    always_failing: AlwaysFailing | None
    records: Comparison | None
    real_answers: Sequence[Comparison]
    traffic_days: Sequence[Run]
    markers: Sequence[tuple[datetime, str]]
    uncovered: float | None
    missing_topics: Sequence[Topic]


def target_periods(connection: Connection, watched: Sequence[TargetSettings], span: ReportSpan) -> list[TargetPeriod]:
    return [_target_period(connection, target, span) for target in watched]


def period_document(period: TargetPeriod) -> Document:
    plain = "quality", "costs", "always_failing", "records", "real_answers", "uncovered", "missing_topics"
    return {
        "name": period.target,
        "measured_runs": period.measured,
        "unmeasured_runs": period.unmeasured,
        "incidents": [incident_document(each) for each in period.incidents],
        "changes": [{"at": at.isoformat(), "what": what} for at, what in period.changes],
        **{name: to_jsonable_python(getattr(period, name)) for name in plain},
    }


def _target_period(connection: Connection, target: TargetSettings, span: ReportSpan) -> TargetPeriod:
    every, _ = browsing.trend(connection, target.name, span.before, span.end, at_most=_MAX_RUNS)
    measured = [run for run in every if run.status is RunStatus.MEASURED]
    (earlier, ours), (all_earlier, all_ours) = _split(measured, span), _split(every, span)
    found = [
        each
        for each in reversed(incidents.recent(connection, target.name))
        if each.opened_at <= span.end and ended_at(each, span.end) > span.before
    ]
    notices = [each for each in found if each.finding.kind is Kind.SYSTEM_CHANGED]
    markers = targets.markers_between(connection, target.name, span.before, span.end)
    changes = [
        *(Happening(at, f"Deployed: {label}") for at, label in markers),
        *(Happening(each.opened_at, each.finding.summary) for each in notices),
        *_changes_seen_by(measured),
        *_new_versions_in_traffic(connection, target.name, measured),
    ]
    scores = asks.scores_by_run(connection, target.name, [run.id or 0 for run in ours[-_RUNS_FOR_CASES:]])
    report = traffic.report(connection, target.name) or TrafficReport()
    # Only the latest topics are kept, and they say nothing of an earlier period.
    is_recent = (report.checked_at or span.start) > span.start and (report.topics_since or span.end) <= span.end
    records, real_answers = _real_answers(connection, target, report, span)
    return TargetPeriod(
        target=target.name,
        runs=every,
        measured=len(ours),
        unmeasured=len(all_ours) - len(ours),
        quality=list(_quality(ours, earlier, span, target.min_drop)),
        incidents=[each for each in found if not each.finding.kind.traits.chore],
        changes=sorted(each for each in changes if span.start < each.at <= span.end),
        costs=list(_costs(all_ours, all_earlier)),
        always_failing=always_failing(scores, ours[-1].pass_marks) if ours else None,
        records=records,
        real_answers=real_answers,
        traffic_days=daily_means(connection, target, span.before, span.end) if records else (),
        markers=markers,
        uncovered=report.uncovered.value if report.uncovered and is_recent else None,
        missing_topics=sorted(report.topics, key=lambda topic: -topic.share) if is_recent else (),
    )


def ended_at(incident: Incident, otherwise: datetime) -> datetime:
    return min(incident.closed_at or otherwise, otherwise)


def _split(runs: Sequence[Run], span: ReportSpan) -> tuple[list[Run], list[Run]]:
    return [run for run in runs if run.started_at <= span.start], [run for run in runs if run.started_at > span.start]


def _quality(ours: Sequence[Run], earlier: Sequence[Run], span: ReportSpan, min_change: float) -> Iterator[Comparison]:
    metrics = ours[-1].headline_metrics if ours else []
    # An answer's form is nearly always in order. Likeness in wording is low even for right answers.
    told_if_changed = (Role.FORM, Role.WORDING) if CORRECTNESS in metrics else (Role.FORM,)
    for metric in metrics:
        version = ours[-1].scorer_versions.get(metric)
        now, before = _mean(ours, span.start, metric, version), _mean(earlier, span.before, metric, version)
        if now is None:
            continue
        direction: Direction | None = None
        if before:
            change, error = now[0] - before[0], hypot(now[1], before[1])
            direction = "same" if abs(change) < max(min_change, _SURE * error) else "better" if change > 0 else "worse"
        if metric_named(metric).role not in told_if_changed or direction in ("better", "worse"):
            yield Comparison(name=metric, value=now[0], before=before[0] if before else None, direction=direction)


def _mean(runs: Sequence[Run], since: datetime, metric: str, version: str | None) -> tuple[float, float] | None:
    """With its standard error. Another judge's scores are on another scale, and are left out.

    A run stands for the time since the one before, so that trying a fix five times does not make five bad days.
    """
    values, errors, weights = [], [], []
    for run in runs:
        each = run.overall.get(metric)
        if each and each.mean and run.scorer_versions.get(metric) == version:
            weights.append(min(max((run.started_at - since).total_seconds(), 1), _DAY_SECONDS))
            values.append(each.mean.value if each.sample_mean is None else each.sample_mean)
            errors.append(weights[-1] * (each.mean.high - each.mean.low) / 3.92)
            since = run.started_at
    return (fmean(values, weights), hypot(*errors) / sum(weights)) if values else None


def _changes_seen_by(runs: Sequence[Run]) -> Iterator[Happening]:
    yield from (Happening(run.started_at, notice) for run in runs for notice in run.notices)
    for earlier, later in pairwise(run for run in runs if run.system_version):
        if earlier.system_version != later.system_version:
            yield Happening(
                later.started_at, f"The system went from version {earlier.system_version} to {later.system_version}."
            )


def _new_versions_in_traffic(connection: Connection, target: str, runs: Sequence[Run]) -> Iterator[Happening]:
    """Those that no run has told of. The first that there was is no change."""
    first_seen, told = traffic_counts.first_periods(connection, target), {run.system_version for run in runs}
    earliest = min(first_seen.values(), default=0)
    for version, period in first_seen.items():
        if version and version not in told and period > earliest:
            yield Happening(start_of(period), f"Version {version} began to answer users.")


def _costs(ours: Sequence[Run], earlier: Sequence[Run]) -> Iterator[Comparison]:
    def mean(of: Callable[[Run], float | None]) -> Callable[[Sequence[Run]], float | None]:
        return lambda runs: fmean(values) if (values := [each for each in map(of, runs) if each is not None]) else None

    def total(of: Callable[[Usage], float]) -> Callable[[Sequence[Run]], float | None]:
        return lambda runs: sum(of(run.usage) for run in runs) if runs else None

    figures = {
        "answer_cost": mean(lambda run: run.cost),
        "answer_tokens": mean(lambda run: run.tokens),
        "latency_seconds": mean(lambda run: run.latency.median if run.latency else None),
        "asks": lambda runs: sum(run.cases + run.extra_asks for run in runs) if runs else None,
        "judge_cost": total(lambda usage: usage.cost),
        "judge_tokens": total(lambda usage: usage.prompt_tokens + usage.completion_tokens),
    }
    for name, figure in figures.items():
        if value := figure(ours):
            yield Comparison(name=name, value=value, before=figure(earlier))


def _real_answers(
    connection: Connection, target: TargetSettings, report: TrafficReport, span: ReportSpan
) -> tuple[Comparison | None, list[Comparison]]:
    edges = [period_of(at) + 1 for at in span]
    before, now = (traffic_counts.totals(connection, target.name, *pair) for pair in pairwise(edges))
    versions = watched_versions(connection, target)
    means = [
        Comparison(
            name=key[0],
            value=own.total / own.records,
            before=old.total / old.records if (old := before.get(key)) else None,
        )
        for key in versions.items()
        if (own := now.get(key))
    ]
    everyone = NO_THUMBS_DOWN, versions[NO_THUMBS_DOWN]  # it applies to every record
    if everyone not in now:
        return None, []
    records = Comparison(
        name="records", value=now[everyone].records, before=before[everyone].records if everyone in before else None
    )
    # A trouble that never shows is often one that the log cannot show.
    return records, [
        each for each in means if each.name in report.judged_versions or min(each.value, each.before or 1) < 1
    ]
