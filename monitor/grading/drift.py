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
from monitor.domain.metrics import CORRECTNESS, DEFAULT_PASS_MARK, FAITHFULNESS
from monitor.domain.runs import Ask

# A judge wavers on borderline answers, so a move counts only if it holds over this many gradings.
REGRADINGS = 3
_GRADINGS_KEPT = 5
_SEASONED = 3
_MARGIN = 0.1
MOVES_NEEDED, _MOVES_NEEDED_UNSEASONED = 3, 5
_WRONG_ANSWER = "It was settled in 1492 by the seven purple lighthouses of Mars."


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
    anchors = []
    for ask in asks:
        gradings = {metric: (value,) for metric in versions if (value := ask.score(metric)) is not None}
        if ask.answer and ask.answer.text.strip() and gradings:
            anchors.append(Anchor(item=Item(ask.case, ask.answer), gradings=gradings, versions=versions))
    return anchors


def topped_up(
    anchors: Sequence[Anchor], today: Sequence[Ask], versions: Mapping[str, str], wanted: int
) -> tuple[Anchor, ...]:
    """Good and wrong answers by turns, so that the judge can move either way. The first wrong ones are made up."""
    known = {anchor.item.case.question for anchor in anchors}
    frozen = freeze(today, versions)
    fresh = [anchor for anchor in frozen if anchor.item.case.question not in known]
    good = [anchor for anchor in fresh if min(anchor.gradings.values()) > (0.5,)]
    bad = [anchor for anchor in fresh if min(anchor.gradings.values()) <= (0.5,)]
    lacking = min(MOVES_NEEDED, wanted // 3) - sum(anchor.item.answer.text == _WRONG_ANSWER for anchor in anchors)
    made_up = list(filter(None, map(_made_wrong, frozen)))[: max(lacking, 0)]
    by_turns = chain.from_iterable(zip_longest(good, [*[None] * len(made_up), *bad]))
    return (*made_up, *anchors, *filter(None, by_turns))[:wanted]


def still_telling(anchors: Sequence[Anchor], versions: Mapping[str, str]) -> tuple[Anchor, ...]:
    """The anchors with their grades on the metrics whose version is still the same."""
    return tuple(
        replace(anchor, gradings=gradings)
        for anchor in anchors
        if (gradings := {m: past for m, past in anchor.gradings.items() if anchor.versions[m] == versions.get(m)})
    )


def _made_wrong(anchor: Anchor) -> Anchor | None:
    gradings = {metric: (0.0,) * _GRADINGS_KEPT for metric in (CORRECTNESS, FAITHFULNESS) if metric in anchor.gradings}
    item = Item(anchor.item.case, replace(anchor.item.answer, text=_WRONG_ANSWER))
    return replace(anchor, item=item, gradings=gradings, made_up=True) if gradings else None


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


def as_graded_now(anchors: Sequence[Anchor], regradings: Sequence[Sequence[Grades]]) -> tuple[Anchor, ...]:
    """The anchors with the grades of a judge that has moved, against which a further move shows."""

    def regraded(anchor: Anchor, grades: Sequence[Grades]) -> Anchor:
        gradings = dict(anchor.gradings)
        for metric in gradings:
            if values := [grade.value for each in grades if isinstance(grade := each.get(metric), Score)]:
                gradings[metric] = tuple(values * _GRADINGS_KEPT)[:_GRADINGS_KEPT]
        return replace(anchor, gradings=gradings, made_up=False)

    return tuple(map(regraded, anchors, zip(*regradings, strict=True)))


def judge_drift(anchors: Sequence[Anchor], regradings: Sequence[Sequence[Grades]], *, share: float = 0) -> Finding:
    """Fires if enough anchors, and at least `share` of them, moved the same way on one metric in every regrading."""
    by_anchor = list(zip(anchors, zip(*regradings, strict=True), strict=True))
    moves = [
        move for anchor, grades in by_anchor for metric in anchor.gradings if (move := _move(anchor, metric, grades))
    ]
    moved = max(([move for move in moves if move.way == each.way] for each in moves), key=len, default=[])
    count = len(moved)
    settled = sum(len(move.anchor.gradings[move.metric]) >= _SEASONED for move in moved) >= MOVES_NEEDED
    if count < max(MOVES_NEEDED if settled or share else _MOVES_NEEDED_UNSEASONED, share * len(anchors)):
        graded = sum(
            all(isinstance(each.get(metric), Score) for each in grades for metric in anchor.gradings)
            for anchor, grades in by_anchor
        )
        status = Status.OK if graded > len(anchors) / 2 else Status.UNKNOWN
        return Finding(kind=Kind.JUDGE_DRIFT, status=status, summary="The judge grades the control answers as it did.")
    metric, lower = moved[0].way
    before, now = fmean(move.before for move in moved), fmean(move.now.value for move in moved)
    return Finding(
        kind=Kind.JUDGE_DRIFT,
        status=Status.FIRING,
        cause=Cause.JUDGE,
        summary=(
            f"The judge passes {made_up} answers that were made up to be wrong, so a fault could go unseen."
            if (made_up := sum(move.anchor.made_up for move in moved)) >= MOVES_NEEDED
            else f"The judge has drifted: it now gives {count} of {len(anchors)} unchanged answers a "
            f"{'lower' if lower else 'higher'} {metric} than before."
        ),
        drops=(Drop(metric=metric, value=now, expected=before),),
        cases=tuple(move.anchor.item.case.id for move in moved),
        examples=tuple(map(_example, moved[:MOVES_NEEDED])),
        notes=(
            "Stored answers were graded again by the judge as it now is, so drops and floors are still watched. Pin a "
            "dated model, or keep the judge as it now is with `rag-monitor accept --kind judge_drift`.",
        ),
    )


def _move(anchor: Anchor, metric: str, regradings: Sequence[Grades]) -> _Move | None:
    scores = [grade for grades in regradings if isinstance(grade := grades.get(metric), Score)]
    past, values = anchor.gradings[metric], [score.value for score in scores]
    higher = DEFAULT_PASS_MARK if anchor.made_up else max(past) + _MARGIN
    if len(scores) == len(regradings) and (max(values) <= min(past) - _MARGIN or min(values) >= higher):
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
