"""Choosing which few sentences of a long text to show a model."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from monitor.scorers.local.child.quantities import in_units_of, unmatched
from monitor.scorers.local.child.text import mass, negates, terms, words

_CANDIDATES = 40
_ENOUGH_BYTES, _MOST_BYTES = 200, 400  # the models judge a few pertinent sentences better than a whole passage
_CONTEXT_BYTES = 800
_QUOTATION_WORDS = 8


class SentenceIndex:
    """Sentences that may bear a claim out, however many. Excerpts give their quantities in the claim's units."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self.sentences = list(dict.fromkeys(sentences))
        self.terms_by_sentence = [frozenset(terms(sentence)) for sentence in self.sentences]
        self._holding: dict[str, list[int]] = defaultdict(list)
        for index, own in enumerate(self.terms_by_sentence):
            for term in own:
                self._holding[term].append(index)
        self._verbatim = frozenset(map(_bare, self.sentences))
        self.terms = frozenset(self._holding)
        self._covering = cache(self._cover)

    def quotes(self, claim: str) -> bool:
        """Whether the claim is one of the sentences word for word, or a long part of one that denies nothing."""
        if _bare(claim) in self._verbatim:
            return True
        said, closest = words(claim), self.closest(claim)
        is_part = len(said) >= _QUOTATION_WORDS and f" {' '.join(said)} " in f" {' '.join(words(closest))} "
        return is_part and not negates(closest) and not unmatched(claim, closest)

    def closest(self, claim: str) -> str:
        return self._join(self._covering(claim)[:1], claim)

    def excerpt(self, claim: str) -> str:
        """The fewest sentences that hold the claim's words."""
        return self._join(self._covering(claim), claim)

    def excerpt_in_context(self, claim: str) -> str:
        """The same with their neighbours, which say who "he" is and what "it" was."""
        chosen = list(self._covering(claim))
        for near in [index + step for step in (-1, 1, -2) for index in chosen]:
            if 0 <= near < len(self.sentences) and near not in chosen and self._size([*chosen, near]) <= _CONTEXT_BYTES:
                chosen.append(near)
        return self._join(chosen, claim)

    def _cover(self, claim: str) -> list[int]:
        wanted = frozenset(terms(claim))
        shared = Counter(index for term in sorted(wanted) for index in self._holding.get(term, ()))
        candidates = heapq.nlargest(_CANDIDATES, shared, key=lambda index: (shared[index], -index))
        candidates += [index for index in range(min(_CANDIDATES, len(self.sentences))) if index not in shared]
        chosen: list[int] = []
        missing = wanted
        while candidates and (missing or not chosen) and self._size(chosen) < _MOST_BYTES:
            # Words not yet covered count most, so that a claim that joins two facts finds both.
            held = [self.terms_by_sentence[index] for index in candidates]
            gains = [mass(own & missing) + 0.3 * mass(own & wanted) for own in held]
            best = gains.index(max(gains))
            if self._size(chosen) >= _ENOUGH_BYTES and not held[best] & missing:
                break
            chosen.append(candidates.pop(best))
            missing -= held[best]
        return chosen

    def _size(self, chosen: list[int]) -> int:
        return sum(len(self.sentences[index].encode()) for index in chosen)

    def _join(self, chosen: list[int], claim: str) -> str:
        return in_units_of(claim, " ".join(self.sentences[index] for index in sorted(chosen)))


def _bare(sentence: str) -> str:
    return sentence.casefold().rstrip(".。 ")
