"""Retrieval metrics, from document ids alone."""

from collections.abc import Collection, Sequence
from math import log2

from monitor.domain.answers import Item
from monitor.domain.grades import Grades, Score, Skipped, Tally
from monitor.domain.metrics import why_skipped

_IDS_NAMED = 5


class RetrievalScorer:
    costly = False

    def __init__(self, metrics: Collection[str]) -> None:
        self.versions = dict.fromkeys(metrics, "1")
        self._cuts = {metric: (metric.partition("@")[0], int(metric.partition("@")[2] or 0)) for metric in metrics}

    async def score(self, items: Sequence[Item], tally: Tally) -> list[Grades]:
        return [self._grade(item) for item in items]

    def _grade(self, item: Item) -> Grades:
        if reason := why_skipped("mrr", *item):
            return dict.fromkeys(self._cuts, Skipped(reason))
        relevant = dict.fromkeys(item.case.relevant_document_ids)
        # Chunks of one document count once, or recall could pass 1.
        retrieved = dict.fromkeys(item.answer.document_ids or ())
        ranks = {document: rank for rank, document in enumerate(retrieved, 1) if document in relevant}
        reason = "; ".join(
            f"{document} came at rank {ranks[document]}" if document in ranks else f"{document} was not retrieved"
            for document in sorted(relevant, key=ranks.__contains__)[:_IDS_NAMED]
        )
        hits = list(ranks.values())
        return {metric: Score(_measure(*cut, hits, len(relevant)), reason) for metric, cut in self._cuts.items()}


def _measure(family: str, k: int, ranks: Sequence[int], relevant: int) -> float:
    if family == "mrr":
        return 1 / ranks[0] if ranks else 0.0
    hits = [rank for rank in ranks if rank <= k]
    if family == "ndcg":
        return _gain(hits) / _gain(range(1, min(k, relevant) + 1))
    return len(hits) / (k if family == "precision" else relevant)


def _gain(ranks: Sequence[int]) -> float:
    return sum(1 / log2(rank + 1) for rank in ranks)
