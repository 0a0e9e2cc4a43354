"""The daemon: the schedule, the server and a clean stop."""

import asyncio
import logging
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import uvicorn

from monitor.config.schedule import Schedule, is_in_the_future
from monitor.config.settings import Config, ServerSettings
from monitor.config.targets import Target
from monitor.daemon.reloading import Reloader
from monitor.daemon.reporting import Reporter
from monitor.daemon.watchdog import Watchdog
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.runs import Run, Trigger
from monitor.domain.text import moment
from monitor.reports.prometheus import Exporter
from monitor.run.canary import check_canary
from monitor.run.monitor import Monitor, open_monitor
from monitor.run.steps import run_target
from monitor.store import outbox, redating, runs, traffic
from monitor.traffic.receiver import Receiver
from monitor.web.app import create_app

log = logging.getLogger(__name__)

_DELIVER_SECONDS, _RELOAD_SECONDS, _KEEP_ALIVE_SECONDS, _FORGET_SECONDS = 2, 3, 60, 86_400
_TICK_SECONDS, _WATCH_SECONDS, _RELEASE_SECONDS, _STUCK_SECONDS = 1, 2, 60, 60
_BEYOND_ANY_RETRY, _FAR_BEHIND = timedelta(minutes=35), timedelta(days=1)
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 30, 3600
_STOP_SECONDS, _REPORT_SECONDS, _SIGNALS_SECONDS = 10, 10, 60
_RECHECK_SECONDS = 300
_AFTER_A_SILENCE = "The end of a silence started this run, to check what was found during it."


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
        self.receiver = Receiver(monitor.database, lambda: monitor.config.targets, lambda: self.targets)
        self._watchdog, self._reporter = Watchdog(monitor), Reporter(monitor)
        self._slots: dict[tuple[str, str, Schedule], datetime] = {}
        self._waiting_to_retry: set[asyncio.Event] = set()
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._again: set[object] = set()
        self._clock, self._last_tick = datetime.now(UTC), time.monotonic()

    @property
    def targets(self) -> Mapping[str, Target]:
        return self._reloader.targets

    @property
    def is_ticking(self) -> bool:
        return time.monotonic() - self._last_tick < _STUCK_SECONDS

    @property
    def database_trouble(self) -> str | None:
        return self._watchdog.database_trouble

    def scrape(self, *, user_groups: bool = False) -> bytes:
        config = self.monitor.config
        with self.monitor.database.read() as connection:
            return self._exporter.scrape(connection, config.targets, config.alerts, user_groups=user_groups)

    async def request_run(self, name: str) -> Run:
        run = await self.monitor.database.commit(runs.request, name, datetime.now(UTC))
        self._start_run(name)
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
            self._start("deliver at start", self.monitor.send_queued)
            self._start("spare the first scrape its wait", partial(asyncio.to_thread, self.scrape))
            self._every(_RELOAD_SECONDS, self._reloader.refresh)
            self._every(_KEEP_ALIVE_SECONDS, self.monitor.keep_alerts_alive)
            self._every(_FORGET_SECONDS, self.monitor.forget_old_traffic)
            self._every(_DELIVER_SECONDS, self._end_silences)
            self._every(_DELIVER_SECONDS, self._deliver)
            self._every(_RELEASE_SECONDS, self._release_messages_dated_ahead)
            self._every(_WATCH_SECONDS, self._watch_database)
            self._every(_WATCH_SECONDS, lambda: self._watchdog.tell(self.targets))
            self._every(_TICK_SECONDS, self.receiver.finish)
            self._every(_TICK_SECONDS, self._tick)
            self._every(_REPORT_SECONDS, self._send_report)
            if self._scheduling:
                self._every(_SIGNALS_SECONDS, self._check_signals)
            log.info("Watching %d target(s). Serving at %s", len(self.targets), settings.link_root)
            if notice := settings.dead_links_notice:
                log.warning("%s", notice)
            try:
                await server.serve([listener])
            finally:
                await self._stop()

    async def _stop(self) -> None:
        """A run under way is given up, and made again by whoever starts next."""
        if stopping := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(stopping, timeout=_STOP_SECONDS)
        log.info("Stopped.")

    def _every(self, seconds: int, chore: Callable[[], Awaitable[None]]) -> None:
        """By the monotonic clock. A scheduler that waits for a time of day stalls when the clock is set back."""

        async def repeat() -> None:
            while True:
                await _failure_of(chore())
                await asyncio.sleep(seconds)

        self._start(chore, repeat)

    def _start(self, key: object, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Do the work in the background; if it is under way already, once more after that."""

        async def until_done() -> None:
            try:
                while key in self._again:
                    self._again.discard(key)
                    await _failure_of(work())
            finally:
                del self._tasks[key]

        self._again.add(key)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(until_done())
        return self._tasks[key]

    async def _deliver(self) -> None:
        for name in await self.monitor.database.fetch(outbox.channels_waiting, self.monitor.scope, datetime.now(UTC)):
            self._start(("channel", name), partial(self.monitor.drain, name))

    async def _end_silences(self) -> None:
        check_first = self._run_after_silence if self._scheduling else None
        for name in await self.monitor.ended_silences():
            self._start(("silence", name), partial(self.monitor.end_silence, name, check_first))

    async def _run_after_silence(self, name: str) -> None:
        """What maintenance caused is often over with it. If this run fails or drags on, people are told anyway."""
        if (target := self.targets.get(name)) and not target.settings.is_traffic_only:
            await self.monitor.database.commit(
                runs.request, name, datetime.now(UTC), Trigger.SCHEDULE, _AFTER_A_SILENCE
            )
            await asyncio.wait([self._start(("recheck", name), partial(self._run, name))], timeout=_RECHECK_SECONDS)

    async def _release_messages_dated_ahead(self) -> None:
        """Those that another process queued by a wrong clock."""
        now = datetime.now(UTC)
        await self.monitor.database.commit(redating.make_messages_due, now, now + _BEYOND_ANY_RETRY)

    async def _check_signals(self) -> None:
        with_traffic = await self.monitor.database.fetch(traffic.retentions)
        for target in self.monitor.config.targets:
            if target.name in with_traffic:
                await _failure_of(self.monitor.check_signals_if_due(target, datetime.now(UTC)))

    async def _send_report(self) -> None:
        await self._reporter.send_if_due(datetime.now(UTC))

    async def _watch_database(self) -> None:
        if await self._watchdog.check_database():
            for wake in self._waiting_to_retry:
                wake.set()

    async def _tick(self) -> None:
        now = datetime.now(UTC)
        if is_in_the_future(self._clock, now):
            log.warning("The clock was set back from %s.", moment(self._clock))
            self._slots.clear()
            self._start("clock set back", partial(self.monitor.database.commit, redating.make_messages_due, now, now))
        self._clock, self._last_tick = now, time.monotonic()
        slots = {}
        for name, target in self.targets.items():
            # A new target or schedule is tried at once, for a slot that was missed. The database says if it is due.
            timetables = {"run": target.settings.timetable}
            if self._scheduling and (canary := target.settings.canary_timetable):
                timetables["canary"] = canary
            for job, timetable in timetables.items():
                key = name, job, timetable
                slots[key] = self._slots.get(key, now)
                if slots[key] <= now:
                    slots[key] = timetable.next_after(now)
                    (self._start_run if job == "run" else self._start_canary)(name)
        self._slots = slots

    def _start_canary(self, name: str) -> None:
        async def check() -> None:
            if (target := self.targets.get(name)) and await check_canary(self.monitor, target, datetime.now(UTC)):
                self._start_run(name)

        self._start(("canary", name), check)

    def _start_run(self, name: str) -> None:
        self._start(("target", name), partial(self._run_if_wanted, name))

    async def _run_if_wanted(self, name: str) -> None:
        """A run that could not be saved is still due, so it is tried until it is."""
        pause = _FIRST_RETRY_SECONDS
        while failure := await _failure_of(self._run(name)):
            self._watchdog.note(name, f"The run of {name} could not be finished: {failure}")
            self._waiting_to_retry.add(wake := asyncio.Event())
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), pause)
            self._waiting_to_retry.remove(wake)
            pause = min(pause * 2, _LONGEST_RETRY_SECONDS)

    async def _run(self, name: str) -> None:
        trigger, trouble = Trigger.SCHEDULE if self._scheduling else Trigger.API, None
        run = await run_target(self.monitor, target, trigger) if (target := self.targets.get(name)) else None
        if run and run.started_at > (now := datetime.now(UTC)) + _FAR_BEHIND:
            trouble = f"The clock reads {moment(now)}, but {name} has runs until {moment(run.started_at)}."
        self._watchdog.note(name, trouble, passing=False)


async def serve(config: Config, config_file: Path | None = None, *, scheduling: bool = True) -> None:
    """Run until SIGTERM or SIGINT. Edits to `config_file` are taken up."""
    config.select(None)
    async with open_monitor(config) as monitor:
        await Daemon(monitor, config_file, scheduling=scheduling).serve()


async def _failure_of(work: Awaitable[object]) -> str | None:
    """One target's trouble must not stop the others. Logs what went wrong, and returns what an alert may say of it."""
    try:
        await work
    except (InputError, MeasurementError) as error:
        log.error("%s", error)
        return str(error)
    except Exception as error:
        log.exception("Unexpected error")
        return f"an unexpected {type(error).__name__}; the log has the details"
    return None


def _listener(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(f"server: cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
