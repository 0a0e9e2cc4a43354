"""Which cases quote a sentence that their documents no longer hold."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from monitor.domain.cases import Case
from monitor.generation.index import PassageIndex
from monitor.generation.passages import flat
from monitor.scorers.local.child.text import sentences

_PASSAGES_SEARCHED = 5


class StaleCase(NamedTuple):
    case: Case
    quotation: str
    cause: str
    now: str | None = None  # the sentence that seems to have taken its place


def quotations_gone(cases: Sequence[Case], index: PassageIndex, own: Mapping[str, list[str]]) -> Iterator[StaleCase]:
    """`own` gives the documents that each of the cases' document ids stands for."""

    @lru_cache(maxsize=4)
    def text_of(documents: tuple[str, ...]) -> str:
        return flat(" ".join(passage.text for document in documents for passage in index.passages(document)))

    unread = bool(index.skipped)
    for case in sorted(cases, key=lambda case: case.relevant_document_ids):
        documents = tuple(document for name in case.relevant_document_ids for document in own.get(name, ()))
        for quotation in map(flat, case.quotations):
            if quotation in text_of(documents):
                continue
            similar = index.search(quotation, _PASSAGES_SEARCHED)
            absent = [name for name in case.relevant_document_ids if name not in own]
            holder = next((passage.document for passage in similar if quotation in flat(passage.text)), None)
            candidates = [
                each for passage in similar if passage.document in documents for each in sentences(passage.text)
            ]
            if holder and not case.relevant_document_ids:
                continue
            if now := get_close_matches(quotation, candidates, n=1):
                yield StaleCase(case, quotation, "its sentence has changed", now[0])
            elif holder:
                yield StaleCase(case, quotation, f"its sentence is now in {holder}")
            elif absent:
                yield StaleCase(case, quotation, f"{absent[0]} is gone{' or was skipped' * unread}")
            else:
                yield StaleCase(case, quotation, "its sentence is gone")
            break
