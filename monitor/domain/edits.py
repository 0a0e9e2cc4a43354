"""Edits that people make to an eval set, and what they come to when laid over the team's file.

An edit holds the case as its author saw it and as they left it. It applies while the case still says what they saw, in
the fields that they changed. Where the file has changed those too, the file wins and the edit is a conflict.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.text import short
from monitor.domain.text_metrics import indicators_in

_DATES = ("created_at", "last_verified")
_CONTENT = tuple(part.name for part in fields(Case) if part.name not in ("id", *_DATES))
_ANSWER = ("reference_answer", "should_decline")


class EditState(StrEnum):
    APPLIED = "applied"
    CONFLICT = "conflict"
    IN_FILE = "in_file"
    SUPERSEDED = "superseded"
    UNDONE = "undone"


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseEdit:
    id: int = 0
    before: Case | None  # None for a case that was added
    after: Case | None  # None for one that was retired
    at: datetime
    by: str = ""
    note: str = ""
    has_twin: bool = False  # another case asked and expected the same, so only the id tells which this is
    state: EditState = EditState.APPLIED
    in_file: Case | None = None  # what the file has instead, in a conflict

    @property
    def case(self) -> Case:
        case = self.after or self.before
        assert case is not None
        return case

    @property
    def changed(self) -> tuple[str, ...]:
        """The fields that differ, other than dates."""
        if self.before is None or self.after is None:
            return ()
        return tuple(name for name in _CONTENT if getattr(self.before, name) != getattr(self.after, name))

    @property
    def action(self) -> str:
        if self.before and self.after:
            return "changed" if self.changed else "confirmed"
        return "added" if self.after else "retired"

    def applied_to(self, case: Case | None) -> Case | None:
        if case is None or self.after is None:
            return self.after
        changes = {name: getattr(self.after, name) for name in (self.changed if self.before else _ANSWER)}
        if self.verifies:
            changes["last_verified"] = max(filter(None, (case.last_verified, self.after.last_verified)))
        return replace(case, **changes)

    @property
    def verifies(self) -> bool:
        """Whether its author vouched for the reference."""
        verified = self.after and self.after.last_verified
        return bool(verified and verified != (self.before and self.before.last_verified))


@dataclass(frozen=True, slots=True)
class EditedSet:
    cases: Sequence[Case]
    edits: Sequence[CaseEdit]  # oldest first, each with its state
    differences: Sequence[tuple[Case | None, Case | None]]  # a case as the file has it, and as it is in force


def case_version(case: Case) -> str:
    """Changes when anything but a date does. A form carries it, so that it cannot overwrite what it never showed."""
    return digest(astuple(replace(case, created_at=None, last_verified=None)))[:16]


def corrected(case: Case, changes: Mapping[str, Any]) -> Case:
    """A failure indicator that the new reference itself says would fail every right answer, so it goes.

    So does a quotation that lacks the new reference: it proved the old one, and would keep the case listed as stale.
    """
    new = replace(case, **changes)
    if new.reference_answer != case.reference_answer and "quotations" not in changes:
        said = (new.reference_answer or "").casefold().rstrip(".")
        says_it = re.compile(rf"(?<!\w){re.escape(said)}(?!\w)").search
        new = replace(new, quotations=tuple(each for each in new.quotations if said and says_it(each.casefold())))
    tripped = {each for text in new.references for each in indicators_in(text, new.failure_indicators)}
    tripped -= {each for text in case.references for each in indicators_in(text, case.failure_indicators)}
    if typed := sorted(tripped.difference(case.failure_indicators)):
        raise InputError(f'The reference itself says "{short(typed[0])}", so that cannot be a failure indicator.')
    return replace(new, failure_indicators=tuple(each for each in new.failure_indicators if each not in tripped))


def apply_edits(in_file: Sequence[Case], edits: Iterable[CaseEdit]) -> EditedSet:
    """Lay the edits, oldest first, over the file's cases. Added cases come last."""
    slots = _Slots(in_file)
    placed: list[CaseEdit] = []
    earlier: defaultdict[object, list[tuple[int, set[str]]]] = defaultdict(list)
    for edit in edits:
        index = slots.find(edit)
        original, current = slots.original[index], slots.current[index]
        disputed, result = _disputed(edit, current), edit.applied_to(current)
        if result is None and current and slots.live == 1:
            disputed = {"question"}  # an eval set cannot be empty
        if disputed:
            state = EditState.SUPERSEDED if edit.action == "confirmed" else EditState.CONFLICT
        elif result == current or (edit.action != "confirmed" and _content(result) == _content(current)):
            state = EditState.IN_FILE if _has(original, edit) else EditState.SUPERSEDED
        else:
            state = EditState.APPLIED
            slots.put(index, result)
        chain = earlier[asked(edit.case), edit.has_twin and edit.case.id]
        chain.append((len(placed), disputed))
        placed.append(replace(edit, state=state, in_file=original if disputed else None))
        if disputed or edit.action == "confirmed":
            continue
        # Edits that have cancelled out, or whose dispute a later one settles, must not act on a later file.
        as_in_file = _content(slots.current[index]) == _content(original)
        for at, open_dispute in chain:
            settled = open_dispute and (not edit.changed or open_dispute <= set(edit.changed))
            cancelled = as_in_file and placed[at].state is EditState.APPLIED and placed[at].action != "confirmed"
            if settled or cancelled:
                state = EditState.IN_FILE if at == len(placed) - 1 else EditState.SUPERSEDED
                placed[at] = replace(placed[at], state=state, in_file=None)
    pairs = zip(slots.original, slots.current, strict=True)
    differing = [(was, now) for was, now in pairs if was is not now and was != now]
    return EditedSet([case for case in slots.current if case], placed, differing)


def asked(case: Case) -> tuple[object, ...]:
    return case.question, case.history


def case_asking(case: Case, cases: Iterable[Case]) -> Case | None:
    """The one among these that asks what this one does."""
    same = [each for each in cases if asked(each) == asked(case)]
    return next((each for each in same if each.id == case.id), same[0] if same else None)


def case_of(edit: CaseEdit, cases: Sequence[Case]) -> Case | None:
    """The one among these that the edit is about."""
    slots = _Slots(cases)
    return slots.current[slots.find(edit)]


class _Slots:
    """Each case's place. One that is retired keeps it, empty."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.original: list[Case | None] = [*cases]
        self.current: list[Case | None] = [*cases]
        self.live = len(cases)
        self._by_id = {case.id: index for index, case in enumerate(cases)}
        self._by_question: defaultdict[object, list[int]] = defaultdict(list)
        for index, case in enumerate(cases):
            self._by_question[asked(case)].append(index)

    def find(self, edit: CaseEdit) -> int:
        """By id, or else by question, as ids come and go. A case that is not here gets an empty place."""
        same_question, by_id = self._by_question[asked(edit.case)], self._by_id.get(edit.case.id)
        if by_id is not None and by_id in same_question:
            return by_id
        expected = [case.references for case in (edit.before, edit.after) if case]
        for index in () if edit.has_twin else same_question:
            if (case := self.current[index]) and (edit.before is None or case.references in expected):
                return index
        if by_id is None:
            by_id = self._by_id[edit.case.id] = len(self.current)
            same_question.append(by_id)
            self.original.append(None)
            self.current.append(None)
        return by_id

    def put(self, index: int, case: Case | None) -> None:
        self.live += (case is not None) - (self.current[index] is not None)
        self.current[index] = case


def _disputed(edit: CaseEdit, case: Case | None) -> set[str]:
    """The fields that the edit rests on, and that say neither what its author saw nor what they wrote."""
    if case is None:
        return {"question"} if edit.before and edit.after else set()
    if asked(case) != asked(edit.case):
        return {"question"}
    rests_on = {*edit.changed, *(_ANSWER if edit.verifies or not edit.changed else ())}
    known = [each for each in (edit.before, edit.after) if each]
    return {name for name in rests_on if all(getattr(case, name) != getattr(each, name) for each in known)}


def _has(case: Case | None, edit: CaseEdit) -> bool:
    result = edit.applied_to(case)
    return result == case if edit.action == "confirmed" else _content(result) == _content(case)


def _content(case: Case | None) -> tuple[object, ...] | None:
    return tuple(getattr(case, name) for name in _CONTENT) if case else None
