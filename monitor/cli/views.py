"""Runs and their cases as terminal tables."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.text import Text

from monitor.cli.terminal import figure, out, plain, print_labelled, table
from monitor.domain.runs import Ask, Band, MetricSummary, Run
from monitor.domain.text import counted
from monitor.reports.cases import fell_short, shortfall_lines

_FEW_METRICS = 6
_SLICE_COLUMNS, _SLICE_ROWS = 5, 10
_ALERT_STYLES = {"opened": "bold red", "ongoing": "red", "resolved": "green", "withdrawn": "yellow"}


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def print_run(run: Run, *, heading: str | None = None) -> None:
    out.print(plain(heading or f"Run {run.id} of {run.target}, {moment(run.started_at)}", style="bold"))
    out.print(plain(" · ".join(_facts(run))))
    if run.note and not any(alert.summary == run.note for alert in run.alerts):
        lead = "" if run.status == "measured" else "Not measured. "
        out.print(plain(lead + run.note, style="yellow"))
    for notice in run.notices:
        out.print(plain(notice, style="yellow"))
    if any(summary.scored or summary.failed for summary in run.summaries):
        _print_metrics(run)
        _print_slices(run)
    for alert in run.alerts:
        state = alert.shown_state
        out.print(Text.assemble("\n", (f"{alert.kind} {state}: ", _ALERT_STYLES[state]), plain(alert.summary)))
    out.print()


def print_failures(run: Run, asks: Sequence[Ask], *, limit: int | None, see_all: str) -> None:
    """Each case that went unanswered, failed to be graded or missed a pass mark, with the reasons."""
    if not (failing := fell_short(run, asks)):
        return
    out.print(plain(f"{len(failing)} of {len(asks)} cases fell short", style="bold"))
    for ask in failing[:limit]:
        name = "" if ask.case.id == ask.case.question else f"{ask.case.id}  "
        out.print(Text.assemble("\n", plain(name + ask.case.question, width=300, style="bold")))
        print_labelled(shortfall_lines(ask, run.pass_marks))
    if limit is not None and len(failing) > limit:
        out.print(plain(f"\n… and {len(failing) - limit} more. {see_all}"))


def _facts(run: Run) -> list[str]:
    facts = [f"{run.cases} cases", f"{run.answered} answered", f"{run.graded} graded"]
    if run.extra_asks:
        facts.append(f"{run.extra_asks} extra questions")
    if run.latency:
        facts.append(f"latency {run.latency.median:.2f} s (p95 {run.latency.p95:.2f} s)")
    facts += [f"{run.tokens:,.0f} tokens per answer"] if run.tokens else []
    facts += [f"cost {run.cost:.3g} per answer"] if run.cost else []
    if usage := run.usage if run.usage.calls else None:
        cost = f", cost {usage.cost:.4f}" if usage.cost else ""
        facts.append(f"judge {usage.calls} calls, {usage.prompt_tokens + usage.completion_tokens:,} tokens{cost}")
    return facts


def _print_metrics(run: Run) -> None:
    overall, headline = run.overall, run.headline_metrics
    others = [each for name, each in overall.items() if name not in headline and (each.scored or each.failed)]
    # A short list is one that somebody chose.
    few = len(headline) + len(others) <= _FEW_METRICS
    shown = [overall[name] for name in headline]
    shown += [each for each in others if each.failed or (few and not each.says_nothing)]
    columns: dict[str, Sequence[str | Text]] = {
        "Metric": [summary.metric for summary in shown],
        "Mean": [mean_against_baseline(summary) for summary in shown],
        "95% interval": [_range(summary.mean) for summary in shown],
        "Baseline": [figure(summary.baseline.value if summary.baseline else None) for summary in shown],
        "Floor": [figure(summary.floor) for summary in shown],
        "Median": [f"{summary.median:.2f}" if summary.median is not None else "-" for summary in shown],
        "Pass rate": ["-" if summary.pass_rate is None else f"{summary.pass_rate:.0%}" for summary in shown],
        "Scored": [str(summary.scored) for summary in shown],
        "Failed": [str(summary.failed or "-") for summary in shown],
    }
    filled = {name: cells for name, cells in columns.items() if any(cell != "-" for cell in cells)}
    metrics = table(*filled)
    metrics.columns[0].no_wrap = True
    for row in zip(*filled.values(), strict=True):
        metrics.add_row(*row)
    out.print()
    out.print(metrics)
    if rest := [f"{each.metric} {each.mean.value:.2f}" for each in others if each.mean and each not in shown]:
        out.print(plain(f"Also scored: {', '.join(rest)}", style="dim", width=600))
    if unused := [name for name, each in overall.items() if each.skipped and not (each.scored or each.failed)]:
        out.print(plain(f"Applied to no case: {', '.join(unused)}", style="dim"))


def _print_slices(run: Run) -> None:
    sliced = {(each.slice, each.metric): each for each in run.summaries if each.slice and each.mean}
    if not sliced:
        return
    metrics = [metric for metric in run.headline_metrics if any(key[1] == metric for key in sliced)][:_SLICE_COLUMNS]
    slices = table("Slice", *metrics)
    slices.columns[0].no_wrap = True
    parts = list(dict.fromkeys(key[0] for key in sliced))
    left_out = len(parts) - _SLICE_ROWS
    if left_out > 0:
        # Weighed by size, or slices of one case would fill the table.
        lost = {key[0]: _points_lost(each) for key, each in sliced.items() if key[1] in metrics[:1]}
        parts = sorted(parts, key=lambda part: lost.get(part, (0, 0)), reverse=True)[:_SLICE_ROWS]
    for part in parts:
        cells = (mean_against_baseline(sliced[part, metric]) if (part, metric) in sliced else "-" for metric in metrics)
        slices.add_row(plain(str(part), width=40), *cells)
    out.print()
    out.print(slices)
    if left_out > 0:
        out.print(plain(f"These are the weakest; --json has {counted(left_out, 'more slice')}.", style="dim"))


def _points_lost(summary: MetricSummary) -> tuple[float, float]:
    """Against the baseline, and against a perfect score."""
    value = summary.mean.value if summary.mean else 1
    usual = summary.baseline.value if summary.baseline else value
    return round((usual - value) * summary.scored, 1), (1 - value) * summary.scored


def mean_against_baseline(summary: MetricSummary) -> Text:
    return Text(figure(summary.mean.value if summary.mean else None), style="red" if summary.is_low else "")


def _range(band: Band | None) -> str:
    return f"{band.low:.2f}-{band.high:.2f}" if band else "-"
