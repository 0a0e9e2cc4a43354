"""How a set of answers differs from the same cases' earlier ones, in sentences. No model is needed.

A new signal is a field of `Behaviour`, a member of `Signal`, and a function in `_SIGNALS`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from operator import attrgetter

from monitor.detection.behaviour import Behaviour
from monitor.detection.case_series import CaseSeries
from monitor.domain.languages import language_name
from monitor.domain.text import counted, listed, short

Cases = Sequence[Sequence[Behaviour]]  # for each case, its earlier answers, oldest first, and then today's

MOST_CASES = 500  # more would show nothing new
COST_FACTOR = 1.5
_SOME, _MANY = 0.1, 0.25  # shares of the cases: for what is a fault in any answer, and for a habit
_LENGTH_FACTOR = 1.25
_PASSAGES_FACTOR = 1.2
_FEWEST_PHRASES = 2
# Two runs of one prompt share about this many phrases. A cache that shares all does not make a new draw a change.
_SAME_PROMPT, _REWORDED = 0.65, 0.7
_LABELS_TRIED = 3


class Signal(StrEnum):
    """In the order in which changes are told: one that would bring about others comes before them."""

    TOOLS = "tools"
    PASSAGES = "passages"
    LANGUAGE = "language"
    EMPTY = "empty"
    SOURCES = "sources"
    UNRELATED = "unrelated"
    CUT_OFF = "cut_off"
    INVENTED_CITATIONS = "invented_citations"
    CITATIONS = "citations"
    BOILERPLATE = "boilerplate"
    LENGTH = "length"
    VERSION = "version"
    WORDING = "wording"
    TOKENS = "tokens"
    COST = "cost"


@dataclass(frozen=True, slots=True)
class BehaviourChange:
    signal: Signal
    sentence: str
    usual: float  # a share of the cases, or a mean
    today: float

    @property
    def is_fewer_passages(self) -> bool:
        return self.signal is Signal.PASSAGES and self.today < self.usual


def compare(cases: Cases, *, steady_sources: bool = False) -> list[BehaviourChange]:
    """The most telling first.

    One earlier answer cannot show how much a case's sources vary anyway. With `steady_sources` they are taken not to.
    """
    cases = [answers for answers in cases if len(answers) > 1][:MOST_CASES]
    signals = _SIGNALS | {Signal.SOURCES: partial(_sources, steady=steady_sources)}
    return [
        BehaviourChange(signal, sentence, series.usual, series.today)
        for signal in Signal
        for series, sentence in list(signals[signal](cases))[:1]
    ]


Found = Iterator[tuple[CaseSeries, str]]


def _tools(cases: Cases) -> Found:
    """Many replies leave the calls out when there are none. So do those from before calls were read at all."""
    cases = [
        answers
        for answers in cases
        if answers[-1].tools is not None or not any("tool_calls" in each.traced for each in answers)
    ]
    shown = [each.tools for answers in cases for each in answers[:-1] if each.tools is not None]
    for name, among_all in by_label(cases, lambda each: each.tools or ()):
        # Among the cases that have ever called it, since a tool may serve only a few.
        series = CaseSeries([row for row in among_all.rows if any(row)])
        if series.fell(_MANY):
            stopped = sum(not row[-1] for row in series.rows)
            yield series, f"Tools: {counted(stopped, 'question')} no longer call {short(name)}."
        elif shown and not any(name in tools for tools in shown) and series.rose(_MANY):
            yield series, f"Tools: {counted(series.cases, 'question')} now call {short(name)}, which is new."


def _passages(cases: Cases) -> Found:
    # Getting none at all is another matter, and so is a retriever that finds less for some questions only.
    series = CaseSeries.of(cases, lambda each: each.passages or None)
    figures = f"{_figure(series.today)} per answer, where there were {_figure(series.usual)}"
    if sum(row[-1] != row[-2] for row in series.rows) > series.cases / 2 and (way := _moved(series, _PASSAGES_FACTOR)):
        yield series, f"{'More' if way > 0 else 'Fewer'} passages are retrieved: {figures}."


def _language(cases: Cases) -> Found:
    for code, series in by_label(cases, lambda each: each.language and [each.language]):
        # Some of any nonsense passes for a language.
        if series.rose(_SOME) and series.today > _unrelated_answers(cases).today / 2:
            yield (
                series,
                f"Answers have changed language: {series.count} are now in {language_name(code)} {_were(series)}.",
            )


def _empty(cases: Cases) -> Found:
    if (series := CaseSeries.of(cases, lambda each: each.words == 0)).rose(_SOME):
        yield series, f"Answers are empty: {series.count} have no words {_were(series)}."


def _sources(cases: Cases, *, steady: bool = False) -> Found:
    def kept(before: Behaviour, after: Behaviour) -> float | None:
        """A passage that comes under another id is the same source, and so is a document that was edited."""
        both = (before.documents, after.documents), (before.passage_hashes, after.passage_hashes)
        # Of the shorter list, so that merely fewer or more of them is no loss.
        return max(
            (
                len(set(old).intersection(new)) / max(min(len(old), len(new)), 1)
                for old, new in both
                if old and new is not None
            ),
            default=None,
        )

    series = _in_turn(cases, kept, first=1.0 if steady else None)
    if not series.fell(_SOME):
        return
    figures = f"questions keep {series.today:.0%} of their earlier sources, and usually keep {series.usual:.0%}"
    still_come = {name for answers in cases for name in answers[-1].documents or ()}
    before = Counter(each for answers in cases for each in (answers[-2].documents or {}).items())
    gone = list(dict.fromkeys(title for (name, title), _ in before.most_common() if name not in still_come))
    if gone:
        yield series, f"Retrieval has changed: no question gets {listed(gone)} any more, and {figures}."
    yield series, f"Retrieval has changed: {figures}."


def _unrelated_answers(cases: Cases) -> CaseSeries:
    def is_unrelated(before: Behaviour, after: Behaviour) -> bool | None:
        return after.is_unrelated_to(before) if len(after.phrases) >= _FEWEST_PHRASES else None

    # A stock reply shares no phrase either, and has a sentence of its own.
    stock = Counter(answers[-1].sentences for answers in cases)
    own = [each for each in cases if not each[-1].sentences or stock[each[-1].sentences] == 1]
    return _in_turn(own, is_unrelated, first=0.0)


def _unrelated(cases: Cases) -> Found:
    series = _unrelated_answers(cases)
    if series.rose(_MANY) and not any(_language(cases)):
        what = "share almost no phrase with their passages or their last answer"
        yield series, f"Answers have become nonsense, or are off the subject: {series.count} {what} {_were(series)}."


def _cut_off(cases: Cases) -> Found:
    series = CaseSeries.of(cases, lambda each: each.cut_off)
    if series.rose(_SOME):
        words = CaseSeries.of((each for each in cases if each[-1].cut_off), lambda each: each.words)
        length = f"at about {words.today:,.0f} words (they averaged {words.usual:,.0f})"
        yield series, f"Answers are being cut off: {series.count} now end in mid-sentence, {length}."


def _invented_citations(cases: Cases) -> Found:
    series = CaseSeries.of(cases, lambda each: bool(each.invented) if each.cites else None)
    if series.rose(_SOME):
        [(name, _)] = Counter(name for answers in cases for name in answers[-1].invented or ()).most_common(1)
        what = f"cite a source that was not retrieved, such as [{short(name)}]"
        yield series, f"Citations are being invented: {series.count} answers now {what} {_were(series)}."


def _citations(cases: Cases) -> Found:
    known = ([each for each in answers if each.marks_kept or not answers[-1].marks_kept] for answers in cases)
    series = CaseSeries.of(known, lambda each: each.cites)
    if (lost := series.fell(_MANY)) or series.rose(_MANY):
        what = "have lost their citations" if lost else "have gained citations"
        yield series, f"Answers {what}: {series.count} cite a source {_were(series)}."


def _boilerplate(cases: Cases) -> Found:
    for sentence, series in by_label(cases, lambda each: each.sentences):
        if series.rose(_MANY):
            yield series, f'Answers repeat themselves: {series.count} now say "{short(sentence)}" {_were(series)}.'
        elif series.fell(_MANY):
            yield series, f'Answers no longer say "{short(sentence)}": {series.count} do {_were(series)}.'


def _version(cases: Cases) -> Found:
    """It is reported and not inferred, so it needs no test. Two that serve side by side are no change."""
    last = Counter(answers[-2].version for answers in cases if answers[-2].version)
    for version, series in by_label(cases, lambda each: each.version and [each.version]):
        if last and series.today > 0.5 > _SOME > last[version] / last.total():
            [(old, _)] = last.most_common(1)
            yield series, f"The reported model or version changed from {short(old)} to {short(version)}."


def _wording(cases: Cases) -> Found:
    def shared(before: Behaviour, after: Behaviour) -> float | None:
        size = len(before.phrases) + len(after.phrases)
        return 2 * len(before.phrases & after.phrases) / size if size else None

    series = _in_turn(cases, shared)
    if series.today <= _REWORDED * min(series.usual, _SAME_PROMPT) and series.fell(_SOME):
        figures = f"{series.today:.0%} of their phrases with their last answer, against a usual {series.usual:.0%}"
        yield series, f"Answers are worded differently: they share {figures}."


def _amount(field: str, factor: float, ways: tuple[str, str], sentence: str, cases: Cases) -> Found:
    """`ways` are the words for more and for less."""
    series = CaseSeries.of(cases, attrgetter(field))
    if way := _moved(series, factor):
        yield series, sentence.format(way=ways[way < 0], today=series.today, usual=series.usual)


_length = partial(
    _amount,
    "words",
    _LENGTH_FACTOR,
    ("longer", "shorter"),
    "Answers are {way}: they now average {today:,.0f} words, and averaged {usual:,.0f}.",
)
_tokens = partial(
    _amount,
    "tokens",
    COST_FACTOR,
    ("More", "Fewer"),
    "{way} tokens are used: {today:,.0f} per question, where it was {usual:,.0f}.",
)
_cost = partial(
    _amount,
    "cost",
    COST_FACTOR,
    ("higher", "lower"),
    "The cost is {way}: {today:.3g} per question, where it was {usual:.3g}.",
)

_SIGNALS: dict[Signal, Callable[[Cases], Found]] = {
    Signal.TOOLS: _tools,
    Signal.PASSAGES: _passages,
    Signal.LANGUAGE: _language,
    Signal.EMPTY: _empty,
    Signal.SOURCES: _sources,
    Signal.UNRELATED: _unrelated,
    Signal.CUT_OFF: _cut_off,
    Signal.INVENTED_CITATIONS: _invented_citations,
    Signal.CITATIONS: _citations,
    Signal.BOILERPLATE: _boilerplate,
    Signal.LENGTH: _length,
    Signal.VERSION: _version,
    Signal.WORDING: _wording,
    Signal.TOKENS: _tokens,
    Signal.COST: _cost,
}


def by_label(cases: Cases, labels: Callable[[Behaviour], Collection[str] | None]) -> Iterator[tuple[str, CaseSeries]]:
    """For the few labels whose count has moved most since the last answers, whether each answer has it."""

    def has(label: str, each: Behaviour) -> bool | None:
        return None if (own := labels(each)) is None else label in own

    moves = Counter(label for answers in cases for label in labels(answers[-1]) or ())
    moves.subtract(label for answers in cases for label in labels(answers[-2]) or ())
    for label in sorted(moves, key=lambda label: (-abs(moves[label]), -moves[label], label))[:_LABELS_TRIED]:
        yield label, CaseSeries.of(cases, partial(has, label))


def _in_turn(
    cases: Cases, read: Callable[[Behaviour, Behaviour], float | None], first: float | None = None
) -> CaseSeries:
    """Each answer held against the one before it. `first` stands in where a case has only one earlier answer."""
    values = ([first] * (len(answers) == 2) + list(map(read, answers, answers[1:])) for answers in cases)
    return CaseSeries.of(values, lambda value: value)


def _moved(series: CaseSeries, factor: float) -> int:
    if not series.usual:
        return 0
    return 1 if series.rose(series.usual * (factor - 1)) else -1 if series.fell(series.usual * (1 - 1 / factor)) else 0


def _were(series: CaseSeries) -> str:
    return f"(usually {series.usual:.0%})" if series.usual >= 0.005 else "(usually none)"


def _figure(mean: float) -> str:
    return f"{mean:.1f}".removesuffix(".0")
