"""`compare`: two runs side by side."""

import sys
from typing import Annotated

import typer
from rich.text import Text

from monitor.api import comparing
from monitor.cli.changes import CASES_SHOWN, change_table, print_case
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from monitor.cli.terminal import out, plain, print_error, print_json
from monitor.cli.views import moment
from monitor.gating import wording

RunOrFile = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, `latest`, or a file from `gate --out`.")]


def compare(
    before: RunOrFile,
    after: RunOrFile,
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose run `latest` or a file of several runs means.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every case that was broken or fixed.")] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Exit 1 on `regression`, `behaviour`, `cost` or `latency`; repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """They may be of one target or two."""
    result = comparing.compare(before, after, config=config_file, target=target, fail_on=fail_on)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_comparison(result, None if every else CASES_SHOWN)
    for each in result.criteria:
        if each.outcome.exit_status:
            print_error(f"{each.outcome.capitalize()}: {each.summary}")
    sys.exit(result.outcome.exit_status)


def _print_comparison(result: comparing.CompareResult, limit: int | None) -> None:
    found = result.comparison
    for label, side in ("Before", found.before), ("After", found.after):
        run = side.run
        facts = [f"{side.name} of {run.target}, {moment(run.started_at)}", f"{run.cases} cases"]
        facts += [f"version {run.system_version}"] if run.system_version else []
        facts += [f"latency {run.latency.median:.2f} s (p95 {run.latency.p95:.2f} s)"] if run.latency else []
        out.print(Text.assemble((f"{label}: ", "bold"), plain(" · ".join(facts), width=400)), soft_wrap=True)
    changes = change_table("Verdict")
    for each in wording.telling(found.differences):
        verdict = wording.verdict(each)
        style = {"worse": "red", "better": "green"}.get(verdict, "")
        changes.add_row(*map(plain, wording.change_cells(each)), Text(verdict, style=style))
    out.print()
    out.print(changes)
    for line in wording.behaviour_lines(found.behaviour):
        out.print(plain(line, width=600), soft_wrap=True)
    for note in found.notes:
        out.print(plain(note, style="yellow"))
    for how in "broken", "fixed":
        cases = result.changed_cases(how)
        out.print(plain(f"\nCases {how}: {len(cases)}, on any metric", style="bold"))
        for case in cases[:limit]:
            print_case(*case)
        if limit is not None and len(cases) > limit:
            out.print(plain(f"\n… and {len(cases) - limit} more. --all lists them."))
