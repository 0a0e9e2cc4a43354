"""Ask and score: the steps that `run`, `gate`, `score` and the daemon share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic_core import from_json, to_json

from monitor.domain.answers import Answer, Endpoint, Item, Reply
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.grades import Cache, Failed, Grade, Grades, Score, Scorer, Skipped, Tally, Usage
from monitor.domain.runs import Ask

T = TypeVar("T")

# Starts a bar from a label and a total, and returns the function that advances it.
Progress = Callable[[str, int], Callable[[int], None]]

# Verdicts are stored this often, so that a long job that is stopped keeps what it has paid for.
_ITEMS_PER_SAVE = 2000


def no_progress(_label: str, _total: int) -> Callable[[int], None]:
    return lambda _finished: None


@dataclass(kw_only=True)
class Evaluator:
    """Scores the answers of one run, and adds up what that cost."""

    metrics: Sequence[str]
    scorers: Sequence[Scorer]
    judge: Scorer | None = None  # the one among `scorers` that is watched for drift
    judge_wavers: bool = False  # an LLM may rule differently on the same input; a local model does not
    drift_revision: str = ""  # part of the judge's version
    cache: Cache | None = None
    progress: Progress = no_progress
    usage: Usage = field(default_factory=Usage)
    new_verdict_keys: set[str] = field(default_factory=set)  # what the judge added to the memo

    @property
    def versions(self) -> dict[str, str]:
        return {metric: version for scorer in self.scorers for metric, version in self.versions_of(scorer).items()}

    def versions_of(self, scorer: Scorer) -> Mapping[str, str]:
        revision = self.drift_revision if scorer is self.judge else ""
        return {metric: version + revision for metric, version in scorer.versions.items()}

    def without_models(self) -> "Evaluator":
        scorers = [scorer for scorer in self.scorers if not scorer.costly]
        metrics = [metric for metric in self.metrics if any(metric in scorer.versions for scorer in scorers)]
        return Evaluator(metrics=metrics, scorers=scorers, progress=self.progress)

    async def evaluate(self, cases: Sequence[Case], endpoint: Endpoint, *, round: int = 0) -> list[Ask]:
        return await self.score(cases, await self.ask(cases, endpoint), round=round)

    async def ask(self, cases: Sequence[Case], endpoint: Endpoint) -> list[Reply]:
        advance = self.progress("Asking", len(cases))

        async def ask_one(case: Case) -> Reply:
            reply = await endpoint.ask(case)
            advance(1)
            return reply

        return await together(map(ask_one, cases))

    async def score(self, cases: Sequence[Case], replies: Sequence[Reply], *, round: int = 0) -> list[Ask]:
        """Later rounds are judged afresh: a stored verdict would be no second opinion."""
        pairs = list(zip(cases, replies, strict=True))
        items = [Item(case, reply) for case, reply in pairs if isinstance(reply, Answer)]
        afresh = self.judge if round and self.judge_wavers else None
        by_scorer = await together(
            self.grade(scorer, items) if scorer is afresh or not scorer.costly else self._grade_once(scorer, items)
            for scorer in self.scorers
        )
        merged = (self._in_order(parts) for parts in zip(*by_scorer, strict=True))
        return [
            Ask(case=case, reply=reply, grades=next(merged) if isinstance(reply, Answer) else {}, round=round)
            for case, reply in pairs
        ]

    async def grade(self, scorer: Scorer, items: Sequence[Item]) -> list[Grades]:
        """Grade with one scorer, bypassing stored verdicts."""
        return await self._tallied(scorer, items, self._bar(scorer, len(items))) if items else []

    async def _grade_once(self, scorer: Scorer, items: Sequence[Item]) -> list[Grades]:
        version = digest(self.versions_of(scorer))
        keys = [_verdict_key(version, item) for item in items]
        stored = await asyncio.to_thread(self.cache.recall, set(keys)) if self.cache else {}
        verdicts = {key: _unpacked(value) for key, value in stored.items()}
        missing = list({key: item for key, item in zip(keys, items, strict=True) if key not in verdicts}.items())
        advance = self._bar(scorer, len(missing))
        for start in range(0, len(missing), _ITEMS_PER_SAVE):
            batch = dict(missing[start : start + _ITEMS_PER_SAVE])
            new = dict(zip(batch, await self._tallied(scorer, list(batch.values()), advance), strict=True))
            verdicts |= new
            if self.cache:
                whole = {key: _packed(grades) for key, grades in new.items() if not _has_failure(grades)}
                await asyncio.to_thread(self.cache.remember, whole)
                self.new_verdict_keys.update(whole if scorer is self.judge else ())
        return [verdicts[key] for key in keys]

    async def _tallied(self, scorer: Scorer, items: Sequence[Item], advance: Callable[[int], None]) -> list[Grades]:
        tally = Tally(advance=advance)
        try:
            return await scorer.score(items, tally)
        finally:
            self.usage += tally.usage

    def _bar(self, scorer: Scorer, total: int) -> Callable[[int], None]:
        progress = self.progress if scorer.costly and total else no_progress
        return progress("Judging" if scorer is self.judge else f"Scoring {', '.join(scorer.versions)}", total)

    def _in_order(self, parts: Iterable[Grades]) -> Grades:
        grades: dict[str, Grade] = {}
        for part in parts:
            grades.update(part)
        return {metric: grades[metric] for metric in self.metrics}


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error stops the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        if unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished)


def _verdict_key(version: str, item: Item) -> str:
    case, answer = item
    return digest(
        version, case.question, case.history, case.references, case.should_decline, answer.text, answer.contexts
    )


def _has_failure(grades: Grades) -> bool:
    return any(isinstance(grade, Failed) for grade in grades.values())


def _packed(grades: Grades) -> bytes:
    return to_json(
        {name: (each.value if isinstance(each, Score) else None, each.reason) for name, each in grades.items()}
    )


def _unpacked(packed: bytes) -> Grades:
    verdict = from_json(packed).items()
    return {metric: Skipped(reason) if value is None else Score(value, reason) for metric, (value, reason) in verdict}
