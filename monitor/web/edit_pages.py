"""Editing an eval set in the browser: a case, a new case, and the list of edits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from monitor.domain.cases import Case
from monitor.domain.edits import EditState, case_asking, case_version
from monitor.domain.errors import InputError
from monitor.domain.thinking import without_thinking
from monitor.review.editing import ChangedMeanwhile, EvalSetEditor
from monitor.store import case_edits, traffic
from monitor.store.asks import case_key
from monitor.web.edit_forms import MAX_FORM_BYTES, CaseForm, VersionedForm, saved
from monitor.web.inputs import OwnPath, PageNumber, RowId, edited_target, found, readable_target
from monitor.web.rendering import case_path, target_path
from monitor.web.replies import numbered_page, page, see_other
from monitor.web.service import Service

EDITS_A_PAGE, _CLOSED_SHOWN = 100, 50


class _UndoForm(VersionedForm):
    edits: str = Field(pattern=r"^[0-9]{1,9}(\.[0-9]{1,9})*$")


@contextmanager
def editing(service: Service, name: str, by: str = "", note: str = "") -> Iterator[EvalSetEditor]:
    target = readable_target(service, name)
    with service.monitor.database.write() as connection:
        yield EvalSetEditor(connection, target, datetime.now(UTC), by=by, note=note)


def case_with_key(editor: EvalSetEditor, key: str) -> Case:
    ours = (case for case in editor.cases.values() if case_key(editor.target.name, case.id) == key)
    if case := next(ours, None):
        return case
    raise InputError("This case is not in the eval set now. If it was retired, the Edits page can bring it back.")


def status_of(error: InputError) -> HTTPStatus:
    return HTTPStatus.CONFLICT if isinstance(error, ChangedMeanwhile) else HTTPStatus.UNPROCESSABLE_ENTITY


def edit_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    def once_more(request: Request, name: str, form: CaseForm, case: Case | None, error: InputError) -> Response:
        """The form with what was typed, beside the case as it is now. Sent again, it replaces that."""
        form = form.model_copy(update={"version": case and case_version(case)})
        context = {"name": name, "form": form, "case": case, "answer": None, "mistake": str(error)}
        return page(request, "edit_case.html", status_of(error), **context)

    @router.get("/targets/{name}/new-case")
    def new_case(
        request: Request, name: str, record: Annotated[int, Query(ge=0, lt=2**63)] = 0, back: OwnPath = ""
    ) -> Response:
        """Blank, or with the question of a record of traffic."""
        cases, asked, answer = edited_target(service, name).cases, Case(id="", question=""), None
        if record:
            with database.read() as connection:
                query = found(
                    traffic.load(connection, [record]).get(record), "such record. It may be past its retention"
                )
            asked, answer = query.case, query.answer and without_thinking(query.answer.text)
        case = case_asking(asked, cases)
        form = CaseForm.of(case or asked, is_new=case is None).model_copy(update={"back": back})
        return page(request, "edit_case.html", name=name, form=form, case=case, answer=answer, mistake=None)

    @router.post("/targets/{name}/new-case", max_body_size=MAX_FORM_BYTES)
    def add_case(request: Request, name: str, form: Annotated[CaseForm, Form()]) -> Response:
        same = None
        try:
            with editing(service, name, form.by) as editor:
                same = case_asking(blank := form.blank_case, editor.cases.values())
                case = editor.add(replace(blank, **form.changes_to(blank)))
        except InputError as error:
            return once_more(request, name, form, same, error)
        return saved(form.back or case_path(name, case.id), editor)

    @router.post("/targets/{name}/cases/{key}", max_body_size=MAX_FORM_BYTES)
    def change_case(request: Request, name: str, key: str, form: Annotated[CaseForm, Form()]) -> Response:
        case = None
        try:
            with editing(service, name, form.by) as editor:
                case = case_with_key(editor, key)
                editor.change(case, form.changes_to(case), version=form.version)
        except InputError as error:
            return once_more(request, name, form, case, error)
        return saved(form.back or case_path(name, case.id), editor)

    @router.post("/targets/{name}/cases/{key}/confirm")
    def confirm_case(name: str, key: str, form: Annotated[VersionedForm, Form()]) -> Response:
        with editing(service, name, form.by) as editor:
            editor.change(case := case_with_key(editor, key), {}, version=form.version, confirm=True)
        return saved(form.back or case_path(name, case.id), editor)

    @router.post("/targets/{name}/cases/{key}/retire", max_body_size=MAX_FORM_BYTES)
    def retire_case(name: str, key: str, form: Annotated[CaseForm, Form()]) -> Response:
        with editing(service, name, form.by) as editor:
            # Gone already after a double click.
            for case in [case for case in editor.cases.values() if case_key(name, case.id) == key]:
                editor.retire(case, version=form.version)
        return saved(form.back or f"{target_path(name)}/edits", editor)

    @router.get("/targets/{name}/edits")
    def list_edits(request: Request, name: str, number: PageNumber = 1) -> Response:
        target = edited_target(service, name)
        with database.read() as connection:
            closed = case_edits.closed(connection, name, limit=_CLOSED_SHOWN)
        # What needs a decision comes first, and confirmations, which change no score, come last.
        edits = sorted(target.edits, key=lambda e: (e.state is not EditState.CONFLICT, e.action == "confirmed", -e.id))
        shown = edits[(number - 1) * EDITS_A_PAGE : number * EDITS_A_PAGE]
        context = {"name": name, "target": target, "edits": shown, "closed": closed}
        return numbered_page(request, "edits.html", number=number, size=EDITS_A_PAGE, total=len(edits), **context)

    @router.post("/targets/{name}/edits/undo")
    def undo_edits(name: str, form: Annotated[_UndoForm, Form()]) -> Response:
        with editing(service, name, form.by) as editor:
            editor.undo([int(each) for each in form.edits.split(".")])
        return see_other(form.back or f"{target_path(name)}/edits")

    @router.post("/targets/{name}/edits/{edit_id}/redo")
    def redo_edit(name: str, edit_id: RowId, form: Annotated[VersionedForm, Form()]) -> Response:
        with editing(service, name, form.by) as editor:
            editor.redo(edit_id)
        return saved(form.back or f"{target_path(name)}/edits", editor)

    return router
