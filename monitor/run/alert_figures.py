"""One figure for one drop: a run that alerts on a metric reports the alert's score and baseline for it."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Status
from monitor.domain.runs import Band, MetricSummary, Run


def with_alert_figures(run: Run, findings: Sequence[Finding]) -> Run:
    """An alert rests on more answers than the day's sample, so its figure is the better one of the two."""
    shown = [each for each in findings if each.status in (Status.FIRING, Status.OK)]
    floors, drops = (
        {(drop.metric, drop.slice): drop for each in shown if each.kind is kind for drop in each.drops}
        for kind in (Kind.BELOW_FLOOR, Kind.QUALITY_DROP)
    )

    def restated(summary: MetricSummary) -> MetricSummary:
        cell = summary.metric, summary.slice
        if drop := drops.get(cell):
            summary = replace(summary, baseline=summary.baseline and _moved(summary.baseline, drop.expected))
        return _scored_as(summary, drop or floors.get(cell))

    return replace(run, summaries=tuple(map(restated, run.summaries)))


def _scored_as(summary: MetricSummary, drop: Drop | None) -> MetricSummary:
    if drop is None or summary.mean is None:
        return summary
    return replace(summary, mean=_moved(summary.mean, drop.value), sample_mean=summary.mean.value)


def _moved(band: Band, value: float) -> Band:
    """The range keeps the sample's width, which errs on the wide side."""
    shift = value - band.value
    return Band(value, max(band.low + shift, 0), min(band.high + shift, 1))
