"""Collapses that no comparison of scores would show: answers that get no grade, and a target with no baseline."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from scipy.special import bdtr, pdtrc

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CASES_NAMED, Example, Finding, Status
from monitor.domain.metrics import CORRECTNESS
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.summaries import why_ungraded
from monitor.domain.text import short
from monitor.domain.tool_metrics import is_only_a_call

SOME_UNGRADED = Finding(kind=Kind.COVERAGE_DROP, topic="ungraded", status=Status.UNKNOWN)
MANY_UNGRADED = Finding(kind=Kind.QUALITY_DROP, topic="ungraded", status=Status.UNKNOWN)
PLAINLY_BROKEN = Finding(kind=Kind.QUALITY_DROP, topic="broken", status=Status.UNKNOWN)

FEWEST_QUESTIONS = 5
_NEARLY_ALL = 0.9
_NEARLY_NONE, _WORKING = 0.05, 0.3
_RARE, _UNLIKELY, _ORDINARY = 0.003, 0.01, 0.05
_LEAST_UNGRADED = 0.02  # expected in a run even of a judge that has never failed


def ungraded(asks: Sequence[Ask]) -> list[Ask]:
    """A spent budget says nothing about an answer."""
    return [ask for ask in asks if not all(failure.over_budget for failure in ask.failures.values())]


def is_unusual(count: int, run: Run, usual_runs: Sequence[Run]) -> bool:
    """Whether so many ungraded answers are far more than the target usually has."""
    return bool(usual_runs) and _chance(count, run, usual_runs) < _RARE


def is_ordinary(run: Run, latest: Sequence[Run], usual_runs: Sequence[Run]) -> bool:
    """Runs take turns at the cases, so it takes the whole set, or the latest runs together."""
    seen = [run] if run.cases == run.set_size else [*latest, run]
    return run.status is RunStatus.MEASURED and all(
        _chance(each.answered - each.graded, each, usual_runs) > _ORDINARY for each in seen
    )


def is_rarer(failed_controls: int, controls: int, share: float) -> bool:
    """Whether the judge fails earlier answers clearly less often than this share of today's."""
    return failed_controls < controls / 2 and bool(bdtr(failed_controls, controls, min(share, 0.9)) < _UNLIKELY)


def _chance(count: int, run: Run, usual_runs: Sequence[Run]) -> float:
    usual = fmean([1 - past.graded / past.answered for past in usual_runs] or [0])
    return float(pdtrc(count - 1, usual * run.answered + _LEAST_UNGRADED)) if count else 1.0


def about_ungraded(subject: Finding, failed: Sequence[Ask], first: Sequence[Ask]) -> Finding:
    if subject is MANY_UNGRADED:
        note = "The judge still grades the earlier answers to these questions, so it is the answers that have changed."
    else:
        note = "A second try failed too. These answers enter no score, so no quality alert covers them."
    return replace(
        _firing(subject, why_ungraded(first) or "", failed), magnitude=len(failed) / len(first), notes=(note,)
    )


def one_reply_for_all(run: Run, first: Sequence[Ask]) -> Finding | None:
    """Unless it is the right reply, as "Yes" can be."""
    asks, text, count = _commonest_reply(first)
    if len(asks) < FEWEST_QUESTIONS or (_correctness(run) or 0) > 0.5:
        return None
    if count < _NEARLY_ALL * len(asks):
        return None
    reply = f'the same reply: "{short(text)}"' if text else "an empty reply."
    return _firing(PLAINLY_BROKEN, f"{count} of {len(asks)} different questions got {reply}", asks)


def all_wrong(run: Run, first: Sequence[Ask]) -> Finding | None:
    if (level := _correctness(run)) is None or level > _NEARLY_NONE:
        return None
    asks = [ask for ask in first if ask.score(CORRECTNESS) is not None]
    summary = f"Next to no answer is right: correctness is {level:.2f} on {len(asks)} questions, with no baseline yet."
    return _firing(PLAINLY_BROKEN, summary, asks)


def no_longer_broken(run: Run, first: Sequence[Ask], previous: Run) -> Finding:
    """Being a little less broken is no recovery, and nor is a kinder judge."""
    asks, _, count = _commonest_reply(first)
    if run.status is not RunStatus.MEASURED or count > max(len(asks) / 2, 1):
        return PLAINLY_BROKEN
    if (level := _correctness(run)) is None:
        if _correctness(previous) is not None:
            return replace(PLAINLY_BROKEN, status=Status.UNWATCHED, summary="Correctness is no longer scored.")
        return replace(PLAINLY_BROKEN, status=Status.OK, summary="Different questions get different replies.")
    earlier = run.overall[CORRECTNESS].baseline  # that of the broken runs, by today's judge
    same_judge = not run.in_doubt and run.scorer_versions.get(CORRECTNESS) == previous.scorer_versions.get(CORRECTNESS)
    if level >= _WORKING and (same_judge or (earlier and level - earlier.value >= _WORKING)):
        return replace(PLAINLY_BROKEN, status=Status.OK, summary=f"correctness is now {level:.2f}.")
    return PLAINLY_BROKEN


def _commonest_reply(first: Sequence[Ask]) -> tuple[list[Ask], str, int]:
    """An ask for each question that should be answered; the commonest reply to those, and its count."""
    worded = (ask for ask in first if ask.answer and not is_only_a_call(ask.case, ask.answer))
    asks = list({ask.case.question: ask for ask in worded if not ask.case.should_decline}.values())
    replies = Counter(ask.answer.text.strip() for ask in asks if ask.answer)
    return asks, *max(replies.items(), key=lambda reply: reply[1], default=("", 0))


def _correctness(run: Run) -> float | None:
    summary = run.overall.get(CORRECTNESS)
    return summary.mean.value if summary and summary.mean and summary.scored >= FEWEST_QUESTIONS else None


def _firing(subject: Finding, summary: str, asks: Sequence[Ask]) -> Finding:
    examples = tuple(
        Example(
            case_id=ask.case.id,
            question=ask.case.question,
            reference=ask.case.reference_answer,
            after=ask.answer.text,
            trace_id=ask.answer.trace_id,
        )
        for ask in asks[:3]
        if ask.answer
    )
    cases = tuple(ask.case.id for ask in asks[:CASES_NAMED])
    return replace(subject, status=Status.FIRING, summary=summary, cases=cases, examples=examples)
