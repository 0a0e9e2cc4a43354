"""`run` and `serve`: the monitor at work, once or on its schedule."""

import asyncio
import sys
from datetime import datetime
from typing import Annotated

import typer

from monitor.cli import logs
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import parse_time
from monitor.cli.terminal import out, plain, print_error, print_json, progress_bar, run_until_stopped
from monitor.cli.views import print_run
from monitor.config.load import load_config, load_watched
from monitor.config.settings import Config
from monitor.config.targets import Target
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.runs import Run, Trigger
from monitor.grading.evaluator import together
from monitor.reports.documents import run_document
from monitor.run.monitor import open_monitor
from monitor.run.starting import require_backdatable
from monitor.run.steps import run_target


def run(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="For rehearsals: record the run at this ISO 8601 time.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    moment, config = parse_time(as_of, "--as-of"), load_config(config_file)
    targets, unreadable = [], []
    for settings in config.select(target):
        try:
            targets.append(load_watched(config, settings))
        except InputError as error:
            # One broken eval set must not leave the other targets unwatched.
            unreadable.append(str(error))
    if not targets:
        raise InputError("\n".join(unreadable))
    runs = run_until_stopped(_run_all(config, targets, moment))
    if as_json:
        print_json({"runs": [run_document(each) for each in runs]})
    else:
        for each in runs:
            print_run(each)
        for name in (each.name for each in targets if each.settings.is_traffic_only):
            out.print(plain(f"{name} has only traffic to check. `rag-monitor traffic report` gives the figures."))
    unmeasured = [f"{each.target} was not measured. {each.note}" for each in runs if each.status != "measured"]
    for problem in (*unreadable, *unmeasured):
        print_error(problem)
    probed = sum(not each.settings.is_traffic_only for each in targets)
    sys.exit(2 if unreadable else 3 if unmeasured or len(runs) < probed else 0)


def serve(
    config_file: ConfigFile = DEFAULT_CONFIG,
    schedule: Annotated[
        bool, typer.Option(help="With --no-schedule, only serve and deliver: something else calls `run`.")
    ] = True,
) -> None:
    from monitor.daemon import serving  # here, so that `run` does not load the web server

    logs.configure(daemon=True)
    config = load_config(config_file)
    asyncio.run(serving.serve(config, config_file, scheduling=schedule))


async def _run_all(config: Config, targets: list[Target], as_of: datetime | None) -> list[Run]:
    async def run_one(target: Target) -> Run | None:
        try:
            return await run_target(
                monitor,
                target,
                Trigger.BACKDATED if as_of else Trigger.MANUAL,
                as_of=as_of,
                progress=lambda label, total: start_bar(f"{target.name}: {label}", total),
            )
        except MeasurementError as error:
            print_error(f"{target.name}: {error}")
            return None

    async with open_monitor(config) as monitor:
        if as_of:
            for target in targets:
                await monitor.database.fetch(require_backdatable, target.name, as_of)
        with progress_bar() as start_bar:
            runs = await together(map(run_one, targets))
        await monitor.deliver_now()
        await monitor.keep_alerts_alive()
    return [each for each in runs if each]
