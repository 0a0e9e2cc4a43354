"""How one set of answers behaves beside another: what changed, what it costs, and how long it takes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import NamedTuple, Self

from monitor.detection.behaviour import Behaviour
from monitor.detection.changes import MOST_CASES, BehaviourChange, Signal, compare
from monitor.detection.health import is_slower
from monitor.domain.answers import Answer
from monitor.domain.citations import without_marks
from monitor.domain.errors import InputError
from monitor.domain.runs import Ask
from monitor.domain.text import WORD, Document

ANY_CHANGE, COST, LATENCY = "behaviour", "cost", "latency"
_SPENDING = (Signal.TOKENS, Signal.COST)
FAIL_ON = (ANY_CHANGE, COST, LATENCY, *(str(signal) for signal in Signal if signal not in _SPENDING))
_FEWEST_PAIRS = 10  # with fewer, no change could be shown

_FIGURES: Mapping[str, Callable[[Answer], float | None]] = {
    "words": lambda answer: len(WORD.findall(without_marks(answer.text))),
    "passages": lambda answer: None if answer.contexts is None else len(answer.contexts),
    "tokens": lambda answer: answer.tokens,
    "cost": lambda answer: answer.cost,
    "latency_seconds": lambda answer: answer.latency_seconds,
}
# What a reply must report for a change in it to show.
_REPORTED: Mapping[str, Callable[[Answer], object]] = {
    Signal.PASSAGES: lambda answer: answer.contexts or answer.document_ids,
    Signal.SOURCES: lambda answer: answer.contexts is not None or answer.document_ids is not None,
    Signal.TOOLS: lambda answer: answer.tool_calls is not None,
    Signal.VERSION: lambda answer: answer.system_version,
    COST: lambda answer: answer.tokens is not None or answer.cost is not None,
    LATENCY: lambda answer: answer.latency_seconds is not None,
}


class Figure(NamedTuple):
    """The mean for one answer; of latency, the median."""

    before: float
    after: float


@dataclass(frozen=True)
class BehaviourComparison:
    pairs: int
    changes: Sequence[BehaviourChange]
    figures: Mapping[str, Figure]  # those that both sides show
    unreported: Collection[str]  # of what can be failed on

    @classmethod
    def of(cls, earlier: Mapping[str, Sequence[Answer]], first: Iterable[Ask]) -> Self:
        """`earlier` has each case's answers by its id, oldest first."""
        every = ([*earlier.get(ask.case.id, ()), ask.answer] for ask in first if ask.answer and not ask.answer.cut)
        cases = [answers for answers in every if len(answers) > 1]
        figures = {}
        for name, read in _FIGURES.items():
            sides = ((read(answers[-2]), read(answers[-1])) for answers in cases)
            if pairs := [(before, after) for before, after in sides if before is not None and after is not None]:
                centre = median if name == "latency_seconds" else mean
                figures[name] = Figure(centre([each[0] for each in pairs]), centre([each[1] for each in pairs]))
        changes = compare([list(map(Behaviour.of, answers)) for answers in cases[:MOST_CASES]], steady_sources=True)
        unreported = [
            name for name, shows in _REPORTED.items() if not any(shows(each[-2]) and shows(each[-1]) for each in cases)
        ]
        return cls(len(cases), changes, figures, unreported)

    def faults(self, fail_on: Collection[str]) -> Iterator[tuple[str, bool | None, str]]:
        """For each name: whether it fails, or None if it could not be measured, and a sentence."""
        for name in dict.fromkeys(fail_on):
            if self.pairs < _FEWEST_PAIRS:
                yield name, None, f"Only {self.pairs} answers have an earlier one, too few to compare {name}."
            elif name == LATENCY and (latency := self.figures.get("latency_seconds")):
                sentence = f"The median answer took {latency.after:.2f} s, against {latency.before:.2f} s."
                yield name, is_slower(latency.after, latency.before), sentence
            elif found := next((each.sentence for each in self.changes if _is_meant(name, each)), None):
                yield name, True, found
            elif name in self.unreported:
                hint = " Map `endpoint.usage`." if name == COST else ""
                yield name, None, f"The answers do not show their {name} on both sides.{hint}"
            else:
                yield name, False, f"No {'rise' if name == COST else 'change'} in {name}."

    def document(self) -> Document:
        changes = [{"signal": each.signal, "summary": each.sentence} for each in self.changes]
        return {"pairs": self.pairs, "changes": changes} | {name: each._asdict() for name, each in self.figures.items()}


def checked_fail_on(names: Iterable[str] | None, *also: str) -> tuple[str, ...]:
    """Each may be a list with commas."""
    listed = [names] if isinstance(names, str) else names or ()
    chosen = tuple(name.strip().lower().replace("behavior", ANY_CHANGE) for each in listed for name in each.split(","))
    if unknown := [name for name in chosen if name not in (*also, *FAIL_ON)]:
        raise InputError(f"--fail-on does not know {unknown[0]!r}. It takes: {', '.join((*also, *FAIL_ON))}.")
    return chosen


def _is_meant(name: str, change: BehaviourChange) -> bool:
    if change.signal in _SPENDING:
        return name == COST and change.today > change.usual
    # A candidate is expected to report another version.
    return name == change.signal or (name == ANY_CHANGE and change.signal is not Signal.VERSION)
