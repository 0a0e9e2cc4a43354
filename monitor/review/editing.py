"""The eval set in force, which is the team's file with people's edits laid over it; and making those edits."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, cast

from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.datasets.records import case_id
from monitor.datasets.write import case_document
from monitor.domain.cases import Case
from monitor.domain.edits import (
    CaseEdit,
    EditedSet,
    EditState,
    apply_edits,
    asked,
    case_asking,
    case_of,
    case_version,
    corrected,
)
from monitor.domain.errors import InputError
from monitor.domain.schemas import CaseDocument, Shape, Time, about
from monitor.domain.text import counted, short
from monitor.domain.text_metrics import indicators_in
from monitor.store import case_edits, targets


class ChangedMeanwhile(InputError):
    """The case no longer says what the person saw."""

    def __init__(self, case: Case) -> None:
        super().__init__(f'Someone changed "{short(case.question)}" while you had it open, so nothing was saved.')


def with_edits(connection: Connection, target: Target) -> Target:
    """The one way from a target as its file has it to the cases that are asked, shown and counted."""
    in_file = target.cases if target.in_file is None else target.in_file
    edits = case_edits.still_open(connection, target.name)
    edited = apply_edits(in_file, edits) if edits else EditedSet(in_file, (), ())
    target = replace(target, cases=edited.cases, in_file=in_file, edits=edited.edits)
    if left_out := _added_without_context(target):
        return replace(target, cases=[case for case in edited.cases if asked(case) not in left_out])
    return target


def _added_without_context(target: Target) -> set[tuple[object, ...]]:
    """Added by an upgrade, or before the endpoint changed. Asked bare, they would count as wrong answers."""
    added = (edit.case for edit in target.edits if edit.action == "added" and edit.state is EditState.APPLIED)
    return {asked(case) for case in added if _lacks_context(target, case)}


def _lacks_context(target: Target, case: Case) -> bool:
    try:
        if case.history and target.settings.endpoint:
            target.settings.endpoint.require_context([case])
    except InputError:
        return True
    return False


def for_a_run(connection: Connection, target: Target) -> Target:
    """Also close the edits that the file has taken up, so that from now on the file alone decides those cases.

    Only a monitoring run may: a gate, or a laptop, can have a file that production has yet to see.
    """
    targets.hold(connection, target.name)
    target = with_edits(connection, target)
    for state in EditState.IN_FILE, EditState.SUPERSEDED:
        case_edits.close(connection, (edit.id for edit in target.edits if edit.state is state), state)
    return target


def conflict_notices(target: Target) -> Iterator[str]:
    if conflicts := sum(edit.state is EditState.CONFLICT for edit in target.edits):
        yield f"The eval set's file disagrees with {counted(conflicts, 'edit')}, and was followed. See the Edits page."
    if left_out := _added_without_context(target):
        yield (
            f"The eval set leaves out {counted(len(left_out), 'added case')} whose earlier turns the request would not "
            'send. Put "{{messages}}" or "{{history}}" in endpoint.body, or undo them on the Edits page.'
        )


class EditDocument(Shape):
    """A change to the eval set, which lies over its file."""

    id: int
    case_id: str
    action: Annotated[str, about("`added`, `changed`, `confirmed` or `retired`.")]
    state: Annotated[EditState, about("In a `conflict` the file has changed too, and wins until someone decides.")]
    fields: Annotated[tuple[str, ...], about("Those that it changed.")]
    at: Time
    by: str
    note: str
    before: CaseDocument | None
    after: CaseDocument | None
    in_file: Annotated[CaseDocument | None, about("In a conflict, what the file has instead.")]


def typed_case(case: Case) -> CaseDocument:
    return cast(CaseDocument, case_document(case))


def edit_document(edit: CaseEdit) -> EditDocument:
    return {
        "id": edit.id,
        "case_id": edit.case.id,
        "action": edit.action,
        "state": edit.state,
        "fields": edit.changed,
        "at": edit.at.isoformat(),
        "by": edit.by,
        "note": edit.note,
        "before": typed_case(edit.before) if edit.before else None,
        "after": typed_case(edit.after) if edit.after else None,
        "in_file": typed_case(edit.in_file) if edit.in_file else None,
    }


class EvalSetEditor:
    """Edits one target's eval set within a transaction. Any other editor waits until that ends."""

    def __init__(self, connection: Connection, target: Target, now: datetime, *, by: str = "", note: str = "") -> None:
        targets.hold(connection, target.name)
        self.target = with_edits(connection, target)
        self.cases = {case.id: case for case in self.target.cases}
        self.made: list[CaseEdit] = []
        self.connection, self._now, self._by, self._note = connection, now, by, note
        self._alike = Counter((asked(case), case.references) for case in self.target.cases)

    def change(
        self, case: Case, changes: Mapping[str, Any], *, version: str | None = None, confirm: bool = False
    ) -> None:
        """`version` is that of the case which the person saw. To correct or confirm a reference is to verify it."""
        if version not in (None, case_version(case)):
            if not _is_repeat(case, changes):
                raise ChangedMeanwhile(case)
            return
        new = corrected(case, changes)
        if (case.references or case.should_decline) and not (new.references or new.should_decline):
            raise InputError("Write the reference answer, or say that the question should be declined.")
        if confirm or (new.references, new.should_decline) != (case.references, case.should_decline):
            new = replace(new, last_verified=max(filter(None, (case.last_verified, self._now.date()))))
        self._record(case, new)

    def add(self, case: Case) -> Case:
        """Gives the case as it is in the eval set. One without an id gets it from its question."""
        if not case.question:
            raise InputError("Write the question.")
        self._require_context(case)
        if not (case.references or case.should_decline):
            raise InputError("Write the reference answer, or say that the question should be declined.")
        case = corrected(replace(case, failure_indicators=()), {"failure_indicators": case.failure_indicators})
        if same := case_asking(case, self.cases.values()):
            if (same.references, same.should_decline) == (case.references, case.should_decline):
                return same
            raise InputError("The eval set has this question already, and expects another answer. Edit that case.")
        name, today = case.id or case_id(case.question, case.history), self._now.date()
        if name in self.cases:
            raise InputError(f'The eval set already has a case with the id "{short(name)}".')
        case = replace(case, id=name, created_at=case.created_at or today, last_verified=today)
        self._record(None, case)
        return case

    def retire(self, case: Case, *, version: str | None = None) -> None:
        """The later turns of a conversation go with it."""
        if version not in (None, case_version(case)):
            raise ChangedMeanwhile(case)
        later = (each for each in self.cases.values() if case.conversation and each.conversation == case.conversation)
        for each in [*(each for each in later if (each.turn or 0) > (case.turn or 0)), case]:
            self._record(each, None)

    def undo(self, ids: Collection[int]) -> None:
        """Of an edit that the file has taken up, the opposite is recorded."""
        still_open = {edit.id: edit for edit in self.target.edits}
        edits = [still_open.get(each) or self._stored(each) for each in sorted(set(ids), reverse=True)]
        withdrawn = {edit.id for edit in edits if edit.state in (EditState.APPLIED, EditState.CONFLICT)}
        left = apply_edits(self.target.in_file or (), (each for each in self.target.edits if each.id not in withdrawn))
        for edit in left.edits:
            if edit.state is EditState.CONFLICT and still_open[edit.id].state is EditState.APPLIED:
                raise InputError(f'A later edit of "{short(edit.case.question)}" builds on this one. Undo that first.')
        case_edits.close(self.connection, withdrawn, EditState.UNDONE)
        self.cases = {case.id: case for case in left.cases}
        for edit in (edit for edit in edits if edit.state is EditState.IN_FILE):
            opposite = replace(edit, before=edit.after, after=edit.before)
            self._require_unchanged_since(opposite)
            self._replay(opposite)

    def redo(self, edit_id: int) -> None:
        """Make an edit again that was undone, or that the file disagrees with."""
        edit = next((each for each in self.target.edits if each.id == edit_id), None) or self._stored(edit_id)
        if edit.state not in (EditState.CONFLICT, EditState.UNDONE):
            return  # a double click
        if edit.state is EditState.UNDONE:
            self._require_unchanged_since(edit)
        case_edits.close(self.connection, [edit.id], EditState.SUPERSEDED)
        self._replay(edit)

    def _require_context(self, case: Case) -> None:
        if _lacks_context(self.target, case):
            raise InputError("This question follows earlier turns, and the target's endpoint.body does not send those.")

    def _require_unchanged_since(self, edit: CaseEdit) -> None:
        (outcome,) = apply_edits(list(self.cases.values()), [edit]).edits
        if outcome.state is EditState.CONFLICT:
            raise InputError(f'"{short(edit.case.question)}" has changed since. Edit the case itself.')

    def _replay(self, edit: CaseEdit) -> None:
        case = case_of(edit, list(self.cases.values()))
        if edit.action == "added":
            self._require_context(edit.case)
        self._record(case, edit.applied_to(case))

    def _stored(self, edit_id: int) -> CaseEdit:
        if edit := case_edits.get(self.connection, self.target.name, edit_id):
            return edit
        raise InputError(f"{self.target.name} has no edit {edit_id}.")

    def _record(self, before: Case | None, after: Case | None) -> None:
        if before == after:
            return
        if after is None and len(self.cases) == 1:
            raise InputError("This is the last case, and an eval set cannot be empty.")
        edit = CaseEdit(before=before, after=after, at=self._now, by=self._by, note=self._note)
        case = before or edit.case
        has_twin = self._alike[asked(case), case.references] > (before is not None)
        if after:
            self.cases[case.id] = after
        else:
            del self.cases[case.id]
        self.made.append(case_edits.add(self.connection, self.target.name, replace(edit, has_twin=has_twin)))


def _is_repeat(case: Case, changes: Mapping[str, Any]) -> bool:
    """As after a double click, when the form still has the failure indicators that the first click dropped."""
    typed = replace(case, **changes)
    dropped = {each for text in typed.references for each in indicators_in(text, typed.failure_indicators)}
    kept = tuple(each for each in typed.failure_indicators if each not in dropped)
    return bool(changes) and replace(typed, failure_indicators=kept) == case
