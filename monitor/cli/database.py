"""`database copy`; and `claim` and `restored`, which tell the database what it cannot see for itself."""

import asyncio
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from monitor.cli.terminal import out, plain, print_json, progress_bar, run_until_stopped
from monitor.config.load import load_config
from monitor.domain.errors import InputError
from monitor.run.claiming import Claimant
from monitor.run.monitor import open_monitor
from monitor.store import incidents
from monitor.store.copying import copy_database
from monitor.store.database import Database
from monitor.store.tables import metadata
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


def copy(
    url: Annotated[str, typer.Argument(metavar="URL", help="postgresql://USER:PASSWORD@HOST/NAME, or sqlite:///FILE.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Stop the daemon first: what it stores after the copy stays behind. Then point `database` at the new one."""
    config = load_config(config_file, ignore=("alerts", "server"), if_available=("judge",))
    if (file := config.database_file) and not file.exists():
        raise InputError(f"There is no database at {file} to copy.")

    async def copy_between_runs(source: Database, destination: Database) -> dict[str, int]:
        async with AsyncExitStack() as locks:
            for target in config.targets:
                if not await locks.enter_async_context(source.lock(f"target {target.name}", wait=False)):
                    raise InputError(
                        f"A run of {target.name} is under way, and would stay behind. Stop the daemon first."
                    )
            with progress_bar() as progress:
                return copy_database(source, destination, progress("Copying tables", len(metadata.tables)))

    with (
        closing(config.open_database()) as source,
        closing(Database(url, config_file.absolute().parent)) as destination,
    ):
        rows = asyncio.run(copy_between_runs(source, destination))
    if as_json:
        print_json({"from": source.name, "to": destination.name, "rows": rows})
    else:
        out.print(
            plain(f"Copied {sum(rows.values()):,} rows, with {rows['runs']:,} runs, to {destination.name}."),
            soft_wrap=True,
        )
        out.print(plain(f"Now set `database` in {config_file} to it, and start the daemon."), soft_wrap=True)
