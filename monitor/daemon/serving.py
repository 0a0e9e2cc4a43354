"""The daemon: the schedule, the server and a clean stop."""

import asyncio
import logging
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import uvicorn
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from monitor.config.schedule import Schedule
from monitor.config.settings import Config, ServerSettings
from monitor.config.targets import Target
from monitor.daemon.reloading import Reloader
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.runs import Run, Trigger
from monitor.reports.prometheus import Exporter
from monitor.run.monitor import Monitor, open_monitor
from monitor.run.steps import run_target
from monitor.store import outbox, runs
from monitor.web.app import create_app

log = logging.getLogger(__name__)

_DELIVER_SECONDS, _RELOAD_SECONDS, _KEEP_ALIVE_SECONDS, _FORGET_SECONDS = 2, 3, 60, 86_400
_STUCK_SECONDS = 60
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 30, 3600
_STOP_SECONDS = 10


@dataclass(frozen=True)
class _Cron(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger differs from cron on weekdays and clock changes."""

    schedule: Schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self.schedule.next_after(previous_fire_time or now)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise the signal again once it has stopped, and so turn a clean stop into a kill."""
        loop = asyncio.get_running_loop()
        for number in signal.SIGINT, signal.SIGTERM:
            loop.add_signal_handler(number, self.handle_exit, number, None)
        yield


class Daemon:
    def __init__(self, monitor: Monitor, config_file: Path | None, *, scheduling: bool) -> None:
        self.monitor = monitor
        self._exporter = Exporter(datetime.now(UTC))
        self._scheduling = scheduling
        self._reloader = Reloader(monitor, config_file)
        # By default a job that starts a second late is dropped.
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        self._schedules: dict[str, Schedule] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._again: set[object] = set()
        self._last_tick = time.monotonic()

    @property
    def targets(self) -> Mapping[str, Target]:
        return self._reloader.targets

    @property
    def is_ticking(self) -> bool:
        return time.monotonic() - self._last_tick < _STUCK_SECONDS

    def scrape(self) -> bytes:
        config = self.monitor.config
        with self.monitor.database.read() as connection:
            return self._exporter.scrape(connection, config.targets, config.alerts)

    async def request_run(self, name: str) -> Run:
        run = await self.monitor.database.commit(runs.request, name, datetime.now(UTC))
        await self._start_run(name)
        return run

    async def serve(self) -> None:
        self._reloader.read_targets()
        if not self.targets:
            raise InputError("\n".join(filter(None, self._reloader.problems.values())))
        settings = self.monitor.config.server
        server = _Server(
            uvicorn.Config(
                create_app(self), log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=5
            )
        )
        with _listener(settings) as listener:
            self._start("deliver at start", self.monitor.deliver_now)
            self._start("spare the first scrape its wait", partial(asyncio.to_thread, self.scrape))
            self._every(_RELOAD_SECONDS, self._reload)
            self._every(_KEEP_ALIVE_SECONDS, self.monitor.keep_alerts_alive)
            self._every(_FORGET_SECONDS, self.monitor.forget_old_traffic)
            self._every(_DELIVER_SECONDS, self._deliver)
            self._scheduler.start()
            log.info("Watching %d target(s). Serving at %s", len(self.targets), settings.link_root)
            try:
                await server.serve([listener])
            finally:
                await self._stop()

    async def _stop(self) -> None:
        """A run under way is given up, and made again by whoever starts next."""
        self._scheduler.pause()
        if stopping := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(stopping, timeout=_STOP_SECONDS)
        self._scheduler.shutdown(wait=False)
        log.info("Stopped.")

    def _every(self, seconds: int, chore: Callable[[], Awaitable[None]]) -> None:
        async def tick() -> None:
            self._last_tick = time.monotonic()
            self._start(chore, chore)

        self._scheduler.add_job(tick, "interval", seconds=seconds, next_run_time=datetime.now(UTC))

    def _start(self, key: object, work: Callable[[], Awaitable[object]]) -> None:
        """Do the work in the background; if it is under way already, once more after that."""

        async def until_done() -> None:
            try:
                while key in self._again:
                    self._again.discard(key)
                    await _logging_errors(work())
            finally:
                del self._tasks[key]

        self._again.add(key)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(until_done())

    async def _deliver(self) -> None:
        for name in await self.monitor.database.fetch(outbox.channels_waiting, datetime.now(UTC)):
            self._start(("channel", name), partial(self.monitor.drain, name))

    async def _reload(self) -> None:
        try:
            await self._reloader.refresh()
        finally:
            self._follow_schedules()

    def _follow_schedules(self) -> None:
        wanted = {name: target.settings.timetable for name, target in self.targets.items()}
        for name in self._schedules.keys() - wanted.keys():
            self._scheduler.remove_job(f"target {name}")
        for name, schedule in wanted.items():
            if self._schedules.get(name) != schedule:
                # It fires at once too, for a new target or a slot that was missed. The database says if it is due.
                self._scheduler.add_job(
                    self._start_run,
                    _Cron(schedule),
                    [name],
                    id=f"target {name}",
                    replace_existing=True,
                    next_run_time=datetime.now(UTC),
                )
        self._schedules = wanted

    async def _start_run(self, name: str) -> None:
        self._start(("target", name), partial(self._run_if_wanted, name))

    async def _run_if_wanted(self, name: str) -> None:
        """A run that could not be saved is still due, so it is tried until it is."""
        trigger, pause = Trigger.SCHEDULE if self._scheduling else Trigger.API, _FIRST_RETRY_SECONDS
        while (target := self.targets.get(name)) and not await _logging_errors(
            run_target(self.monitor, target, trigger)
        ):
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_RETRY_SECONDS)


async def serve(config: Config, config_file: Path | None = None, *, scheduling: bool = True) -> None:
    """Run until SIGTERM or SIGINT. Edits to `config_file` are taken up."""
    config.select(None)
    async with open_monitor(config) as monitor:
        await Daemon(monitor, config_file, scheduling=scheduling).serve()


async def _logging_errors(work: Awaitable[object]) -> bool:
    """One target's trouble must not stop the others. Returns whether the work ended well."""
    try:
        await work
    except (InputError, MeasurementError) as error:
        log.error("%s", error)
    except Exception:
        log.exception("Unexpected error")
    else:
        return True
    return False


def _listener(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(f"server: cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
