"""Questions that improved do not make up for a document that has gone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.detection.detector import Conclusion
from monitor.detection.windows import FEWEST_CASES
from monitor.diagnosis.symptoms import Change, Symptom, examine, source_diff
from monitor.domain.alerts import Status
from monitor.domain.runs import Ask
from monitor.run.explaining import changes
from monitor.run.layout import ScoreLayout

_HIDDEN = "Other questions improved, which hides this in the overall score. They do not make up for a lost document."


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
    answers = [ask.answer for ask in asks if ask.answer]
    retrieved = {each for answer in answers for each in (*(answer.document_ids or ()), *(answer.contexts or ()))}
    broken, _ = changes(connection, offset, asks, settings, layout, now)
    lost = tuple(change.after.case.id for change in broken if set(_lost_sources(change)) - retrieved)
    if len(lost) < FEWEST_CASES:
        return conclusion
    cases = offset.cases if conclusion.findings[0].status is Status.FIRING else lost
    finding = replace(offset, cases=cases, notes=(_HIDDEN, *offset.notes))
    return replace(conclusion, findings=(finding, *conclusion.findings[1:]), offset=None)


def _lost_sources(change: Change) -> Sequence[str]:
    """The documents that its answer rested on and no longer gets; or its lost passages, where there are no ids."""
    evidence = examine(change, stock_refusals=(), refusals_hide_sources=False)
    before, after = change.before and change.before.answer, change.after.answer
    if not (evidence and before and after) or evidence.symptom is not Symptom.LOST_SOURCE or change.wavered:
        return ()
    return evidence.documents or (() if before.document_ids else source_diff(before, after).lost_passages)
