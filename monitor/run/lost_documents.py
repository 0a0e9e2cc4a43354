"""A document that has gone pages, however few runs there are to compare with and whatever else has improved."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.detection.changes import BehaviourChange
from monitor.detection.detector import Conclusion
from monitor.diagnosis.lost_sources import NOT_MADE_UP_FOR, is_loss_proven, with_lost_sources
from monitor.diagnosis.symptoms import Change
from monitor.domain.alerts import Finding, Status
from monitor.domain.runs import Ask
from monitor.run.explaining import changes
from monitor.run.layout import ScoreLayout


def with_lost_documents(
    connection: Connection,
    conclusion: Conclusion,
    asks: Sequence[Ask],
    settings: TargetSettings,
    layout: ScoreLayout,
    now: datetime,
    behaviour: Sequence[BehaviourChange],
) -> Conclusion:
    return by_sources(
        conclusion, asks, behaviour, lambda finding: changes(connection, finding, asks, settings, layout, now)
    )


def by_sources(
    conclusion: Conclusion,
    asks: Sequence[Ask],
    behaviour: Sequence[BehaviourChange],
    broken_and_steady: Callable[[Finding], tuple[list[Change], list[Change]]],
) -> Conclusion:
    """Broken cases page if what they rested on comes for no question any more, though the scores alone would not."""
    quality, *others = conclusion.findings
    is_firing = quality.status is Status.FIRING

    def firing(finding: Finding) -> Conclusion:
        return replace(conclusion, findings=(finding, *others), offset=None, has_lost_documents=True)

    if (offset := conclusion.offset) and (lost := with_lost_sources(*broken_and_steady(offset), asks)):
        cases = offset.cases if is_firing else lost
        return firing(replace(offset, cases=cases, notes=(NOT_MADE_UP_FOR, *offset.notes)))
    if (suspected := conclusion.broken) is None:
        return conclusion
    broken, steady = broken_and_steady(suspected)
    if not (lost := with_lost_sources(broken, steady, asks)):
        return conclusion
    # The documents past a new limit on passages come for no question either, and are not lost.
    if any(each.is_fewer_passages for each in behaviour) or not is_loss_proven(broken, steady, asks):
        return replace(conclusion, in_doubt=suspected.metrics)
    return firing(quality if is_firing else replace(suspected, cases=lost))
