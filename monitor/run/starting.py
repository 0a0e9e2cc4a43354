"""The start of a run: its turn, its target's lock, and whether it is still wanted."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.errors import InputError
from monitor.domain.grades import Tally
from monitor.domain.runs import Run, Trigger
from monitor.run.clock import time_for_run
from monitor.run.log_context import run_context
from monitor.run.monitor import Monitor
from monitor.store import runs
from monitor.store.database import StoreError


@asynccontextmanager
async def begun(
    monitor: Monitor, settings: TargetSettings, trigger: Trigger, as_of: datetime | None, spent: Tally
) -> AsyncIterator[Run | None]:
    """Wait for any run of the target that is under way anywhere. One that ends in an error is marked as interrupted."""
    database = monitor.database
    async with monitor.room, database.lock(f"target {settings.name}"):
        if not await database.fetch(monitor.announcer.owns, settings.name):
            raise InputError(f"{settings.name} has been claimed by another configuration. Remove it from this one.")
        if (run := await database.commit(_begin, settings, trigger, as_of)) is None:
            yield None
            return
        context = run_context.set({"target": run.target, "run_id": run.id})
        try:
            yield run
        except BaseException:
            # If this fails too, whoever takes the lock next marks the run.
            with suppress(StoreError), database.write() as connection:
                runs.give_up(connection, replace(run, usage=spent.usage))
            raise
        finally:
            run_context.reset(context)


def require_backdatable(connection: Connection, target: str, as_of: datetime) -> None:
    if as_of > datetime.now(UTC):
        raise InputError(f"--as-of {as_of.isoformat()} is in the future.")
    if runs.has_scheduled_runs(connection, target):
        raise InputError(
            f"--as-of is for rehearsals, and {target} has scheduled runs. "
            "Use another database, and see its pages with `serve --no-schedule`."
        )
    if (last := runs.last_started_at(connection, target)) and as_of <= last:
        raise InputError(f"--as-of must be after the last run of {target}, which began at {last.isoformat()}.")


def _begin(connection: Connection, settings: TargetSettings, trigger: Trigger, as_of: datetime | None) -> Run | None:
    now, name = datetime.now(UTC), settings.name
    runs.give_up_unfinished(connection, name)
    if as_of:
        require_backdatable(connection, name, as_of)
        return runs.begin(connection, name, trigger, as_of)
    due = settings.timetable.is_due(runs.last_started_at(connection, name), now)
    now = time_for_run(connection, name, now)
    if (requested := runs.begin_requested(connection, name, now)) or trigger is Trigger.API:
        return requested
    return None if trigger is Trigger.SCHEDULE and not due else runs.begin(connection, name, trigger, now)
