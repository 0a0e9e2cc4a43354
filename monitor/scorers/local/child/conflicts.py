"""Finding where an answer has another figure, another name or a denial in the very place of the reference's."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.scorers.local.child.inference import CERTAIN, Entailment
from monitor.scorers.local.child.quantities import Quantity, quantities, spelled_out
from monitor.scorers.local.child.text import denied_terms, dice, name_spans, quoted, terms, words

_NEIGHBOURS = 3
_SUSPECT = 0.25  # a likeness past which a conflict is put to the entailment model
_MOST_VALUES = 200  # on each side, as each is held against each


class Conflict(NamedTuple):
    likeness: float = 0.0
    """How alike the two places are, from 0 to 1."""
    given: str = ""
    expected: str = ""
    said: str = ""
    """The answer's sentence."""
    fact: str = ""
    """The reference's."""

    def describe(self) -> str:
        if self.given:
            return f"It says {quoted(self.given)} where the reference says {quoted(self.expected)}."
        return f"It contradicts {quoted(self.fact)}"


class Mention(NamedTuple):
    """A value, and the words around it."""

    text: str
    sentence: str
    neighbours: frozenset[str]
    topic: frozenset[str]

    @classmethod
    def of(cls, text: str, sentence: str) -> "Mention":
        before, _, after = sentence.partition(text)
        left, right = words(before), words(after)
        near = [*terms(before)[-_NEIGHBOURS:], *terms(after)[:_NEIGHBOURS]]
        beside = [f"{word} _" for word in left[-1:] or ["^"]] + [f"_ {word}" for word in right[:1] or ["$"]]
        return cls(text, sentence, frozenset(near + beside), frozenset(terms(f"{before} {after}")))

    def against(self, expected: "Mention") -> Conflict:
        likeness = (dice(self.neighbours, expected.neighbours) + dice(self.topic, expected.topic)) / 2
        return Conflict(likeness, self.text, expected.text, self.sentence, expected.sentence)


class ConflictFeatures(NamedTuple):
    """For each kind, the likeness of its likeliest conflict, and the log odds that the two sentences contradict."""

    figure: float
    figure_contradiction: float
    name: float
    name_contradiction: float
    denial: float
    denial_contradiction: float


def find(
    answer: Sequence[str], facts: Sequence[str], question: str, nli: Entailment
) -> tuple[ConflictFeatures, Conflict]:
    """With the likeliest conflict of all."""
    found = _other_figure(answer, facts, question), _other_name(answer, facts, question), _other_polarity(answer, facts)
    suspects = [each for each in found if each.likeness >= _SUSPECT]
    inferred = dict(zip(suspects, nli([(each.fact, each.said) for each in suspects]), strict=True))
    odds = {each: inferred[each].contradiction if each in inferred else -CERTAIN for each in found}
    features = ConflictFeatures(*(value for each in found for value in (each.likeness, odds[each])))
    # The model sees a contradiction in all three kinds alike, and a value is the plainer reason.
    return features, max(found, key=lambda each: (odds[each] > 0, bool(each.given) * each.likeness, each.likeness))


def _other_figure(answer: Sequence[str], facts: Sequence[str], question: str) -> Conflict:
    given, expected = _figures(answer), _figures(facts)
    known = [*(figure for figure, _ in expected), *quantities(question)]
    new = [(figure, mention) for figure, mention in given if not any(map(figure.equals, known))]
    return _likeliest(
        _in_place_of(
            place,
            rivals=[mention for figure, mention in new if figure.rivals(wanted)],
            repeats=[mention for figure, mention in given if figure.equals(wanted)],
        )
        for wanted, place in expected
    )


def _other_name(answer: Sequence[str], facts: Sequence[str], question: str) -> Conflict:
    given, known = _names(answer), {term for text in (question, *facts) for term in terms(text)}
    new = [mention for name, mention in given if name - known]
    return _likeliest(
        _in_place_of(place, rivals=new, repeats=[mention for name, mention in given if name >= wanted])
        for wanted, place in _names(facts)
    )


def _in_place_of(expected: Mention, rivals: list[Mention], repeats: list[Mention]) -> Conflict:
    """A new value is no conflict where the expected one fits its place as well."""
    rival, repeat = (_likeliest(each.against(expected) for each in own) for own in (rivals, repeats))
    return (
        rival._replace(likeness=rival.likeness - repeat.likeness / 2)
        if rival.likeness > repeat.likeness
        else Conflict()
    )


def _other_polarity(answer: Sequence[str], facts: Sequence[str]) -> Conflict:
    """A sentence that denies where the fact closest to it does not, or the other way round."""
    stated = {fact: set(terms(fact)) for fact in facts[:_MOST_VALUES]}
    closest = (
        _likeliest(Conflict(dice(own, wanted), said=said, fact=fact) for fact, wanted in stated.items())
        for said in answer[:_MOST_VALUES]
        if (own := set(terms(said)))
    )
    found = []
    for pair in closest:
        denied, other = denied_terms(pair.said), denied_terms(pair.fact)
        # Plainest is a word that both have and only one denies.
        if (denied ^ other) & set(terms(pair.said)) & stated.get(pair.fact, set()):
            found.append(pair)
        elif bool(denied) != bool(other):
            found.append(pair._replace(likeness=pair.likeness / 2))
    return _likeliest(found)


def _figures(sentences: Sequence[str]) -> list[tuple[Quantity, Mention]]:
    found = [(figure, sentence) for sentence in map(spelled_out, sentences) for figure in quantities(sentence)]
    return [(figure, Mention.of(figure.text, sentence)) for figure, sentence in found[:_MOST_VALUES]]


def _names(sentences: Sequence[str]) -> list[tuple[set[str], Mention]]:
    found = [(name, sentence) for sentence in sentences for name in name_spans(sentence) if terms(name)]
    return [(set(terms(name)), Mention.of(name, sentence)) for name, sentence in found[:_MOST_VALUES]]


def _likeliest(conflicts: Iterable[Conflict]) -> Conflict:
    return max(conflicts, default=Conflict())
