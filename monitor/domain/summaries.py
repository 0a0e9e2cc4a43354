"""Many grades to a few figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import fsum, sqrt
from statistics import fmean, median

from monitor.domain.answers import Answer
from monitor.domain.cases import Slice
from monitor.domain.citations import citations, without_marks
from monitor.domain.grades import Failed, Score, Skipped
from monitor.domain.metrics import CONSISTENCY, Role, metric_named
from monitor.domain.runs import MONITORING, Ask, Band, Latency, MetricSummary, Run, RunStatus
from monitor.domain.text import WORD

MAX_SLICES = 50  # the largest are summarised; a column of unique values would otherwise give one for each case
_Z95 = 1.96


def summarised(
    run: Run, asks: Sequence[Ask], metrics: Sequence[str], *, pass_marks: Mapping[str, float], min_coverage: float
) -> Run:
    """The run with the figures of its first asks, and whether they are enough to have measured."""
    answers = [ask.answer for ask in asks if ask.answer]
    graded = sum(ask.answer is not None and not ask.failures for ask in asks)
    summaries = summarise(asks, metrics, pass_marks)
    # Nearly any text has a form to score, which must not pass for a measure of what it says.
    telling = {name for name in metrics if metric_named(name).role is not Role.FORM} or set(metrics)
    scored = any(summary.scored for summary in summaries if summary.metric in telling)
    # With nothing else to score, a first run must count, or consistency would never get its history.
    scored |= telling == {CONSISTENCY} and run.trigger in MONITORING and bool(answers)
    measured = scored and graded / len(asks) >= min_coverage
    versions = Counter(answer.system_version for answer in answers if answer.system_version)
    return replace(
        run,
        status=RunStatus.MEASURED if measured else RunStatus.UNMEASURED,
        note=None if measured else what_went_wrong(asks) or _why_nothing_applies(asks),
        cases=len(asks),
        answered=len(answers),
        graded=graded,
        with_passages=sum(answer.contexts is not None for answer in answers),
        with_document_ids=sum(answer.document_ids is not None for answer in answers),
        from_traces=_mostly_from_traces(answers),
        with_tool_calls=sum(answer.tool_calls is not None for answer in answers),
        with_citations=sum(bool(citations(answer)) for answer in answers),
        words=_mean(len(WORD.findall(without_marks(answer.text))) for answer in answers),
        passages=_mean(None if answer.contexts is None else len(answer.contexts) for answer in answers),
        tokens=_mean(answer.tokens for answer in answers),
        completion_tokens=_mean(answer.completion_tokens for answer in answers),
        cost=_mean(answer.cost for answer in answers),
        summaries=summaries,
        latency=_latency([answer.latency_seconds for answer in answers]),
        first_token=_latency([answer.first_token_seconds for answer in answers]),
        system_version=max(versions, key=versions.__getitem__, default=None),
    )


def summarise(
    asks: Sequence[Ask], metrics: Sequence[str], pass_marks: Mapping[str, float]
) -> tuple[MetricSummary, ...]:
    """Each metric overall, then in each query type and difficulty where it applies."""
    groups: defaultdict[Slice, list[Ask]] = defaultdict(list)
    for ask in asks:
        for part in ask.case.slices:
            if part.dimension != "tag":
                groups[part].append(ask)
    largest = sorted(groups, key=lambda part: -len(groups[part]))[:MAX_SLICES]
    marks = {metric: pass_marks.get(metric, metric_named(metric).pass_mark) for metric in metrics}
    overall = [_summary(asks, metric, None, marks[metric]) for metric in metrics]
    sliced = (_summary(groups[part], metric, part, marks[metric]) for part in sorted(largest) for metric in metrics)
    return (*overall, *(summary for summary in sliced if summary.scored or summary.failed))


def mean_with_interval(values: Sequence[float]) -> Band:
    """The mean of scores from 0 to 1, with a 95% interval.

    As in Agresti and Coull (1998), a few made-up extremes are added first, so that ten passes out of ten are not
    taken for certainty.
    """
    count, total, half = len(values) + _Z95**2, fsum(values), _Z95**2 / 2
    centre = (total + half) / count
    variance = (fsum(value * value for value in values) + half) / count - centre**2
    margin, mean = _Z95 * sqrt(variance / count), total / len(values)
    return Band(mean, max(0.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin)))


def pass_rates_missed(run: Run, required: Mapping[str, float]) -> tuple[list[str], list[str]]:
    """A sentence for each pass rate that is too low, and one for each that could not be measured."""
    rates = {metric: run.overall[metric].pass_rate for metric in required}
    missed = [
        f"The pass rate of {metric} is {rate:.1%}, under the required {required[metric]:.1%}."
        for metric, rate in rates.items()
        if rate is not None and rate < required[metric]
    ]
    return missed, [
        f"No case was scored on {metric}, so it has no pass rate." for metric in rates if rates[metric] is None
    ]


def why_unanswered(asks: Sequence[Ask]) -> str | None:
    reasons = [reason for ask in asks if (reason := ask.why_unanswered) is not None]
    return _commonest(f"The endpoint did not answer {len(reasons)} of {len(asks)} questions", reasons)


def why_ungraded(asks: Sequence[Ask]) -> str | None:
    reasons = [next(iter(failures.values())).reason for ask in asks if (failures := ask.failures)]
    answered = sum(ask.answer is not None for ask in asks)
    return _commonest(f"{len(reasons)} of {answered} answers could not be graded", reasons)


def what_went_wrong(asks: Sequence[Ask]) -> str:
    return " ".join(filter(None, [why_unanswered(asks), why_ungraded(asks)]))


def _why_nothing_applies(asks: Sequence[Ask]) -> str:
    reasons = dict.fromkeys(grade.reason for ask in asks for grade in ask.grades.values() if isinstance(grade, Skipped))
    return f"No metric applies to any case: {'; '.join(list(reasons)[:5])}."


def _commonest(lead: str, reasons: Sequence[str]) -> str | None:
    if not reasons:
        return None
    reason, count = Counter(reasons).most_common(1)[0]
    return f"{lead}{'' if count == len(reasons) else f'; for {count} of them'}: {reason.rstrip('.')}."


def _summary(asks: Sequence[Ask], metric: str, part: Slice | None, mark: float | None) -> MetricSummary:
    grades = [grade for ask in asks if (grade := ask.grades.get(metric))]
    values = [grade.value for grade in grades if isinstance(grade, Score)]
    failed = sum(isinstance(grade, Failed) for grade in grades)
    return MetricSummary(
        metric=metric,
        slice=part,
        mean=mean_with_interval(values) if values else None,
        median=median(values) if values else None,
        pass_mark=mark,
        pass_rate=sum(value >= mark for value in values) / len(values) if values and mark is not None else None,
        scored=len(values),
        skipped=len(grades) - len(values) - failed,
        failed=failed,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _mostly_from_traces(answers: Sequence[Answer]) -> tuple[str, ...]:
    traced = Counter(name for answer in answers for name in answer.from_trace or ())
    given = {name: sum(getattr(answer, name) is not None for answer in answers) for name in traced}
    return tuple(sorted(name for name, count in traced.items() if 2 * count > given[name]))


def _latency(seconds: Sequence[float | None]) -> Latency | None:
    known = sorted(value for value in seconds if value is not None)
    return Latency(median=median(known), p95=known[-(len(known) // 20) - 1]) if known else None
