"""`gate`: hold a candidate to floors, pass rates and a baseline."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, MetricList, MinPassRates, TargetName
from monitor.cli.parsing import files_of, parse_pass_rates
from monitor.cli.terminal import output_file, print_error, print_json, progress_bar, run_until_stopped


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
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Also fail on `behaviour`, `cost`, `latency` or one signal; repeatable."),
    ] = None,
    no_database: Annotated[bool, typer.Option("--no-database", help="Read and store nothing.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report for a pull request.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the raw results, as JSON.")] = None,
    as_json: AsJson = False,
) -> None:
    """It is asked the whole eval set. The exit status is 1 if it fails."""
    from monitor.api.arguments import read_config
    from monitor.api.gating import gate_async
    from monitor.cli import gate_reports
    from monitor.gating.wording import headline

    config, rates = read_config(config_file, database=not no_database), parse_pass_rates(min_pass_rate)
    with ExitStack() as stack:
        taken, files = [*files_of(config), *([Path(baseline)] if baseline else [])], []
        for option, path in ("--junit", junit), ("--markdown", markdown), ("--out", out):
            files.append(stack.enter_context(output_file(path, option, not_over=taken)))
            taken += [path] if path else []
        junit_file, markdown_file, out_file = files
        with progress_bar() as progress:
            result = run_until_stopped(
                gate_async(
                    url,
                    metrics=metric_list,
                    min_pass_rate=rates,
                    baseline=baseline,
                    sample=sample,
                    allow_regression=allow_regression,
                    fail_on=fail_on,
                    keep_credentials=keep_credentials,
                    config=config,
                    target=target_name,
                    judge_model=judge_model,
                    database=not no_database,
                    progress=progress,
                )
            )
        if junit_file:
            junit_file.write(gate_reports.junit(result.reports))
        if markdown_file:
            markdown_file.write(gate_reports.markdown(result.reports))
        if out_file:
            out_file.write(result.to_json())
    if as_json:
        print_json(result.to_dict())
    for report in result.reports:
        if not as_json:
            gate_reports.print_report(report)
        if problems := [each.summary for each in report.criteria if each.outcome.exit_status]:
            print_error(f"{headline(report)}. {problems[0]}")
    if result.withheld_credentials:
        print_error("The candidate is on another origin, so it got no credentials. --keep-credentials sends them.")
    sys.exit(result.outcome.exit_status)
