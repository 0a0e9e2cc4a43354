"""Fetching what diagnosis needs, and giving each finding its cause."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.detection.changed_system import led_by
from monitor.detection.changes import BehaviourChange
from monitor.diagnosis.causes import diagnose
from monitor.diagnosis.notes import MARKER_WINDOW
from monitor.diagnosis.symptoms import Change, broken_and_steady
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.answers import UsualSources
from monitor.domain.runs import Ask
from monitor.run.earlier_answers import best_before
from monitor.run.layout import ScoreLayout
from monitor.store import targets


def changes(
    connection: Connection,
    finding: Finding,
    asks: Sequence[Ask],
    settings: TargetSettings,
    layout: ScoreLayout,
    now: datetime,
) -> tuple[list[Change], list[Change]]:
    """The finding's cases beside their earlier selves, and today's other cases likewise."""
    onset, metrics = finding.onset or now, finding.metrics
    # A broken case is shown at its worst.
    by_score = sorted(asks, key=lambda ask: -sum(ask.score(metric) or 0 for metric in metrics))
    before = best_before(connection, settings, layout, {ask.case.id for ask in asks}, metrics, onset)
    return broken_and_steady(finding.cases, by_score, before)


def explained(
    connection: Connection,
    findings: Sequence[Finding],
    asks: Sequence[Ask],
    settings: TargetSettings,
    layout: ScoreLayout,
    now: datetime,
    behaviour: Sequence[BehaviourChange] = (),
) -> list[Finding]:
    fell = any(each.kind is Kind.QUALITY_DROP and each.status is Status.FIRING for each in findings)

    def with_cause(finding: Finding) -> Finding:
        markers = targets.markers_between(connection, settings.name, (finding.onset or now) - MARKER_WINDOW, now)
        broken, steady = changes(connection, finding, asks, settings, layout, now)
        diagnosed = diagnose(finding, broken, steady, markers=markers, quality_fell=fell)
        return led_by(diagnosed, behaviour) if fell else diagnosed.finding

    return [with_cause(each) if each.status is Status.FIRING else each for each in findings]


def filled(asks: Sequence[Ask], sources: UsualSources) -> list[Ask]:
    """The asks as they were graded."""
    return [replace(ask, reply=sources.filled(ask.answer)) if ask.answer else ask for ask in asks]
