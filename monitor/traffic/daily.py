"""The day's work on one target's traffic, and the lighter check between."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from monitor.config.targets import Target, TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding
from monitor.domain.errors import MeasurementError
from monitor.domain.runs import Run
from monitor.domain.traffic import TRAFFIC_TOPIC, TrafficReport
from monitor.grading.evaluator import Evaluator
from monitor.incidents.announce import Announcer
from monitor.incidents.lifecycle import Step
from monitor.store import incidents, targets, traffic
from monitor.store.database import Database
from monitor.traffic import coverage
from monitor.traffic.embeddings import Embeddings
from monitor.traffic.languages import count_languages
from monitor.traffic.punctuality import UNFINISHED
from monitor.traffic.schemas import TrafficDocument
from monitor.traffic.scoring import TrafficScorer
from monitor.traffic.sorting import sort_new_records
from monitor.traffic.trace_summary import trace_summary
from monitor.traffic.watching import watch

log = logging.getLogger(__name__)

NO_BASELINE = "No drop can be noticed yet: that takes about five days of traffic."


async def check(
    target: Target, embeddings: Embeddings, evaluator: Evaluator | None, announcer: Announcer, now: datetime
) -> list[Step]:
    """Call while holding the lock on the target's traffic. Messages are queued, not sent."""
    database, settings = embeddings.database, target.settings.traffic
    report = await database.commit(_begin, target.name, now)
    log.info("Checking the traffic of %s.", target.name)
    findings = []
    if settings.watch_coverage:
        try:
            report = await _sorted(embeddings, target.settings, report, now)
            if not target.settings.is_traffic_only:  # nothing asks the cases that people have made for it
                report, finding = await coverage.watch(embeddings, settings, target.cases, report, now)
                findings.append(finding)
        except MeasurementError as error:
            report = replace(report, problems=(f"Topics and coverage were not measured. {error}",))
    report = await _with_languages(database, target.settings, report, now)
    if scorer := evaluator and TrafficScorer(database, target, evaluator):
        report = await scorer.score_sample(report, now)
    report, finding = await watch(database, target.settings, report, scorer.score_more if scorer else None, now)
    if scorer and scorer.problem:
        report = replace(report, problems=(*report.problems, scorer.problem))
    for problem in report.problems:
        log.warning("Traffic: %s", problem)
    log.info("Checked the traffic of %s. %s", target.name, finding.summary if report.watched else NO_BASELINE)
    return await database.commit(_save, target.settings, report, [*findings, finding], announcer, now)


async def check_signals(
    target: TargetSettings, embeddings: Embeddings, announcer: Announcer, now: datetime
) -> list[Step]:
    """The part of the check that calls no judge, for each period of the day. Hold the same lock."""
    database = embeddings.database
    report = await database.commit(_begin_watch, target.name, now)
    if target.traffic.watch_coverage:
        try:
            report = await _sorted(embeddings, target, report, now)
        except MeasurementError as error:
            log.warning("The traffic of %s was not sorted into topics. %s", target.name, error)
    report = await _with_languages(database, target, report, now)
    report, finding = await watch(database, target, report, None, now)
    return await database.commit(_save, target, report, [finding], announcer, now)


def with_alerts(run: Run, steps: Sequence[Step]) -> Run:
    """The run as its caller sees it, with the incidents as the check of the traffic left them."""
    alerts = {each.incident_id: each for each in run.alerts}
    alerts |= {step.incident.id: step.as_alert(run.started_at) for step in steps}
    return replace(run, alerts=tuple(alerts.values()))


def report_document(connection: Connection, settings: TargetSettings, now: datetime) -> TrafficDocument:
    target = settings.name
    report = traffic.report(connection, target) or TrafficReport()
    return {
        "target": target,
        "records": traffic.count(connection, target),
        "recent_records": traffic.count_recent(connection, target, now),
        "traces": asdict(trace_summary(connection, settings, now)),
        "alerts": [
            {"incident": each.id, "kind": each.finding.kind, "summary": each.finding.summary}
            for each in incidents.still_open(connection, target)
            if each.finding.kind is Kind.TRAFFIC_DROP or each.finding.topic == TRAFFIC_TOPIC
        ],
        "checked_at": report.checked_at.isoformat() if report.checked_at else None,
        "uncovered": asdict(report.uncovered) if report.uncovered else None,
        "usual_uncovered": report.usual_uncovered,
        "topics": [asdict(each) for each in report.topics],
        "scores": [asdict(each) for each in report.scores],
        "predictions": [asdict(each) for each in report.predictions],
        "problems": report.problems,
        "watched": [asdict(each) for each in report.watched],
    }


def _begin(connection: Connection, target: str, now: datetime) -> TrafficReport:
    """The day is used up first, so that work which breaks is not tried again by every run."""
    last = replace(_begin_watch(connection, target, now), checked_at=now)
    traffic.save_report(connection, target, replace(last, problems=(UNFINISHED,)))
    return replace(
        last,
        uncovered=None,
        usual_uncovered=None,
        topics=(),
        topics_since=None,
        scores=(),
        predictions=(),
        problems=(),
        judged_versions={},
    )


def _begin_watch(connection: Connection, target: str, now: datetime) -> TrafficReport:
    report = replace(traffic.report(connection, target, to_change=True) or TrafficReport(), watched_at=now)
    traffic.save_report(connection, target, report)
    return report


async def _sorted(
    embeddings: Embeddings, target: TargetSettings, report: TrafficReport, now: datetime
) -> TrafficReport:
    up_to = await sort_new_records(embeddings, target, report.sorted_up_to, now)
    return replace(report, sorted_up_to=up_to)


async def _with_languages(
    database: Database, target: TargetSettings, report: TrafficReport, now: datetime
) -> TrafficReport:
    return replace(report, languages_up_to=await count_languages(database, target, report.languages_up_to, now))


def _save(
    connection: Connection,
    target: TargetSettings,
    report: TrafficReport,
    findings: Sequence[Finding],
    announcer: Announcer,
    now: datetime,
) -> list[Step]:
    targets.hold(connection, target.name)
    traffic.save_report(connection, target.name, report)
    # What was accepted while the check was under way was judged against the old normal.
    accepted = incidents.last_accepted(connection, target.name)
    findings = [each for each in findings if not now < accepted.get(each.subject, now) <= datetime.now(UTC)]
    return announcer.report(connection, target.name, findings, now=now, remind_after_days=target.remind_after_days)
