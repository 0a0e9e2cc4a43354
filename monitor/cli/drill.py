"""`drill`: learn what a target's monitoring would catch, and rehearse the alert."""

import sys
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.terminal import out, plain, print_error, print_json, run_until_stopped, table
from monitor.config.load import load_config, load_target
from monitor.config.settings import Config
from monitor.detection.drill import Drill
from monitor.domain.errors import MeasurementError
from monitor.domain.text import counted
from monitor.review.editing import with_edits
from monitor.run.drill import replay, send_test_alert
from monitor.run.monitor import open_monitor


def drill(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The metric to break. By default correctness.")
    ] = None,
    send: Annotated[
        bool, typer.Option("--send", help="Also send an alert and its recovery, marked as a rehearsal.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """It replays a target's history with breaks added."""
    drills, sent = run_until_stopped(_drill_all(load_config(config_file), target, metric, send=send))
    if as_json:
        documents = [
            {"target": name, **({"note": found} if isinstance(found, str) else asdict(found)), "sent": sent.get(name)}
            for name, found in drills.items()
        ]
        print_json({"drills": documents})
    for name, found in drills.items():
        if isinstance(found, str):
            print_error(f"{name}: {found}")
        elif not as_json:
            _print(name, found)
        for channel, error in sent.get(name, {}).items():
            if error:
                print_error(f"{channel} did not accept the rehearsal: {error}")
            elif not as_json:
                out.print(plain(f"Sent a rehearsal of {name}'s alert and its recovery to {channel}."))
    undelivered = any(error for errors in sent.values() for error in errors.values())
    sys.exit(3 if (undelivered if send else any(isinstance(found, str) for found in drills.values())) else 0)


async def _drill_all(
    config: Config, name: str | None, metric: str | None, *, send: bool
) -> tuple[dict[str, Drill | str], dict[str, dict[str, str | None]]]:
    """Each target's drill or why there is none, and each channel's error or None."""
    drills: dict[str, Drill | str] = {}
    sent = {}
    async with open_monitor(config, claim=False) as monitor:
        for settings in config.select_probed(name):
            target, now = await monitor.database.fetch(with_edits, load_target(config, settings)), datetime.now(UTC)
            versions = (await monitor.judges.evaluator(config, target.name, target.metrics)).versions
            try:
                drills[target.name] = await replay(monitor.database, target, versions, metric, now)
            except MeasurementError as error:
                drills[target.name] = str(error)
            if send:
                sent[target.name] = await send_test_alert(
                    monitor.database, monitor.announcer, monitor.channels.channels, target, metric, now
                )
    return drills, sent


def _print(name: str, found: Drill) -> None:
    history = f"{counted(found.cases, 'case')} and {counted(found.runs, 'run')}"
    heading = f"{name}: sudden breaks of {found.metric}, replayed on {history}"
    out.print(plain(heading, style="bold"))
    chances = table("Drop", "Cases", "Caught on the first run", "Within 3 runs", "Within 7")
    for outcome in sorted(found.outcomes, key=lambda each: (each.scale, each.drop)):
        shares = (f"{share:.0%}" for share in (outcome.first_run, outcome.within_three, outcome.within_seven))
        size = "as now" if outcome.scale == 1 else f"{outcome.scale} times as many"
        chances.add_row(f"{outcome.drop * 100:.0f} points", size, *shares)
    out.print(chances)
    out.print(
        plain(f"Each row is {found.trials} trials. More cases means a larger eval set and sample_size.\n", style="dim")
    )
