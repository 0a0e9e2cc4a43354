"""Which broken cases rested on something that the system no longer retrieves at all."""

from collections.abc import Sequence

from monitor.diagnosis.symptoms import Change, Symptom, examine, source_diff
from monitor.domain.runs import Ask

NOT_MADE_UP_FOR = "Other questions improved, which hides this in the overall score. That does not make up for it."
_FEWEST_CASES = 3


def with_lost_sources(broken: Sequence[Change], asks: Sequence[Ask]) -> tuple[str, ...]:
    """Their ids, or none if they are too few for an alert. `asks` are all of the run's."""
    answers = [ask.answer for ask in asks if ask.answer]
    retrieved = {each for answer in answers for each in (*(answer.document_ids or ()), *(answer.contexts or ()))}
    lost = tuple(change.after.case.id for change in broken if set(_lost(change)) - retrieved)
    return lost if len(lost) >= _FEWEST_CASES else ()


def _lost(change: Change) -> Sequence[str]:
    """The documents that its answer rested on and no longer gets; or its lost passages, where there are no ids."""
    evidence = examine(change, stock_refusals=(), refusals_hide_sources=False)
    before, after = change.before and change.before.answer, change.after.answer
    if not (evidence and before and after) or evidence.symptom is not Symptom.LOST_SOURCE or change.wavered:
        return ()
    return evidence.documents or (() if before.document_ids else source_diff(before, after).lost_passages)
