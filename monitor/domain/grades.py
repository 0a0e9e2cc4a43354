"""A scorer's verdict on one answer. Missing is not zero: only a Score enters a mean."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Protocol

from monitor.domain.answers import Item


@dataclass(frozen=True, slots=True)
class Score:
    value: float
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Skipped:
    """The metric does not apply to this case."""

    reason: str


@dataclass(frozen=True, slots=True)
class Failed:
    """The metric applies, but its scorer broke or was out of budget."""

    reason: str
    over_budget: bool = False


Grade = Score | Skipped | Failed
Grades = Mapping[str, Grade]


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What the LLM judge consumed. `cost` stays 0 where no prices are configured."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            cost=self.cost + other.cost,
        )


@dataclass(kw_only=True)
class Tally:
    """A scorer adds what it spends to `usage`, and calls `advance` with the number of items it has just finished."""

    usage: Usage = Usage()
    advance: Callable[[int], None] = lambda _finished: None


class Scorer(Protocol):
    """Grades with a model."""

    @property
    def versions(self) -> Mapping[str, str]:
        """Each metric this scorer gives, with a fingerprint of all that decides its scale (model, prompt, method)."""

    async def score(self, items: Sequence[Item], tally: Tally) -> list[Grades]:
        """Grade each item, in order, on each metric in `versions`. A fault gives Failed, never an exception."""


class Cache(Protocol):
    """Lasting storage for what can be computed again: verdicts and embeddings. Calls block."""

    def recall(self, keys: Collection[str]) -> dict[str, bytes]: ...

    def remember(self, values: Mapping[str, bytes]) -> None: ...


class SpendLedger(Protocol):
    """The judge's spending by UTC day, shared by every process on one database. Calls block."""

    def spent_on(self, day: date) -> Usage: ...

    def add(self, day: date, usage: Usage) -> None: ...
