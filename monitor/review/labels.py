"""Human review: which answers people see, how their labels compare with the judge, and what they change."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.metrics import APPROPRIATE_DECLINE, CONTEXT_RELEVANCE, CORRECTNESS, FAITHFULNESS, SAS, metric_named
from monitor.domain.review import Candidate, Label, Marking, Pool, ReviewItem, Ruling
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
    correct = None if label.reference == "outdated" else label.correct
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
        for metric, agreed in compared(rulings, replace(blind, reference=final.reference)).items():
            if rulings[metric].version == versions.get(metric):
                outcomes[metric].append(agreed)
    return {metric: Agreement(len(values), mean_with_interval(values)) for metric, values in sorted(outcomes.items())}


def corrected(case: Case, label: Label) -> Case:
    """The case with the reference that a reviewer gave it. The old one's variants go with it."""
    if not label.new_reference:
        return case
    return replace(case, reference_answer=label.new_reference, acceptable_answer_variants=(), should_decline=False)


class Revision(NamedTuple):
    cases: list[Case]
    corrected: list[str]
    verified: list[str]
    outdated: list[str]  # marked out of date, with nothing given in its place


def revise(cases: Sequence[Case], labelled: Iterable[ReviewItem]) -> Revision:
    """The eval set with what reviewers said of its references. `labelled` comes oldest first.

    A case that the team has edited since its answer was drawn is left as they wrote it.
    """
    by_id, judged_on = {case.id: case for case in cases}, metric_named(CORRECTNESS).case_fields
    latest: dict[str, tuple[Label, datetime]] = {}
    for each in labelled:
        seen, label = each.item.case, each.label
        same = seen.id in by_id and judged_on(by_id[seen.id]) == judged_on(seen)
        if same and label and label.reference and each.labelled_at:
            earlier = latest.get(seen.id)
            # Saying once more that it is out of date does not withdraw a correction.
            if not (earlier and earlier[0].new_reference and label.reference == "outdated" and not label.new_reference):
                latest[seen.id] = label, each.labelled_at
    revision = Revision([], [], [], [])
    for case in cases:
        if case.id in latest:
            label, at = latest[case.id]
            if label.reference == "outdated" and not label.new_reference:
                revision.outdated.append(case.id)
            else:
                (revision.corrected if label.new_reference else revision.verified).append(case.id)
                case = replace(corrected(case, label), last_verified=max(at.date(), case.last_verified or at.date()))
        revision.cases.append(case)
    return revision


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
