"""`gate`: hold a candidate to floors, pass rates and a baseline."""

import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import gate_reports
from monitor.cli.compare import find_saved, is_stored
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, MetricList, MinPassRates, TargetName
from monitor.cli.parsing import files_of, parse_metrics, parse_pass_rates
from monitor.cli.terminal import output_file, print_error, print_json, progress_bar, run_until_stopped
from monitor.config.load import load_config, load_target
from monitor.domain.errors import InputError
from monitor.gating.candidate import GateOptions
from monitor.gating.criteria import worst
from monitor.gating.running import aimed_at, run_gates, with_judge_model
from monitor.gating.saved import results_document, results_file


def gate(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target_name: TargetName = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The candidate, in place of the target's endpoint.url.")
    ] = None,
    keep_credentials: Annotated[
        bool, typer.Option("--keep-credentials", help="Send the endpoint's credentials to a --url on another origin.")
    ] = False,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="A run's id or a file from --out, in place of production's baseline."),
    ] = None,
    min_pass_rate: MinPassRates = None,
    sample: Annotated[int | None, typer.Option(metavar="N", min=1, help="Ask only so many cases.")] = None,
    metric_list: MetricList = None,
    judge_model: Annotated[str | None, typer.Option(metavar="MODEL", help="Another model for the judge.")] = None,
    allow_regression: Annotated[
        str | None, typer.Option(metavar="REASON", help="Let a regression through, and record why. Floors still apply.")
    ] = None,
    no_database: Annotated[bool, typer.Option("--no-database", help="Read and store nothing.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report for a pull request.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the raw results, as JSON.")] = None,
    as_json: AsJson = False,
) -> None:
    """It is asked the whole eval set. The exit status is 1 if it fails."""
    if allow_regression is not None and not allow_regression.strip():
        raise InputError("--allow-regression needs a reason.")
    config = load_config(config_file, ignore=("alerts", "server", *(["database"] if no_database else [])))
    config = with_judge_model(config, judge_model)
    of_one = url is not None or (baseline is not None and is_stored(baseline))
    chosen = (config.select_one(target_name),) if of_one else config.select(target_name)
    with ExitStack() as stack:
        database = None if no_database else stack.enter_context(closing(config.open_database()))
        plans = []
        for settings in chosen:
            target = load_target(config, aimed_at(settings, url, keep_credentials=keep_credentials))
            target = replace(target, metrics=parse_metrics(metric_list, config) or target.metrics)
            options = GateOptions(
                pass_rates=parse_pass_rates(min_pass_rate, target.metrics, target.pass_marks),
                saved=None if baseline is None else find_saved(baseline, target.name, config, database),
                sample=sample,
                allow_regression=allow_regression,
            )
            plans.append((target, options))
        taken, files = [*files_of(config), *([Path(baseline)] if baseline else [])], []
        for option, path in ("--junit", junit), ("--markdown", markdown), ("--out", out):
            files.append(stack.enter_context(output_file(path, option, not_over=taken)))
            taken += [path] if path else []
        junit_file, markdown_file, out_file = files
        with progress_bar() as progress:
            reports = run_until_stopped(run_gates(config, database, plans, progress))
        if junit_file:
            junit_file.write(gate_reports.junit(reports))
        if markdown_file:
            markdown_file.write(gate_reports.markdown(reports))
        if out_file:
            out_file.write(results_file([each.document() | results_document(each.run, each.asks) for each in reports]))
    if as_json:
        print_json({"runs": [each.document() for each in reports]})
    for report in reports:
        if not as_json:
            gate_reports.print_report(report)
        if problems := [each.summary for each in report.criteria if each.outcome.exit_status]:
            print_error(f"{gate_reports.headline(report)}. {problems[0]}")
    if not reports[0].run.answered and plans[0][0].settings != aimed_at(chosen[0], url, keep_credentials=True):
        print_error("The candidate is on another origin, so it got no credentials. --keep-credentials sends them.")
    sys.exit(worst(each.outcome for each in reports).exit_status)
