"""An edit of the eval set or its columns that leaves a metric with no case. It would be skipped in silence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.metrics import metric_named
from monitor.domain.runs import Run
from monitor.domain.text import listed

METRICS_TOPIC = "metrics"

_FULL_ANSWER = Answer(text="", contexts=(), document_ids=(), tool_calls=())


def metrics_lost(metrics: Sequence[str], cases: Sequence[Case], usual_runs: Sequence[Run], *, is_open: bool) -> Finding:
    """The whole eval set counts, not the day's sample, which may happen to hold no case for a metric."""
    finding = Finding(kind=Kind.COVERAGE_DROP, topic=METRICS_TOPIC, status=Status.OK)
    usual = dict.fromkeys(name for run in usual_runs for name, summary in run.overall.items() if summary.scored)
    unused = [name for name in usual if all(metric_named(name).why_skipped(case, _FULL_ANSWER) for case in cases)]
    if lost := [name for name in unused if name in metrics]:
        ((reason, _),) = Counter(metric_named(lost[0]).why_skipped(case, _FULL_ANSWER) for case in cases).most_common(1)
        summary = f"No case is scored on {listed(lost)} any more: {reason}. Check the eval set's columns."
        return replace(finding, status=Status.FIRING, summary=summary, magnitude=len(lost) / len(usual))
    if is_open and unused:
        return replace(finding, status=Status.UNWATCHED, summary=f"`metrics` no longer has {listed(unused)}.")
    return replace(finding, summary="Every metric has cases again.")
