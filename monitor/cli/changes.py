"""What changed between two runs, as `compare` and `gate` show it."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from monitor.cli.terminal import out, plain, print_labelled, table
from monitor.domain.runs import Ask
from monitor.gating.wording import CHANGE_COLUMNS, case_lines
from monitor.reports.cases import case_title

CASES_SHOWN = 10


def change_table(*more: str, title: str | None = None) -> Table:
    """Tight, so that it fits the 80 columns of a CI log."""
    changes = table(*CHANGE_COLUMNS, *more, title=title)
    changes.padding = (0, 1, 0, 0)
    changes.columns[0].no_wrap = True
    return changes


def print_case(before: Ask | None, after: Ask, metrics: Sequence[str]) -> None:
    out.print(Text.assemble("\n", "- ", plain(case_title(after), width=300, style="bold")), soft_wrap=True)
    print_labelled(case_lines(before, after, metrics))
