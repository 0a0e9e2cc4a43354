"""`export`: what is stored, as JSON Lines or CSV."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal, TextIO

import typer
from pydantic_core import from_json, to_json

from monitor.api.arguments import read_config
from monitor.api.stored import stored_rows
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import files_of, parse_time
from monitor.cli.terminal import output_file
from monitor.datasets.write import as_json_lines, write_csv_rows
from monitor.domain.errors import InputError
from monitor.reports.documents import with_score_columns

Row = dict[str, Any]


def export(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    what: Annotated[
        Literal["answers", "metrics", "incidents"],
        typer.Option(help="A row for each answer, for each metric of each run, or for each incident."),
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
    start, config = parse_time(since, "--since"), read_config(config_file)
    with (
        stored_rows(config, what, target, start) as (rows, metrics),
        output_file(out, "--out", not_over=files_of(config)) as file,
    ):
        if as_json and file is None:
            _write_document(sys.stdout, what, rows)
        elif file_format == "csv" or (file_format is None and out and out.suffix.lower() == ".csv"):
            _write_csv(file or sys.stdout, rows, metrics)
        else:
            (file or sys.stdout).writelines(as_json_lines(rows))
    if as_json and out:
        print(json.dumps({"out": str(out)}))


def _write_document(file: TextIO, key: str, rows: Iterable[Row]) -> None:
    file.write(f'{{"{key}": [')
    file.writelines(("," if number else "") + json.dumps(row) for number, row in enumerate(rows))
    file.write("]}\n")


def _write_csv(file: TextIO, rows: Iterable[Row], metrics: Sequence[str]) -> None:
    """Any row may bring a column of its own, so the rows wait on disk until the heading is known."""
    columns: Row = {}
    with TemporaryFile() as waiting:
        for row in (with_score_columns(each, metrics) for each in rows):
            columns |= row
            waiting.write(to_json(row) + b"\n")
        waiting.seek(0)
        if columns:
            write_csv_rows(file, chain([columns.keys()], (map(from_json(line).get, columns) for line in waiting)))
