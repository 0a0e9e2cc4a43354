"""The part of the JSON API that edits an eval set, and writes it back."""

from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from pydantic import Field

from monitor.datasets.write import case_document
from monitor.datasets.write_back import with_edits_written
from monitor.domain.cases import Case
from monitor.domain.text import Document
from monitor.review.editing import EvalSetEditor, edit_document
from monitor.web.api import api_router, named_case
from monitor.web.edit_forms import MAX_FORM_BYTES, CaseText
from monitor.web.edit_pages import case_with_key, editing
from monitor.web.inputs import Line, RowId, Signed, edited_target
from monitor.web.replies import download
from monitor.web.schemas import EditedCase, EditList, UndoneEdit
from monitor.web.service import Service

_Texts = Annotated[tuple[Annotated[CaseText, Field(min_length=1)], ...], Field(max_length=1000)]


class CaseFields(Signed):
    reference_answer: CaseText | None = None
    acceptable_answer_variants: _Texts = ()
    failure_indicators: _Texts = ()
    relevant_document_ids: _Texts = ()
    should_decline: bool = False
    must_pass: bool = False

    @property
    def given(self) -> Document:
        names = self.model_fields_set & CaseFields.model_fields.keys() - {"by"}
        return {
            name: getattr(self, name) if name != "reference_answer" else self.reference_answer or None for name in names
        }


class NewCase(CaseFields):
    question: CaseText
    id: Line = ""
    """By default it is made from the question."""


class CaseVersion(Signed):
    version: Line | None = None
    """The case's `version` when you read it. If it has changed since, nothing is saved."""


class CaseChange(CaseFields, CaseVersion):
    """Fields that are left out stay as they are."""

    confirm: bool = False
    """Say that the reference is right, as of today."""


def edit_api(service: Service) -> APIRouter:
    router = api_router()

    @router.post("/targets/{name}/cases", tags=["Cases"], status_code=HTTPStatus.CREATED, max_body_size=MAX_FORM_BYTES)
    def add_case(name: str, new: NewCase) -> EditedCase:
        """Add a case to the eval set, from the next run. The `edits` that this made come with it."""
        with editing(service, name, new.by) as editor:
            case = editor.add(Case(id=new.id, question=new.question, **new.given))
        return _with_edits_made(editor, case.id)

    @router.patch("/targets/{name}/cases/{key}", tags=["Cases"], max_body_size=MAX_FORM_BYTES)
    def change_case(name: str, key: str, change: CaseChange) -> EditedCase:
        """Correct or confirm a case, from the next run. The team's file is not touched."""
        with editing(service, name, change.by) as editor:
            case = case_with_key(editor, key)
            editor.change(case, change.given, version=change.version, confirm=change.confirm)
        return _with_edits_made(editor, case.id)

    @router.delete("/targets/{name}/cases/{key}", tags=["Cases"])
    def retire_case(name: str, key: str, request: Annotated[CaseVersion, Query()]) -> EditList:
        """Stop asking a case. Its history stays."""
        with editing(service, name, request.by) as editor:
            editor.retire(case_with_key(editor, key), version=request.version)
        return {"edits": list(map(edit_document, editor.made))}

    @router.get("/targets/{name}/edits", tags=["Cases"])
    def list_edits(name: str) -> EditList:
        """The edits that lie over the file, oldest first, under `edits`. A `state` of `conflict` needs a decision."""
        return {"edits": list(map(edit_document, edited_target(service, name).edits))}

    @router.delete("/targets/{name}/edits/{edit_id}", tags=["Cases"])
    def undo_edit(name: str, edit_id: RowId, request: Annotated[Signed, Query()]) -> UndoneEdit:
        """Undo an edit."""
        with editing(service, name, request.by) as editor:
            editor.undo([edit_id])
        return {"target": name, "undone": edit_id}

    @router.get("/targets/{name}/eval-set", tags=["Cases"], response_class=Response)
    def download_eval_set(name: str) -> Response:
        """The eval set's file with the edits written into it, in its own format and columns."""
        target = edited_target(service, name)
        if (path := target.settings.dataset) is None:
            return download("eval-set.jsonl", map(case_document, target.cases))
        content = with_edits_written(path, target.settings.columns, target.edits)
        disposition = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(path.name)}"}
        return Response(content, media_type="application/octet-stream", headers=disposition)

    return router


def _with_edits_made(editor: EvalSetEditor, case_id: str) -> EditedCase:
    return {**named_case(editor.target.name, editor.cases[case_id]), "edits": list(map(edit_document, editor.made))}
