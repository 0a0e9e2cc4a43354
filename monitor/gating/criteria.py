"""What a gate requires of a candidate, and how each requirement came out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from monitor.domain.alerts import Finding, Status
from monitor.domain.cases import Case
from monitor.domain.metrics import Role, metric_named
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.summaries import pass_rates_missed
from monitor.gating.behaviour import BehaviourComparison
from monitor.gating.regression import Difference


class Outcome(StrEnum):
    """From best to worst."""

    PASSED = "passed"
    ALLOWED = "allowed"  # a regression that was let through
    FAILED = "failed"
    UNMEASURED = "unmeasured"

    @property
    def exit_status(self) -> int:
        return {Outcome.FAILED: 1, Outcome.UNMEASURED: 3}.get(self, 0)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=list(Outcome).index)


@dataclass(frozen=True, slots=True)
class Criterion:
    kind: Literal["coverage", "floor", "pass_rate", "regression", "must_pass", "change"]
    metric: str | None  # or, for a change, what `--fail-on` named
    outcome: Outcome
    summary: str  # may quote untrusted text
    cases: tuple[str, ...] = ()  # the ids of those to blame, worst first

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.metric, self.kind.replace("_", " ")]))


def coverage(run: Run) -> Criterion:
    if run.status is not RunStatus.MEASURED:
        return Criterion("coverage", None, Outcome.UNMEASURED, run.note or "")
    return Criterion("coverage", None, Outcome.PASSED, f"{run.graded} of {run.cases} cases were answered and graded.")


def floors(run: Run, asks: Sequence[Ask], required: Mapping[str, float]) -> Iterator[Criterion]:
    for metric, floor in required.items():
        if (mean := run.overall[metric].mean) is None:
            yield Criterion("floor", metric, Outcome.UNMEASURED, f"No case was scored on {metric}, which has a floor.")
        elif mean.value < floor - 1e-9:
            summary = f"{metric} is {mean.value:.3f}, under its floor of {floor:g}."
            yield Criterion("floor", metric, Outcome.FAILED, summary, _under(asks, metric, floor))
        else:
            yield Criterion("floor", metric, Outcome.PASSED, f"{metric} is {mean.value:.3f}; its floor is {floor:g}.")


def pass_rates(run: Run, asks: Sequence[Ask], required: Mapping[str, float]) -> Iterator[Criterion]:
    for metric, share in required.items():
        missed, unknown = pass_rates_missed(run, {metric: share})
        found = run.overall[metric]
        if unknown:
            yield Criterion("pass_rate", metric, Outcome.UNMEASURED, unknown[0])
        elif missed:
            yield Criterion("pass_rate", metric, Outcome.FAILED, missed[0], _under(asks, metric, found.pass_mark or 0))
        else:
            summary = f"The pass rate of {metric} is {found.pass_rate:.1%}; {share:.1%} is required."
            yield Criterion("pass_rate", metric, Outcome.PASSED, summary)


def regressions(
    differences: Sequence[Difference], known: Mapping[str, int], cases: Sequence[Case], *, allowed: bool
) -> Iterator[Criterion]:
    """`known` counts, for each metric, the cases asked that have a baseline."""
    by_metric = {each.metric: each for each in differences}
    # Refusals are skipped for faithfulness, so a clear regression often takes scores away too. It is the better news.
    explained = not allowed and any(each.regressed for each in differences)
    for metric, count in known.items():
        found = by_metric.get(metric)
        if found and found.regressed:
            broken = tuple(cases[index].id for index in found.broken)
            yield Criterion("regression", metric, Outcome.ALLOWED if allowed else Outcome.FAILED, _fell(found), broken)
        elif found and found.pairs >= count / 2:
            summary = f"{metric} went from {found.before:.3f} to {found.after:.3f} on {found.pairs} cases."
            yield Criterion("regression", metric, Outcome.PASSED, summary)
        elif count and metric_named(metric).role is not Role.FORM:  # those apply to an answer, and not to a case
            pairs = found.pairs if found else 0
            summary = f"Only {pairs} of the {count} cases with a baseline for {metric} were scored on it."
            yield Criterion("regression", metric, Outcome.FAILED if explained else Outcome.UNMEASURED, summary)


def must_pass(finding: Finding) -> Criterion:
    if finding.status is Status.FIRING:
        return Criterion("must_pass", None, Outcome.FAILED, finding.summary, finding.cases)
    if finding.status is Status.UNKNOWN:
        summary = finding.summary or "Too few questions were answered to test those that must pass."
        return Criterion("must_pass", None, Outcome.UNMEASURED, summary, finding.cases)
    return Criterion("must_pass", None, Outcome.PASSED, "No must-pass question fails.")


def changes(behaviour: BehaviourComparison, fail_on: Collection[str], *, allowed: bool) -> Iterator[Criterion]:
    outcomes = {None: Outcome.UNMEASURED, False: Outcome.PASSED, True: Outcome.ALLOWED if allowed else Outcome.FAILED}
    return (Criterion("change", name, outcomes[fails], summary) for name, fails, summary in behaviour.faults(fail_on))


def _fell(found: Difference) -> str:
    fell = f"fell {-100 * found.change.value:.1f} points," if found.change.value < 0 else "went"
    return (
        f"{found.metric} {fell} from {found.before:.3f} to {found.after:.3f}: "
        f"{len(found.broken)} of {found.pairs} cases broke and {len(found.fixed)} were fixed."
    )


def _under(asks: Sequence[Ask], metric: str, mark: float) -> tuple[str, ...]:
    low = {ask.case.id: value for ask in asks if (value := ask.score(metric)) is not None and value < mark}
    return tuple(sorted(low, key=low.__getitem__))
