"""The demo's story, laid out for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.channels.wording import Notice
from monitor.domain.runs import Run

WIDTH = 110
_BARS = "▁▂▃▄▅▆▇█"
_SMALLEST_SCALE = 0.1  # or a quiet metric's noise would fill the height
_CHARTED_METRICS = 6
_ANSWER_STYLES = {"Before": "green", "Now": "red"}


def trends(runs: Sequence[Run]) -> Table:
    """A bar for each run of each main metric; the last run stands apart."""
    chart = Table("", f"{len(runs) - 1} healthy days", "Today", box=None, header_style="dim", pad_edge=False)
    today = runs[-1]
    for metric in today.headline_metrics[:_CHARTED_METRICS]:
        means = [mean.value if (mean := run.overall[metric].mean) else None for run in runs]
        known = [mean for mean in means if mean is not None]
        top, scale = max(known), max(max(known) - min(known), _SMALLEST_SCALE)
        bars = "".join(" " if mean is None else _BARS[round(7 - 7 * (top - mean) / scale)] for mean in means)
        style = "bold red" if today.overall[metric].is_low else "cyan"
        chart.add_row(metric, Text(bars[:-1], "cyan"), Text(f"{bars[-1]} {known[-1]:.2f}", style))
    return chart


def alert(notice: Notice) -> Panel:
    """The words that every channel sends."""
    metrics = Table(box=None, header_style="dim", pad_edge=False)
    metrics.add_column(notice.columns.metric, overflow="fold")
    for heading in notice.columns[2:]:
        metrics.add_column(heading, justify="right")
    for row in notice.rows:
        name = Text.assemble(row.metric, (f" in {row.slice}" if row.slice else "", "dim"))
        metrics.add_row(name, row.today, row.expected, Text(row.change, "red"))
    parts: list[RenderableType] = [
        Text(notice.lead, "bold"),
        Group(metrics, Text(notice.rows_left_out, "dim")) if notice.rows_left_out else metrics,
        labelled(notice.facts),
        labelled(("•", note) for note in notice.notes),
    ]
    if notice.cases:
        parts.append(Text(notice.cases_heading, "bold underline"))
    for case in notice.cases:
        parts.append(Group(Text.assemble((case.question, "bold"), (f"  {case.id}", "dim")), labelled(case.details)))
    return Panel(
        Group(*(Padding(part, (0, 0, 1, 0)) for part in parts)),
        title=Text(f" {notice.state.upper()} · {notice.title} ", "bold white on red"),
        title_align="left",
        subtitle=Text(notice.footer, "dim"),
        subtitle_align="right",
        box=box.ROUNDED,
        border_style="red",
        padding=(1, 2, 0, 2),
        width=WIDTH,
    )


def labelled(lines: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in lines:
        grid.add_row(Text(label), Text(text, _ANSWER_STYLES.get(label, "")))
    return grid
