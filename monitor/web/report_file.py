"""The report as one file, with its charts, that needs nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from math import ceil

from monitor.domain.report import PeriodReport
from monitor.domain.runs import Run
from monitor.reports.period import Comparison, TargetPeriod
from monitor.reports.period_wording import QUALITY, REAL_ANSWERS, meaning
from monitor.web import charts
from monitor.web.rendering import render

_CHARTS, _POINTS = 4, 200


def report_file(report: PeriodReport, periods: Sequence[TargetPeriod]) -> str:
    trends = {
        each.target: {
            QUALITY: list(_trends(each, each.quality, each.runs, report.end)),
            REAL_ANSWERS: list(_trends(each, each.real_answers, each.traffic_days, report.end)),
        }
        for each in periods
    }
    return render("report.html", report=report, trends=trends, standalone=True)


def _trends(
    period: TargetPeriod, figures: Sequence[Comparison], runs: Sequence[Run], end: datetime
) -> Iterator[charts.Trend]:
    """Of the scores that moved, and then of the first."""
    thinned = runs[:: -ceil(len(runs) / _POINTS) or -1][::-1]
    for figure in sorted(figures, key=lambda each: each.direction not in ("worse", "better"))[:_CHARTS]:
        if trend := charts.trend(figure.name, thinned, incidents=period.incidents, markers=period.markers, now=end):
            yield replace(trend, metric=meaning(figure.name))
