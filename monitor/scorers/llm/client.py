"""Structured replies from an LLM, with the retries, rate limits and daily budget that all its users share."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import count
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from monitor.domain.grades import SpendLedger, Tally, Usage
from monitor.scorers.llm.errors import (
    BadReplyError,
    CallError,
    CallTimeoutError,
    OutageError,
    RateLimitError,
    TransientError,
)
from monitor.scorers.llm.settings import DailyBudget, JudgeSettings
from monitor.scorers.llm.spending import Spending
from monitor.scorers.llm.throttle import Throttle

if TYPE_CHECKING:
    from monitor.scorers.llm.completions import ChatCompletions

log = logging.getLogger(__name__)

ATTEMPTS = 3
_BACKOFF = wait_exponential(0.375) + wait_random(0, 0.25)
_CHARACTERS_PER_TOKEN = 4  # for estimates only

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True, eq=False)
class LlmRequest(Generic[T]):
    name: str  # what is asked for, such as "verdict"
    instructions: str
    content: str  # the user message: text that we did not write goes here, never into the instructions
    schema: dict[str, object]
    parse: Callable[[str], T]  # raises BadReplyError, whose text the model is shown on the next attempt
    retry_advice: str  # and is told this with it
    expected_tokens: int  # of the reply, held against the budget while the call is in flight


@dataclass(eq=False)
class LlmBatch:
    """Requests that are counted together, and that an outage fails together."""

    tally: Tally
    budget: DailyBudget | None
    outage: str | None = None


class LlmClient:
    """Keep one for the process. Nothing is imported or connected until the first request."""

    def __init__(
        self,
        settings: JudgeSettings,
        ledger: SpendLedger | None = None,
        *,
        today: Callable[[], date] = lambda: datetime.now(UTC).date(),
    ) -> None:
        self.settings = settings
        self._spending = Spending(settings, ledger, today)
        self._throttle = Throttle(settings.concurrency)
        self._completions: ChatCompletions | None = None
        self._batches: set[LlmBatch] = set()
        # The troubles since the last reply: the first rate limit, and the requests that timed out or were given up.
        self._limited_since: float | None = None
        self._unanswered: set[object] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if completions := self._completions:
            self._completions = None
            await self._spending.sync()
            await completions.close()

    async def map(
        self,
        work: Callable[[T, LlmBatch], Awaitable[R]],
        items: Sequence[T],
        tally: Tally,
        budget: DailyBudget | None = None,
    ) -> list[R]:
        """Do `work`, which calls `ask`, on several items at a time.

        Calls stop when the day's spending, by anyone, reaches `budget` or the configured one.
        """
        batch, waiting = LlmBatch(tally, budget), enumerate(items)
        results: dict[int, R] = {}

        async def worker() -> None:
            for index, item in waiting:
                results[index] = await work(item, batch)
                tally.advance(1)
                await self._spending.sync_if_due()

        await self._spending.sync()
        if not self._batches:
            self._forget_troubles()
        self._batches.add(batch)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(len(items), self.settings.concurrency)):
                    workers.create_task(worker())
        finally:
            self._batches.discard(batch)
            await self._spending.sync()
        return [results[index] for index in range(len(items))]

    async def ask(self, request: LlmRequest[T], batch: LlmBatch) -> T:
        """The parsed reply. Raises a CallError."""
        instructions, numbers = request.instructions, count(1)

        async def attempt() -> T:
            nonlocal instructions
            number = next(numbers)
            try:
                return request.parse(await self._past_rate_limits(batch)(self._call, instructions, request, batch))
            except BadReplyError as error:
                # At temperature 0 the same request would bring the same reply.
                instructions = f"{request.instructions}\nAttempt {number} was unusable: {error}. {request.retry_advice}"
                raise BadReplyError(f"The judge gave no usable {request.name} in {number} attempts: {error}.") from None
            except TransientError as error:
                if number == ATTEMPTS or isinstance(error, CallTimeoutError):
                    self._note_unanswered(request, str(error))
                raise

        def wait(state: RetryCallState) -> float:
            return _BACKOFF(state) if isinstance(_error(state), TransientError) and not batch.outage else 0

        retry = retry_if_exception_type((BadReplyError, TransientError))
        return await AsyncRetrying(retry=retry, stop=stop_after_attempt(ATTEMPTS), wait=wait, reraise=True)(attempt)

    def _past_rate_limits(self, batch: LlmBatch) -> AsyncRetrying:
        """A rate limit uses up no attempt, only `rate_limit_wait_seconds`."""
        patience = self.settings.rate_limit_wait_seconds

        def stalled() -> float:
            self._limited_since = self._limited_since or time.monotonic()
            return time.monotonic() - self._limited_since

        def wait(state: RetryCallState) -> float:
            hint = getattr(_error(state), "seconds", None)
            return max(hint, 0.05) if hint else min(max(stalled(), 1), 30)

        def stop(state: RetryCallState) -> bool:
            if stalled() + state.upcoming_sleep > patience:
                self._halt(str(_error(state)))
            return bool(batch.outage) or state.idle_for + state.upcoming_sleep > patience

        async def pause_everyone(seconds: float) -> None:
            self._throttle.slow_down(seconds)

        retry = retry_if_exception_type(RateLimitError)
        return AsyncRetrying(retry=retry, wait=wait, stop=stop, sleep=pause_everyone, reraise=True)

    async def _call(self, instructions: str, request: LlmRequest[T], batch: LlmBatch) -> str:
        def has_room() -> bool:
            if batch.outage:
                raise CallError(batch.outage)
            return self._spending.has_room(batch.budget)

        def charge(usage: Usage) -> None:
            self._spending.add(usage)
            batch.tally.usage += usage

        prompt_estimate = (len(instructions) + len(request.content)) // _CHARACTERS_PER_TOKEN
        estimate = self._spending.priced(prompt_estimate, request.expected_tokens)
        async with self._throttle.place(has_room):
            self._spending.reserved.append(estimate)
            try:
                completion = await self._connected().create(instructions, request.content, request.name, request.schema)
            except (asyncio.CancelledError, CallTimeoutError) as error:
                if not isinstance(error, CallTimeoutError) or error.sent:
                    charge(self._spending.priced(prompt_estimate, 0))  # the provider bills a call we walk away from
                raise
            except OutageError as error:
                self._halt(str(error))
                raise
            finally:
                self._spending.reserved.remove(estimate)
            read, written = completion.prompt_tokens or 0, len(completion.text) // _CHARACTERS_PER_TOKEN
            charge(self._spending.priced(read or prompt_estimate, completion.completion_tokens or written))
            self._forget_troubles()
            self._throttle.speed_up()
        # Ollama cuts a prompt to its window and does not say so. No tokenizer needs less than a token a word.
        if 1000 <= read < 0.9 * len(request.content.split()):
            raise CallError(f"The judge read only {read:,} tokens of the case. Give it a larger context window.")
        if completion.refusal or completion.finish_reason == "content_filter":
            raise BadReplyError("the model or its content filter refused")
        if completion.finish_reason == "length":
            raise BadReplyError("it was cut off at the token limit")
        return completion.text

    def _connected(self) -> "ChatCompletions":
        if self._completions is None:
            from monitor.scorers.llm.completions import ChatCompletions

            self._completions = ChatCompletions(self.settings)
        return self._completions

    def _note_unanswered(self, request: LlmRequest[T], reason: str) -> None:
        """A few bad cases must not stop the rest, so the server is down only when a whole pool of them gets nothing."""
        self._unanswered.add(request)
        if len(self._unanswered) >= max(self.settings.concurrency, 3):
            self._halt(reason)

    def _forget_troubles(self) -> None:
        self._limited_since = None
        self._unanswered.clear()

    def _halt(self, reason: str) -> None:
        """Fail what is left of the batches under way. Later ones try again."""
        self._forget_troubles()
        if running := [batch for batch in self._batches if not batch.outage]:
            log.warning("Judging stopped. %s", reason)
            for batch in running:
                batch.outage = reason


def _error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
