"""`compare`: two runs side by side."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from monitor.cli.stored import find_run
from monitor.cli.terminal import figure, out, plain, print_json, table
from monitor.cli.views import moment
from monitor.domain.errors import InputError

if TYPE_CHECKING:
    from monitor.analysis.regression import Difference
    from monitor.config import Config
    from monitor.domain.runs import Ask, Band
    from monitor.pipeline.saved import Comparison, SavedRun
    from monitor.store.database import Database

CASES_SHOWN = 10
CHANGE_COLUMNS = ("Metric", "Before", "After", "Points", "95% interval", "Cases", "Broken", "Fixed")

RunOrFile = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, `latest`, or a file from `gate --out`.")]


def compare(
    before: RunOrFile,
    after: RunOrFile,
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose run `latest` or a file of several runs means.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every case that was broken or fixed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Set two runs side by side, of one target or two: what changed, and which cases."""
    from monitor.analysis.reports import run_document
    from monitor.config import Config, load_config
    from monitor.pipeline import saved

    stored = is_stored(before) or is_stored(after)
    config = load_config(config_file, ignore=("alerts", "server")) if stored else Config()
    with closing(config.open_database()) if stored else nullcontext() as database:
        sides = [find_saved(name, target, config, database) for name in (before, after)]
    found = saved.compare(*sides)
    if as_json:
        changes = {
            each.metric: saved.difference_document(each, found.cases) | {"verdict": _verdict(each.change)}
            for each in found.differences
        }
        print_json({"runs": [run_document(side.run) for side in sides], "changes": changes, "notes": found.notes})
    else:
        _print_comparison(found, None if every else CASES_SHOWN)


def is_stored(name: str) -> bool:
    return name == "latest" or name.isdecimal()


def find_saved(name: str, target: str | None, config: "Config", database: "Database | None") -> "SavedRun":
    from monitor.pipeline.saved import read_results, stored

    if not is_stored(name):
        return read_results(Path(name), target)
    if database is None:
        raise InputError(f"Run {name} would be in the database, which --no-database leaves closed.")
    with database.read() as connection:
        return stored(connection, find_run(connection, config, name, target))


def change_table(*more: str, title: str | None = None) -> Table:
    """Tight, so that it fits the 80 columns of a CI log."""
    changes = table(*CHANGE_COLUMNS, *more, title=title)
    changes.padding = (0, 1, 0, 0)
    changes.columns[0].no_wrap = True
    return changes


def change_cells(difference: "Difference") -> list[str]:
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


def case_lines(before: "Ask | None", after: "Ask", metrics: Sequence[str]) -> list[tuple[str, str]]:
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


def case_title(ask: "Ask") -> str:
    return ask.case.question if ask.case.id == ask.case.question else f"{ask.case.id}: {ask.case.question}"


def print_case(before: "Ask | None", after: "Ask", metrics: Sequence[str]) -> None:
    out.print(Text.assemble("\n", "- ", plain(case_title(after), width=300, style="bold")), soft_wrap=True)
    for label, text in case_lines(before, after, metrics):
        out.print(Text.assemble("  ", (label + (": " if text else ""), "dim"), plain(text, width=400)), soft_wrap=True)


def _verdict(change: "Band") -> str:
    return "worse" if change.high < 0 else "better" if change.low > 0 else "unclear"


def _print_comparison(found: "Comparison", limit: int | None) -> None:
    for label, side in ("Before", found.before), ("After", found.after):
        run = side.run
        facts = [f"{side.name} of {run.target}, {moment(run.started_at)}", f"{run.cases} cases"]
        facts += [f"version {run.system_version}"] if run.system_version else []
        facts += [f"latency {run.latency.median:.2f} s (p95 {run.latency.p95:.2f} s)"] if run.latency else []
        out.print(Text.assemble((f"{label}: ", "bold"), plain(" · ".join(facts), width=400)), soft_wrap=True)
    changes = change_table("Verdict")
    for each in found.differences:
        verdict = _verdict(each.change)
        style = {"worse": "red", "better": "green"}.get(verdict, "")
        changes.add_row(*map(plain, change_cells(each)), Text(verdict, style=style))
    out.print()
    out.print(changes)
    for note in found.notes:
        out.print(plain(note, style="yellow"))
    old, new = found.before.first_asks, found.after.first_asks
    for word in "broken", "fixed":
        metrics: dict[str, list[str]] = {}
        for each in found.differences:
            for index in each.broken if word == "broken" else each.fixed:
                metrics.setdefault(found.cases[index].id, []).append(each.metric)
        out.print(plain(f"\nCases {word}: {len(metrics)}", style="bold"))
        for case_id in list(metrics)[:limit]:
            print_case(old[case_id], new[case_id], metrics[case_id])
        if limit is not None and len(metrics) > limit:
            out.print(plain(f"\n… and {len(metrics) - limit} more. --all lists them."))
