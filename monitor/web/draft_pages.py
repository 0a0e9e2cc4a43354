"""Giving references to the questions that were drawn from traffic. Each one finished joins the eval set."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy import Connection

from monitor.datasets.records import case_id
from monitor.domain.edits import case_asking, case_version
from monitor.domain.errors import InputError
from monitor.domain.traffic import DraftCase
from monitor.review.editing import EvalSetEditor
from monitor.store import targets, traffic_copies
from monitor.web.edit_forms import MAX_FORM_BYTES, NO_CASE, CaseForm, saved
from monitor.web.edit_pages import editing, status_of
from monitor.web.inputs import RowId, edited_target, find_settings, found
from monitor.web.rendering import target_path
from monitor.web.replies import page, see_other
from monitor.web.service import Service


class _DraftForm(CaseForm):
    verdict: Literal["answer", "decline", "leave_out"] = "answer"


def draft_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    def next_path(connection: Connection, name: str, after: int) -> str:
        targets.hold(connection, name)
        following = traffic_copies.next_in_draft(connection, name, after, datetime.now(UTC))
        return f"{target_path(name)}/{f'draft/{following}' if following else 'review'}"

    def shown(request: Request, name: str, entry_id: int, typed: CaseForm | None, error: InputError | None) -> Response:
        cases = edited_target(service, name).cases
        with database.read() as connection:
            draft = traffic_copies.draft(connection, name)
        entry = _find_entry(draft, entry_id, typed)
        case = case_asking(entry.case, cases)
        form = (typed or CaseForm.of(case or entry.case)).model_copy(
            update={"version": case_version(case) if case else NO_CASE}
        )
        context = {"name": name, "entry": entry, "case": case, "form": form, "mistake": error and str(error)}
        left = sum(each.is_waiting for each in draft)
        return page(request, "draft_case.html", status_of(error) if error else 200, left=left, **context)

    @router.get("/targets/{name}/draft")
    def next_question(name: str, after: RowId = 0) -> Response:
        with database.write() as connection:
            return see_other(next_path(connection, find_settings(service, name).name, after))

    @router.get("/targets/{name}/draft/{entry_id}")
    def question_page(request: Request, name: str, entry_id: RowId) -> Response:
        return shown(request, name, entry_id, None, None)

    @router.post("/targets/{name}/draft/{entry_id}", max_body_size=MAX_FORM_BYTES)
    def give_reference(request: Request, name: str, entry_id: RowId, form: Annotated[_DraftForm, Form()]) -> Response:
        try:
            with editing(service, name, form.by, "From a draft") as editor:
                entry = _find_entry(traffic_copies.draft(editor.connection, name), entry_id, form)
                traffic_copies.save_draft_case(editor.connection, name, _decided(editor, entry, form))
                onward = next_path(editor.connection, name, entry_id)
        except InputError as error:
            return shown(request, name, entry_id, form, error)
        return saved(onward, editor)

    return router


def _find_entry(draft: list[DraftCase], entry_id: int, form: CaseForm | None) -> DraftCase:
    """A form carries its question, and so outlasts a new draw that has dropped it."""
    entry = next((each for each in draft if each.id == entry_id), None)
    if entry is None and form and form.question:
        case = replace(form.blank_case, id=case_id(form.question, form.blank_case.history))
        entry = DraftCase(id=entry_id, case=case, asked_at=datetime.now(UTC), times_asked=1, suggestion=None)
    return found(entry, "such question in the draft")


def _decided(editor: EvalSetEditor, entry: DraftCase, form: _DraftForm) -> DraftCase:
    """The entry keeps what was typed, whatever the verdict."""
    typed = replace(replace(entry.case, **form.changes_to(entry.case)), should_decline=form.verdict == "decline")
    case = case_asking(entry.case, editor.cases.values())
    if form.verdict == "leave_out":
        if case and entry.is_done:
            editor.retire(case, version=form.version)
        return replace(entry, case=typed, left_out=True)
    form = form.model_copy(update={"should_decline": typed.should_decline})
    if case is None:
        editor.add(replace(entry.case, **form.changes_to(entry.case)))
    else:
        editor.change(case, form.changes_to(case), version=form.version)
    return replace(entry, case=typed, left_out=False)
