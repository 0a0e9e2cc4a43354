"""Human review: which answers people see, how their labels compare with the judge, and what they change."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from monitor.domain.cases import Case
from monitor.domain.edits import corrected
from monitor.domain.grades import Score
from monitor.domain.metrics import APPROPRIATE_DECLINE, CONTEXT_RELEVANCE, CORRECTNESS, FAITHFULNESS, SAS
from monitor.domain.review import Candidate, Label, Marking, Pool, ReviewItem, Ruling, Verdict
from monitor.domain.runs import Ask, Band
from monitor.domain.summaries import mean_with_interval

_VALUES = {"yes": 1.0, "partly": 0.5, "no": 0.0}
_SUSPICIOUS_FROM = 0.4


class Agreement(NamedTuple):
    labels: int
    share: Band


def choose(
    candidates: Iterable[Candidate], *, size: int, suspicious: int, chance: random.Random
) -> list[tuple[str, Pool]]:
    """One answer each to `size` cases by chance alone, then the most doubtful answers to the other cases.

    The random ones go first, or they would be a sample of what is left once the doubtful are gone. The result is
    shuffled, so that its order gives nothing away.
    """
    by_case: defaultdict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_case[candidate.case].append(candidate)
    cases = list(by_case.values())
    chance.shuffle(cases)
    chosen = [(chance.choice(answers).origin, Pool.RANDOM) for answers in cases[:size]]
    doubts = sorted(map(_most_doubtful, cases[size:]), reverse=True)[:suspicious]
    chosen += [(origin, Pool.SUSPICIOUS) for doubt, origin in doubts if doubt >= _SUSPICIOUS_FROM]
    chance.shuffle(chosen)
    return chosen


def rulings_of(ask: Ask, marks: Mapping[str, float | None], versions: Mapping[str, str]) -> dict[str, Ruling]:
    """The ask's scores on the metrics in `marks`, as they stand now."""
    return {
        name: Ruling(score=grade.value, reason=grade.reason, pass_mark=marks[name], version=versions.get(name, ""))
        for name, grade in ask.grades.items()
        if isinstance(grade, Score) and name in marks
    }


def metric_labels(label: Label, *, should_decline: bool) -> dict[str, float]:
    """A label in the names and scale of the metrics."""
    # A judge that was given the wrong reference cannot be held to account for correctness.
    correct = None if label.reference == "outdated" or label.case else label.correct
    verdicts = {APPROPRIATE_DECLINE if should_decline else CORRECTNESS: correct, FAITHFULNESS: label.supported}
    return {metric: _VALUES[verdict] for metric, verdict in verdicts.items() if verdict}


def compared(rulings: Mapping[str, Ruling], label: Label) -> dict[str, bool]:
    """Whether the judge agreed, on each metric that both ruled on."""
    labels = metric_labels(label, should_decline=APPROPRIATE_DECLINE in rulings)
    return {metric: rulings[metric].agrees_with(value) for metric, value in labels.items() if metric in rulings}


def agreement(markings: Iterable[Marking], versions: Mapping[str, str]) -> dict[str, Agreement]:
    """How often the judge of these `versions` passed and failed the same answers as people did, by metric."""
    outcomes: defaultdict[str, list[float]] = defaultdict(list)
    for rulings, blind, final in markings:
        for metric, agreed in compared(
            rulings, replace(blind, reference=final.reference, case=final.case or blind.case)
        ).items():
            if rulings[metric].version == versions.get(metric):
                outcomes[metric].append(agreed)
    return {metric: Agreement(len(values), mean_with_interval(values)) for metric, values in sorted(outcomes.items())}


def counts_towards_agreement(item: ReviewItem, versions: Mapping[str, str]) -> list[str]:
    """The metrics for which this item's label is held against the judge of these `versions`."""
    labelled = item.label and item.blind_label and Marking(item.rulings, item.blind_label, item.label)
    return list(agreement([labelled] if labelled else [], versions))


def expects_the_same(one: Case, other: Case) -> bool:
    return (one.references, one.should_decline) == (other.references, other.should_decline)


def new_reference(case: Case, label: Label) -> dict[str, object]:
    """The changes that a reviewer's reference makes to the case. The old one's variants go with it."""
    if label.new_reference in ("", case.reference_answer) and not (label.new_reference and case.should_decline):
        return {}
    return {"reference_answer": label.new_reference, "acceptable_answer_variants": (), "should_decline": False}


def as_exported(drawn: Case, label: Label) -> tuple[Case, dict[str, float]]:
    """The case as the reviewer left it, and their verdicts on the answer to that case."""
    seen, label = label.case or drawn, replace(label, case=None)
    if label.new_reference:
        # They were asked whether it declines. To do so is now wrong, and of any other answer they said nothing.
        correct: Verdict | None = ("no" if label.correct == "yes" else None) if seen.should_decline else label.correct
        label = replace(label, correct=correct, reference="current")
    case = corrected(seen, new_reference(seen, label))
    return case, metric_labels(label, should_decline=case.should_decline)


def left_out_of_date(cases: Sequence[Case], labelled: Iterable[ReviewItem]) -> list[str]:
    """The ids of cases whose reference was last called out of date, and still stands. `labelled` comes oldest first."""
    by_id = {case.id: case for case in cases}
    verdicts = {
        case.id: label.reference == "outdated" and not label.new_reference
        for each in labelled
        if (label := each.label) and label.reference and (case := by_id.get(each.item.case.id))
        if expects_the_same(case, label.case or each.item.case)
    }
    return [case_id for case_id, is_outdated in verdicts.items() if is_outdated]


def _most_doubtful(answers: Sequence[Candidate]) -> tuple[float, str]:
    known = [value for each in answers if (value := each.scores.get(CORRECTNESS)) is not None]
    usual = fmean(known) if known else 0.0
    return max((_doubt(each.scores, usual), each.origin) for each in answers)


def _doubt(scores: Mapping[str, float | None], usual: float) -> float:
    """How far the grade for correctness is from what the other evidence suggests."""
    if (correct := scores.get(CORRECTNESS)) is None:
        return 0.0
    signs = [abs(correct - usual)]
    if (similar := scores.get(SAS)) is not None:
        signs.append(abs(correct - similar))
    # Right without support: a lucky guess, or a lenient judge.
    signs += [correct - value for name in (FAITHFULNESS, CONTEXT_RELEVANCE) if (value := scores.get(name)) is not None]
    return max(signs)
