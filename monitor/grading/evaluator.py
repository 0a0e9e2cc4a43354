"""Ask and score: the steps that `run`, `gate`, `score` and the daemon share."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

from pydantic_core import from_json, to_json

from monitor.domain.answers import Answer, Endpoint, Item, Reply, UsualSources
from monitor.domain.cases import Case
from monitor.domain.citations import citations
from monitor.domain.conversations import in_context
from monitor.domain.digest import digest
from monitor.domain.grades import Cache, Failed, Grade, Grades, Score, Scorer, Skipped, Tally
from monitor.domain.metrics import CONSISTENCY, CORRECTNESS, HAS_CITATION, Metric, Model, Needs, metric_named
from monitor.domain.runs import Ask
from monitor.domain.text_limits import cut_short
from monitor.domain.thinking import without_thinking
from monitor.domain.updating import updated
from monitor.grading.asking import Thread, threads_of
from monitor.grading.consistency import JUDGED_BY, consistency_grades
from monitor.scorers.checks.check import Check

T = TypeVar("T")

# Starts a bar from a label and a total, and returns the function that advances it.
Progress = Callable[[str, int], Callable[[int], None]]
# Gives the replies to these cases with what their traces add to them.
Completion = Callable[[Sequence[Case], Sequence[Reply]], Awaitable[list[Reply]]]

# Verdicts are stored this often, so that a long job that is stopped keeps what it has paid for.
_ITEMS_PER_SAVE = 2000


def no_progress(_label: str, _total: int) -> Callable[[int], None]:
    return lambda _finished: None


@dataclass(frozen=True, kw_only=True)
class Evaluator:
    """Scores the answers of one run, and adds up what that cost. Copies made with `replace` add to the same sum."""

    metrics: Sequence[str]
    scorer_for: Callable[[Model, Sequence[str]], Scorer]
    metrics_listed: bool = False  # and not left to the defaults
    custom: Collection[str] = ()  # the team's own metrics
    checks: Mapping[str, Check] = field(default_factory=dict)  # those that need no model
    judge_wavers: bool = False  # an LLM may rule differently on the same input; a local model does not
    judge_also_reads: Callable[[Item], object] | None = None  # with any answer, whatever the metric needs
    drift_revision: str = ""  # part of the judge's version
    usual_sources: UsualSources = field(default_factory=UsualSources)
    usual_answers: Mapping[str, str] = field(default_factory=dict)  # by case id, for consistency
    cache: Cache | None = None
    cache_scope: object = None  # settings that leave a scale alone, but decide whether a case gets a score
    progress: Progress = no_progress
    with_traces: Completion | None = None
    spent: Tally = field(default_factory=Tally)
    new_verdict_keys: set[str] = field(default_factory=set)  # what the judge added to the cache

    @cached_property
    def _rows(self) -> dict[str, Metric]:
        return {name: metric_named(name, self.custom) for name in self.metrics if name not in self.checks}

    @cached_property
    def _by_model(self) -> dict[Model, list[str]]:
        models = Model.JUDGE, Model.SIMILARITY
        by_model = {model: [name for name, row in self._rows.items() if row.scorer is model] for model in models}
        return {model: names for model, names in by_model.items() if names}

    @cached_property
    def _consistency_judge(self) -> "Evaluator | None":
        wanted = any(row.needs_history for row in self._rows.values())
        return replace(self, metrics=JUDGED_BY, progress=no_progress) if wanted else None

    @property
    def uses_models(self) -> bool:
        return bool(self._by_model)

    @property
    def judged(self) -> list[str]:
        return self._by_model.get(Model.JUDGE, [])

    @cached_property
    def versions(self) -> dict[str, str]:
        versions = {name: (self.checks.get(name) or self._rows[name]).version for name in self.metrics}
        for model, names in self._by_model.items():
            revision = self.drift_revision if model is Model.JUDGE else ""
            versions |= {name: each + revision for name, each in self.scorer_for(model, names).versions.items()}
        if self._consistency_judge:
            versions[CONSISTENCY] += self._consistency_judge.versions[CORRECTNESS]
        return versions

    def only(self, metrics: Collection[str]) -> "Evaluator":
        return replace(self, metrics=[name for name in self.metrics if name in metrics])

    async def evaluate(self, cases: Sequence[Case], endpoint: Endpoint, *, round: int = 0) -> list[Ask]:
        return await self.score(cases, await self.ask(cases, endpoint), round=round)

    async def ask(self, cases: Sequence[Case], endpoint: Endpoint) -> list[Reply]:
        advance = self.progress("Asking", len(cases))
        replies: dict[int, Reply] = {}

        async def ask_in_turn(thread: Thread) -> None:
            async for place, reply in thread.replies(endpoint):
                replies[place] = reply
                advance(1)

        await together(map(ask_in_turn, threads_of(cases)))
        in_order = [replies[place] for place in range(len(cases))]
        return await self.with_traces(cases, in_order) if self.with_traces else in_order

    async def score(self, cases: Sequence[Case], replies: Sequence[Reply], *, round: int = 0) -> list[Ask]:
        """Later rounds are judged afresh: a stored verdict would be no second opinion."""
        pairs = list(zip(cases, replies, strict=True))
        items = [Item(case, reply) for case, reply in pairs if isinstance(reply, Answer)]
        graded = iter(await self.grade(items, judge_afresh=round > 0 and self.judge_wavers))
        return [
            Ask(case=case, reply=reply, grades=next(graded) if isinstance(reply, Answer) else {}, round=round)
            for case, reply in pairs
        ]

    async def grade(self, items: Sequence[Item], *, judge_afresh: bool = False) -> list[Grades]:
        """Every answer reaches its scorers through here, whether it is live, from a file or stored long ago."""
        items = self._as_read(items)
        by_model = await together(
            self._grade_whole(
                model, names, list(map(_with_tool_results, items)), afresh=judge_afresh and model is Model.JUDGE
            )
            for model, names in self._by_model.items()
        )
        by_check = [await self._checked(name, items) for name in self.metrics if name in self.checks]
        if self._consistency_judge:
            judge = partial(self._consistency_judge.grade, judge_afresh=judge_afresh)
            by_model.append(
                [{CONSISTENCY: each} for each in await consistency_grades(items, self.usual_answers, judge)]
            )
        unwatched = self._unwatched(items)
        graded = list[Grades]()
        for item, *parts in zip(items, *by_model, *by_check, strict=True):
            given = unwatched | {name: grade for part in parts for name, grade in part.items()}
            graded.append({name: given.get(name) or without_model(self._rows[name], item) for name in self.metrics})
        return graded

    async def has_judged(self, items: Sequence[Item]) -> bool:
        """Whether a verdict is stored for all that the judge would be asked."""
        shown = map(_with_tool_results, self._as_read(items))
        wanted = {key for item in shown for key in self._verdict_keys(self.judged, item).values()}
        return self.cache is not None and len(await asyncio.to_thread(self.cache.recall, wanted)) == len(wanted)

    def _unwatched(self, items: Sequence[Item]) -> dict[str, Grade]:
        """A system that does not usually cite is not marked down for it, unless its team has listed the metric."""
        cites = self.usual_sources.citations
        if cites or HAS_CITATION not in self.metrics or HAS_CITATION in self.custom or self.metrics_listed:
            return {}
        if cites is None and sum(bool(citations(item.answer)) for item in items) >= len(items) / 2:
            return {}
        return {HAS_CITATION: Skipped("this system does not usually cite")}

    def _as_read(self, items: Sequence[Item]) -> list[Item]:
        usual = self.usual_sources
        if any(answer.tool_calls is not None for _, answer in items):
            usual = replace(usual, tool_calls=True)
        return [
            Item(
                in_context(case, answer.earlier_answers),
                updated(usual.filled(answer), text=without_thinking(answer.text)),
            )
            for case, answer in items
        ]

    async def _checked(self, name: str, items: Sequence[Item]) -> list[Grades]:
        grades = await self.checks[name].grade(items)
        return [{name: cut_short([name], item.answer) or grade} for item, grade in zip(items, grades, strict=True)]

    async def _grade_whole(
        self, model: Model, names: Sequence[str], items: Sequence[Item], *, afresh: bool
    ) -> list[Grades]:
        """No model is shown text that was cut."""
        refusals = [cut_short(names, item.answer) for item in items]
        whole = [item for item, refusal in zip(items, refusals, strict=True) if not refusal]
        if afresh:
            graded = iter(await self._tallied(model, names, whole, self._bar(model, len(whole))))
        else:
            graded = iter(await self._grade_once(model, names, whole))
        return [
            {name: refusal for name in names if not self._rows[name].why_skipped(*item)} if refusal else next(graded)
            for item, refusal in zip(items, refusals, strict=True)
        ]

    async def _grade_once(self, model: Model, names: Sequence[str], items: Sequence[Item]) -> list[Grades]:
        """Each verdict is kept under what its metric reads, so a reworded answer keeps its context relevance."""
        keys = [self._verdict_keys(names, item) for item in items]
        wanted = {key for own in keys for key in own.values()}
        stored = await asyncio.to_thread(self.cache.recall, wanted) if self.cache else {}
        verdicts = {key: _unpacked(value) for key, value in stored.items()}
        # By the metrics that are missing, and then by their keys.
        missing: defaultdict[tuple[str, ...], dict[tuple[str, ...], Item]] = defaultdict(dict)
        for own, item in zip(keys, items, strict=True):
            if lacking := {name: key for name, key in own.items() if key not in verdicts}:
                missing[tuple(lacking)][tuple(lacking.values())] = item
        advance = self._bar(model, sum(map(len, missing.values())))

        async def grade_and_keep(lacking: Sequence[str], waiting: Sequence[tuple[Sequence[str], Item]]) -> None:
            for start in range(0, len(waiting), _ITEMS_PER_SAVE):
                batch = dict(waiting[start : start + _ITEMS_PER_SAVE])
                graded = zip(batch, await self._tallied(model, lacking, list(batch.values()), advance), strict=True)
                new = {key: grades[name] for own, grades in graded for name, key in zip(lacking, own, strict=True)}
                verdicts.update(new)
                if self.cache:
                    whole = {key: _packed(grade) for key, grade in new.items() if not isinstance(grade, Failed)}
                    await asyncio.to_thread(self.cache.remember, whole)
                    self.new_verdict_keys.update(whole if model is Model.JUDGE else ())

        await together(grade_and_keep(lacking, list(waiting.items())) for lacking, waiting in missing.items())
        return [{name: verdicts[key] for name, key in own.items()} for own in keys]

    def _verdict_keys(self, names: Sequence[str], item: Item) -> dict[str, str]:
        """For the metrics that apply."""
        beside = {"beside": self.judge_also_reads(item)} if self.judge_also_reads else {}
        return {
            row.name: digest(
                {"metric": row.name, "version": self.versions[row.name], "scope": self.cache_scope}
                | row.case_fields(item.case)
                | row.answer_fields(item.answer)
                | (beside if row.scorer is Model.JUDGE and Needs.ANSWER in row.needs else {})
            )
            for row in (self._rows[name] for name in names)
            if not row.why_skipped(*item)
        }

    async def _tallied(
        self, model: Model, names: Sequence[str], items: Sequence[Item], advance: Callable[[int], None]
    ) -> list[Grades]:
        tally = Tally(advance=advance)
        try:
            return await self.scorer_for(model, names).score(items, tally) if items else []
        finally:
            self.spent.usage += tally.usage

    def _bar(self, model: Model, total: int) -> Callable[[int], None]:
        progress = self.progress if total else no_progress
        return progress("Judging" if model is Model.JUDGE else f"Scoring {', '.join(self._by_model[model])}", total)


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error stops the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        if unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished)


def _with_tool_results(item: Item) -> Item:
    """To a judge, what a tool returned is one more passage."""
    return Item(item.case, replace(item.answer, contexts=item.answer.grounds)) if item.answer.tool_calls else item


def without_model(row: Metric, item: Item) -> Grade:
    if reason := row.why_skipped(item.case, item.answer):
        return Skipped(reason)
    assert callable(row.scorer), "a model has graded all that applies"
    return (item.answer.cut and cut_short([row.name], item.answer)) or row.scorer(item)


def _packed(grade: Grade) -> bytes:
    return to_json((grade.value if isinstance(grade, Score) else None, grade.reason))


def _unpacked(packed: bytes) -> Grade:
    value, reason = from_json(packed)
    return Skipped(reason) if value is None else Score(value, reason)
