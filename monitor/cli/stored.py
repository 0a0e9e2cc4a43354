"""`status` and `show`: reading what is stored."""

import shlex
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from monitor.api.stored import find_run
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import files_of
from monitor.cli.terminal import figure, out, output_file, plain, print_json, table
from monitor.cli.views import mean_against_baseline, moment, print_failures, print_run
from monitor.config.load import load_config
from monitor.detection.wording import fell
from monitor.domain.alert_kinds import Kind
from monitor.domain.text import counted
from monitor.reports.documents import ask_document, run_document
from monitor.reports.overview import Overview, overview_document, overviews
from monitor.store import asks

_FAILURES_SHOWN = 20
_TARGETS_IN_FULL = 5

RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or `latest`.")]


def status(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 3 if a drop could go unnoticed or untold, or else 1 if alerting.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """It also says how small a drop each would notice."""
    config = load_config(config_file, ignore=("alerts", "server"))
    with closing(config.open_database()) as database:
        # Someone who only looks may have a PostgreSQL role that cannot write.
        error = database.write_error() if check or config.database_file else None
        trouble = f"Runs cannot be saved: {error}." if error else None
        with database.read() as connection:
            found = overviews(connection, config.select(target), datetime.now(UTC), trouble)
    if as_json:
        print_json({"targets": [overview_document(each) for each in found]})
    else:
        for each in found:
            _print_state(each)
            if len(found) <= _TARGETS_IN_FULL:
                _print_scores(each)
    if check:
        sys.exit(3 if any(each.lapses for each in found) else int(any(each.is_alerting for each in found)))


def show(
    run_name: RunName,
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    every: Annotated[bool, typer.Option("--all", help="List every case that fell short, not just the worst.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run's page as one file.")] = None,
    as_json: AsJson = False,
) -> None:
    config = load_config(config_file, ignore=("alerts", "server"))
    with closing(config.open_database()) as database, database.read() as connection:
        run = find_run(connection, config, run_name, target)
        made = [stored.ask for stored in asks.of_run(connection, run.id or 0)]
        with output_file(html, "--html", not_over=files_of(config)) as file:
            if file:
                from monitor.web.results import saved_run_page

                file.write(saved_run_page(connection, run))
    if as_json:
        print_json({"runs": [run_document(run) | {"results": [ask_document(ask) for ask in made]}]})
        return
    print_run(run)
    first = [ask for ask in made if ask.round == 0]
    print_failures(run, first, limit=None if every else _FAILURES_SHOWN, see_all="--all lists them.")


def _print_state(overview: Overview) -> None:
    colour = {"ok": "green", "alerting": "red", "monitor failing": "red"}.get(overview.state, "yellow")
    facts = [f"last run {run.id}, {moment(run.started_at)}"] if (run := overview.last_run) else []
    facts.append(f"next {moment(overview.next_run_at)}")
    out.print(
        Text.assemble(
            plain(overview.target, style="bold"), "  ", (overview.state, f"bold {colour}"), "  ", " · ".join(facts)
        ),
        soft_wrap=True,
    )
    for lapse in overview.lapses:
        out.print(plain(f"  {lapse}", style="yellow"))
    if silence := overview.silence:
        out.print(plain(f"  Silenced until {moment(silence.until)}. {silence.reason}", style="yellow"))
    for incident in overview.open_incidents:
        since = f"  {incident.finding.kind} since {moment(incident.since)}: "
        out.print(Text.assemble((since, "red"), plain(incident.finding.summary)))
        if incident.finding.kind is Kind.QUALITY_DROP and incident.finding.drops:
            out.print(plain(f"    {fell(incident.finding.drops)}"))
        if changes := [entry.news for entry in incident.timeline if entry.news]:
            out.print(plain(f"    Since it opened: {changes[-1]}"))
        for alert in run.alerts if run else ():
            if alert.incident_id == incident.id and alert.summary != incident.finding.summary:
                out.print(plain(f"    Last run: {alert.summary}"))
        if incident.is_untold:
            out.print("    Nobody has been told: a silence held the alert back.", style="yellow")
        if incident.finding.kind.traits.acceptable:
            accept = f"rag-monitor accept --target {shlex.quote(incident.target)} --incident {incident.id}"
            out.print(plain(f"    If this is the new normal: {accept}"), soft_wrap=True)
    still_open = {incident.id for incident in overview.open_incidents}
    for alert in run.alerts if run else ():
        if alert.kind is Kind.QUALITY_DROP and alert.state != "resolved" and alert.incident_id not in still_open:
            out.print("  The drop was accepted, so the next run is compared with this level.", style="yellow")
    for notice in run.notices if run else ():
        out.print(plain(f"  {notice}", style="yellow"))
    if run and run.note and not overview.open_incidents:
        out.print(plain(f"  {run.note}", style="yellow"))
    for waiting in overview.undelivered:
        messages = counted(waiting.messages, "message")
        text = f"  {messages} {waiting.shown_state} for {waiting.channel}. {waiting.last_error or ''}"
        out.print(plain(text, style="yellow"))


def _print_scores(overview: Overview) -> None:
    if run := overview.last_measured_run:
        title = None if run == overview.last_run else f"Last measured in run {run.id}, {moment(run.started_at)}"
        scores = table("Metric", "Score", "Baseline", "Floor", "Would catch a drop of", title=title)
        for summary in (run.overall[metric] for metric in run.headline_metrics):
            if summary.mean:
                drop = summary.detectable_drop
                scores.add_row(
                    summary.metric,
                    mean_against_baseline(summary),
                    figure(summary.baseline.value if summary.baseline else None),
                    figure(summary.floor),
                    f"{drop * 100:.0f} points" if drop else "not yet known",
                )
        out.print()
        out.print(scores)
    out.print()
