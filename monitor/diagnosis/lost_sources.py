"""Which broken cases rested on something that the system no longer retrieves at all."""

from collections import Counter
from collections.abc import Sequence
from math import prod

from scipy.special import bdtrc

from monitor.diagnosis.symptoms import (
    Change,
    Symptom,
    answer_scores_lower,
    examine,
    key_passage,
    source_diff,
    successor_of,
)
from monitor.domain.runs import Ask

NOT_MADE_UP_FOR = "Other questions improved, which hides this in the overall score. That does not make up for it."
FEWEST_CASES = 3
_BY_LUCK = 0.01  # the most that noisy retrieval may explain, on a run where several cases have broken already


def with_lost_sources(broken: Sequence[Change], steady: Sequence[Change], asks: Sequence[Ask]) -> tuple[str, ...]:
    """Their ids, if they are enough for an alert. `asks` are all of the run's.

    The loss must set them apart: new chunks take their sources from the sound cases too.
    """
    retrieved = _retrieved(asks)
    broken, steady = ([each for each in cases if each.before and not each.wavered] for cases in (broken, steady))
    lost = tuple(change.after.case.id for change in broken if set(_lost(change)) - retrieved)
    if len(lost) < FEWEST_CASES:
        return ()
    unharmed = _share(sum(bool(set(_lost(change)) - retrieved) for change in steady), len(steady))
    return lost if bdtrc(len(lost) - 1, len(broken), unharmed) <= _BY_LUCK else ()


def is_loss_proven(broken: Sequence[Change], steady: Sequence[Change], asks: Sequence[Ask]) -> bool:
    """Whether the sources show a loss by themselves, whatever the scores' tests say.

    Noise takes sources from questions one by one, and gives them back. A loss takes the same source from every
    question that needed it. So it is held against how often the other questions lost or gained theirs.
    """
    retrieved = _retrieved(asks)
    gone = {
        change.after.case.id: min(sources)
        for change in broken
        if (sources := set(_lost(change)) - retrieved) and not _may_be_renamed(change)
    }
    shared = {source: cases for source, cases in Counter(gone.values()).items() if cases > 1}
    if sum(shared.values()) < FEWEST_CASES:
        return False
    compared = [change for change in (*broken, *steady) if change.before]
    others = [change for change in compared if gone.get(change.after.case.id) not in shared]
    noise = _share(sum(map(_lost_or_gained, others)), len(others))
    return prod(min(len(compared) / cases * noise**cases, 1.0) for cases in shared.values()) <= _BY_LUCK


def _share(count: int, cases: int) -> float:
    """Jeffreys's estimate, by which none seen is not none."""
    return (count + 0.5) / (cases + 1)


def _retrieved(asks: Sequence[Ask]) -> set[str]:
    answers = [ask.answer for ask in asks if ask.answer]
    return {each for answer in answers for each in (*(answer.document_ids or ()), *(answer.contexts or ()))}


def _may_be_renamed(change: Change) -> bool:
    """The answer is no worse, and nothing shows that its passage has gone."""
    if not (change.before and (before := change.before.answer) and (after := change.after.answer)):
        return False
    if answer_scores_lower(change.before, change.after) or not after.document_ids:
        return False
    passage = key_passage(change.after.case, before)
    return not passage or successor_of(passage, after.contexts or ()) is not None


def _lost_or_gained(change: Change) -> bool:
    ways = [change, Change(before=change.after, before_at=None, after=change.before)] if change.before else []
    found = (examine(way, stock_refusals=(), refusals_hide_sources=False) for way in ways)
    return any(evidence and evidence.symptom is Symptom.LOST_SOURCE for evidence in found)


def _lost(change: Change) -> Sequence[str]:
    """The documents that its answer rested on and no longer gets; or its lost passages, where there are no ids."""
    evidence = examine(change, stock_refusals=(), refusals_hide_sources=False)
    before, after = change.before and change.before.answer, change.after.answer
    if not (evidence and before and after) or evidence.symptom is not Symptom.LOST_SOURCE or change.wavered:
        return ()
    return evidence.documents or (() if before.document_ids else source_diff(before, after).lost_passages)
