"""The day's work on one target's traffic."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.domain.errors import MeasurementError
from monitor.domain.runs import Run
from monitor.domain.text import Document
from monitor.domain.traffic import TrafficReport
from monitor.grading.evaluator import Evaluator
from monitor.incidents.announce import Announcer
from monitor.incidents.lifecycle import Step
from monitor.store import targets, traffic
from monitor.traffic import coverage, scoring
from monitor.traffic.embeddings import Embeddings

log = logging.getLogger(__name__)

_UNFINISHED = "The last check has not finished, so these figures are from the one before."


def is_due(connection: Connection, target: str, now: datetime) -> bool:
    report = traffic.report(connection, target)
    if report is None or (report.checked_at and report.checked_at.date() >= now.date()):
        return False
    return traffic.count(connection, target, until=now) > 0


async def check(
    target: Target, embeddings: Embeddings, evaluator: Evaluator | None, announcer: Announcer, now: datetime
) -> list[Step]:
    """Call while holding the lock on the target's traffic. Messages are queued, not sent."""
    database, settings = embeddings.database, target.settings.traffic
    report = await database.commit(_begin, target.name, now)
    findings = []
    if settings.watch_coverage:
        try:
            report, finding = await coverage.watch(embeddings, settings, target.cases, report, now)
            findings.append(finding)
        except MeasurementError as error:
            report = replace(report, problems=(f"Coverage was not measured. {error}",))
    if evaluator:
        report = await scoring.score_sample(database, target, evaluator, report, now)
    for problem in report.problems:
        log.warning("Traffic: %s", problem)

    def save(connection: Connection) -> list[Step]:
        targets.hold(connection, target.name)
        traffic.save_report(connection, target.name, report)
        remind = target.settings.remind_after_days
        return announcer.report(connection, target.name, findings, now=now, remind_after_days=remind)

    return await database.commit(save)


def with_alerts(run: Run, steps: Sequence[Step]) -> Run:
    """The run as its caller sees it, with the incidents as the check of the traffic left them."""
    alerts = {each.incident_id: each for each in run.alerts}
    alerts |= {step.incident.id: step.as_alert(run.started_at) for step in steps}
    return replace(run, alerts=tuple(alerts.values()))


def report_document(connection: Connection, target: str, now: datetime) -> Document:
    report = traffic.report(connection, target) or TrafficReport()
    shown = ("uncovered", "usual_uncovered", "topics", "scores", "predictions", "problems")
    return {
        "target": target,
        "records": traffic.count(connection, target),
        "recent_records": traffic.count_recent(connection, target, now),
        "checked_at": report.checked_at and report.checked_at.isoformat(),
        **{name: value for name, value in asdict(report).items() if name in shown},
    }


def _begin(connection: Connection, target: str, now: datetime) -> TrafficReport:
    """The day is used up first, so that work which breaks is not tried again by every run."""
    last = traffic.report(connection, target, to_change=True) or TrafficReport()
    traffic.save_report(connection, target, replace(last, checked_at=now, problems=(_UNFINISHED,)))
    return TrafficReport(
        checked_at=now, days=last.days, days_basis=last.days_basis, offered=last.offered, quotes=last.quotes
    )
