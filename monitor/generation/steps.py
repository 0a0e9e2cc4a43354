"""Writing an eval set, or bringing one up to date, from top to bottom."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

from monitor.datasets.lint import near_duplicates
from monitor.datasets.records import case_id
from monitor.datasets.values import text
from monitor.diagnosis.lost_sources import FEWEST_CASES
from monitor.domain.cases import GENERATED, Case
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.text import counted
from monitor.generation.document_ids import AS_IT_IS, format_of, formatted
from monitor.generation.eval_file import add_cases, cases_in
from monitor.generation.index import PassageIndex
from monitor.generation.passages import SourcePassage, flat
from monitor.generation.stale import StaleCase, quotations_gone
from monitor.generation.state import read_state, state_file, write_state
from monitor.generation.writers import Writer, WrittenCase

DEFAULT_SIZE, MAX_SIZE = 100, 10_000
_TRIES_A_CASE, _SPARE_TRIES = 12, 50  # so that documents which yield little cannot keep it busy without end
_QUOTATIONS_LOOKED_UP = 200


@dataclass(frozen=True, kw_only=True)
class Generated:
    added: Sequence[Case]
    kept: int
    stale: Sequence[StaleCase]
    wanted: int
    has_text_left: bool
    thin: Sequence[str]  # the documents with too few cases for their loss to raise an alert
    stopped: str | None


async def generate_cases(
    index: PassageIndex,
    writer: Writer,
    out: Path,
    *,
    size: int | None,
    id_format: str | None,
    today: date,
    progress: Callable[[str, int], Callable[[int], None]],
    in_force: Sequence[Case] | None = None,
) -> Generated:
    """`in_force` is the file's cases with people's edits, if there are any."""
    in_file = cases_in(out)
    cases, earlier_format = in_force or in_file, None
    if remembered := bool(in_file) and state_file(out).exists():
        with read_state(out, writer.name) as (earlier_format, seen):
            index.recall(seen)
    elif in_file:
        earlier_format = _format_in(cases, index, id_format or AS_IT_IS)
    if id_format and earlier_format not in (None, id_format):
        raise InputError(f"{out} names its documents as {earlier_format}. For other ids, write another file.")
    id_format = earlier_format or id_format or AS_IT_IS

    named = {name for case in cases for name in case.relevant_document_ids}
    own: dict[str, list[str]] = {}
    for document in index.documents():
        if (name := formatted(document, id_format)) in named:
            own.setdefault(name, []).append(document)
    _count_existing(cases, index, own)
    if in_file and not remembered:
        _guess_known(in_file, index, own)
    stale = list(quotations_gone(cases, index, own))

    # Retired cases count as taken too, or they would come back.
    growing = _GrowingSet(index, writer, [*in_file, *cases], id_format, today)
    for_new = _share_of_new(index, len(cases), size or DEFAULT_SIZE) if in_file else 0
    to_size = (size or (0 if in_file else DEFAULT_SIZE)) - len(cases)
    wanted = max(for_new, to_size)
    advance = progress("Writing cases", wanted)
    await growing.fill(for_new, advance, only_new=True)
    await growing.fill(to_size, advance, only_new=False)

    if not (in_file or growing.added):
        raise MeasurementError(
            writer.stopped
            or f"No question about the {counted(index.count()[0], 'document')} passed its checks. Local models need "
            "English prose that states facts; an LLM, set under `judge`, takes any language."
        )
    add_cases(out, growing.added)
    write_state(out, id_format, writer.name, index.seen(with_untried_new=not (in_file and writer.stopped)))
    counts = Counter(name for case in (*cases, *growing.added) for name in case.relevant_document_ids)
    by_cases = {document: counts[formatted(document, id_format)] for document in index.documents()}
    return Generated(
        added=growing.added,
        kept=len(in_file),
        stale=stale,
        wanted=wanted,
        has_text_left=any(passage.tries < writer.chances(passage) for passage in index.in_turn()),
        thin=sorted((name for name, count in by_cases.items() if count < FEWEST_CASES), key=by_cases.__getitem__),
        stopped=writer.stopped,
    )


def _format_in(cases: Sequence[Case], index: PassageIndex, preferred: str) -> str | None:
    """How the cases name the documents that hold their quotations."""
    quoted = ((name, flat(text)) for case in cases for name in case.relevant_document_ids for text in case.quotations)
    pairs = (
        (passage.document, name)
        for name, quotation in quoted
        for passage in index.search(quotation, 1)
        if quotation in flat(passage.text)
    )
    return format_of(list(islice(pairs, _QUOTATIONS_LOOKED_UP)), preferred)


def _guess_known(cases: Sequence[Case], index: PassageIndex, own: dict[str, list[str]]) -> None:
    """With no record of what was read. A document without a case is new only if the set was meant to cover them all."""
    covered, documents = [document for each in own.values() for document in each], list(index.documents())
    # Documents take turns, so a set gives them second cases only when it has been through them all.
    per_document = Counter(case.relevant_document_ids for case in cases if case.relevant_document_ids)
    went_round = sum(count > 1 for count in per_document.values()) > len(per_document) / 4
    for document in covered if went_round or len(cases) >= len(documents) else documents:
        index.note_known(document)


def _count_existing(cases: Sequence[Case], index: PassageIndex, own: dict[str, list[str]]) -> None:
    quoting: dict[str, list[str]] = {}
    for case in cases:
        for name in case.relevant_document_ids:
            quoting.setdefault(name, []).extend(map(flat, case.quotations))
    for name, documents in own.items():
        for document in documents:
            for passage in index.passages(document):
                index.note_cases(passage, sum(quotation in flat(passage.text) for quotation in quoting[name]))


def _share_of_new(index: PassageIndex, cases: int, most: int) -> int:
    """New text gets as many cases as the old has for its length, and each new or changed document at least one."""
    documents, passages = index.count(only_new=True)
    old = index.count()[1] - passages
    return min(max(documents, round(passages * cases / old)), most) if old else most


class _GrowingSet:
    def __init__(self, index: PassageIndex, writer: Writer, taken: list[Case], id_format: str, today: date) -> None:
        self._index, self._writer, self._taken, self._id_format, self._today = index, writer, taken, id_format, today
        self._quoted = dict.fromkeys(flat(quotation) for case in taken for quotation in case.quotations)
        self._per_document = Counter(name for case in taken for name in case.relevant_document_ids)
        self.added: list[Case] = []

    async def fill(self, wanted: int, advance: Callable[[int], None], *, only_new: bool) -> None:
        tries_left = (wanted - len(self.added)) * _TRIES_A_CASE + _SPARE_TRIES
        while (missing := wanted - len(self.added)) > 0 and tries_left > 0 and not self._writer.stopped:
            if not (passages := self._draw(self._writer.round_size(missing), only_new)):
                return
            tries_left -= len(passages)
            candidates = await self._writer.write(passages, self._quoted)
            for passage in () if self._writer.stopped else passages:
                self._index.note_try(passage)
            advance(self._keep(candidates, missing))

    def _draw(self, size: int, only_new: bool) -> list[SourcePassage]:
        drawn: list[SourcePassage] = []
        for passage in self._index.in_turn(only_new=only_new, figures_first=self._writer.prefers_figures):
            if passage.tries >= self._writer.chances(passage):
                self._index.note_spent(passage)
                continue
            drawn.append(passage)
            if len(drawn) == size:
                break
        return drawn

    def _keep(self, candidates: Sequence[WrittenCase], most: int) -> int:
        new = [(self._case(candidate), candidate) for candidate in candidates]
        repeats = {id(case) for group in near_duplicates([*self._taken, *dict(new)]) for case in group[1:]}
        ids = {case.id for case in self._taken}  # a question that a person has reworded keeps its id
        waiting = [(case, each) for case, each in dict(new).items() if id(case) not in repeats and case.id not in ids]
        kept = 0
        while waiting and kept < most:
            case, candidate = min(waiting, key=lambda each: self._cases_of(each[1]))
            waiting.remove((case, candidate))
            if case.quotations and all(quotation in self._quoted for quotation in case.quotations):
                continue  # the same fact in other words
            self._quoted |= dict.fromkeys(case.quotations)
            self._per_document.update(case.relevant_document_ids)
            self._index.note_cases(candidate.passages[0], 1)
            self._taken.append(case)
            self.added.append(case)
            kept += 1
        return kept

    def _cases_of(self, candidate: WrittenCase) -> int:
        return self._per_document[formatted(candidate.passages[0].document, self._id_format)]

    def _case(self, candidate: WrittenCase) -> Case:
        question, answered = text(candidate.question), candidate.reference is not None
        documents = (formatted(passage.document, self._id_format) for passage in candidate.passages)
        return Case(
            id=case_id(question),
            question=question,
            reference_answer=text(candidate.reference) or None,
            relevant_document_ids=tuple(dict.fromkeys(documents)) if answered else (),
            should_decline=not answered,
            query_type=candidate.query_type,
            tags=(GENERATED,),
            created_at=self._today,
            quotations=candidate.quotations,
        )
