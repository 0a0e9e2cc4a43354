"""Structured replies from an LLM, with the retries, rate limits and daily budget that all its users share."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    wait_exponential,
    wait_random,
)

from monitor.domain.grades import SpendLedger, Tally, Usage
from monitor.scorers.llm.errors import (
    BadReplyError,
    CallError,
    CallTimeoutError,
    CaseError,
    NoJudgeError,
    OutageError,
    OverBudgetError,
    RateLimitError,
    RefusedError,
    TransientError,
)
from monitor.scorers.llm.settings import DailyBudget, JudgeSettings
from monitor.scorers.llm.spending import Spending
from monitor.scorers.llm.throttle import Throttle
from monitor.scorers.llm.tokens import estimated_tokens, may_be_cut

if TYPE_CHECKING:
    from monitor.scorers.llm.completions import ChatCompletions, Completion

log = logging.getLogger(__name__)

ATTEMPTS = 3
_BACKOFF = wait_exponential(0.375, max=5) + wait_random(0, 0.25)
_FEWEST_TO_STOP = 3  # failed requests, so that a few bad cases never stop the rest
_SAME_OUTAGE_SECONDS = 10  # faults further apart than this are waited out anew
_CUT_PROMPT = (
    "The judge read only part of the case. Give it a larger context window; for Ollama, set OLLAMA_CONTEXT_LENGTH."
)
_PADDING = " ." * 21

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
    has_worked: bool = False
    rejections: list[str] = field(default_factory=list)  # of requests that failed as the next might too
    cut_to: int | None = None  # the tokens that the server keeps of a prompt that it cannot read whole
    counts_low: bool = False  # the server leaves tokens, such as cached ones, out of its count of a whole prompt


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
        self._failing: tuple[float, float] | None = None  # and the first and the last passing fault
        self._has_replied = False
        self._usually_written: dict[str, int] = {}  # by the request's name, since thinking can be most of the cost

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
        instructions, bad_replies, failing_since = request.instructions, 0, math.inf

        async def attempt() -> T:
            nonlocal instructions, bad_replies
            try:
                return request.parse(await self._reply_to_whole_prompt(instructions, request, batch))
            except BadReplyError as error:
                bad_replies += 1
                # At temperature 0 the same request would bring the same reply.
                remark = f"Attempt {bad_replies} was unusable: {error}. {request.retry_advice}"
                instructions = f"{request.instructions}\n{remark}"
                raise
            except CallTimeoutError as error:
                self._note_unanswered(request, str(error))
                raise

        def stop(state: RetryCallState) -> bool:
            nonlocal failing_since
            if isinstance(error := _error(state), BadReplyError):
                return bad_replies >= ATTEMPTS
            failing_since = min(failing_since, self._note_fault())
            hopeless = isinstance(error, CallTimeoutError) or (
                isinstance(error, NoJudgeError) and not self._has_replied
            )
            waited_out = time.monotonic() - failing_since >= self.settings.outage_wait_seconds
            return state.attempt_number - bad_replies >= ATTEMPTS and (hopeless or waited_out)

        def wait(state: RetryCallState) -> float:
            return _BACKOFF(state) if isinstance(_error(state), TransientError) and not batch.outage else 0

        retry = retry_if_exception_type((BadReplyError, TransientError))
        try:
            parsed: T = await AsyncRetrying(retry=retry, stop=stop, wait=wait, reraise=True)(attempt)
        except BadReplyError as error:
            reason = f"The judge gave no usable {request.name} in {ATTEMPTS} attempts: {error}."
            if not isinstance(error, RefusedError):
                reason += f" {error.advice}"
                batch.rejections.append(reason)
            raise BadReplyError(reason) from None
        except TransientError as error:
            self._note_unanswered(request, str(error))
            raise
        except (CaseError, OverBudgetError):
            raise
        except CallError as error:
            batch.rejections.append(str(error))
            raise
        batch.has_worked = True
        return parsed

    async def _reply_to_whole_prompt(self, instructions: str, request: LlmRequest[T], batch: LlmBatch) -> str:
        """Ollama cuts a prompt to its window and does not say so. It then counts no more tokens for a longer one."""

        async def call(padding: str = "") -> "Completion":
            return await self._past_rate_limits(batch)(self._call, instructions + padding, request, batch)

        completion = await call()
        read = completion.prompt_tokens or 0
        prompt, by_ollama = f"{instructions} {request.content}", completion.is_from_ollama
        if not batch.counts_low and may_be_cut(prompt, read, by_ollama=by_ollama):
            if read == batch.cut_to or read == (await call(_PADDING)).prompt_tokens:
                batch.cut_to = read
                raise CaseError(_CUT_PROMPT)
            batch.counts_low = not (by_ollama or batch.cut_to)
        return completion.finished_text()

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

    async def _call(self, instructions: str, request: LlmRequest[T], batch: LlmBatch) -> "Completion":
        def has_room() -> bool:
            may_work = self._may_work(batch)
            if batch.outage:
                raise CallError(batch.outage)
            return self._spending.has_room(batch.budget) and may_work

        def charge(usage: Usage) -> None:
            self._spending.add(usage)
            batch.tally.usage += usage

        def expected() -> int:
            return max(request.expected_tokens, self._usually_written.get(request.name, 0))

        prompt_estimate = estimated_tokens(f"{instructions} {request.content}")
        async with self._throttle.place(has_room):
            self._spending.reserved.append(estimate := lambda: self._spending.priced(prompt_estimate, expected()))
            try:
                reply = await self._connected().create(instructions, request.content, request.name, request.schema)
            except (asyncio.CancelledError, CallTimeoutError) as error:
                if not isinstance(error, CallTimeoutError) or error.sent:
                    charge(self._spending.priced(prompt_estimate, 0))  # the provider bills a call we walk away from
                raise
            except OutageError as error:
                self._halt(str(error))
                raise
            finally:
                self._spending.reserved.remove(estimate)
            completion, broke_off = reply
            read, written = completion.prompt_tokens or 0, completion.written_tokens
            charge(self._spending.priced(read or prompt_estimate, written))
            if broke_off:
                raise broke_off
            self._usually_written[request.name] = max(written, (expected() + written) // 2)
            self._has_replied, self._failing = True, None
            self._forget_troubles()
            self._throttle.speed_up()
        return completion

    def _connected(self) -> "ChatCompletions":
        if self._completions is None:
            from monitor.scorers.llm.completions import ChatCompletions

            self._completions = ChatCompletions(self.settings)
        return self._completions

    def _note_unanswered(self, request: LlmRequest[T], reason: str) -> None:
        """A few bad cases must not stop the rest, so the server is down only when a whole pool of them gets nothing."""
        self._unanswered.add(request)
        if len(self._unanswered) >= self._pool:
            self._halt(reason)

    def _note_fault(self) -> float:
        """When the faults began, if no reply has come since. So the batches of a run wait out one outage once."""
        now = time.monotonic()
        first, last = self._failing or (now, now)
        self._failing = first if now - last < _SAME_OUTAGE_SECONDS else now, now
        return self._failing[0]

    def _may_work(self, batch: LlmBatch) -> bool:
        """Where a whole pool of requests is rejected and none has worked, the fault is in the settings.

        Rejections come back sooner than verdicts, so after the first few, the calls in flight are awaited.
        """
        if batch.has_worked or len(batch.rejections) < _FEWEST_TO_STOP:
            return True
        if len(batch.rejections) >= self._pool and not (self._spending.reserved or batch.outage):
            batch.outage = batch.rejections[-1]
            log.warning("Judging stopped. %s", batch.outage)
        return False

    @property
    def _pool(self) -> int:
        return max(self.settings.concurrency, _FEWEST_TO_STOP)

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
