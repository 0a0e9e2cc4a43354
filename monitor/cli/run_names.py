"""What a RUN argument names: an id, `latest`, or a file from `gate --out`."""

from pathlib import Path
from typing import TYPE_CHECKING

from monitor.domain.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from monitor.config.settings import Config
    from monitor.domain.runs import Run
    from monitor.gate.saved import SavedRun
    from monitor.store.database import Database


def find_run(connection: "Connection", config: "Config", name: str, target: str | None) -> "Run":
    from monitor.store import runs

    if name == "latest":
        last = runs.latest(connection).get(config.select_one(target).name)
        name = str(last.id) if last else name
    if name.isdecimal() and len(name) < 20 and (run := runs.get(connection, int(name))):
        return run
    raise InputError(f"There is no run {name}. `rag-monitor status` gives each target's last run.")


def is_stored(name: str) -> bool:
    return name == "latest" or name.isdecimal()


def find_saved(name: str, target: str | None, config: "Config", database: "Database | None") -> "SavedRun":
    from monitor.gate.saved import read_results, stored

    if not is_stored(name):
        return read_results(Path(name), target)
    if database is None:
        raise InputError(f"Run {name} would be in the database, which --no-database leaves closed.")
    with database.read() as connection:
        return stored(connection, find_run(connection, config, name, target))
