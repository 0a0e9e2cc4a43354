"""`accept` and `silence`: what the person on call can do about an alert."""

import asyncio
import re
import shlex
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.terminal import err, out, plain, print_json, run_until_stopped
from monitor.cli.views import moment
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.domain.alert_kinds import ACCEPTABLE, Kind
from monitor.domain.alerts import LONGEST_SILENCE, Incident
from monitor.domain.errors import InputError
from monitor.reports.documents import incident_document
from monitor.run.claiming import Claimant
from monitor.store import incidents
from monitor.store.targets import Silence, set_silence

if TYPE_CHECKING:
    from monitor.run.monitor import Monitor

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever looks later.")]

_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}
_DAEMON_NOTICES_SECONDS = 5


def accept(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind", metavar="KIND", help=f"One of {', '.join(ACCEPTABLE)}. By default the first of them that is open."
        ),
    ] = None,
    incident: Annotated[
        str | None, typer.Option("--incident", metavar="ID", help="The incident, as its alert or `status` names it.")
    ] = None,
    reason: Reason = "",
    by: Annotated[str, typer.Option(metavar="NAME", help="Who you are, for whoever looks later.")] = "",
    as_json: AsJson = False,
) -> None:
    """Its incident closes, and later runs are compared with the new level. The incident's page can undo this."""
    from monitor.run.monitor import open_monitor  # here, so that `silence` does not load the judges

    if kind not in (None, *ACCEPTABLE):
        raise InputError(f"--kind {kind}: only {', '.join(ACCEPTABLE)} can be accepted. The rest end when fixed.")
    config = load_config(config_file, if_available=("alerts",))
    names = {each.name for each in config.select(target)}

    async def accept_and_tell() -> Incident:
        async with open_monitor(config, claim=False) as monitor:
            still_open = [each for each in await monitor.database.fetch(incidents.still_open) if each.target in names]
            chosen = _choose(still_open, [Kind(kind)] if kind else list(ACCEPTABLE), incident)
            await monitor.visit(chosen.target)
            accepted = await monitor.database.commit(
                monitor.announcer.accept, chosen.id, now=datetime.now(UTC), reason=reason, by=by
            )
            await _tell(monitor)
            return accepted

    accepted = run_until_stopped(accept_and_tell())
    if as_json:
        print_json({"accepted": [incident_document(accepted)]})
    else:
        out.print(plain(f"Accepted the {accepted.finding.kind} of {accepted.target} as the new normal."))


def silence(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    duration: Annotated[str | None, typer.Option("--for", metavar="TIME", help="How long: 90m, 2h or 3d.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End the silence now.")] = False,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Runs go on, and what is still wrong afterwards is announced."""
    if end == (duration is not None):
        raise InputError("Give either --for, such as --for 2h, or --end.")
    until = None if duration is None else datetime.now(UTC) + _length(duration)
    config = load_config(config_file, if_available=("alerts",))
    name = config.select_one(target).name
    with closing(config.open_database()) as database, database.write() as connection:
        Claimant.of(config, config.database_file).visit(connection, name)
        set_silence(connection, name, Silence(until, reason) if until else None)
    if end:
        run_until_stopped(_announce(config, name))
    if as_json:
        print_json({"target": name, "silenced_until": until and until.isoformat()})
    else:
        out.print(plain(f"{name} is silenced until {moment(until)}." if until else f"{name} is no longer silenced."))


async def _announce(config: Config, target: str) -> None:
    from monitor.run.monitor import open_monitor

    async with open_monitor(config, claim=False) as monitor:
        await monitor.visit(target)
        if await monitor.silence_held_news(target):
            await asyncio.sleep(_DAEMON_NOTICES_SECONDS)  # a daemon goes first, as it can run the target again
        await _tell(monitor)


async def _tell(monitor: "Monitor") -> None:
    if monitor.scope.only and monitor.channels.channels:
        await monitor.deliver_now()
    else:
        err.print("The channels in use cannot be reached from here, so the daemon or the next `run` will tell people.")


def _choose(still_open: list[Incident], kinds: list[Kind], incident_id: str | None) -> Incident:
    if incident_id is not None and not (still_open := [each for each in still_open if each.id == incident_id]):
        raise InputError(f"--incident {incident_id}: it is not open. `rag-monitor status` lists those that are.")
    candidates = [incident for kind in kinds for incident in still_open if incident.finding.kind is kind]
    if not candidates:
        others = ", ".join(dict.fromkeys(incident.finding.kind for incident in still_open))
        advice = f" Open now: {others}. A floor is changed in the configuration; an outage ends when fixed."
        raise InputError(f"There is no open incident to accept.{advice if others else ''}")
    if len(targets := sorted({incident.target for incident in candidates})) > 1:
        raise InputError(f"Choose a target with --target. These have a drop to accept: {', '.join(targets)}.")
    if len(alike := [each for each in candidates if each.finding.kind is candidates[0].finding.kind]) > 1:
        command = f"rag-monitor accept --target {shlex.quote(targets[0])} --incident"
        choices = "".join(f"\n  {command} {each.id}\n    {each.finding.summary}" for each in alike)
        raise InputError(f"{len(alike)} incidents of the kind {alike[0].finding.kind} are open. Choose one:{choices}")
    return candidates[0]


def _length(text: str) -> timedelta:
    written = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([mhd])", text.strip().lower())
    if written and timedelta() < (length := float(written[1]) * _UNITS[written[2]]) <= LONGEST_SILENCE:
        return length
    raise InputError(f"--for {text}: expected a time such as 90m, 2h or 3d, of at most {LONGEST_SILENCE.days}d.")
