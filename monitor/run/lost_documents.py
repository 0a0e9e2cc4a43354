"""Questions that improved do not make up for a document that has gone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.detection.detector import Conclusion
from monitor.diagnosis.lost_sources import NOT_MADE_UP_FOR, with_lost_sources
from monitor.domain.alerts import Status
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
) -> Conclusion:
    """Falls that rises made up for page all the same, if what those cases rested on comes for no question any more."""
    if (offset := conclusion.offset) is None:
        return conclusion
    broken, _ = changes(connection, offset, asks, settings, layout, now)
    if not (lost := with_lost_sources(broken, asks)):
        return conclusion
    cases = offset.cases if conclusion.findings[0].status is Status.FIRING else lost
    finding = replace(offset, cases=cases, notes=(NOT_MADE_UP_FOR, *offset.notes))
    return replace(conclusion, findings=(finding, *conclusion.findings[1:]), offset=None)
