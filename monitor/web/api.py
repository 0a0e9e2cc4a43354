"""The JSON API. Its documents are those that the commands print with `--json`."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer

from monitor.datasets.write import case_document
from monitor.domain.runs import RunStatus, Trigger
from monitor.domain.text import Document
from monitor.reports.documents import ask_document, incident_document, run_document
from monitor.reports.overview import overview_document, overviews
from monitor.store import incidents, runs, targets
from monitor.store.asks import StoredAsk, case_key
from monitor.web.case_pages import Search, find_case, search
from monitor.web.inputs import (
    Acceptance,
    Instant,
    Limit,
    Marker,
    Offset,
    RunRequest,
    SilenceRequest,
    find_incident,
    find_run,
    find_settings,
    find_target,
)
from monitor.web.replies import page
from monitor.web.results import Selection, select_results
from monitor.web.service import Service

# Only tells OpenAPI of the token. The guard checks it.
_TOKEN = Depends(HTTPBearer(auto_error=False, description="`server.token`, if the configuration has one."))
_REFUSAL = {
    "description": "`detail` says what is wrong.",
    "content": {"application/json": {"schema": {"type": "object", "properties": {"detail": {"type": "string"}}}}},
}


class _ResultsQuery(Selection):
    offset: Offset = 0
    limit: Limit = 100


def api_router() -> APIRouter:
    return APIRouter(prefix="/api", dependencies=[_TOKEN], responses={"4XX": _REFUSAL})


def api(service: Service) -> APIRouter:
    router, database = api_router(), service.monitor.database

    @router.get("", include_in_schema=False)
    def reference(request: Request) -> Response:
        return page(request, "api.html", schema=request.app.openapi())

    @router.get("/targets", tags=["Targets"])
    def list_targets() -> Document:
        """Where each target stands, under `targets`: its state, last run, next run and open incidents."""
        with database.read() as connection:
            found = overviews(connection, service.monitor.config.targets, datetime.now(UTC))
        return {"targets": [overview_document(each) for each in found]}

    @router.get("/targets/{name}", tags=["Targets"])
    def get_target(name: str) -> Document:
        """Where one target stands."""
        with database.read() as connection:
            return overview_document(overviews(connection, [find_settings(service, name)], datetime.now(UTC))[0])

    @router.post("/targets/{name}/markers", tags=["Targets"], status_code=HTTPStatus.CREATED)
    def add_marker(name: str, marker: Marker) -> Document:
        """Mark a deployment. Charts show it, and a diagnosis mentions it if a drop follows."""
        at = marker.at or datetime.now(UTC)
        with database.write() as connection:
            targets.add_marker(connection, find_settings(service, name).name, at, marker.label)
        return {"target": name, "at": at.isoformat(), "label": marker.label}

    @router.get("/targets/{name}/markers", tags=["Targets"])
    def list_markers(name: str, limit: Limit = 100) -> Document:
        """The latest deployments, newest first, under `markers`."""
        ever = datetime.min.replace(year=1970, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
        with database.read() as connection:
            found = targets.markers_between(connection, find_settings(service, name).name, *ever, limit=limit)
        return {"markers": [{"at": at.isoformat(), "label": label} for at, label in found[::-1]]}

    @router.post("/targets/{name}/silence", tags=["Targets"])
    def silence_target(name: str, request: SilenceRequest) -> Document:
        """Hold back a target's alerts. Runs go on, and what is still wrong afterwards is announced."""
        silence = request.silence
        with database.write() as connection:
            targets.set_silence(connection, find_settings(service, name).name, silence)
        return {"target": name, "silenced_until": silence.until.isoformat()}

    @router.delete("/targets/{name}/silence", tags=["Targets"])
    def end_silence(name: str) -> Document:
        """End a silence now."""
        with database.write() as connection:
            targets.set_silence(connection, find_settings(service, name).name, None)
        return {"target": name, "silenced_until": None}

    @router.post("/targets/{name}/runs", tags=["Runs"], status_code=HTTPStatus.ACCEPTED)
    async def start_run(name: str, response: Response, _request: RunRequest | None = None) -> Document:
        """Queue a run and return it at once. Requests made before it begins share it."""
        target = find_target(service, name)
        run = await service.request_run(target.name)
        response.headers["Location"] = f"/api/runs/{run.id}"
        return run_document(run) | {"done": False}

    @router.get("/targets/{name}/runs", tags=["Runs"])
    def list_runs(
        name: str,
        before: Annotated[Instant | None, Query(description="Only runs started before this time.")] = None,
        trigger: Trigger | None = None,
        limit: Limit = 50,
    ) -> Document:
        """A target's runs without their slices, newest first, under `runs`."""
        triggers = [trigger] if trigger else list(Trigger)
        with database.read() as connection:
            name = find_settings(service, name).name
            found = runs.recent(connection, name, before=before, triggers=triggers, limit=limit)
        return {"runs": [run_document(run) for run in found[::-1]]}

    @router.get("/runs/{run_id}", tags=["Runs"])
    def get_run(run_id: int) -> Document:
        """A run with its metrics and alerts. Poll until `done`; `status` then says whether it measured."""
        with database.read() as connection:
            run = find_run(connection, run_id)
        return run_document(run) | {"done": run.status not in (RunStatus.QUEUED, RunStatus.RUNNING)}

    @router.get("/runs/{run_id}/cases", tags=["Runs"])
    def list_results(run_id: int, query: Annotated[_ResultsQuery, Query()]) -> Document:
        """A run's answers, passages, scores and reasons under `cases`, failing answers first, with their `total`."""
        with database.read() as connection:
            run = find_run(connection, run_id)
            results = select_results(connection, run, query, offset=query.offset, limit=query.limit)
        return {"total": results.total, "cases": [_result(run.target, each) for each in results.shown]}

    @router.get("/targets/{name}/cases", tags=["Cases"])
    def list_cases(name: str, q: Search = "", offset: Offset = 0, limit: Limit = 100) -> Document:
        """The eval set under `cases`, with its `total`. Each case has a `key` that names it in addresses."""
        cases = search(find_target(service, name).cases, q)
        shown = [{"key": case_key(name, case.id), **case_document(case)} for case in cases[offset : offset + limit]]
        return {"total": len(cases), "cases": shown}

    @router.get("/targets/{name}/cases/{key}", tags=["Cases"])
    def get_case(name: str, key: str, limit: Limit = 30) -> Document:
        """A case, with its latest `answers`, newest first."""
        with database.read() as connection:
            case, history = find_case(service, connection, name, key, limit=limit)
        return {"key": key, **case_document(case), "answers": [_result(name, each) for each in history]}

    @router.get("/incidents", tags=["Incidents"])
    def list_incidents(
        target: str | None = None, state: Literal["open", "all"] = "all", limit: Limit = 100
    ) -> Document:
        """Incidents, newest first, under `incidents`."""
        with database.read() as connection:
            name = find_settings(service, target).name if target else None
            if state == "open":
                found = [each for each in incidents.still_open(connection, name) if not each.withdrawn][:limit]
            else:
                found = incidents.recent(connection, name, limit=limit)
        return {"incidents": [incident_document(each) for each in found]}

    @router.get("/incidents/{incident_id}", tags=["Incidents"])
    def get_incident(incident_id: str) -> Document:
        """An incident with its cause, drops and cases."""
        with database.read() as connection:
            return incident_document(find_incident(connection, incident_id))

    @router.post("/incidents/{incident_id}/accept", tags=["Incidents"])
    def accept_incident(incident_id: str, request: Acceptance | None = None) -> Document:
        """Close an incident and take its level as the new normal."""
        now, reason = datetime.now(UTC), request.reason if request else ""
        with database.write() as connection:
            incident = find_incident(connection, incident_id)
            return incident_document(service.monitor.announcer.accept(connection, incident.id, now=now, reason=reason))

    return router


def _result(target: str, stored: StoredAsk) -> Document:
    document = ask_document(stored.ask)
    dropped = stored.ask.answer is not None and not stored.has_text
    return document | {
        "answer": None if dropped else document["answer"],
        "text_dropped": dropped,
        "key": case_key(target, stored.ask.case.id),
        "run_id": stored.run_id,
        "at": stored.at.isoformat(),
    }
