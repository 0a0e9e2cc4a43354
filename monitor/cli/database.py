"""`claim` and `restored`: telling the database what it cannot see for itself."""

from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from monitor.cli.terminal import out, plain, print_json, run_until_stopped
from monitor.config.load import load_config
from monitor.domain.errors import InputError
from monitor.run.claiming import Claimant
from monitor.run.monitor import open_monitor
from monitor.store import incidents
from monitor.store.targets import mark_restored


def claim(
    config_file: ConfigFile = DEFAULT_CONFIG,
    removed: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also take this target, which no file lists any more, and end its alerts."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Their history, incidents and queued messages come with them. The other can no longer run them."""
    config, gone = load_config(config_file), removed or []
    names = [target.name for target in config.select(None)]

    async def claim_and_tell() -> None:
        async with open_monitor(config, claim=False) as monitor:
            for name in gone:
                if config.watches(name) or not await monitor.database.fetch(incidents.still_open, name):
                    raise InputError(
                        f"--removed {name}: expected a target with an open alert that is not in this file."
                    )
            monitor.scope = await monitor.database.commit(Claimant.of(config, config.database_file).take_over, gone)
            await monitor.database.commit(monitor.announcer.withdraw_unwatched, config.watches, datetime.now(UTC))
            await monitor.deliver_now()

    run_until_stopped(claim_and_tell())
    if as_json:
        print_json({"claimed": [*names, *gone]})
    else:
        out.print(plain(f"These targets now belong to {config_file}: {', '.join([*names, *gone])}."))


def restored(config_file: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """PagerDuty may hold pages from after it. Each is resolved by the first run that finds its trouble gone."""
    config = load_config(config_file)
    names = sorted(target.name for target in config.select(None))
    with closing(config.open_database()) as database, database.write() as connection:
        Claimant.of(config, config.database_file).claim(connection)
        for name in names:
            mark_restored(connection, name, datetime.now(UTC))
    if as_json:
        print_json({"restored": names})
    else:
        out.print(
            "The next run of each target resolves the pages whose trouble has gone. `rag-monitor run` does it now."
        )
