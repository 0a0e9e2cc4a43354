"""`export`: what is stored, as JSON Lines or CSV."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer
from sqlalchemy import Connection

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import files_of, parse_time
from monitor.cli.terminal import output_file
from monitor.config.load import load_config
from monitor.datasets.write import as_json_lines, write_csv_rows
from monitor.domain.errors import InputError
from monitor.domain.runs import Run, Trigger
from monitor.reports.documents import ask_document, incident_document, metric_document
from monitor.store import asks, incidents, runs

Row = dict[str, Any]


def export(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    what: Annotated[
        Literal["answers", "metrics", "incidents"],
        typer.Option(help="A row for each ask, for each metric of each run, or for each incident."),
    ] = "answers",
    file_format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option("--format", help="By default csv for a .csv file, else jsonl.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out what began before this.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    as_json: AsJson = False,
) -> None:
    """The format is JSON Lines or CSV."""
    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"--out {out}: workbooks are not written. Name a .csv file, which spreadsheets open.")
    start, config = parse_time(since, "--since"), load_config(config_file, ignore=("alerts", "server"))
    with (
        closing(config.open_database()) as database,
        database.read() as connection,
        output_file(out, "--out", not_over=files_of(config)) as file,
    ):
        # A target that was removed from the configuration still has its history.
        stored = list(runs.totals(connection))
        names = stored if target is None else [target if target in stored else config.select_one(target).name]
        found = [run for name in names for run in runs.recent(connection, name, since=start, triggers=list(Trigger))]
        rows: Iterable[Row]
        if what == "incidents":
            oldest_first = reversed(incidents.recent(connection, target))
            rows = (incident_document(each) for each in oldest_first if not start or each.opened_at >= start)
        else:
            rows = (_answers if what == "answers" else _metrics)(connection, found)
        if as_json and file is None:
            _write_document(sys.stdout, what, rows)
        elif file_format == "csv" or (file_format is None and out and out.suffix.lower() == ".csv"):
            _write_csv(file or sys.stdout, rows, list(dict.fromkeys(name for run in found for name in run.overall)))
        else:
            (file or sys.stdout).writelines(as_json_lines(rows))
    if as_json and out:
        print(json.dumps({"out": str(out)}))


def _about(run: Run) -> Row:
    return {"run_id": run.id, "target": run.target, "trigger": run.trigger, "at": run.started_at.isoformat()}


def _answers(connection: Connection, found: Sequence[Run]) -> Iterator[Row]:
    for run in found:
        for stored in asks.as_stored(connection, run.id or 0):
            yield _about(run) | ask_document(stored.ask) | ({} if stored.has_text else {"answer": None})


def _metrics(connection: Connection, found: Sequence[Run]) -> Iterator[Row]:
    for run in found:
        for summary in (runs.get(connection, run.id or 0) or run).summaries:
            place = {"status": run.status, "metric": summary.metric, "slice": summary.slice and str(summary.slice)}
            yield _about(run) | place | metric_document(summary)


def _write_document(file: TextIO, key: str, rows: Iterable[Row]) -> None:
    file.write(f'{{"{key}": [')
    file.writelines(("," if number else "") + json.dumps(row) for number, row in enumerate(rows))
    file.write("]}\n")


def _write_csv(file: TextIO, rows: Iterable[Row], metrics: Sequence[str]) -> None:
    """Scores get a column each, so that a spreadsheet can sum them."""

    def flattened(row: Row) -> Row:
        scores = row.pop("scores", None)
        return row if scores is None else row | {f"score.{metric}": scores.get(metric) for metric in metrics}

    flat = map(flattened, rows)
    if first := next(flat, None):
        write_csv_rows(file, chain([first.keys()], (row.values() for row in chain([first], flat))))
