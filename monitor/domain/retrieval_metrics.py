"""Retrieval metrics, from document ids alone. With `k`, only the first so many documents count."""

from collections.abc import Iterable
from functools import lru_cache
from math import log2
from typing import NamedTuple

from monitor.domain.answers import Item
from monitor.domain.grades import Score

_IDS_NAMED = 5


def precision(item: Item, k: int) -> Score:
    found = _found(item)
    return Score(len(found.within(k)) / k, found.reason)


def recall(item: Item, k: int) -> Score:
    found = _found(item)
    return Score(len(found.within(k)) / found.relevant, found.reason)


def ndcg(item: Item, k: int) -> Score:
    found = _found(item)
    return Score(_gain(found.within(k)) / _gain(range(1, min(k, found.relevant) + 1)), found.reason)


def mrr(item: Item) -> Score:
    found = _found(item)
    return Score(1 / found.ranks[0] if found.ranks else 0.0, found.reason)


class _Hits(NamedTuple):
    ranks: list[int]
    relevant: int
    reason: str

    def within(self, k: int) -> list[int]:
        return [rank for rank in self.ranks if rank <= k]


def _found(item: Item) -> _Hits:
    return _hits(item.case.relevant_document_ids, item.answer.document_ids or ())


@lru_cache(maxsize=1)  # an answer's metrics are graded one after another
def _hits(relevant_ids: tuple[str, ...], retrieved_ids: tuple[str, ...]) -> _Hits:
    # Chunks of one document count once, or recall could pass 1.
    relevant, retrieved = dict.fromkeys(relevant_ids), dict.fromkeys(retrieved_ids)
    ranks = {document: rank for rank, document in enumerate(retrieved, 1) if document in relevant}
    reason = "; ".join(
        f"{document} came at rank {ranks[document]}" if document in ranks else f"{document} was not retrieved"
        for document in sorted(relevant, key=ranks.__contains__)[:_IDS_NAMED]
    )
    return _Hits(list(ranks.values()), len(relevant), reason)


def _gain(ranks: Iterable[int]) -> float:
    return sum(1 / log2(rank + 1) for rank in ranks)
