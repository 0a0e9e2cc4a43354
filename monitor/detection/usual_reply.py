"""Whether one reply is unlike a case's earlier ones, allowing for rewording. No model is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

from monitor.detection.behaviour import Behaviour
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.citations import without_marks
from monitor.domain.text import WORD, listed, short

_LENGTH_FACTOR, _LENGTH_MARGIN = 3, 10  # beyond the longest or shortest; the margin is in words
_KEY_WORDS_LOST = 0.75
_LEAST_SHARED = 0.4  # of phrases, by two rewordings of one answer; a third of that is another answer


@dataclass(frozen=True)
class UsualReply:
    """What all of a case's earlier answers have in common."""

    earlier: Sequence[Behaviour]
    key_words: frozenset[str]  # of the reference, less the question's
    figures: frozenset[str]
    sources: frozenset[str]

    @classmethod
    def of(cls, case: Case, answers: Sequence[Answer]) -> Self:
        earlier = list(map(Behaviour.of, answers))
        always = frozenset.intersection(*(_words(answer.text) for answer in answers)) - _words(case.question)
        expected = always & _words(" ".join(case.references))
        # The reference tells which figures matter. Without one, it takes several answers.
        telling = always if answers[1:] and not case.references else expected
        sources = frozenset.intersection(*(each.sources or frozenset() for each in earlier))
        return cls(
            earlier,
            key_words=expected,
            figures=frozenset(word for word in telling if any(map(str.isdigit, word))),
            sources=sources.intersection(case.relevant_document_ids) or sources,
        )

    def difference(self, answer: Answer) -> str | None:
        """How it differs, completing "The reply ...", or None."""
        return next(self._differences(Behaviour.of(answer), _words(answer.text)), None)

    def _differences(self, now: Behaviour, words: frozenset[str]) -> Iterator[str]:
        earlier, lengths = self.earlier, [each.words for each in self.earlier]
        if now.words == 0 < min(lengths):
            yield "is empty"
        if now.version and (versions := {each.version for each in earlier} - {None}) and now.version not in versions:
            yield f"comes from version {short(now.version)}"
        lacks_trace = not now.traced and any({"contexts", "document_ids"} & set(each.traced) for each in earlier)
        if self.sources and not lacks_trace and self.sources.isdisjoint(now.sources or ()):
            yield "has lost its usual sources"
        if now.language and all(each.language not in (None, now.language) for each in earlier):
            yield "is in another language"
        if now.cut_off and not any(each.cut_off for each in earlier):
            yield "is cut off"
        if now.invented and not any(each.invented for each in earlier):
            yield "cites what was not retrieved"
        if not now.cites and all(each.cites for each in earlier):
            yield "has lost its citations"
        if missing := sorted(self.figures - words):
            yield f"no longer says {listed(missing)}"
        if len(self.key_words - words) > _KEY_WORDS_LOST * len(self.key_words):
            yield "has lost most of what it shared with the reference"
        if now.words > max(lengths) * _LENGTH_FACTOR + _LENGTH_MARGIN:
            yield "is far longer"
        if now.words < min(lengths) / _LENGTH_FACTOR - _LENGTH_MARGIN:
            yield "is far shorter"
        usual = min([_LEAST_SHARED, *(_shared(*pair) for pair in combinations(earlier, 2))])
        if max(_shared(now, each) for each in earlier) < usual / 3:
            yield "says something else"


def _words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(without_marks(text).casefold()))


def _shared(one: Behaviour, other: Behaviour) -> float:
    size = len(one.phrases) + len(other.phrases)
    return 2 * len(one.phrases & other.phrases) / size if size else 1.0
