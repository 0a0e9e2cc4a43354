"""Configuration to live objects, and the real clock."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from sqlalchemy import Connection

from monitor.channels.opening import Channels, open_channels
from monitor.config.settings import Config
from monitor.config.targets import Target, TargetSettings
from monitor.domain.metrics import metric_named
from monitor.domain.ownership import Scope
from monitor.grading.evaluator import Progress, no_progress
from monitor.grading.judges import Judges
from monitor.incidents.announce import Announcer, held_back
from monitor.incidents.deliver import deliver_now, drain
from monitor.incidents.lifecycle import Step
from monitor.review.editing import with_edits
from monitor.run.claiming import Claimant
from monitor.store import outbox, runs, targets, traffic
from monitor.store.database import Database
from monitor.traffic import daily, punctuality
from monitor.traffic.embeddings import Embeddings
from monitor.traffic.retention import forget_old
from monitor.traffic.scoring import spare_budget

log = logging.getLogger(__name__)

_RUNS_FOR_A_GAP, _LONGEST_GAP = 20, timedelta(days=200)


class Monitor:
    """One process's configuration, database and judges. The daemon replaces `config` when its file is edited."""

    def __init__(self, config: Config, database: Database, judges: Judges, scope: Scope | None = None) -> None:
        self.config, self.database, self.judges = config, database, judges
        self.scope = scope or Scope(None, frozenset())
        self._database_file = config.database_file  # an edit does not change the one in use
        self.room = asyncio.Semaphore(config.parallel_runs)
        self._unrecorded: set[int] = set()
        self._traffic_turn = asyncio.Lock()
        self._channels = open_channels(config.alerts)

    @property
    def announcer(self) -> Announcer:
        return Announcer(self.config.alerts, self.config.server.link_root, self.scope)

    @property
    def channels(self) -> Channels:
        if self._channels.settings != self.config.alerts:
            self._channels = open_channels(self.config.alerts, self._channels)
        return self._channels

    def claim(self, edited: Config) -> None:
        """Before an edit is taken up. Raises InputError if it names another configuration's target."""
        with self.database.write() as connection:
            self.scope = Claimant.of(edited, self._database_file).claim(connection, self.scope)

    async def visit(self, target: str) -> None:
        """Before responding to an alert without a claim. Raises InputError if the name means another system here."""
        self.scope = await self.database.fetch(Claimant.of(self.config, self._database_file).visit, target)

    async def forget_old_traffic(self, as_of: datetime | None = None) -> None:
        if await self.database.fetch(traffic.retentions):
            await self.database.commit(forget_old, self.config.targets, self.announcer, datetime.now(UTC), as_of)

    def embeddings(self, settings: TargetSettings, progress: Progress = no_progress) -> Embeddings:
        model = settings.traffic.embedding_model
        return Embeddings(self.database, settings.name, model, self.judges.worker.embed, progress)

    async def check_traffic(
        self, target: Target, now: datetime, *, only_if_due: bool, progress: Progress = no_progress
    ) -> list[Step]:
        """Measure coverage and score a sample. Targets take turns, so that each sees what the last has spent."""
        async with self._traffic_turn, self.database.lock(f"traffic {target.name}"):
            if only_if_due and not await self.database.fetch(punctuality.is_due, target.name, now):
                return []
            config, budget, target = self.config, None, await self.database.fetch(with_edits, target)
            if (judge := config.judge) and any(limit is not None for _, limit in judge.daily_budget):
                budget = await self.database.fetch(spare_budget, judge, config.targets, datetime.now(UTC))
            # A team's function is written for its cases, and would fail on a question that has no reference.
            functions = [
                name for name, check in config.checks_among(target.metrics, target.name).items() if check.python
            ]
            metrics = [
                name for name in target.metrics if metric_named(name).applies_to_traffic and name not in functions
            ]
            evaluator = await self.judges.evaluator(config, target.name, metrics, progress, budget) if metrics else None
            # A judge that has drifted counts as another, or its scores would look like a drop.
            judge_state = await self.database.fetch(targets.judge_state, target.name)
            evaluator = evaluator and replace(evaluator, drift_revision=judge_state.revision)
            return await daily.check(target, self.embeddings(target.settings, progress), evaluator, self.announcer, now)

    async def check_traffic_if_due(self, target: Target, now: datetime, progress: Progress) -> list[Step]:
        """After a run, which nothing that goes wrong with the traffic may fail, nor hold up its alerts."""
        try:
            if await self.database.fetch(punctuality.is_due, target.name, now):
                await self.send_queued()
                return await self.check_traffic(target, now, only_if_due=True, progress=progress)
            return await self.check_signals_if_due(target.settings, now)
        except Exception:
            log.exception("The traffic of %s could not be checked.", target.name)
        return []

    async def check_signals_if_due(self, settings: TargetSettings, now: datetime) -> list[Step]:
        if not await self.database.fetch(punctuality.is_watch_due, settings.name, now):
            return []
        async with self._traffic_turn, self.database.lock(f"traffic {settings.name}"):
            if not await self.database.fetch(punctuality.is_watch_due, settings.name, now):
                return []  # another replica has just done it
            return await daily.check_signals(settings, self.embeddings(settings), self.announcer, now)

    async def ended_silences(self) -> list[str]:
        return await self.database.fetch(targets.ended_silences, self.scope, datetime.now(UTC))

    async def silence_held_news(self, target: str) -> bool:
        return bool(await self.database.fetch(held_back, target, datetime.now(UTC)))

    async def end_silence(self, target: str, check_first: Callable[[str], Awaitable[None]] | None = None) -> None:
        """Announce what it held, unless another process is seeing to that. Only a daemon can `check_first`."""
        async with self.database.lock(f"silence {target}", wait=False) as ours:
            if not (ours and target in await self.ended_silences()):
                return
            under_way = await self.database.fetch(runs.running, [target])  # it may yet find what the silence was for
            if check_first and (under_way or await self.silence_held_news(target)):
                await check_first(target)
            await self.database.commit(self.announcer.end_silence, target, datetime.now(UTC))

    async def deliver_now(self) -> None:
        """All that a command should send before it exits."""
        for target in await self.ended_silences():
            await self.end_silence(target)
        await self.send_queued()

    async def send_queued(self) -> None:
        await deliver_now(self.database, self.scope, self.channels.channels, self._unrecorded)

    async def drain(self, channel: str) -> None:
        await drain(self.database, self.scope, channel, self.channels.channels.get(channel), self._unrecorded)

    async def keep_alerts_alive(self) -> None:
        if self.config.alerts.alertmanager:
            messages = await self.database.fetch(outbox.latest_of_open_incidents, self.scope)
            alerting = {each.target for each in messages}
            gaps = await self.database.fetch(_run_gaps, [each for each in self.config.targets if each.name in alerting])
            await self.channels.keep_alive([each for each in messages if self.config.watches(each.target)], gaps)


def _run_gaps(connection: Connection, watched: Iterable[TargetSettings]) -> dict[str, timedelta]:
    """By the latest runs as well as the schedule, since something else may be calling `run`."""
    gaps, now = {}, datetime.now(UTC)
    for target in watched:
        past = [run.started_at for run in runs.recent(connection, target.name, limit=_RUNS_FOR_A_GAP)]
        slot = target.timetable.next_after(now)
        times = [*past, now, slot, target.timetable.next_after(slot)]
        gaps[target.name] = min(max(later - earlier for earlier, later in pairwise(times)), _LONGEST_GAP)
    return gaps


@asynccontextmanager
async def open_monitor(config: Config, *, claim: bool = True) -> AsyncIterator[Monitor]:
    """Without a claim to its targets it sends nothing, so any copy of a configuration will do."""
    with closing(config.open_database()) as database:
        scope = await database.commit(Claimant.of(config, config.database_file).claim) if claim else None
        async with Judges(database) as judges:
            yield Monitor(config, database, judges, scope)
