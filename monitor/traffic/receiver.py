"""The daemon's intake of traces. It does one thing at a time, so that runs, pages and scrapes keep their share."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TypeVar

from monitor.config.targets import Target, TargetSettings
from monitor.store.database import Database
from monitor.traces.otlp import Span
from monitor.traffic.finished_traces import finish_due
from monitor.traffic.waiting_spans import Receipt, receive, receive_feedback

T = TypeVar("T")

# A few seconds' work, as an exporter gives up after ten.
_MAX_WAITING_BYTES, _MAX_WAITING_REQUESTS = 32 * 2**20, 128
_FINISH_EVERY_SECONDS = 0.5


class Busy(Exception):
    pass


class Receiver:
    def __init__(
        self,
        database: Database,
        configured: Callable[[], Iterable[TargetSettings]],
        loaded: Callable[[], Mapping[str, Target]],
    ) -> None:
        """Both are asked each time, as the configuration and the eval sets can be edited."""
        self._database, self._configured, self._loaded = database, configured, loaded
        self._turn = asyncio.Lock()
        self._waiting: list[int] = []
        self._finished_at = -_FINISH_EVERY_SECONDS

    @contextmanager
    def place_for(self, size: int) -> Iterator[None]:
        """Take one before reading a body of this size. Raises Busy if too much is waiting already."""
        waiting = self._waiting
        if waiting and (len(waiting) >= _MAX_WAITING_REQUESTS or sum(waiting) + size > _MAX_WAITING_BYTES):
            raise Busy
        waiting.append(size)
        try:
            yield
        finally:
            waiting.remove(size)

    async def take(self, read: Callable[[], Iterable[Span]]) -> Receipt:
        return await self._in_turn(lambda targets, now: receive(self._database, targets, read(), now))

    async def take_feedback(self, verdicts: Mapping[str, str]) -> None:
        await self._in_turn(lambda targets, now: receive_feedback(self._database, targets, verdicts, now))

    async def finish(self) -> None:
        await self._in_turn(lambda _targets, _now: None)

    async def _in_turn(self, work: Callable[[list[TargetSettings], datetime], T]) -> T:
        """What is due is finished first, so that no flood of spans can get ahead of it."""

        def finish_and_work() -> T:
            targets = list(self._configured())
            if time.monotonic() - self._finished_at >= _FINISH_EVERY_SECONDS:
                try:
                    finish_due(self._database, targets, self._loaded(), datetime.now(UTC))
                finally:
                    self._finished_at = time.monotonic()
            return work(targets, datetime.now(UTC))

        async with self._turn:
            return await asyncio.to_thread(finish_and_work)
