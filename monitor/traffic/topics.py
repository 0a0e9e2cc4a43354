"""Questions as unit vectors: which few stand for the rest, and what the rest are about."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from monitor.domain.traffic import Topic

Vectors = NDArray[np.float32]
Floats = NDArray[np.float64]

_ROWS_AT_ONCE = 256
_CANDIDATES = 5000
# Out of 255, what a barely near neighbour is worth. The rest is earned by being nearer still.
_NEAR_WORTH = 200
_TOPIC_SIMILARITY = 0.22
_WORDS_IN_NAME = 3
_TOPICS, _WORDS, _EXAMPLES, _EXAMPLE_CHARACTERS = 10, 4, 3, 200
# Scripts written without spaces have no words to find, so pairs of characters stand in.
_WORD = re.compile(r"[\u2e80-\u9fff]{2}|[^\W\d_\u2e80-\u9fff]{3,30}")


def nearest(vectors: Vectors, others: Vectors) -> Vectors:
    """Each vector's similarity to the closest of the others."""
    best = np.full(len(vectors), -1, np.float32)
    for start in range(0, len(others) if len(vectors) else 0, _ROWS_AT_ONCE):
        np.maximum(best, (others[start : start + _ROWS_AT_ONCE] @ vectors.T).max(axis=0), out=best)
    return best


def representatives(
    vectors: Vectors, weights: Floats, size: int, *, near: float, already: Vectors | None = None
) -> list[int]:
    """The questions that together give the most weight a near neighbour, most useful first.

    This is facility location, solved by Minoux's lazy greedy method (1978). A topic that has a question gains little
    from a second, which is how rare topics get theirs. `already` is each question's similarity to an existing set.
    """
    # Drawn in proportion to weight (Efraimidis and Spirakis, 2006), which bounds the matrix.
    candidates = np.argsort(np.random.default_rng(0).exponential(size=len(weights)) / weights)[:_CANDIDATES]
    if already is not None:
        candidates = candidates[already[candidates] < 0.999]
    worth = np.empty((len(candidates), len(vectors)), np.uint8)
    for start in range(0, len(candidates), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        worth[rows] = _worth(vectors[candidates[rows]] @ vectors.T, near)
    reached = np.zeros(len(vectors), np.uint8) if already is None else _worth(already, near)

    def gain(row: int) -> float:
        return float((np.maximum(worth[row], reached) - reached) @ weights)

    waiting = sorted((-gain(row), row) for row in range(len(candidates)))
    chosen: list[int] = []
    while waiting and len(chosen) < size:
        _, row = heapq.heappop(waiting)
        current = -gain(row), row
        if waiting and current > waiting[0]:
            heapq.heappush(waiting, current)
        else:
            chosen.append(int(candidates[row]))
            np.maximum(reached, worth[row], out=reached)
    return chosen


def find_topics(
    questions: Sequence[str], vectors: Vectors, shares: Floats, earlier: Floats, background: Collection[str]
) -> list[Topic]:
    """Group questions by meaning, and name the groups that have grown most.

    `shares` and `earlier` are each question's part of the traffic now and before. Words that are as common in
    `background` as in a group do not name it.
    """
    labels = cluster_labels(vectors)
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels[shares > 0])]
    groups.sort(key=lambda group: earlier[group].sum() - shares[group].sum())
    everywhere = word_counts(background)
    topics = []
    for group in groups[:_TOPICS]:
        asked = group[shares[group] > 0]
        typical = asked[np.argsort(-(vectors[asked] @ (shares[asked] @ vectors[asked])))]
        topics.append(
            Topic(
                words=telling_words([questions[index] for index in asked], everywhere, len(background)),
                examples=tuple(questions[index][:_EXAMPLE_CHARACTERS] for index in typical[:_EXAMPLES]),
                share=float(shares[group].sum()),
                earlier_share=float(earlier[group].sum()) if earlier.any() else None,
            )
        )
    return topics


def cluster_labels(vectors: Vectors) -> NDArray[np.int32]:
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) < 2:
        return np.zeros(len(vectors), np.int32)
    distances = np.maximum(1 - vectors @ vectors.T, 0)[np.triu_indices(len(vectors), 1)]
    return np.asarray(fcluster(linkage(distances, "average"), 1 - _TOPIC_SIMILARITY, "distance"))


def word_counts(texts: Collection[str]) -> Counter[str]:
    return Counter(word for text in texts for word in _words(text))


def _worth(similarities: Vectors, near: float) -> NDArray[np.uint8]:
    closer = np.clip((similarities - near) / (1 - near), 0, 1)
    return np.where(similarities >= near, _NEAR_WORTH + (255 - _NEAR_WORTH) * closer, 0).astype(np.uint8)


def _words(text: str) -> dict[str, None]:
    return dict.fromkeys(_WORD.findall(text.lower()))


def topic_name(number: int, texts: Sequence[str], everywhere: Counter[str], total: int) -> str:
    return ", ".join(telling_words(texts, everywhere, total)[:_WORDS_IN_NAME]) or f"number {number}"


def words_in_name(name: str) -> set[str]:
    return {word for word in name.split(", ") if _WORD.fullmatch(word)}


def telling_words(texts: Sequence[str], everywhere: Counter[str], total: int) -> tuple[str, ...]:
    counts = word_counts(texts)

    def surprise(word: str) -> float:
        # Squared, or a common word such as "what" would win on its count alone.
        lift = log(counts[word] / len(texts) * (total + 1) / (max(everywhere[word], counts[word]) + 1))
        return counts[word] * lift * abs(lift)

    return tuple(sorted(counts, key=surprise, reverse=True)[:_WORDS])
