"""`report`: some days on one page."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.channels.report import report_text
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import files_of, parse_time
from monitor.cli.terminal import err, output_file, plain, print_json, run_until_stopped
from monitor.config.load import load_config
from monitor.config.report import MAX_DAYS
from monitor.config.settings import Config
from monitor.domain.alerts import DeliveryError
from monitor.domain.errors import InputError, MeasurementError
from monitor.reports.period import ReportSpan, period_document, target_periods
from monitor.reports.period_wording import worded
from monitor.store.database import Database


def report(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=MAX_DAYS, metavar="N", help="How many days. 7, unless report.days is set.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When they end, in ISO 8601. By default, now.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as one file, with charts.")] = None,
    send: Annotated[bool, typer.Option("--send", help="Also send it to the channels under `report`, now.")] = False,
    as_json: AsJson = False,
) -> None:
    """Quality against the days before, incidents, changes, cost, cases that always fail, and what users ask."""
    config = load_config(config_file, if_available=() if send else ("alerts", "server", "judge"))
    if send and not config.report.channels:
        raise InputError("--send: the configuration has no report.email or report.slack.")
    span = ReportSpan.ending(parse_time(until, "--until") or datetime.now(UTC), days or config.report.days)
    with closing(config.open_database()) as database, output_file(html, "--html", not_over=files_of(config)) as file:
        with database.read() as connection:
            periods = target_periods(connection, config.select(target), span)
        in_words = worded(periods, span, config.report.timezone)
        if file:
            from monitor.web.report_file import report_file

            file.write(report_file(in_words, periods))
        if send:
            run_until_stopped(_send(config, database, span, target))
    if as_json:
        print_json(
            {
                "start": span.start.isoformat(),
                "end": span.end.isoformat(),
                "targets": list(map(period_document, periods)),
            }
        )
    else:
        print(report_text(in_words))


async def _send(config: Config, database: Database, span: ReportSpan, only: str | None) -> None:
    from monitor.daemon.reporting import send_report

    failures = []
    for name, channel in config.report.channels.items():
        try:
            if await send_report(config, database, channel, span, only):
                err.print(plain(f"Sent to {name}."))
        except DeliveryError as error:
            failures.append(f"The report did not reach {name}. {error}")
    if failures:
        raise MeasurementError("\n".join(failures))
