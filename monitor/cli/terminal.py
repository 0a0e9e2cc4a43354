"""Writing to the terminal. Results go to standard output; logs and progress go to standard error."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Markup is off because answers and file names are printed as they came.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, *, width: int | None = None, style: str = "") -> Text:
    """Untrusted text without its escape sequences; with `width`, on one line of at most that length."""
    text = _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
    if width is not None:
        text = " ".join(text.split())
        text = text if len(text) <= width else text[: width - 1] + "…"
    return Text(text, style=style)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def table(*columns: str, title: str | None = None) -> Table:
    heading = plain(title, style="bold") if title else None
    return Table(*columns, title=heading, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def print_json(document: object) -> None:
    print(json.dumps(document, default=str, allow_nan=False))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int], Callable[[int], None]]]:
    """Yield a function that starts a bar from a label and a total, and returns the function that advances it."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bars:

        def start(label: str, total: int) -> Callable[[int], None]:
            task = bars.add_task(label, total=total)
            return lambda finished: bars.advance(task, finished)

        yield start
