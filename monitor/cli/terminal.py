"""Writing to the terminal. Results go to standard output; logs and progress go to standard error."""

import json
import os
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer.core import TyperCommand

from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.text import UNPRINTABLE, short

T = TypeVar("T")

# Markup is off because answers and file names are printed as they came.
# A pipe or a log has no width, and the 80 columns that would be assumed cut the names of metrics short.
_WIDTH = None if sys.stdout.isatty() or "COLUMNS" in os.environ else 120
out = Console(markup=False, highlight=False, emoji=False, width=_WIDTH)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
_owes_json = False


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A lenient pass comes first, so that bad usage gets its JSON document too."""
        global _owes_json
        lenient = self.context_class(self, resilient_parsing=True, ignore_unknown_options=True)
        given, _, _ = self.make_parser(lenient).parse_args(list(args))
        _owes_json = bool(given.get("as_json"))
        return super().parse_args(ctx, args)


def plain(text: str, *, width: int | None = None, style: str = "") -> Text:
    """Untrusted text without its escape sequences; with `width`, on one line of at most that length."""
    text = UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
    return Text(text if width is None else short(text, width), style=style)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def table(*columns: str, title: str | None = None) -> Table:
    heading = plain(title, style="bold") if title else None
    return Table(*columns, title=heading, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def print_labelled(lines: Iterable[tuple[str, str]]) -> None:
    """The details under a case: our labels, each with untrusted text."""
    for label, text in lines:
        out.print(Text.assemble("  ", (label + (": " if text else ""), "dim"), plain(text, width=400)), soft_wrap=True)


def print_json(document: object) -> None:
    global _owes_json
    _owes_json = False
    print(json.dumps(document, default=str, allow_nan=False))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int], Callable[[int], None]]]:
    """Yield a function that starts a bar from a label and a total, and returns the function that advances it."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bars:

        def start(label: str, total: int) -> Callable[[int], None]:
            task, left = bars.add_task(label, total=total), total

            def advance(finished: int) -> None:
                nonlocal left
                left -= finished
                bars.update(task, advance=finished, visible=left > 0)

            return advance

        yield start


def print_json_error(problem: str) -> None:
    """With `--json` there is always one document: this one, if the command failed before it had its own."""
    if _owes_json:
        print_json({"error": problem})


def print_error(problem: str) -> None:
    err.print(plain(problem, style="red"), soft_wrap=True)


def run_until_stopped(work: Coroutine[Any, Any, T]) -> T:
    """Run to the end. SIGTERM, as Kubernetes sends to a job, stops the work as cleanly as Ctrl-C does."""
    import asyncio
    import signal

    results: list[T] = []  # not returned by the task: Python 3.11 takes the repr of that, which lays out a whole run

    async def stoppable() -> None:
        task = asyncio.ensure_future(work)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        results.append(await task)

    try:
        asyncio.run(stoppable())
    except asyncio.CancelledError:
        raise MeasurementError("Stopped before the work was finished.") from None
    return results[0]


@contextmanager
def output_file(path: Path | None, option: str, *, not_over: Iterable[Path]) -> Iterator[TextIO | None]:
    """A file that replaces `path` once it is whole. Open it before the work, to learn early of a bad path."""
    from monitor.datasets.write import atomic_write

    if path is None:
        yield None
        return
    if path.resolve() in {other.resolve() for other in not_over}:
        raise InputError(f"{option} {path} would overwrite another file that rag-monitor reads or writes.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"{option} {path} cannot be written: {error.strerror}.") from None
