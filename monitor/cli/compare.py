"""`compare`: two runs side by side."""

from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from monitor.cli.changes import CASES_SHOWN, change_cells, change_table, print_case
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from monitor.cli.stored import find_run
from monitor.cli.terminal import out, plain, print_json
from monitor.cli.views import moment
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.domain.errors import InputError
from monitor.gating import saved
from monitor.gating.regression import Difference
from monitor.reports.documents import run_document
from monitor.store.database import Database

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
    """They may be of one target or two."""
    stored = is_stored(before) or is_stored(after)
    config = load_config(config_file, ignore=("alerts", "server")) if stored else Config()
    with closing(config.open_database()) if stored else nullcontext() as database:
        sides = [find_saved(name, target, config, database) for name in (before, after)]
        if database and is_stored(before):
            with database.read() as connection:
                sides[0] = saved.filled_in(connection, *sides)
    found = saved.compare(*sides)
    if as_json:
        changes = {
            each.metric: saved.difference_document(each, found.cases) | {"verdict": _verdict(each)}
            for each in found.differences
        }
        print_json({"runs": [run_document(side.run) for side in sides], "changes": changes, "notes": found.notes})
    else:
        _print_comparison(found, None if every else CASES_SHOWN)


def is_stored(name: str) -> bool:
    return name == "latest" or name.isdecimal()


def find_saved(name: str, target: str | None, config: Config, database: Database | None) -> saved.SavedRun:
    if not is_stored(name):
        return saved.read_results(Path(name), target)
    if database is None:
        raise InputError(f"Run {name} would be in the database, which --no-database leaves closed.")
    with database.read() as connection:
        return saved.stored(connection, find_run(connection, config, name, target))


def _verdict(difference: Difference) -> str:
    change = difference.change
    if not (change.value or difference.broken or difference.fixed):
        return "same"
    return "worse" if change.high < 0 else "better" if change.low > 0 else "unclear"


def _print_comparison(found: saved.RunComparison, limit: int | None) -> None:
    for label, side in ("Before", found.before), ("After", found.after):
        run = side.run
        facts = [f"{side.name} of {run.target}, {moment(run.started_at)}", f"{run.cases} cases"]
        facts += [f"version {run.system_version}"] if run.system_version else []
        facts += [f"latency {run.latency.median:.2f} s (p95 {run.latency.p95:.2f} s)"] if run.latency else []
        out.print(Text.assemble((f"{label}: ", "bold"), plain(" · ".join(facts), width=400)), soft_wrap=True)
    changes = change_table("Verdict")
    for each in found.differences:
        verdict = _verdict(each)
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
        out.print(plain(f"\nCases {word}: {len(metrics)}, on any metric", style="bold"))
        for case_id in list(metrics)[:limit]:
            print_case(old[case_id], new[case_id], metrics[case_id])
        if limit is not None and len(metrics) > limit:
            out.print(plain(f"\n… and {len(metrics) - limit} more. --all lists them."))
