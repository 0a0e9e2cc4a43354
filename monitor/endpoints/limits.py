"""When the next request may start, and when it is no use sending one."""

import asyncio
import time

from monitor.domain.answers import Unanswered

_REST_SECONDS = 30


class Pace:
    def __init__(self, per_second: float | None) -> None:
        self._gap = 1 / per_second if per_second else 0
        self._next = 0.0
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        async with self._lock:
            while (delay := self._next - time.monotonic()) > 0:  # noqa: ASYNC110 (`hold` can move the time)
                await asyncio.sleep(delay)
            self._next = time.monotonic() + self._gap

    def hold(self, seconds: float) -> None:
        """A server that asks one question to wait means them all."""
        self._next = max(self._next, time.monotonic() + seconds)


class Outage:
    """Counts questions that failed in a row.

    An endpoint that replies with errors is still asked everything, without retries: the errors may belong to a run of
    questions. Only one that does not reply is given up on, because waiting for it is what takes the time.
    """

    def __init__(self, concurrency: int) -> None:
        # More than are ever in flight, so that one bad moment is not enough.
        self._limit = max(concurrency + 1, 5)
        self._failed = self._silent = 0
        self.answers = 0
        self._verdict: Unanswered | None = None
        self._verdict_until = 0.0

    def answered(self) -> None:
        self._failed = self._silent = 0
        self.answers += 1
        self._verdict = None

    def failed(self, reply: Unanswered, *, silent: bool) -> None:
        self._failed += 1
        self._silent = self._silent + 1 if silent else 0
        if self._silent >= self._patience:
            self._verdict, self._verdict_until = reply, time.monotonic() + _REST_SECONDS

    @property
    def _patience(self) -> int:
        # An endpoint that was up a moment ago may only be restarting.
        return self._limit * (3 if self.answers else 1)

    @property
    def worth_retrying(self) -> bool:
        return self._failed + 1 < self._patience

    @property
    def verdict(self) -> Unanswered | None:
        """What to say without asking, while the endpoint is given up on."""
        return self._verdict if time.monotonic() < self._verdict_until else None
