"""`traffic` and `dataset sample`: what users really ask."""

import sys
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ColumnOptions, ConfigFile, TargetName
from monitor.cli.parsing import parse_mapping
from monitor.cli.terminal import err, out, plain, print_json, progress_bar, run_until_stopped, table
from monitor.cli.trace_import import import_trace_file
from monitor.config.load import load_config, load_target, load_watched
from monitor.config.settings import Config
from monitor.config.targets import Target, TargetSettings
from monitor.datasets.settings import TRAFFIC_FIELDS
from monitor.datasets.traffic import QueryReader
from monitor.datasets.write import writable_suffix, write_cases
from monitor.domain.errors import InputError
from monitor.domain.text import counted
from monitor.domain.traffic import GRACE_DAYS
from monitor.review.editing import with_edits
from monitor.run.monitor import open_monitor
from monitor.store import traffic
from monitor.store.traffic_copies import replace_draft
from monitor.traces.files import holds_traces
from monitor.traffic.daily import NO_BASELINE, report_document
from monitor.traffic.draft import Draft, draw
from monitor.traffic.intake import Intake, take_in
from monitor.traffic.schemas import TrafficDocument

_PROBLEMS_SHOWN = 10
_CHECK_NOW = "The daemon checks traffic by itself. To check it now, run `rag-monitor traffic check`."


def import_log(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="JSON Lines, JSON, YAML, CSV, TSV, xlsx, or OTLP traces.")
    ],
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    column: ColumnOptions = None,
    as_json: AsJson = False,
) -> None:
    """Bad records are reported, and the rest are kept."""
    if as_json and files[1:]:
        raise InputError("--json describes one file. Import them one at a time.")
    config = load_config(config_file)
    settings = config.select_one(target)
    mapped = {"columns": settings.traffic.columns | parse_mapping(column, TRAFFIC_FIELDS)}
    settings = settings.model_copy(update={"traffic": settings.traffic.model_copy(update=mapped)})
    loaded = None
    with suppress(InputError):  # the eval set only helps to tell the monitor's own questions from users'
        loaded = load_target(config, settings)
    past_retention = 0
    for file in files:
        read = import_trace_file if holds_traces(file) else _import_rows
        past_retention += read(file, config, settings, loaded, as_json=as_json)
    if past_retention:
        days = settings.traffic.retention_days
        note = (
            f"{past_retention:,} records are older than traffic.retention_days ({days}). They are kept for "
            f"{counted(min(days, GRACE_DAYS), 'day')}, except that any which retention has deleted before "
            "go again at the next check. Raise the setting to keep them."
        )
        err.print(plain(note, style="yellow"), soft_wrap=True)
    if not as_json:
        out.print(_CHECK_NOW)


def _import_rows(file: Path, config: Config, settings: TargetSettings, loaded: Target | None, *, as_json: bool) -> int:
    """Gives the number of records that are older than their retention."""
    now, intake, columns = datetime.now(UTC), Intake(), settings.traffic.columns
    reader = QueryReader(columns, now=now)
    with closing(config.open_database()) as database:
        try:
            take_in(database, settings, reader.read_file(file), now, intake, loaded)
        except InputError as error:
            kept = f" The {intake.added:,} records before the fault were added." if intake.added else ""
            raise InputError(f"{error}{kept}") from None
    if as_json:
        understood = {"columns": reader.columns, "ignored_columns": reader.ignored, "notes": reader.notes}
        print_json({"target": settings.name, **asdict(intake), **understood})
    else:
        _print_intake(file, intake)
        if reader.columns:
            out.print(plain("Read: " + ", ".join(f"{field}={name}" for field, name in reader.columns.items())))
        if reader.ignored:
            out.print(plain(f"Ignored columns: {', '.join(reader.ignored)}"))
        for note in reader.notes:
            out.print(plain(note))
    for field, name in columns.items():
        if name and field not in reader.columns:
            err.print(plain(f"{field} is mapped to {name!r}, which no record has.", style="yellow"))
    if not (intake.added or intake.duplicates or intake.own_questions):
        raise InputError(f"{file}: it holds no record that can be read.")
    return intake.past_retention


def check(config_file: ConfigFile = DEFAULT_CONFIG, target: TargetName = None, as_json: AsJson = False) -> None:
    """Each day's first run does the same. Any notice is sent."""
    config = load_config(config_file)
    chosen = load_watched(config, config.select_one(target))

    async def check_and_tell() -> TrafficDocument:
        async with open_monitor(config) as monitor:
            await monitor.forget_old_traffic()
            if not await monitor.database.fetch(traffic.count, chosen.name):
                raise InputError(f"{chosen.name} has no traffic. Load some with `rag-monitor traffic import FILE`.")
            with progress_bar() as progress:
                await monitor.check_traffic(chosen, datetime.now(UTC), only_if_due=False, progress=progress)
            await monitor.deliver_now()
            return await monitor.database.fetch(report_document, chosen.settings, datetime.now(UTC))

    document = run_until_stopped(check_and_tell())
    (print_json if as_json else _print_report)(document)
    sys.exit(3 if document["problems"] else 0)


def report(config_file: ConfigFile = DEFAULT_CONFIG, target: TargetName = None, as_json: AsJson = False) -> None:
    """It also says how well the scores predict users' feedback."""
    config = load_config(config_file)
    settings = config.select_one(target)
    with closing(config.open_database()) as database, database.read() as connection:
        document = report_document(connection, settings, datetime.now(UTC))
    (print_json if as_json else _print_report)(document)


def sample(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    size: Annotated[int, typer.Option(min=1, max=2000, metavar="N", help="How many questions to draw.")] = 250,
    out_file: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="A new .csv or .jsonl file. Without it, use the review page."),
    ] = None,
    extend: Annotated[bool, typer.Option("--extend", help="Draw what the eval set leaves uncovered.")] = False,
    as_json: AsJson = False,
) -> None:
    """They are a draft for people to give references to."""
    config = load_config(config_file)
    settings = config.select_one(target)
    if out_file and writable_suffix(out_file) and out_file.exists():
        raise InputError(f"--out {out_file} exists, and may hold references. Remove it, or choose another name.")
    extended = load_target(config, settings) if extend else None

    async def draw_and_keep() -> Draft:
        async with open_monitor(config, claim=False) as monitor:
            existing = (await monitor.database.fetch(with_edits, extended)).cases if extended else ()
            with progress_bar() as progress:
                embeddings, near = monitor.embeddings(settings, progress), settings.traffic.min_similarity
                draft = await draw(embeddings, size, near=near, extend=existing, now=datetime.now(UTC))
            if not out_file:
                await monitor.database.commit(replace_draft, settings.name, draft.cases)
            return draft

    draft = run_until_stopped(draw_and_keep())
    if out_file:
        extra: dict[str, list[object]] = {
            "suggested_answer": [each.suggestion for each in draft.cases],
            "times_asked": [each.times_asked for each in draft.cases],
        }
        write_cases(out_file, (each.case for each in draft.cases), extra)
    place = str(out_file or f"{config.server.link_root}/targets/{quote(settings.name)}/review")
    if as_json:
        figures = {"cases": len(draft.cases), "records": draft.records, "uncovered": draft.uncovered}
        print_json({"target": settings.name, **figures, "file" if out_file else "url": place})
        return
    fewer = ", as there are no more distinct ones" if len(draft.cases) < size else ""
    out.print(f"Drew {len(draft.cases):,} questions from {draft.records:,} records{fewer}.")
    out.print(f"{draft.uncovered:.1%} of those records are still not covered.")
    out.print(plain(f"Give them references {'in' if out_file else 'at'} {place}"), soft_wrap=True)


def _print_intake(file: Path, intake: Intake) -> None:
    counts = f"{intake.added:,} added, {intake.duplicates:,} already there, {intake.rejected:,} rejected"
    out.print(plain(f"{file}: {counts}", style="bold"), soft_wrap=True)
    for problem in intake.problems[:_PROBLEMS_SHOWN]:
        err.print(plain(f"{file}, {problem.place}: {problem.cause}.", style="yellow"), soft_wrap=True)
    if intake.rejected > _PROBLEMS_SHOWN:
        err.print(f"and {intake.rejected - _PROBLEMS_SHOWN:,} more", style="yellow")
    if intake.own_questions:
        out.print(f"Asked by the monitor itself, so left out: {intake.own_questions:,}")
    if intake.without_answer:
        out.print(f"Without an answer, so counted but never scored: {intake.without_answer:,}")


def _print_report(document: TrafficDocument) -> None:
    counts = "{target}: {records:,} records, {recent_records:,} of them in the last 7 days".format_map(document)
    out.print(plain(counts, style="bold"))
    for note in document["traces"]["notes"]:
        out.print(plain(note))
    if not document["checked_at"]:
        out.print(f"Not checked yet. {_CHECK_NOW}")
    elif not document["watched"]:
        out.print(NO_BASELINE)
    for problem in document["problems"]:
        out.print(plain(problem, style="yellow"))
    for alert in document["alerts"]:
        out.print(plain(f"{alert['kind']}: {alert['summary']}", style="red"))
    if share := document["uncovered"]:
        usual = "" if document["usual_uncovered"] is None else f", usually {document['usual_uncovered']:.1%}"
        out.print("Not covered by the eval set: {value:.1%} ({low:.1%} to {high:.1%})".format_map(share) + usual)
    topics = table("Share", "About", "For example", title="\nUncovered topics")
    for each in document["topics"]:
        topics.add_row(f"{each['share']:.1%}", plain(", ".join(each["words"])), plain(each["examples"][0], width=90))
    scores = table("User group", "Metric", "Mean (95% interval)", "Scored", title="\nScores of real answers")
    for each in document["scores"]:
        scores.add_row(plain(each["user_group"]), each["metric"], _band(each["mean"]), str(each["scored"]))
    columns = "Signal", "Metric", "AUROC (95% interval)", "With", "Without"
    signals = table(*columns, title="\nDo low scores predict it? 0.5 is chance")
    for each in document["predictions"]:
        sizes = str(each["with_signal"]), str(each["without_signal"])
        signals.add_row(each["signal"], each["metric"], _band(each["auroc"]), *sizes)
    watched = table("Metric", "Lately", "Expected", "Answers", title="\nWatched for a drop")
    for each in document["watched"]:
        watched.add_row(each["metric"], f"{each['value']:.2f}", f"{each['expected']:.2f}", f"{each['records']:,}")
    for shown in watched, topics, scores, signals:
        if shown.row_count:
            out.print(shown)


def _band(band: dict[str, float]) -> str:
    return "{value:.2f} ({low:.2f} to {high:.2f})".format_map(band)
