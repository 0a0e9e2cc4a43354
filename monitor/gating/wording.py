"""What is said of a gate and of a comparison, in the terminal, in their files and in Python."""

from collections.abc import Sequence

from monitor.domain.runs import Ask, is_idle
from monitor.gating.behaviour import BehaviourComparison
from monitor.gating.candidate import Report
from monitor.gating.criteria import Criterion, Outcome
from monitor.gating.regression import Difference

CHANGE_COLUMNS = ("Metric", "Before", "After", "Points", "95% interval", "Cases", "Broken", "Fixed")
_FIGURES = {
    "words": "{:,.0f} → {:,.0f} words",
    "passages": "{:.3g} → {:.3g} passages",
    "tokens": "{:,.0f} → {:,.0f} tokens",
    "cost": "cost {:.3g} → {:.3g}",
    "latency_seconds": "median latency {:.2f} → {:.2f} s",
}
OUTCOMES = {
    Outcome.PASSED: "passed",
    Outcome.ALLOWED: "passed, with a regression let through",
    Outcome.FAILED: "failed",
    Outcome.UNMEASURED: "could not be measured",
}


def headline(report: Report) -> str:
    return f"The gate for {report.run.target} {OUTCOMES[report.outcome]}"


def worth_a_line(report: Report) -> list[Criterion]:
    """A table shows the metrics that did not regress."""
    return [each for each in report.criteria if each.kind != "regression" or each.outcome is not Outcome.PASSED]


def explanations(report: Report) -> list[str]:
    told = [report.diagnosis.summary, *report.diagnosis.notes] if report.diagnosis else []
    failed_on = {each.summary for each in report.criteria}
    behaviour = (line for line in behaviour_lines(report.behaviour) if line not in failed_on)
    return list(dict.fromkeys([*told, *behaviour, *report.notes]))


def behaviour_lines(behaviour: BehaviourComparison | None) -> list[str]:
    """What changed, and what an answer takes."""
    if behaviour is None or not behaviour.figures:
        return []
    figures = (_FIGURES[name].format(*figure) for name, figure in behaviour.figures.items())
    return [*(each.sentence for each in behaviour.changes), f"Per answer, before and after: {', '.join(figures)}."]


def telling(differences: Sequence[Difference]) -> list[Difference]:
    """Without the metrics that say nothing on either side, unless there are no others."""
    kept = [each for each in differences if each.regressed or not is_idle(each.metric, (each.before, each.after))]
    return kept or list(differences)


def blamed(report: Report, criteria: Sequence[Criterion]) -> list[tuple[Ask | None, Ask, list[str]]]:
    """Each case with its earlier answer and the metrics it failed. Those that broke come before those that are poor."""
    metrics: dict[str, list[str]] = {}
    for criterion in sorted(criteria, key=lambda each: each.kind != "regression"):
        for case_id in criterion.cases:
            names = metrics.setdefault(case_id, [])
            if criterion.metric and criterion.metric not in names:
                names.append(criterion.metric)
    first = {ask.case.id: ask for ask in reversed(report.asks)}
    return [(report.before.get(case_id), first[case_id], names) for case_id, names in metrics.items()]


def verdict(difference: Difference) -> str:
    change = difference.change
    if not (change.value or difference.broken or difference.fixed):
        return "same"
    return "worse" if change.high < 0 else "better" if change.low > 0 else "unclear"


def change_cells(difference: Difference) -> list[str]:
    """For `CHANGE_COLUMNS`."""
    change = difference.change
    return [
        difference.metric,
        f"{difference.before:.3f}",
        f"{difference.after:.3f}",
        f"{100 * change.value:+z.1f}",
        f"{100 * change.low:+z.1f} to {100 * change.high:+z.1f}",
        *map(str, (difference.pairs, len(difference.broken), len(difference.fixed))),
    ]


def case_lines(before: Ask | None, after: Ask, metrics: Sequence[str]) -> list[tuple[str, str]]:
    """Labels, each with untrusted text: what a case should say, what it said, and why it scored as it did."""
    lines = [("expected", after.case.reference_answer)] if after.case.reference_answer else []
    for label, ask in ("before", before), ("now", after):
        if ask and ask.answer:
            lines.append((label, ask.answer.text.strip() or "(empty)"))
    for metric in metrics[:2]:
        then, now = before.score(metric) if before else None, after.score(metric)
        scores = " → ".join(f"{value:.2f}" for value in (then, now) if value is not None)
        lines.append((f"{metric} {scores}", after.grades[metric].reason))
    return lines
