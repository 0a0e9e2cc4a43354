"""What one question's before and after say about why it broke."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from enum import Enum, auto
from typing import NamedTuple

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.metrics import APPROPRIATE_DECLINE, FAITHFULNESS, NO_FALSE_DECLINE, Needs, metric_named
from monitor.domain.runs import Ask
from monitor.domain.text import WORD
from monitor.domain.tool_metrics import TOOL_CALLS, unmatched

# Two passages are versions of one another if they share this much of their vocabulary.
SAME_PASSAGE = 0.6
# A rewording moves an answer's scores by less than this.
WORSE_SCORE = 0.25
# Aligning two texts takes quadratic time, so an edit is looked for in this many words of each.
MAX_ALIGNED_WORDS = 2000


class Before(NamedTuple):
    """A case's best recent ask from before the onset, the latest of equals."""

    ask: Ask
    at: datetime
    run_id: int | None
    wavered: bool = False  # it also had bad answers in those days


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One case then and now."""

    before: Ask | None
    before_at: datetime | None
    after: Ask
    wavered: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceDiff:
    """What one answer retrieved and the other did not, in order of rank."""

    lost_documents: tuple[str, ...]
    gained_documents: tuple[str, ...]
    renamed_documents: Mapping[str, str]  # old id to new, for a passage that still comes; neither lost nor gained
    lost_passages: tuple[str, ...]
    gained_passages: tuple[str, ...]


class Symptom(Enum):
    LOST_TOOL = auto()
    OTHER_ARGUMENTS = auto()
    OTHER_RESULT = auto()
    LOST_SOURCE = auto()
    DEMOTED_SOURCE = auto()
    EDITED_SOURCE = auto()
    RENAMED_SOURCE = auto()
    DECLINES = auto()
    STOPPED_DECLINING = auto()
    WORSE_ANSWER = auto()
    SAME_ANSWER = auto()


@dataclass(frozen=True, slots=True)
class SymptomEvidence:
    symptom: Symptom | None  # None: it changed, and nothing shows why
    documents: tuple[str, ...] = ()  # those lost or edited, or the tools in question
    edit: tuple[str, str] | None = None  # the words a passage had and has, or its old id and its new


def broken_and_steady(
    broken_ids: Sequence[str], today: Iterable[Ask], before: Mapping[str, Before]
) -> tuple[list[Change], list[Change]]:
    """Each graded case beside its earlier self: those named, in that order, and the rest. A case's last ask counts."""
    changes = {}
    for ask in today:
        if ask.answer and not ask.failures:
            old, at, _, wavered = before.get(ask.case.id, (None, None, None, False))
            changes[ask.case.id] = Change(before=old, before_at=at, after=ask, wavered=wavered)
    return [changes.pop(case_id) for case_id in broken_ids if case_id in changes], list(changes.values())


def source_diff(before: Answer, after: Answer) -> SourceDiff:
    """Passages and documents lost and gained. What either answer does not expose counts as neither."""
    lost, gained = _only_in(before.document_ids, after.document_ids), _only_in(after.document_ids, before.document_ids)
    renamed = {old: new for old, new in _same_passages(before, after) if old in lost and new in gained}
    return SourceDiff(
        lost_documents=_only_in(lost, renamed),
        gained_documents=_only_in(gained, renamed.values()),
        renamed_documents=renamed,
        lost_passages=_only_in(before.contexts, after.contexts),
        gained_passages=_only_in(after.contexts, before.contexts),
    )


def declined(ask: Ask, stock_refusals: Collection[str] = ()) -> bool:
    """By the judge's ruling or, where there is none, by being word for word a known refusal."""
    score = ask.score(APPROPRIATE_DECLINE if ask.case.should_decline else NO_FALSE_DECLINE)
    if score is None:
        return ask.answer is not None and ask.answer.text in stock_refusals
    return (score >= 0.5) == ask.case.should_decline


def has_sources(answer: Answer) -> bool:
    return bool(answer.grounds or answer.document_ids)


def examine(change: Change, *, stock_refusals: Collection[str], refusals_hide_sources: bool) -> SymptomEvidence | None:
    """The earliest stage of the system at which the two asks part, or None without two answers to compare."""
    if change.before is None or (before := change.before.answer) is None or (after := change.after.answer) is None:
        return None
    was_declining, is_declining = declined(change.before, stock_refusals), declined(change.after, stock_refusals)
    if change.after.case.should_decline and was_declining and not is_declining:
        return SymptomEvidence(Symptom.STOPPED_DECLINING)
    newly_declines = is_declining and not was_declining
    if in_calls := _in_tool_calls(change.before, change.after, before, after):
        return in_calls
    if newly_declines and refusals_hide_sources and not has_sources(after):
        return SymptomEvidence(Symptom.DECLINES)
    if not was_declining and (upstream := _in_sources(change.after, before, after) or _in_results(before, after)):
        return upstream
    if newly_declines:
        return SymptomEvidence(Symptom.DECLINES)
    renamed = source_diff(before, after).renamed_documents
    old_id = next((each for each in change.after.case.relevant_document_ids if each in renamed), None)
    # A new id spoils the retrieval metrics alone, so it explains no answer that is worse.
    if old_id is not None and not answer_scores_lower(change.before, change.after):
        return SymptomEvidence(Symptom.RENAMED_SOURCE, edit=(old_id, renamed[old_id]))
    if before.text == after.text:
        return SymptomEvidence(Symptom.SAME_ANSWER)
    # Without sources to compare, a worse answer could come from any stage.
    return SymptomEvidence(Symptom.WORSE_ANSWER if has_sources(before) and has_sources(after) else None)


def answer_scores_lower(before: Ask, after: Ask) -> bool:
    pairs = (
        (before.score(name), after.score(name)) for name in after.grades if Needs.ANSWER in metric_named(name).needs
    )
    return any(then is not None and now is not None and then - now >= WORSE_SCORE for then, now in pairs)


def _same_passages(before: Answer, after: Answer) -> Iterable[tuple[str, str]]:
    """The ids, then and now, of the passages that both answers have."""
    old_ids, new_ids = before.document_ids or (), after.document_ids or ()
    old, new = before.contexts or (), after.contexts or ()
    if len(old) == len(old_ids) and len(new) == len(new_ids):
        ids = dict(zip(new, new_ids, strict=True))
        return [(name, ids[text]) for name, text in zip(old_ids, old, strict=True) if text.strip() and text in ids]
    # Nothing says which passage is whose, unless all of them are unchanged.
    return zip(old_ids, new_ids, strict=True) if any(old) and old == new and len(old_ids) == len(new_ids) else ()


def _in_tool_calls(earlier: Ask, later: Ask, before: Answer, after: Answer) -> SymptomEvidence | None:
    """Free text such as a search query differs from day to day, so arguments count only where they are expected."""
    called = [call.name for call in after.tool_calls or ()]
    if lost := _only_in((call.name for call in before.tool_calls or ()), called):
        return SymptomEvidence(Symptom.LOST_TOOL, lost)
    then, now = earlier.score(TOOL_CALLS), later.score(TOOL_CALLS)
    if then is not None and now is not None and now < then:
        missing = unmatched(later.case.expected_tools, after.tool_calls or ())
        return SymptomEvidence(Symptom.OTHER_ARGUMENTS, tuple(dict.fromkeys(call.name for call in missing)))
    return None


def _in_results(before: Answer, after: Answer) -> SymptomEvidence | None:
    """A tool whose results have little in common with those it gave."""

    def returned(answer: Answer, name: str) -> str:
        return " ".join(call.result or "" for call in answer.tool_calls or () if call.name == name)

    for name in dict.fromkeys(call.name for call in before.tool_calls or () if call.result):
        old, new = returned(before, name), returned(after, name)
        if old != new and _likeness(_words(old), _words(new)) < SAME_PASSAGE:
            return SymptomEvidence(Symptom.OTHER_RESULT, (name,), (old, new))
    return None


def _in_sources(ask: Ask, before: Answer, after: Answer) -> SymptomEvidence | None:
    """Evidence that what the answer rested on is gone, edited or ranked lower; None if it is still there."""
    diff = source_diff(before, after)
    relevant = ask.case.relevant_document_ids
    if lost := tuple(document for document in diff.lost_documents if document in relevant):
        return SymptomEvidence(Symptom.LOST_SOURCE, lost)
    if before.contexts and after.contexts is not None:
        if diff.lost_passages and (found := _fate_of_key_passage(ask, before, after, diff)):
            return found
    elif diff.lost_documents and not set(relevant).intersection(after.document_ids or ()):
        return SymptomEvidence(Symptom.LOST_SOURCE, diff.lost_documents)
    then, now = _rank(relevant, before), _rank(relevant, after)
    return SymptomEvidence(Symptom.DEMOTED_SOURCE) if then is not None and now is not None and now > then else None


def key_passage(case: Case, answer: Answer) -> str:
    """The passage that held the answer: the one that shares most words with it and the reference."""
    needed = _needed_words(case, answer)
    return max(answer.contexts or (), key=lambda each: len(needed.intersection(_words(each))), default="")


def successor_of(passage: str, others: Iterable[str]) -> str | None:
    """The one that is another version of the passage."""
    old = _words(passage)
    closest = max(others, key=lambda other: _likeness(old, _words(other)), default="")
    return closest if _likeness(old, _words(closest)) >= SAME_PASSAGE else None


def _needed_words(case: Case, answer: Answer) -> set[str]:
    return set(_words(" ".join((answer.text, *case.references))))


def _fate_of_key_passage(ask: Ask, before: Answer, after: Answer, diff: SourceDiff) -> SymptomEvidence | None:
    needed, passage = _needed_words(ask.case, before), key_passage(ask.case, before)
    if passage not in diff.lost_passages:
        return None
    documents = _document_of(passage, before)
    if gone := tuple(document for document in documents if document in diff.lost_documents):
        return SymptomEvidence(Symptom.LOST_SOURCE, gone)
    if (successor := successor_of(passage, diff.gained_passages)) and (edit := _edit(passage, successor, needed)):
        added = set(_words(edit[1])).difference(_words(edit[0]))
        faithful = (ask.score(FAITHFULNESS) or 0) >= 0.5 or not added.isdisjoint(_words(after.text))
        follows = faithful and before.text != after.text
        # An answer that ignores an edit to its own source points at neither stage.
        return SymptomEvidence(Symptom.EDITED_SOURCE, documents, edit) if follows else SymptomEvidence(None)
    held = needed.intersection(_words(passage))
    if any(held.issubset(_words(other)) for other in after.contexts or ()):
        return None  # cut or formatted differently, and still all there
    return SymptomEvidence(Symptom.LOST_SOURCE)


def _edit(old: str, new: str, needed: set[str]) -> tuple[str, str] | None:
    """The first rewording that touches the answer, with a word of context on each side."""
    old_words, new_words = (list(WORD.finditer(text))[:MAX_ALIGNED_WORDS] for text in (old, new))
    old_keys, new_keys = ([word[0].casefold() for word in words] for words in (old_words, new_words))

    def touches(action: str, start: int, end: int) -> bool:
        # Text cut from or added to either end is a matter of chunking, not of editing.
        if action == "equal" or (action != "replace" and (start == 0 or end == len(old_keys))):
            return False
        if action == "insert":
            return needed.issuperset(old_keys[start - 1 : start + 1])
        return not needed.isdisjoint(old_keys[start:end])

    for steps in SequenceMatcher(None, old_keys, new_keys).get_grouped_opcodes(1):
        if any(touches(*step[:3]) for step in steps):
            (_, start, _, new_start, _), (_, _, end, _, new_end) = steps[0], steps[-1]
            return (
                old[old_words[start].start() : old_words[end - 1].end()],
                new[new_words[new_start].start() : new_words[new_end - 1].end()],
            )
    return None


def _document_of(passage: str, answer: Answer) -> tuple[str, ...]:
    contexts, ids = answer.contexts or (), answer.document_ids or ()
    return (ids[contexts.index(passage)],) if len(ids) == len(contexts) else ()


def _rank(relevant: Collection[str], answer: Answer) -> int | None:
    ranked = dict.fromkeys(answer.document_ids or ())
    return next((rank for rank, document in enumerate(ranked) if document in relevant), None)


def _only_in(these: Iterable[str] | None, those: Iterable[str] | None) -> tuple[str, ...]:
    if these is None or those is None:
        return ()
    others = set(those)
    return tuple(value for value in dict.fromkeys(these) if value not in others)


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def _likeness(these: Iterable[str], those: Iterable[str]) -> float:
    one, other = set(these), set(those)
    return 2 * len(one & other) / max(len(one) + len(other), 1)
