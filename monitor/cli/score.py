"""`score`: grade answers that are already in a file."""

import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.columns import ColumnOptions, parse_columns
from monitor.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    MetricList,
    MinPassRates,
    OptionalConfigFile,
    files_of,
    parse_metrics,
    parse_pass_rates,
)
from monitor.cli.terminal import output_file, print_error, print_json, progress_bar, run_until_stopped
from monitor.cli.views import print_failures, print_run
from monitor.domain.errors import InputError

if TYPE_CHECKING:
    from monitor.config import Config
    from monitor.domain.answers import Record
    from monitor.domain.runs import Ask, Run
    from monitor.pipeline.settings import TargetSettings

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
    """Score answers that are already in a file."""
    from monitor.analysis.reports import ask_document, run_document
    from monitor.analysis.summaries import pass_rates_missed
    from monitor.config import Config, load_config
    from monitor.datasets.load import load_answers
    from monitor.datasets.write import as_json_lines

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
        run, asks = run_until_stopped(score_records(config, records, metrics, target, stored=configured))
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


async def score_records(
    config: "Config",
    records: Sequence["Record"],
    metrics: Sequence[str],
    target: "TargetSettings | None" = None,
    *,
    stored: bool,
) -> tuple["Run", list["Ask"]]:
    """Records without an answer are asked of `target`. With `stored`, the database's verdicts and budget apply."""
    import time
    from dataclasses import replace
    from datetime import UTC, datetime

    from monitor.analysis.summaries import summarised
    from monitor.domain.runs import Run, RunStatus, Trigger
    from monitor.judges import Judges
    from monitor.pipeline.settings import MIN_COVERAGE

    started = time.monotonic()
    run = Run(
        target=target.name if target else "",
        trigger=Trigger.SCORE,
        status=RunStatus.RUNNING,
        started_at=datetime.now(UTC),
    )
    with closing(config.open_database()) if stored else nullcontext() as database, progress_bar() as progress:
        async with Judges(database) as judges:
            evaluator, asked = judges.evaluator(config, metrics, progress), []
            if target:
                from monitor.endpoints.client import HttpEndpoint

                async with HttpEndpoint(target.endpoint) as endpoint:
                    asked = await evaluator.ask([each.case for each in records if each.answer is None], endpoint)
            missing = iter(asked)
            asks = await evaluator.score(
                [each.case for each in records], [each.answer or next(missing) for each in records]
            )
    coverage = target.min_coverage if target else MIN_COVERAGE
    run = summarised(run, asks, metrics, pass_marks=config.pass_marks_of(target), min_coverage=coverage)
    return replace(run, usage=evaluator.usage, duration_seconds=time.monotonic() - started), asks


def _require_answers(file: Path, records: Sequence["Record"]) -> None:
    if missing := [(number, each.case.id) for number, each in enumerate(records, 1) if each.answer is None]:
        named = ", ".join(f"row {number} ({case_id[:60]})" for number, case_id in missing[:5])
        raise InputError(
            f"{file}: {len(missing)} of {len(records)} rows have no answer, counting from the first case: {named}"
            f"{', …' if missing[5:] else ''}. Fill in `generated_answer`, name its column with "
            "--column generated_answer=NAME, or have them asked with --target NAME."
        )
