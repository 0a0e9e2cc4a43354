"""Whether the judge has moved, told from its grades for answers that have not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import fmean
from typing import NamedTuple

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Example, Finding, Status
from monitor.domain.anchors import Anchor
from monitor.domain.answers import Item
from monitor.domain.grades import Grades, Score
from monitor.domain.runs import Ask

# A judge wavers on borderline answers, so a move counts only if it holds over this many gradings.
REGRADINGS = 3
_GRADINGS_KEPT = 5
_SEASONED = 3
_MARGIN = 0.1
MOVES_NEEDED, _MOVES_NEEDED_UNSEASONED = 3, 5


class _Move(NamedTuple):
    anchor: Anchor
    metric: str
    now: Score

    @property
    def before(self) -> float:
        return fmean(self.anchor.gradings[self.metric])

    @property
    def way(self) -> tuple[str, bool]:
        return self.metric, self.now.value < self.before


def freeze(asks: Sequence[Ask], versions: Mapping[str, str]) -> list[Anchor]:
    """Anchors from the asks that the judge scored, good and bad by turns, so that it can move either way."""
    anchors = []
    for ask in asks:
        gradings = {metric: (value,) for metric in versions if (value := ask.score(metric)) is not None}
        if ask.answer and ask.answer.text.strip() and gradings:
            anchors.append(Anchor(item=Item(ask.case, ask.answer), gradings=gradings, versions=versions))
    good = [anchor for anchor in anchors if min(anchor.gradings.values()) > (0.5,)]
    bad = [anchor for anchor in anchors if min(anchor.gradings.values()) <= (0.5,)]
    return [anchor for anchor in chain.from_iterable(zip_longest(good, bad)) if anchor]


def learn(anchor: Anchor, grades: Grades) -> Anchor:
    """Add a steady day's grades to the first few. After those the record is closed, or it would follow a slow drift."""
    gradings = {
        metric: (*past, grade.value)[:_GRADINGS_KEPT] if isinstance(grade := grades.get(metric), Score) else past
        for metric, past in anchor.gradings.items()
    }
    return replace(anchor, gradings=gradings)


def seasoned(anchor: Anchor) -> Anchor:
    """An anchor whose one grade is taken as settled, because the judge has been shown to have left it."""
    return replace(anchor, gradings={metric: past[:1] * _GRADINGS_KEPT for metric, past in anchor.gradings.items()})


def judge_drift(anchors: Sequence[Anchor], regradings: Sequence[Sequence[Grades]], *, share: float = 0) -> Finding:
    """Fires if enough anchors, and at least `share` of them, moved the same way on one metric in every regrading."""
    by_anchor = list(zip(anchors, zip(*regradings, strict=True), strict=True))
    moves = [
        move for anchor, grades in by_anchor for metric in anchor.gradings if (move := _move(anchor, metric, grades))
    ]
    moved = max(([move for move in moves if move.way == each.way] for each in moves), key=len, default=[])
    count = len(moved)
    settled = all(len(move.anchor.gradings[move.metric]) >= _SEASONED for move in moved)
    if count < max(MOVES_NEEDED if settled or share else _MOVES_NEEDED_UNSEASONED, share * len(anchors)):
        graded = sum(
            all(isinstance(each.get(metric), Score) for each in grades for metric in anchor.gradings)
            for anchor, grades in by_anchor
        )
        status = Status.OK if graded > len(anchors) / 2 else Status.UNKNOWN
        return Finding(kind=Kind.JUDGE_DRIFT, status=status, summary="The judge grades the frozen answers as it did.")
    metric, lower = moved[0].way
    before, now = fmean(move.before for move in moved), fmean(move.now.value for move in moved)
    return Finding(
        kind=Kind.JUDGE_DRIFT,
        status=Status.FIRING,
        cause=Cause.JUDGE,
        summary=(
            f"The judge has moved, not the RAG system: it now gives {count} of {len(anchors)} unchanged answers a "
            f"{'lower' if lower else 'higher'} {metric} than before."
        ),
        drops=(Drop(metric=metric, value=now, expected=before),),
        cases=tuple(move.anchor.item.case.id for move in moved),
        examples=tuple(map(_example, moved[:MOVES_NEEDED])),
        notes=(
            "Until the judge is back, its scores are compared only with those since it moved, and with no floor. Pin a "
            "dated model, or keep the judge as it now is with `rag-monitor accept --kind judge_drift`.",
        ),
    )


def _move(anchor: Anchor, metric: str, regradings: Sequence[Grades]) -> _Move | None:
    scores = [grade for grades in regradings if isinstance(grade := grades.get(metric), Score)]
    past, values = anchor.gradings[metric], [score.value for score in scores]
    if len(scores) == len(regradings) and (max(values) <= min(past) - _MARGIN or min(values) >= max(past) + _MARGIN):
        return _Move(anchor, metric, scores[-1])
    return None


def _example(move: _Move) -> Example:
    case, answer = move.anchor.item
    return Example(
        case_id=case.id,
        question=case.question,
        reference=case.reference_answer,
        after=answer.text,
        reason=f"{move.metric} was {move.before:.2f} and is now {move.now.value:.2f}. {move.now.reason}",
    )
