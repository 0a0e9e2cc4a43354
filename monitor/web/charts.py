"""Where the marks of a trend chart go. Positions are percentages, so a chart fills any width; CSS gives the look."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from math import ceil, floor
from typing import NamedTuple

from monitor.domain.alerts import Incident
from monitor.domain.runs import MetricSummary, Run, RunStatus
from monitor.web.rendering import day

_STEP = 0.1  # the axis starts and ends on a multiple of this
_LEAST_RANGE = 2  # in steps: on a tighter axis, noise would look like an event
_LEAST_SPAN = timedelta(minutes=10)


class Point(NamedTuple):
    x: float
    y: float
    run_id: int | None
    label: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Trend:
    metric: str
    latest: MetricSummary
    line: str  # SVG path data, broken where a run did not measure
    band: str
    baseline: str
    floor: float | None
    points: Sequence[Point]
    low_points: Sequence[Point]
    gaps: Sequence[float]
    incidents: Sequence[tuple[float, float]]  # start and width
    markers: Sequence[tuple[float, str]]
    levels: Sequence[float]  # top, middle, bottom
    times: Sequence[str]  # start, middle, end


def trend(
    metric: str,
    runs: Sequence[Run],
    *,
    incidents: Sequence[Incident] = (),
    markers: Sequence[tuple[datetime, str]] = (),
    now: datetime,
) -> Trend | None:
    """None unless one of the runs, which come oldest first, measured the metric."""
    series = [(run, _measured(run, metric)) for run in runs]
    summaries = [summary for _, summary in series if summary]
    if not summaries:
        return None
    start = min(runs[0].started_at, now - _LEAST_SPAN).astimezone(UTC)
    # The room at the end is for an incident that has only just opened.
    span = (max(now, runs[-1].started_at) - start) * 1.02
    bottom, top = _range(summaries)

    def x(at: datetime) -> float:
        return round(max((at - start) / span, 0) * 100, 2)

    def y(value: float) -> float:
        return round((top - min(max(value, bottom), top)) / (top - bottom) * 100, 1)

    def stretches(value: Callable[[MetricSummary], float | None]) -> Iterator[list[str]]:
        cells = ((run, value(summary) if summary else None) for run, summary in series)
        for missing, group in groupby(cells, key=lambda cell: cell[1] is None):
            if not missing:
                yield [f"{x(run.started_at)},{y(level or 0)}" for run, level in group]

    def path(value: Callable[[MetricSummary], float | None]) -> str:
        # The first point is given twice, so that one on its own still shows as a dot.
        return "".join(f"M{' '.join([part[0], *part])}" for part in stretches(value))

    highs = stretches(lambda each: each.baseline.high if each.baseline else None)
    lows = stretches(lambda each: each.baseline.low if each.baseline else None)
    points = [
        (Point(x(run.started_at), y(each.mean.value), run.id, _label(run, each)), each.is_low)
        for run, each in series
        if each and each.mean
    ]
    latest = summaries[-1]
    return Trend(
        metric=metric,
        latest=latest,
        line=path(lambda each: each.mean.value if each.mean else None),
        band="".join(f"M{' '.join(high + low[::-1])}Z" for high, low in zip(highs, lows, strict=True)),
        baseline=path(lambda each: each.baseline.value if each.baseline else None),
        floor=None if latest.floor is None else y(latest.floor),
        points=[point for point, _ in points],
        low_points=[point for point, is_low in points if is_low],
        gaps=[x(run.started_at) for run in runs if run.status is not RunStatus.MEASURED],
        incidents=[
            (x(each.since), round((x(each.closed_at) if each.closed_at else 100) - x(each.since), 2))
            for each in incidents
            if (each.closed_at or now) >= start and any(metric in finding.metrics for finding in each.findings)
        ],
        markers=[(x(at), f"{day(at)}: {label}") for at, label in (*markers, *_edits(metric, runs)) if at >= start],
        levels=(top, (top + bottom) / 2, bottom),
        times=_times(start, start + span / 2.04, start + span / 1.02),
    )


def _times(start: datetime, middle: datetime, end: datetime) -> list[str]:
    if end - start < timedelta(days=1):
        return [f"{day(start)} {start:%H:%M}", f"{middle:%H:%M}", f"{end:%H:%M} UTC"]
    first, last = (f"{day(at)} {at.year}" if start.year != end.year else day(at) for at in (start, end))
    return [first, day(middle), last]


def _edits(metric: str, runs: Sequence[Run]) -> Iterator[tuple[datetime, str]]:
    """Where the line may step because the measuring changed."""
    for earlier, later in pairwise(run for run in runs if metric in run.scorer_versions):
        if earlier.scorer_versions[metric] != later.scorer_versions[metric]:
            yield later.started_at, "another judge or model"
        elif earlier.eval_set_hash not in ("", later.eval_set_hash):
            yield later.started_at, "the eval set was edited"


def _measured(run: Run, metric: str) -> MetricSummary | None:
    if run.status is not RunStatus.MEASURED:
        return None
    return next((each for each in run.summaries if each.metric == metric and not each.slice and each.mean), None)


def _range(summaries: Sequence[MetricSummary]) -> tuple[float, float]:
    values = [each.mean.value for each in summaries if each.mean]
    values += [edge for each in summaries if each.baseline for edge in (each.baseline.low, each.baseline.high)]
    values += [] if summaries[-1].floor is None else [summaries[-1].floor]
    steps = round(1 / _STEP)
    high = min(max(ceil(max(values) * steps), _LEAST_RANGE), steps)
    return max(min(floor(min(values) * steps), high - _LEAST_RANGE), 0) * _STEP, high * _STEP


def _label(run: Run, summary: MetricSummary) -> str:
    against = f", baseline {summary.baseline.value:.2f}" if summary.baseline else ""
    return f"{day(run.started_at)}: {summary.mean.value if summary.mean else 0:.2f}{against}"
