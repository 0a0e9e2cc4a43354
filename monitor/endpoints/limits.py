"""When the next request may start, and when it is no use sending one."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from monitor.domain.answers import Unanswered
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.settings import EndpointSettings

_REST_SECONDS = 30
_LONGEST_WAIT_SECONDS = 60

T = TypeVar("T")


class RateLimiter:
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


class CircuitBreaker:
    """Counts questions that failed in a row.

    An endpoint that replies with errors is still asked everything, without retries: the errors may belong to a run of
    questions. Only one that does not reply is given up on, because waiting for it is what takes the time.
    """

    def __init__(self, concurrency: int) -> None:
        # More than are ever in flight, so that one bad moment is not enough.
        self._limit = max(concurrency + 1, 5)
        self._failed = self._no_replies = 0
        self.answers = 0
        self._last_failure: Unanswered | None = None
        self._open_until = 0.0

    def answered(self) -> None:
        self._failed = self._no_replies = 0
        self.answers += 1
        self._last_failure = None

    def failed(self, reply: Unanswered, *, no_reply: bool) -> None:
        self._failed += 1
        self._no_replies = self._no_replies + 1 if no_reply else 0
        if self._no_replies >= self._patience:
            self._last_failure, self._open_until = reply, time.monotonic() + _REST_SECONDS

    @property
    def _patience(self) -> int:
        # An endpoint that was up a moment ago may only be restarting.
        return self._limit * (3 if self.answers else 1)

    @property
    def worth_retrying(self) -> bool:
        return self._failed + 1 < self._patience

    @property
    def last_failure_if_open(self) -> Unanswered | None:
        """What to say without asking, while the endpoint is given up on."""
        return self._last_failure if time.monotonic() < self._open_until else None


class RetryPolicy:
    """For one question. Only time spent on the service counts towards its deadline."""

    def __init__(self, settings: EndpointSettings, breaker: CircuitBreaker, limiter: RateLimiter) -> None:
        self._settings, self._breaker, self._limiter = settings, breaker, limiter
        self._time_left, self._last_took = settings.timeout_seconds, 0.0
        self._retries, self._answers_seen = 0, breaker.answers
        self._may_renew_token = bool(settings.oauth or settings.identity)

    async def run(self, send: Callable[[], Awaitable[T]]) -> T:
        return await AsyncRetrying(retry=retry_if_exception(self._should_retry), wait=self._wait)(self._attempt, send)

    async def _attempt(self, send: Callable[[], Awaitable[T]]) -> T:
        await self._limiter.wait()
        timeout, started = self._settings.timeout_seconds, time.monotonic()
        try:
            async with asyncio.timeout(self._time_left):
                return await send()
        except TimeoutError:
            happened = f"The endpoint timed out: no complete reply in {timeout:g} s"
            advice = "see why it is slow, or raise endpoint.timeout_seconds"
            raise EndpointError(happened, advice, no_reply=True) from None
        except EndpointError as error:
            self._last_took = time.monotonic() - started
            self._time_left -= self._last_took
            # A gateway that gives up after a long wait is a hanging service by another name.
            error.no_reply |= error.status == HTTPStatus.GATEWAY_TIMEOUT and self._last_took > timeout / 10
            raise

    def _should_retry(self, error: BaseException) -> bool:
        if not (isinstance(error, EndpointError) and self._breaker.worth_retrying):
            return False
        if error.status == HTTPStatus.UNAUTHORIZED:
            renew, self._may_renew_token = self._may_renew_token, False
            return renew
        if error.status == HTTPStatus.TOO_MANY_REQUESTS and self._breaker.answers > self._answers_seen:
            # Others are getting through a rate limit, so this question has only lost its turn.
            self._retries, self._answers_seen = 0, self._breaker.answers
        in_time = self._time_left >= self._last_took and (error.retry_after or 0) <= _LONGEST_WAIT_SECONDS
        return error.retryable and in_time and self._retries < self._settings.retries

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        if not (isinstance(error, EndpointError) and error.retryable):
            return 0  # a new token is tried at once, and uses up no retry
        self._retries += 1
        if error.retry_after is not None:
            self._limiter.hold(error.retry_after)
            return 0
        return min(0.25 * 2.0**self._retries, 8) * random.uniform(0.75, 1.25)
