"""The cases that fail every time they are asked, and what they have in common. No alert ever names them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import exp, lgamma

from monitor.domain.cases import Case
from monitor.domain.metrics import FAITHFULNESS, NO_FALSE_DECLINE, Role, metric_named
from monitor.domain.text import short
from monitor.store.asks import AskScores

_FEWEST_RUNS, _FEWEST_ALIKE, _TRAITS = 2, 3, 3
_BY_CHANCE = 0.05  # for all the traits together
_SLICES = {"query_type": 'are of the type "{}"', "difficulty": 'have the difficulty "{}"', "tag": 'have the tag "{}"'}


@dataclass(frozen=True, slots=True, kw_only=True)
class FailingCase:
    id: str
    question: str
    runs: int


@dataclass(frozen=True, slots=True, kw_only=True)
class SharedTrait:
    trait: str  # completes "5 of them ..."
    failing: int
    share_of_others: float


@dataclass(frozen=True, slots=True, kw_only=True)
class AlwaysFailing:
    asked: int  # the cases that were graded often enough to tell
    cases: Sequence[FailingCase]
    in_common: Sequence[SharedTrait]


def always_failing(runs: Iterable[Sequence[AskScores]], marks: Mapping[str, float]) -> AlwaysFailing:
    """Where rightness is scored, that alone decides. `runs` come oldest first."""
    deciding = {name: mark for name, mark in marks.items() if metric_named(name).role is Role.RIGHTNESS} or marks
    by_case: defaultdict[str, list[AskScores]] = defaultdict(list)
    for ask in (ask for run in runs for ask in run if any(ask.scores.get(name) is not None for name in deciding)):
        own = by_case[ask.case.id]
        if own and (own[-1].case.question, own[-1].case.references) != (ask.case.question, ask.case.references):
            own.clear()
        own.append(ask)
    times = {
        name: count for name, own in by_case.items() if (count := len({ask.run_id for ask in own})) >= _FEWEST_RUNS
    }
    failing = [name for name in times if all(_misses(ask, deciding) for ask in by_case[name])]
    traits = {name: {*_of_case(by_case[name][-1].case), *_of_answers(by_case[name], marks, deciding)} for name in times}
    return AlwaysFailing(
        asked=len(times),
        cases=[
            FailingCase(id=name, question=by_case[name][-1].case.question, runs=times[name])
            for name in sorted(failing, key=lambda name: -times[name])
        ],
        in_common=_in_common(traits, failing),
    )


def _misses(ask: AskScores, marks: Mapping[str, float]) -> bool:
    return any((score := ask.scores.get(name)) is not None and score < mark for name, mark in marks.items())


def _of_case(case: Case) -> Iterator[str]:
    yield from (_SLICES[part.dimension].format(short(part.name)) for part in case.slices if part.dimension in _SLICES)
    yield from (f'depend on the document "{short(document)}"' for document in case.relevant_document_ids)
    if case.history:
        yield "are follow-up questions in a conversation"
    if case.should_decline:
        yield "should be declined, and are answered"


def _of_answers(asks: Sequence[AskScores], marks: Mapping[str, float], deciding: Mapping[str, float]) -> Iterator[str]:
    symptoms = {name: "do not retrieve the documents they need" for name in marks if name.startswith("recall@")}
    symptoms |= {NO_FALSE_DECLINE: "are declined", FAITHFULNESS: "get answers that their sources do not bear out"}
    for name, symptom in symptoms.items():
        if (
            name in marks
            and name not in deciding
            and 2 * sum(_misses(ask, {name: marks[name]}) for ask in asks) > len(asks)
        ):
            yield symptom


def _in_common(traits: Mapping[str, set[str]], failing: Sequence[str]) -> list[SharedTrait]:
    """Those that the failing cases have more often than chance explains, by Fisher's exact test."""
    everywhere = Counter(trait for own in traits.values() for trait in own)
    among = Counter(trait for name in failing for trait in traits[name])
    tested = sum(count >= _FEWEST_ALIKE for count in everywhere.values())
    chances = sorted(
        (chance_of_at_least(count, len(traits), everywhere[trait], len(failing)), trait)
        for trait, count in among.items()
        if count >= _FEWEST_ALIKE
    )
    return [
        SharedTrait(
            trait=trait,
            failing=among[trait],
            share_of_others=(everywhere[trait] - among[trait]) / (len(traits) - len(failing)),
        )
        for chance, trait in chances[:_TRAITS]
        if chance * tested < _BY_CHANCE
    ]


def chance_of_at_least(count: int, cases: int, with_trait: int, drawn: int) -> float:
    """The hypergeometric tail. scipy.stats has it, but takes longer to import than a report takes to write."""

    def log_ways(among: int, chosen: int) -> float:
        return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)

    return sum(
        exp(log_ways(with_trait, each) + log_ways(cases - with_trait, drawn - each) - log_ways(cases, drawn))
        for each in range(count, min(with_trait, drawn) + 1)
    )
