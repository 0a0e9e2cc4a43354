"""`score`: grade answers that are already in a file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ColumnOptions, MetricList, MinPassRates, OptionalConfigFile
from monitor.cli.parsing import files_of, parse_columns, parse_metrics, parse_pass_rates
from monitor.cli.terminal import output_file, print_error, print_json, progress_bar, run_until_stopped
from monitor.cli.views import print_failures, print_run
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.datasets.load import load_answers
from monitor.datasets.write import as_json_lines
from monitor.domain.answers import Record
from monitor.domain.errors import InputError
from monitor.domain.summaries import pass_rates_missed
from monitor.reports.documents import ask_document, run_document
from monitor.run.score_file import score_records

_FAILURES_SHOWN = 200


def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Questions with answers, in any eval-set format.")],
    metric_list: MetricList = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each case's scores as JSON Lines.")] = None,
    min_pass_rate: MinPassRates = None,
    column: ColumnOptions = None,
    config_file: OptionalConfigFile = None,
    target_name: Annotated[
        str | None, typer.Option("--target", metavar="NAME", help="Ask this target for the answers that are missing.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    configured = bool(config_file or target_name)
    config = load_config(config_file or DEFAULT_CONFIG, ignore=("alerts", "server")) if configured else Config()
    target = config.select_one(target_name) if target_name else None
    metrics = parse_metrics(metric_list, config) or config.metrics_of(target)
    required = parse_pass_rates(min_pass_rate, metrics, config.pass_marks_of(target))
    own_columns = target.columns if target and target.dataset.resolve() == file.resolve() else {}
    records = load_answers(file, own_columns | parse_columns(column)).records
    if target is None:
        _require_answers(file, records)
    with output_file(out, "--out", not_over=[file, *files_of(config)]) as results:
        with progress_bar() as progress:
            scoring = score_records(config, records, metrics, target, stored=configured, progress=progress)
            run, asks = run_until_stopped(scoring)
        if results:
            results.writelines(as_json_lines(map(ask_document, asks)))
    if as_json:
        print_json({"runs": [run_document(run)]})
    else:
        print_run(run, heading=f"Scores of {file}")
        print_failures(run, asks, limit=_FAILURES_SHOWN, see_all="--out FILE writes them all.")
    missed, unknown = pass_rates_missed(run, required)
    if run.status != "measured":
        unknown.insert(0, f"Not measured. {run.note}")
    for problem in unknown or missed:
        print_error(problem)
    sys.exit(3 if unknown else 1 if missed else 0)


def _require_answers(file: Path, records: Sequence[Record]) -> None:
    if missing := [(number, each.case.id) for number, each in enumerate(records, 1) if each.answer is None]:
        named = ", ".join(f"row {number} ({case_id[:60]})" for number, case_id in missing[:5])
        raise InputError(
            f"{file}: {len(missing)} of {len(records)} rows have no answer, counting from the first case: {named}"
            f"{', …' if missing[5:] else ''}. Fill in `generated_answer`, name its column with "
            "--column generated_answer=NAME, or have them asked with --target NAME."
        )
