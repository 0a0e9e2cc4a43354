"""How many calls may be in flight, and when."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Throttle:
    """A rate limit pauses every caller and halves the calls in flight; each reply then wins one back."""

    def __init__(self, concurrency: int) -> None:
        self._most = self._window = concurrency
        self._in_flight = 0
        self._resume_at = 0.0
        self._queue = asyncio.Lock()  # first come, first served; only its holder watches for a free place
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def place(self, has_room: Callable[[], bool]) -> AsyncIterator[None]:
        """Hold a place in flight. Without room a call goes alone; `has_room` raises if it should not go at all."""
        async with self._queue:
            while True:
                room = has_room()
                if (pause := self._resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(min(pause, 1))
                elif self._in_flight == 0 or (self._in_flight < self._window and room):
                    break
                else:
                    self._freed.clear()
                    await self._freed.wait()
            self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._freed.set()

    def slow_down(self, seconds: float) -> None:
        now = time.monotonic()
        if now >= self._resume_at:  # calls that were in flight together met one limit, not several
            self._window = max(1, self._window // 2)
        self._resume_at = max(self._resume_at, now + seconds)

    def speed_up(self) -> None:
        self._window = min(self._most, self._window + 1)
