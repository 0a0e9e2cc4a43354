"""Configuration to live objects, and the real clock."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from monitor.channels.opening import Channels, open_channels
from monitor.config.settings import Config
from monitor.config.targets import Target, TargetSettings
from monitor.domain.errors import InputError
from monitor.domain.runs import Run, RunStatus, Trigger
from monitor.endpoints.client import HttpEndpoint
from monitor.grading.evaluator import Progress, no_progress
from monitor.grading.judges import Judges
from monitor.incidents.announce import Announcer
from monitor.incidents.deliver import deliver_now, drain
from monitor.incidents.lifecycle import Step
from monitor.review.sample import draw_if_due
from monitor.run.log_context import run_context
from monitor.run.retention import prune
from monitor.run.steps import check
from monitor.store import outbox, runs, traffic
from monitor.store.database import Database, StoreError
from monitor.traffic import daily
from monitor.traffic.embeddings import Embeddings
from monitor.traffic.retention import forget_old
from monitor.traffic.scores import without_reference
from monitor.traffic.scoring import spare_budget

log = logging.getLogger(__name__)


class Monitor:
    """One process's configuration, database and judges. The daemon replaces `config` when its file is edited."""

    def __init__(self, config: Config, database: Database, judges: Judges) -> None:
        self.config, self.database, self.judges = config, database, judges
        self._room = asyncio.Semaphore(config.parallel_runs)
        self._traffic_turn = asyncio.Lock()
        self._channels = open_channels(config.alerts)

    @property
    def announcer(self) -> Announcer:
        return Announcer(self.config.alerts, self.config.server.link_root)

    @property
    def channels(self) -> Channels:
        if self._channels.settings != self.config.alerts:
            self._channels = open_channels(self.config.alerts)
        return self._channels

    async def run(
        self,
        target: Target,
        trigger: Trigger,
        *,
        as_of: datetime | None = None,
        progress: Progress = no_progress,
    ) -> Run | None:
        """Check a target, after any run of it that is under way anywhere. Messages are queued, not sent.

        A scheduled or API run gives None if it is no longer wanted, as when another replica has just made it.
        """
        # First, so that it happens whatever becomes of the run.
        await self.forget_old_traffic(as_of)
        async with self._room, self.database.lock(f"target {target.name}"):
            if (run := await self.database.commit(_begin, target.settings, trigger, as_of)) is None:
                return None
            context = run_context.set({"target": target.name, "run_id": run.id})
            try:
                run = await self._check(run, target, progress)
            finally:
                run_context.reset(context)
        return await self._after_traffic(run, target, progress)

    async def forget_old_traffic(self, as_of: datetime | None = None) -> None:
        if await self.database.fetch(traffic.retentions):
            now = datetime.now(UTC)
            await self.database.commit(forget_old, self.config.targets, self.announcer, min(as_of or now, now))

    def embeddings(self, settings: TargetSettings, progress: Progress = no_progress) -> Embeddings:
        model = settings.traffic.embedding_model
        return Embeddings(self.database, settings.name, model, self.judges.worker.embed, progress)

    async def check_traffic(
        self, target: Target, now: datetime, *, only_if_due: bool, progress: Progress = no_progress
    ) -> list[Step]:
        """Measure coverage and score a sample. Targets take turns, so that each sees what the last has spent."""
        async with self._traffic_turn, self.database.lock(f"traffic {target.name}"):
            if only_if_due and not await self.database.fetch(daily.is_due, target.name, now):
                return []
            config, budget = self.config, None
            if (judge := config.judge) and any(limit is not None for _, limit in judge.daily_budget):
                budget = await self.database.fetch(spare_budget, judge, config.targets, datetime.now(UTC))
            metrics = without_reference(target.metrics)
            evaluator = await self.judges.evaluator(config, target.name, metrics, progress, budget) if metrics else None
            return await daily.check(target, self.embeddings(target.settings, progress), evaluator, self.announcer, now)

    async def deliver_now(self) -> None:
        await deliver_now(self.database, self.channels.channels)

    async def drain(self, channel: str) -> None:
        await drain(self.database, channel, self.channels.channels.get(channel))

    async def keep_alerts_alive(self) -> None:
        if self.config.alerts.alertmanager:
            messages = await self.database.fetch(outbox.latest_of_open_incidents)
            await self.channels.keep_alive([each for each in messages if self.config.watches(each.target)])

    async def _after_traffic(self, run: Run, target: Target, progress: Progress) -> Run:
        """The run is saved by now, and nothing that goes wrong with the traffic may fail it or hold up its alerts."""
        try:
            if await self.database.fetch(daily.is_due, target.name, run.started_at):
                await self.deliver_now()
                steps = await self.check_traffic(target, run.started_at, only_if_due=True, progress=progress)
                return daily.with_alerts(run, steps)
        except Exception:
            log.exception("The traffic of %s could not be checked.", target.name)
        return run

    async def _check(self, run: Run, target: Target, progress: Progress) -> Run:
        log.info("Started.")
        evaluator = await self.judges.evaluator(self.config, target.name, target.metrics, progress)
        try:
            async with HttpEndpoint(target.settings.endpoint) as endpoint:
                run = await check(run, target, endpoint, evaluator, self.database, self.announcer)
        except BaseException:
            # If this fails too, whoever takes the lock next marks the run.
            with suppress(StoreError), self.database.write() as connection:
                runs.give_up(connection, replace(run, usage=evaluator.usage))
            raise
        if run.status is RunStatus.MEASURED and (size := target.settings.review_size):
            run = await self.database.commit(draw_if_due, run, self.announcer, size)
        log.info("Finished: %s, %d of %d cases graded. %s", run.status, run.graded, run.cases, run.note or "")
        for notice in run.notices:
            log.info("%s", notice)
        for alert in run.alerts:
            log.info("Alert %s %s: %s", alert.kind, alert.shown_state, alert.summary)
        await self.database.commit(prune, target.settings, self.config.retention_days, run.started_at)
        if run.status is RunStatus.MEASURED:
            await self.channels.heartbeat()
        return run


@asynccontextmanager
async def open_monitor(config: Config) -> AsyncIterator[Monitor]:
    with closing(config.open_database()) as database:
        async with Judges(database) as judges:
            yield Monitor(config, database, judges)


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
    if (requested := runs.begin_requested(connection, name, now)) or trigger is Trigger.API:
        return requested
    if trigger is Trigger.SCHEDULE and not settings.timetable.is_due(runs.last_started_at(connection, name), now):
        return None
    return runs.begin(connection, name, trigger, now)
