"""`score`: grade answers that are already in a file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ColumnOptions, MetricList, MinPassRates, OptionalConfigFile
from monitor.cli.parsing import files_of, parse_columns, parse_pass_rates
from monitor.cli.terminal import output_file, print_error, print_json, progress_bar, run_until_stopped

_FAILURES_SHOWN = 10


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
    from monitor.api.arguments import read_config
    from monitor.api.scoring import score_async
    from monitor.cli.views import print_failures, print_run
    from monitor.datasets.write import as_json_lines
    from monitor.reports.documents import ask_document

    config = read_config(config_file or DEFAULT_CONFIG) if config_file or target_name else None
    columns, rates = parse_columns(column), parse_pass_rates(min_pass_rate)
    with output_file(out, "--out", not_over=[file, *(files_of(config) if config else ())]) as results:
        with progress_bar() as progress:
            result = run_until_stopped(
                score_async(
                    file,
                    metric_list,
                    min_pass_rate=rates,
                    columns=columns,
                    config=config,
                    target=target_name,
                    progress=progress,
                )
            )
        if results:
            results.writelines(as_json_lines(map(ask_document, result.asks)))
    if as_json:
        print_json({"runs": [result.to_dict()]})
    else:
        print_run(result.run, heading=f"Scores of {file}")
        print_failures(result.run, result.asks, limit=_FAILURES_SHOWN, see_all="--out FILE writes them all.")
    for problem in result.problems:
        print_error(problem)
    sys.exit(3 if result.unmeasured else 0 if result.passed else 1)
