"""What changed between two runs, as `compare` and `gate` show it."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from monitor.cli.terminal import figure, out, plain, print_labelled, table
from monitor.domain.runs import Ask
from monitor.gating.regression import Difference

CASES_SHOWN = 10
CHANGE_COLUMNS = ("Metric", "Before", "After", "Points", "95% interval", "Cases", "Broken", "Fixed")


def change_table(*more: str, title: str | None = None) -> Table:
    """Tight, so that it fits the 80 columns of a CI log."""
    changes = table(*CHANGE_COLUMNS, *more, title=title)
    changes.padding = (0, 1, 0, 0)
    changes.columns[0].no_wrap = True
    return changes


def change_cells(difference: Difference) -> list[str]:
    """For `CHANGE_COLUMNS`."""
    change = difference.change
    return [
        difference.metric,
        figure(difference.before),
        figure(difference.after),
        f"{100 * change.value:+z.1f}",
        f"{100 * change.low:+z.1f} to {100 * change.high:+z.1f}",
        *map(str, (difference.pairs, len(difference.broken), len(difference.fixed))),
    ]


def case_lines(before: Ask | None, after: Ask, metrics: Sequence[str]) -> list[tuple[str, str]]:
    """Labels, each with untrusted text: what a case should say, what it said, and why it scored as it did."""
    lines = [("expected", after.case.reference_answer)] if after.case.reference_answer else []
    for label, ask in ("before", before), ("now", after):
        if ask and ask.answer:
            lines.append((label, ask.answer.text.strip() or "(empty)"))
    for metric in metrics[:2]:
        then, now = before.score(metric) if before else None, after.score(metric)
        scores = " → ".join(f"{value:.2f}" for value in (then, now) if value is not None)
        lines.append((f"{metric} {scores}", after.grades[metric].reason))
    return lines


def case_title(ask: Ask) -> str:
    return ask.case.question if ask.case.id == ask.case.question else f"{ask.case.id}: {ask.case.question}"


def print_case(before: Ask | None, after: Ask, metrics: Sequence[str]) -> None:
    out.print(Text.assemble("\n", "- ", plain(case_title(after), width=300, style="bold")), soft_wrap=True)
    print_labelled(case_lines(before, after, metrics))
