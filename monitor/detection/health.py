"""Trouble that is not a drop in quality: the endpoint, the judge and the mapping."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, log
from statistics import fmean, median

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CASES_NAMED, Finding, Status
from monitor.domain.answers import UsualSources
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.summaries import why_unanswered, why_ungraded

# Slow is twice the usual median, a wait that people notice, and far outside the endpoint's own day-to-day spread.
_SLOW_FACTOR = 2.0
_SLOW_MARGIN_SECONDS = 0.3
_SLOW_SPREADS = 5
_SPREAD_PER_MAD = 1.4826
_RUNS_BEFORE_SLOW = 3
_RECOVERED_FACTOR = 1.5
_RECOVERED_SHARE_OF_LIMIT = 0.9
_USUALLY = 0.5
LASTING_RUNS = 3
_FEWEST_UNANSWERED, _MORE_UNANSWERED = 3, 0.02


def endpoint_failing(run: Run, asks: Sequence[Ask], min_coverage: float) -> Finding:
    unanswered = tuple(ask.case.id for ask in asks if ask.answer is None)
    if not _to_blame(len(unanswered), run.answered - run.graded, run, min_coverage):
        summary = f"The endpoint answered {run.answered} of {run.cases} questions."
        return Finding(kind=Kind.ENDPOINT_FAILING, status=Status.OK, summary=summary)
    return Finding(
        kind=Kind.ENDPOINT_FAILING,
        status=Status.FIRING,
        summary=why_unanswered(asks) or "",
        cases=unanswered[:CASES_NAMED],
        magnitude=len(unanswered) / run.cases,
        notes=("This run could not measure quality, so it resolves no quality alert.",),
    )


def judge_failing(run: Run, asks: Sequence[Ask], min_coverage: float, regraded: Sequence[Ask] = ()) -> list[Finding]:
    """One finding for a judge that broke and one for a budget that ran out."""
    ungraded = [ask for ask in asks if ask.failures]
    over_budget = [ask for ask in ungraded if all(failure.over_budget for failure in ask.failures.values())]
    broken = len(ungraded) - len(over_budget)
    unanswered = run.cases - run.answered
    firing = {
        Kind.JUDGE_FAILING: broken > len(over_budget) and _to_blame(len(ungraded), unanswered + 1, run, min_coverage),
        Kind.BUDGET_EXHAUSTED: bool(over_budget)
        or any(each.over_budget for ask in regraded for each in ask.failures.values()),
    }
    summary = why_ungraded(asks) or f"The baseline is incomplete. {why_ungraded(regraded)}"
    quiet = Status.OK if run.coverage >= min_coverage else Status.UNKNOWN
    return [
        Finding(kind=kind, status=Status.FIRING, summary=summary, magnitude=len(ungraded) / run.cases)
        if fires
        else Finding(kind=kind, status=quiet, summary=f"{run.graded} of {run.answered} answers were graded.")
        for kind, fires in firing.items()
    ]


def _to_blame(lost: int, lost_elsewhere: int, run: Run, min_coverage: float) -> bool:
    """Whether these losses alone kept the run from measuring, or were the greater part of what did."""
    return run.coverage < min_coverage and ((run.cases - lost) / run.cases < min_coverage or lost >= lost_elsewhere)


def endpoint_slow(run: Run, usual_runs: Sequence[Run], *, is_open: bool, limit: float | None) -> Finding:
    """`usual_runs` come from before any open incident of this kind, so that the baseline stays frozen."""

    def finding(status: Status, summary: str = "") -> Finding:
        return Finding(kind=Kind.ENDPOINT_SLOW, status=status, summary=summary)

    if run.latency is None or run.answered < run.cases / 2:
        return finding(Status.UNKNOWN)
    today, p95 = run.latency.median, run.latency.p95
    if limit and p95 > limit * (_RECOVERED_SHARE_OF_LIMIT if is_open else 1):
        return finding(Status.FIRING, f"One answer in twenty took {p95:.2f} s or more; the limit is {limit:g} s.")
    logs = [log(past.latency.median) for past in usual_runs if past.latency and past.latency.median > 0]
    if len(logs) < _RUNS_BEFORE_SLOW:
        return finding(Status.OK, f"The median answer took {today:.2f} s.")
    usual, spread = exp(median(logs)), spread_of(logs)
    # With few runs the spread is poorly known, so it counts for more.
    factor = _RECOVERED_FACTOR if is_open else max(_SLOW_FACTOR, exp(_SLOW_SPREADS * spread * (1 + 10 / len(logs))))
    slow = is_slower(today, usual, factor)
    summary = f"The median answer took {today:.2f} s, against a usual {usual:.2f} s."
    return finding(Status.FIRING if slow else Status.OK, summary)


def spread_of(values: Sequence[float]) -> float:
    """A standard deviation that a few odd runs do not move."""
    centre = median(values)
    return _SPREAD_PER_MAD * median(abs(value - centre) for value in values)


def is_slower(seconds: float, usual: float, factor: float = _SLOW_FACTOR) -> bool:
    return seconds > max(usual * factor, usual + _SLOW_MARGIN_SECONDS)


def usual_sources(usual_runs: Sequence[Run]) -> UsualSources:
    return UsualSources(
        passages=_usual_share(usual_runs, "with_passages") >= _USUALLY,
        document_ids=_usual_share(usual_runs, "with_document_ids") >= _USUALLY,
        citations=_usual_share(usual_runs, "with_citations") >= _USUALLY,
        tool_calls=any(run.with_tool_calls for run in usual_runs),
    )


def _usual_share(usual_runs: Sequence[Run], counted: str) -> float:
    return float(median([getattr(past, counted) / past.answered for past in usual_runs if past.answered] or [0.0]))


def sources_missing(run: Run, usual_runs: Sequence[Run], *, is_open: bool) -> Finding:
    """Passages or ids that used to come and no longer do. It may be the mapping that is at fault."""
    if run.answered < max(run.cases / 2, 1):
        return Finding(kind=Kind.COVERAGE_DROP, topic="sources", status=Status.UNKNOWN)
    losses = []
    for what, setting, counted in (
        ("passages", "contexts", "with_passages"),
        ("document ids", "document_ids", "with_document_ids"),
    ):
        usual = _usual_share(usual_runs, counted)
        today = getattr(run, counted)
        if usual >= _USUALLY and today / run.answered < usual * (0.8 if is_open else 0.5):
            traced = any(setting in past.from_traces for past in usual_runs)
            check = "the service's traces still arrive" if traced else f"endpoint.{setting} still matches the reply"
            losses.append(
                f"Only {today} of {run.answered} answers came with {what}, against a usual {usual:.0%}. "
                f"Check that {check}."
            )
    return Finding(
        kind=Kind.COVERAGE_DROP,
        topic="sources",
        status=Status.FIRING if losses else Status.OK,
        summary=losses[0] if losses else "Answers come with their sources again.",
        notes=tuple(losses[1:]),
    )


def more_unanswered(
    run: Run, asks: Sequence[Ask], latest: Sequence[Run], usual_runs: Sequence[Run], *, is_open: bool
) -> Finding:
    """Too few errors to stop a run from measuring, on run after run. Their questions drop out of every score."""
    finding, lately = Finding(kind=Kind.COVERAGE_DROP, topic="unanswered", status=Status.UNKNOWN), [*latest, run]
    earlier = [past for past in usual_runs if is_open or past.started_at < lately[0].started_at]
    if run.status is not RunStatus.MEASURED or len(earlier) < LASTING_RUNS:
        return finding
    usual = median(1 - past.answered / past.cases for past in earlier)
    high, lost = (2 * usual + _MORE_UNANSWERED) * run.cases, [each.cases - each.answered for each in lately]
    # The questions that fail are not spread evenly over the rotation.
    if min(lost) >= _FEWEST_UNANSWERED - 1 and median(lost) >= max(high, _FEWEST_UNANSWERED):
        return replace(
            finding,
            status=Status.FIRING,
            summary=why_unanswered(asks) or "",
            cases=tuple(ask.case.id for ask in asks if ask.answer is None)[:CASES_NAMED],
            magnitude=min(lost) / run.cases,
            onset=lately[0].started_at,
            notes=(
                f"The usual share is {usual:.0%}. These questions enter no score, so no quality alert covers them.",
            ),
        )
    summary = f"The endpoint answered {run.answered} of {run.cases} questions."
    return replace(finding, status=Status.OK if fmean(lost) < high / 2 else Status.UNKNOWN, summary=summary)
