"""Keyword search (Okapi BM25) that copes with English, German and Chinese."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from monitor.demo.corpus import Passage

K1, B = 1.2, 0.75

_TOKEN = re.compile(r"([\u3400-\u9fff]+)|([^\W\u3400-\u9fff]+)")
_ENDING = re.compile(r"(?<=\w{3})(ing|ies|ied|ed|es|en|e|s|y)$")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\bSt\.)(?<!\b\d\.)\s+(?=[\"A-ZÄÖÜ])|(?<=[。！？])")  # noqa: RUF001
_CHINESE_QUESTION_WORDS = re.compile("为什么|什么|多少|哪[个些里一]?|如何|[谁的了是吗]")
_STOP_WORDS = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|happens|has|have|how|i|if|in|is|it|long|many|much|my|of|on|or"
    "|s|should|that|the|there|to|was|were|what|when|where|which|who|why|with|you"
    "|das|dem|den|der|des|die|eine?[mnrs]?|für|hat|im|ist|mit|sind|und|viele|von|wann|war|welche[mnrs]?|wer|wie|wo"
    "|wurden?|zu"
)


@lru_cache(maxsize=1024)
def terms(text: str) -> tuple[str, ...]:
    """Crude stems and, since Chinese has no spaces, pairs of characters."""
    found: list[str] = []
    for chinese, word in _TOKEN.findall(_CHINESE_QUESTION_WORDS.sub(" ", text.casefold())):
        if chinese:
            found += (chinese[start : start + 2] for start in range(max(len(chinese) - 1, 1)))
        elif not _STOP_WORDS.fullmatch(word):
            found.append(_ENDING.sub("", word)[:6])
    return tuple(found)


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


class Index:
    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        counts = [Counter(terms(f"{passage.title} {passage.text}")) for passage in passages]
        mean_length = sum(count.total() for count in counts) / len(counts) or 1
        self._postings: dict[str, list[tuple[int, float]]] = {}
        for position, count in enumerate(counts):
            damping = K1 * (1 - B + B * count.total() / mean_length)
            for term, times in count.items():
                self._postings.setdefault(term, []).append((position, times * (K1 + 1) / (times + damping)))

    def weight(self, words: Iterable[str]) -> float:
        """How telling these terms are together: the rarer, the more."""
        spreads = (len(self._postings.get(word, ())) for word in words)
        return math.fsum(math.log((len(self._passages) + 1) / (spread + 0.5)) for spread in spreads)

    def search(self, words: Collection[str], limit: int, *, without: Collection[str] = ()) -> list[Passage]:
        """The best passages first, leaving out the documents in `without`."""
        scores: defaultdict[int, float] = defaultdict(float)
        for word in sorted(words):
            weight = self.weight([word])
            for position, strength in self._postings.get(word, ()):
                if self._passages[position].id not in without:
                    scores[position] += weight * strength
        return [self._passages[position] for position in heapq.nlargest(limit, scores, key=scores.__getitem__)]
