"""The LLM judge: grades from one call a case, or a failure that says why. It never makes up a number."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Self

from monitor.domain.answers import Item
from monitor.domain.errors import InputError
from monitor.domain.grades import Failed, Grades, Score, Scorer, SpendLedger, Tally, Usage
from monitor.domain.metrics import JUDGED_METRICS
from monitor.scorers.judged import Declining, ruled_grades, settled_grades
from monitor.scorers.llm import prompt
from monitor.scorers.llm.faults import (
    CallError,
    OutageError,
    OverBudgetError,
    PassingError,
    RateLimitError,
    SilenceError,
)
from monitor.scorers.llm.settings import DECLINED, JudgeSettings
from monitor.scorers.llm.spending import Spending
from monitor.scorers.llm.throttle import Throttle

if TYPE_CHECKING:
    from monitor.scorers.llm.client import ChatClient

log = logging.getLogger(__name__)

ATTEMPTS = 3
_BACKOFF_SECONDS = 0.5
_CHARACTERS_PER_TOKEN = 4  # for estimates only
_TOKENS_PER_RULING = 60


@dataclass(eq=False)
class _Batch:
    tally: Tally
    outage: str | None = None


@dataclass(frozen=True, eq=False)
class _Question:
    axes: tuple[str, ...]
    evidence: str


class LlmJudge:
    """Keep one for the process: its scorers share the calls in flight, the rate limit and the budget."""

    def __init__(
        self,
        settings: JudgeSettings,
        ledger: SpendLedger | None = None,
        *,
        today: Callable[[], date] = lambda: datetime.now(UTC).date(),
    ) -> None:
        self._settings = settings
        self._spending = Spending(settings, ledger, today)
        self._throttle = Throttle(settings.concurrency, self._spending.has_room)
        self._client: ChatClient | None = None
        self._batches: set[_Batch] = set()
        # The troubles since the last reply: the first rate limit, and the questions that timed out or were given up.
        self._limited_since: float | None = None
        self._unanswered: set[_Question] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if client := self._client:
            self._client = None
            await self._spending.sync()
            await client.close()

    def scorer(self, metrics: Collection[str]) -> Scorer:
        """A scorer of these judged and custom metrics."""
        known = (*JUDGED_METRICS, *self._settings.custom_metrics)
        if unknown := [metric for metric in metrics if metric not in known]:
            raise InputError(f"The judge has no metric {unknown[0]!r}. It has {', '.join(known)}.")
        return _LlmScorer(self, {metric: prompt.version(metric, self._settings) for metric in metrics})

    async def grade(self, metrics: Collection[str], items: Sequence[Item], tally: Tally) -> list[Grades]:
        batch = _Batch(tally)
        grades: list[Grades] = [{}] * len(items)
        waiting = enumerate(items)

        async def work() -> None:
            for index, item in waiting:
                grades[index] = await self._grade_one(metrics, item, batch)
                tally.advance(1)
                await self._spending.sync_if_due()

        await self._spending.sync()
        if not self._batches:
            self._forget_troubles()
        self._batches.add(batch)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(len(items), self._settings.concurrency)):
                    workers.create_task(work())
        finally:
            self._batches.discard(batch)
            await self._spending.sync()
        return grades

    async def _grade_one(self, metrics: Collection[str], item: Item, batch: _Batch) -> Grades:
        grades = settled_grades(metrics, item)
        if undecided := [metric for metric in metrics if metric not in grades]:
            try:
                rulings = await self._median_rulings(prompt.axes_for(undecided, item), item, batch)
            except CallError as error:
                grades |= dict.fromkeys(undecided, Failed(str(error), over_budget=isinstance(error, OverBudgetError)))
            else:
                # An answer that declines only in part is judged on the part it gives.
                declined = rulings.get(DECLINED, Score(0.0))
                grades |= ruled_grades(undecided, item, Declining(declined.value == 1, declined.reason), rulings)
        return {metric: grades[metric] for metric in metrics}

    async def _median_rulings(self, axes: tuple[str, ...], item: Item, batch: _Batch) -> dict[str, Score]:
        question = _Question(axes, prompt.evidence(axes, item))
        if (length := len(question.evidence)) > (limit := self._settings.max_case_characters):
            raise CallError(f"The case has {length:,} characters, and judge.max_case_characters allows {limit:,}.")
        judgings = [await self._rulings(question, batch) for _ in range(self._settings.median_of)]
        middle = (len(judgings) - 1) // 2
        return {axis: sorted((each[axis] for each in judgings), key=lambda s: s.value)[middle] for axis in axes}

    async def _rulings(self, question: _Question, batch: _Batch) -> dict[str, Score]:
        instructions, correction = prompt.instructions(question.axes, self._settings), ""
        for attempt in range(1, ATTEMPTS + 1):
            try:
                text = await self._reply_past_rate_limits(instructions + correction, question, batch)
                return prompt.read_rulings(text, question.axes)
            except prompt.BadVerdictError as error:
                reason = f"The judge gave no usable verdict in {ATTEMPTS} attempts: {error}."
                # At temperature 0 the same request would bring the same reply.
                correction = f"\nAttempt {attempt} was unusable: {error}. Keep each reason short."
            except PassingError as error:
                reason = str(error)
                if attempt == ATTEMPTS or isinstance(error, SilenceError):
                    self._note_unanswered(question, reason)
                if attempt < ATTEMPTS and not batch.outage:
                    await asyncio.sleep(_BACKOFF_SECONDS * attempt * random.uniform(0.75, 1.25))
        raise CallError(reason)

    async def _reply_past_rate_limits(self, instructions: str, question: _Question, batch: _Batch) -> str:
        patience, waited = self._settings.rate_limit_wait_seconds, 0.0
        while True:
            try:
                return await self._reply(instructions, question, batch)
            except RateLimitError as error:
                self._limited_since = self._limited_since or time.monotonic()
                stalled = time.monotonic() - self._limited_since
                hint = error.seconds or 0
                pause = max(hint, 0.05) if hint > 0 else min(max(stalled, 1), 30)
                waited += pause
                reason = f"{error} Raise the limit with the provider, or judge.rate_limit_wait_seconds."
                if stalled + pause > patience:
                    self._halt(reason)
                if batch.outage or waited > patience:
                    raise CallError(reason) from None
                self._throttle.slow_down(pause)

    async def _reply(self, instructions: str, question: _Question, batch: _Batch) -> str:
        def check() -> None:
            if batch.outage:
                raise CallError(batch.outage)
            self._spending.check()

        def charge(usage: Usage) -> None:
            self._spending.add(usage)
            batch.tally.usage += usage

        schema = prompt.schema(question.axes)
        prompt_estimate = (len(instructions) + len(question.evidence)) // _CHARACTERS_PER_TOKEN
        estimate = self._spending.priced(prompt_estimate, _TOKENS_PER_RULING * len(question.axes))
        async with self._throttle.place(check):
            self._spending.reserved.append(estimate)
            try:
                completion = await self._connected().complete(instructions, question.evidence, schema)
            except (asyncio.CancelledError, SilenceError) as error:
                if not isinstance(error, SilenceError) or error.sent:
                    charge(self._spending.priced(prompt_estimate, 0))  # the provider bills a call we walk away from
                raise
            except OutageError as error:
                self._halt(str(error))
                raise
            finally:
                self._spending.reserved.remove(estimate)
            read, written = completion.tokens
            charge(
                self._spending.priced(read or prompt_estimate, written or len(completion.text) // _CHARACTERS_PER_TOKEN)
            )
            self._forget_troubles()
            self._throttle.speed_up()
        # Ollama cuts a prompt to its window and does not say so. No tokenizer needs less than a token a word.
        if 1000 <= read < 0.9 * len(question.evidence.split()):
            raise CallError(f"The judge read only {read:,} tokens of the case. Give it a larger context window.")
        if completion.flaw:
            raise prompt.BadVerdictError(completion.flaw)
        return completion.text

    def _connected(self) -> "ChatClient":
        if self._client is None:
            from monitor.scorers.llm.client import ChatClient

            self._client = ChatClient(self._settings)
        return self._client

    def _note_unanswered(self, question: _Question, reason: str) -> None:
        """A few bad cases must not stop the rest, so the judge is dead only when a whole pool of them gets nothing."""
        self._unanswered.add(question)
        if len(self._unanswered) >= max(self._settings.concurrency, 3):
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


@dataclass(frozen=True)
class _LlmScorer:
    judge: LlmJudge
    versions: Mapping[str, str]
    costly: bool = True

    async def score(self, items: Sequence[Item], tally: Tally) -> list[Grades]:
        return await self.judge.grade(self.versions.keys(), items, tally)
