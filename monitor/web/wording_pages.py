"""Taking the new wording of changed sources into all the cases that it affects, at once."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import Field

from monitor.domain.alerts import Incident
from monitor.domain.edits import corrected
from monitor.domain.errors import InputError
from monitor.review.editing import with_edits
from monitor.run.new_wording import Proposal, proposals
from monitor.store.asks import case_key
from monitor.web.differences import marked
from monitor.web.edit_forms import MAX_FORM_BYTES, CaseText, saved
from monitor.web.edit_pages import editing, status_of
from monitor.web.inputs import Line, Signed, find_incident, readable_target
from monitor.web.replies import page
from monitor.web.service import Service

CASES_AT_ONCE = 200  # a form holds at most 1,000 fields


class _WordingForm(Signed):
    """Each list but the first has an item for every case shown."""

    take: list[Line] = Field(default_factory=list)
    key: list[Line] = Field(default_factory=list)
    version: list[Line] = Field(default_factory=list)
    reference: list[CaseText] = Field(default_factory=list)

    @property
    def references(self) -> dict[str, str]:
        return dict(zip(self.key, self.reference, strict=False))


def wording_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    def offer(incident_id: str) -> tuple[Incident, list[Proposal]]:
        with database.read() as connection:
            incident = find_incident(connection, incident_id)
            target = with_edits(connection, readable_target(service, incident.target))
            return incident, proposals(connection, target, incident)

    def shown(
        request: Request, incident_id: str, form: _WordingForm | None = None, error: InputError | None = None
    ) -> Response:
        (incident, offered), typed = offer(incident_id), form.references if form else {}
        rows = [
            {
                "key": (key := case_key(incident.target, each.case.id)),
                "case": each.case,
                "new": (new := corrected(each.case, each.changes)),
                "reference": typed.get(key, new.reference_answer or ""),
                "passage": each.passage and marked(each.passage.old, each.passage.new),
                "is_sure": each.is_sure,
                "taken": key in form.take if form else each.is_sure,
            }
            for each in offered[:CASES_AT_ONCE]
        ]
        context = {"incident": incident, "rows": rows, "total": len(offered), "mistake": error and str(error)}
        return page(request, "new_wording.html", status_of(error) if error else HTTPStatus.OK, **context)

    @router.get("/incidents/{incident_id}/wording")
    def offer_wording(request: Request, incident_id: str) -> Response:
        return shown(request, incident_id)

    @router.post("/incidents/{incident_id}/wording", max_body_size=MAX_FORM_BYTES)
    def take_wording(request: Request, incident_id: str, form: Annotated[_WordingForm, Form()]) -> Response:
        (incident, offered), typed = offer(incident_id), form.references
        changes, versions = (
            {each.case.id: each.changes for each in offered},
            dict(zip(form.key, form.version, strict=False)),
        )
        try:
            if not form.take:
                raise InputError("Tick the cases that are to follow the new wording.")
            with editing(service, incident.target, form.by, "Sources changed") as editor:
                for case in list(editor.cases.values()):
                    if (key := case_key(incident.target, case.id)) in form.take:
                        reference = {"reference_answer": typed[key] or None} if key in typed else {}
                        editor.change(case, {**changes.get(case.id, {}), **reference}, version=versions.get(key))
        except InputError as error:
            return shown(request, incident_id, form, error)
        return saved(f"/incidents/{incident.id}", editor)

    return router
