"""`monitor.history` and `monitor.load_run`, and finding a run by its name."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, date, datetime, time
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sqlalchemy import Connection

from monitor.api.arguments import DEFAULT_CONFIG, ConfigSource, FilePath, naming_arguments, read_config
from monitor.api.runs import RunResult
from monitor.api.tables import RowList
from monitor.config.settings import Config
from monitor.domain.errors import InputError
from monitor.domain.runs import Run, Trigger
from monitor.domain.text import Document
from monitor.reports.documents import ask_document, incident_document, metric_document, with_score_columns
from monitor.store import asks, incidents, runs
from monitor.store.database import Database

if TYPE_CHECKING:
    from monitor.gating.saved import SavedRun

RunName = int | FilePath  # a run's id, "latest", or a file from `gate --out`
Subject = Literal["answers", "metrics", "incidents"]


def history(
    what: Subject = "metrics",
    *,
    config: ConfigSource = DEFAULT_CONFIG,
    target: str | None = None,
    since: date | None = None,
) -> RowList:
    """What is stored, oldest first: a row for each metric of each run, for each ask, or for each incident.

    A time without a zone is UTC.
    """
    if what not in ("answers", "metrics", "incidents") or not isinstance(since, date | None):
        raise InputError('`what` is "metrics", "answers" or "incidents", and `since` is a date or a datetime.')
    start = since if since is None or isinstance(since, datetime) else datetime.combine(since, time())
    start = start and start.replace(tzinfo=start.tzinfo or UTC)
    with naming_arguments(), stored_rows(read_config(config), what, target, start) as (rows, metrics):
        return RowList(with_score_columns(row, metrics) for row in rows)


def load_run(run: RunName = "latest", *, config: ConfigSource = DEFAULT_CONFIG, target: str | None = None) -> RunResult:
    """A stored run by its id, the target's latest, or one in a file from `gate --out`."""
    with naming_arguments(), opened_for([run], config) as (loaded, database):
        found = find_saved(run, target, loaded, database)
    return RunResult(found.run, found.asks)


@contextmanager
def stored_rows(
    config: Config, what: Subject, target: str | None, since: datetime | None
) -> Iterator[tuple[Iterator[Document], list[str]]]:
    """The rows, which are read as they are used, and the metrics that their runs have."""
    with closing(config.open_database()) as database, database.read() as connection:
        # A target that was removed from the configuration still has its history.
        stored = list(runs.totals(connection))
        names = stored if target is None else [target if target in stored else config.select_one(target).name]
        found = [run for name in names for run in runs.recent(connection, name, since=since, triggers=list(Trigger))]
        rows: Iterator[Document]
        if what == "incidents":
            oldest_first = reversed(incidents.recent(connection, target))
            rows = (dict(incident_document(each)) for each in oldest_first if not since or each.opened_at >= since)
        else:
            rows = (_answers if what == "answers" else _metrics)(connection, found)
        yield rows, list(dict.fromkeys(name for run in found for name in run.overall))


@contextmanager
def opened_for(names: Sequence[object], config: ConfigSource) -> Iterator[tuple[Config, Database | None]]:
    """Runs that are not in the database need neither it nor a configuration."""
    stored = any(map(is_stored, names))
    loaded = read_config(config) if stored else Config()
    with closing(loaded.open_database()) if stored else nullcontext() as database:
        yield loaded, database


def is_stored(name: object) -> bool:
    return isinstance(name, int) or (isinstance(name, str) and (name == "latest" or name.isdecimal()))


def find_saved(name: RunName, target: str | None, config: Config, database: Database | None) -> "SavedRun":
    from monitor.gating import saved  # here, so that `status`, `show` and `export` do not load SciPy

    if isinstance(name, str | PathLike) and not is_stored(name):
        return saved.read_results(Path(name), target)
    if database is None:
        raise InputError(f"Run {name} would be in the database, which --no-database leaves closed.")
    with database.read() as connection:
        return saved.stored(connection, find_run(connection, config, str(name), target))


def find_run(connection: Connection, config: Config, name: str, target: str | None) -> Run:
    if name == "latest":
        last = runs.latest(connection).get(config.select_one(target).name)
        name = str(last.id) if last else name
    if name.isdecimal() and len(name) < 20 and (run := runs.get(connection, int(name))):
        return run
    raise InputError(f"There is no run {name}. `rag-monitor status` gives each target's last run.")


def _about(run: Run) -> Document:
    return {"run_id": run.id, "target": run.target, "trigger": run.trigger, "at": run.started_at.isoformat()}


def _answers(connection: Connection, found: Sequence[Run]) -> Iterator[Document]:
    for run in found:
        about = _about(run)
        for stored in asks.as_stored(connection, run.id or 0):
            yield about | ask_document(stored.ask) | ({} if stored.has_text else {"answer": None})


def _metrics(connection: Connection, found: Sequence[Run]) -> Iterator[Document]:
    for run in found:
        for summary in (runs.get(connection, run.id or 0) or run).summaries:
            place = {"status": run.status, "metric": summary.metric, "slice": summary.slice and str(summary.slice)}
            yield _about(run) | place | metric_document(summary)
