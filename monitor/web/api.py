"""The JSON API. Its documents are those that the commands print with `--json`."""

from dataclasses import asdict
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Literal, cast
from uuid import uuid4

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from monitor.config.targets import TargetSettings
from monitor.datasets.json_files import as_row, json_documents
from monitor.datasets.masking import masked_message
from monitor.datasets.rows import Unreadable
from monitor.datasets.traffic import QueryReader
from monitor.datasets.write import as_rows, case_document
from monitor.domain.cases import Case
from monitor.domain.edits import asked, case_version
from monitor.domain.runs import RunStatus, Trigger
from monitor.reports.documents import ask_document, incident_document, run_document
from monitor.reports.overview import TargetDocument, overview_document, overviews
from monitor.reports.schemas import IncidentDocument
from monitor.review import sample
from monitor.review.editing import typed_case
from monitor.store import configurations, incidents, runs, targets, traffic, traffic_copies
from monitor.store.asks import PAGE_CHARACTERS, StoredAsk, case_key
from monitor.traffic.daily import report_document
from monitor.traffic.intake import Intake, take_in
from monitor.traffic.records import record_documents
from monitor.traffic.schemas import TrafficDocument
from monitor.web import inputs
from monitor.web.case_pages import Search, find_case, search
from monitor.web.inputs import Limit, Offset, find_incident, find_run, find_settings, find_target
from monitor.web.openapi import DocumentRoute
from monitor.web.replies import JsonLines, download, page
from monitor.web.results import Selection, select_results
from monitor.web.schemas import (
    AddedMarker,
    AnsweredCase,
    CaseList,
    IncidentList,
    IntakeDocument,
    MarkerList,
    NamedCase,
    PolledRun,
    RecordList,
    ResultDocument,
    ResultList,
    RunList,
    SilenceDocument,
    TargetList,
)
from monitor.web.service import Service

MAX_BATCH_BYTES, MAX_BATCH_RECORDS = 32 * 2**20, 10_000

# Only tells OpenAPI of the token. The guard checks it.
_TOKEN = Depends(HTTPBearer(auto_error=False, description="`server.token`, if the configuration has one."))
_REFUSAL = {
    "description": (
        "`detail` says what is wrong. 409 means that it cannot be done now: the incident is closed, the case has "
        "changed since its `version`, the eval set cannot be read, or there is nothing to draw."
    ),
    "content": {"application/json": {"schema": {"type": "object", "properties": {"detail": {"type": "string"}}}}},
}
_BATCH = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "array", "items": {"type": "object"}}}},
    }
}


class Draw(inputs.Body):
    size: int = Field(default=sample.RANDOM_SIZE, ge=1, le=sample.MAX_SIZE)
    """Answers drawn at random."""
    suspicious: int = Field(default=sample.SUSPICIOUS_SIZE, ge=0, le=sample.MAX_SIZE)
    """The most answers to add because their grades look doubtful."""


class _ResultsQuery(Selection):
    offset: Offset = 0
    limit: Limit = 100


def api_router() -> APIRouter:
    return APIRouter(prefix="/api", dependencies=[_TOKEN], responses={"4XX": _REFUSAL}, route_class=DocumentRoute)


def api(service: Service) -> APIRouter:
    router, database = api_router(), service.monitor.database

    @router.get("", include_in_schema=False)
    def reference(request: Request) -> Response:
        return page(request, "api.html", schema=request.app.openapi())

    @router.get("/targets", tags=["Targets"])
    def list_targets() -> TargetList:
        """Where each target stands, under `targets`: its state, last run, next run and open incidents."""
        with database.read() as connection:
            found = overviews(connection, service.monitor.config.targets, datetime.now(UTC), service.database_trouble)
        return {"targets": [overview_document(each) for each in found]}

    @router.get("/targets/{name}", tags=["Targets"])
    def get_target(name: str) -> TargetDocument:
        """Where one target stands."""
        with database.read() as connection:
            found = overviews(connection, [find_settings(service, name)], datetime.now(UTC), service.database_trouble)
        return overview_document(found[0])

    @router.post("/targets/{name}/markers", tags=["Targets"], status_code=HTTPStatus.CREATED)
    async def add_marker(name: str, marker: inputs.Marker) -> AddedMarker:
        """Mark a deployment. Charts show it, and a diagnosis mentions it if a drop follows.

        With `run`, it also queues a run, whose id is `run_id`.
        """
        at = marker.at or datetime.now(UTC)
        # A run needs an eval set that could be read, and a request that is refused must leave no marker.
        name = find_target(service, name).name if marker.run else find_settings(service, name).name
        await database.commit(targets.add_marker, name, at, marker.label)
        added: AddedMarker = {"target": name, "at": at.isoformat(), "label": marker.label}
        return added | {"run_id": (await service.request_run(name)).id} if marker.run else added

    @router.get("/targets/{name}/markers", tags=["Targets"])
    def list_markers(name: str, limit: Limit = 100) -> MarkerList:
        """The latest deployments, newest first, under `markers`."""
        ever = datetime.min.replace(year=1970, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
        with database.read() as connection:
            found = targets.markers_between(connection, find_settings(service, name).name, *ever, limit=limit)
        return {"markers": [{"at": at.isoformat(), "label": label} for at, label in found[::-1]]}

    @router.post("/targets/{name}/silence", tags=["Targets"])
    def silence_target(name: str, request: inputs.SilenceRequest) -> SilenceDocument:
        """Hold back a target's alerts. Runs go on, and what is still wrong afterwards is announced."""
        silence = request.silence
        with database.write() as connection:
            targets.set_silence(connection, find_settings(service, name).name, silence)
        return {"target": name, "silenced_until": silence.until.isoformat()}

    @router.delete("/targets/{name}/silence", tags=["Targets"])
    def end_silence(name: str) -> SilenceDocument:
        """End a silence now."""
        with database.write() as connection:
            targets.set_silence(connection, find_settings(service, name).name, None)
        return {"target": name, "silenced_until": None}

    @router.post("/targets/{name}/runs", tags=["Runs"], status_code=HTTPStatus.ACCEPTED)
    async def start_run(name: str, response: Response, _request: inputs.RunRequest | None = None) -> PolledRun:
        """Queue a run and return it at once. Requests made before it begins share it."""
        target = find_target(service, name)
        run = await service.request_run(target.name)
        response.headers["Location"] = f"/api/runs/{run.id}"
        return {**run_document(run), "done": False}

    @router.get("/targets/{name}/runs", tags=["Runs"])
    def list_runs(
        name: str,
        before: Annotated[inputs.Instant | None, Query(description="Only runs started before this time.")] = None,
        trigger: Trigger | None = None,
        limit: Limit = 50,
    ) -> RunList:
        """A target's runs without their slices, newest first, under `runs`."""
        triggers = [trigger] if trigger else list(Trigger)
        with database.read() as connection:
            name = find_settings(service, name).name
            found = runs.recent(connection, name, before=before, triggers=triggers, limit=limit)
        return {"runs": [run_document(run) for run in found[::-1]]}

    @router.get("/runs/{run_id}", tags=["Runs"])
    def get_run(run_id: int) -> PolledRun:
        """A run with its metrics and alerts. Poll until `done`; `status` then says whether it measured."""
        with database.read() as connection:
            run = find_run(connection, run_id)
        return {**run_document(run), "done": run.status not in (RunStatus.QUEUED, RunStatus.RUNNING)}

    @router.get("/runs/{run_id}/cases", tags=["Runs"])
    def list_results(run_id: int, query: Annotated[_ResultsQuery, Query()]) -> ResultList:
        """A run's answers, passages, scores and reasons under `cases`, failing answers first, with their `total`."""
        with database.read() as connection:
            run = find_run(connection, run_id)
            results = select_results(connection, run, query, offset=query.offset, limit=query.limit)
        return {"total": results.total, "cases": [_result(run.target, each) for each in results.shown]}

    @router.get("/targets/{name}/cases", tags=["Cases"])
    def list_cases(name: str, q: Search = "", offset: Offset = 0, limit: Limit = 100) -> CaseList:
        """The eval set under `cases`, with its `total`. Each case has a `key` that names it in addresses."""
        cases = search(inputs.edited_target(service, name).cases, q)
        shown = [named_case(name, case) for case in cases[offset : offset + limit]]
        return {"total": len(cases), "cases": shown}

    @router.get("/targets/{name}/cases/{key}", tags=["Cases"])
    def get_case(name: str, key: str, limit: Limit = 30) -> AnsweredCase:
        """A case, with its latest `answers`, newest first."""
        with database.read() as connection:
            case, history = find_case(
                connection, inputs.target_if_readable(service, connection, name), name, key, limit=limit
            )
        return {**named_case(name, case), "key": key, "answers": [_result(name, each) for each in history]}

    @router.get("/incidents", tags=["Incidents"])
    def list_incidents(
        target: str | None = None, state: Literal["open", "all"] = "all", limit: Limit = 100
    ) -> IncidentList:
        """Incidents, newest first, under `incidents`."""
        with database.read() as connection:
            name = find_settings(service, target).name if target else None
            if state == "open":
                found = [each for each in incidents.still_open(connection, name) if not each.withdrawn]
            else:
                found = incidents.recent(connection, name, limit=limit, owner=service.monitor.scope.owner)
            watched = [each.name for each in service.monitor.config.targets]
            found = configurations.incidents_for(connection, watched, found)[:limit]
        return {"incidents": [incident_document(each) for each in found]}

    @router.get("/incidents/{incident_id}", tags=["Incidents"])
    def get_incident(incident_id: str) -> IncidentDocument:
        """An incident with its cause, drops, cases and timeline."""
        with database.read() as connection:
            return incident_document(find_incident(connection, incident_id))

    @router.post("/incidents/{incident_id}/accept", tags=["Incidents"])
    def accept_incident(incident_id: str, request: inputs.Acceptance | None = None) -> IncidentDocument:
        """Close an incident and take its level as the new normal."""
        now, given = datetime.now(UTC), request or inputs.Acceptance()
        with database.write() as connection:
            incident = find_incident(connection, incident_id)
            incident = service.monitor.announcer.accept(
                connection, incident.id, now=now, reason=given.reason, by=given.by
            )
        return incident_document(incident)

    @router.delete("/incidents/{incident_id}/accept", tags=["Incidents"])
    def undo_accept(incident_id: str, request: Annotated[inputs.Signed, Query()]) -> IncidentDocument:
        """Open an accepted incident again, and go back to the baseline from before it."""
        now = datetime.now(UTC)
        with database.write() as connection:
            incident = find_incident(connection, incident_id)
            incident = service.monitor.announcer.undo_accept(connection, incident.id, now=now, by=request.by)
        return incident_document(incident)

    @router.post("/targets/{name}/review", tags=["Review"], status_code=HTTPStatus.CREATED)
    def draw_sample(name: str, request: Draw | None = None) -> sample.DrawDocument:
        """Set aside answers from the last 30 days for people to label."""
        sizes = (request or Draw()).model_dump()
        with database.write() as connection:
            drawn = sample.draw(connection, find_settings(service, name).name, datetime.now(UTC), **sizes)
        return sample.draw_document(name, drawn, service.monitor.config.server.link_root)

    @router.get("/targets/{name}/review/labels", tags=["Review"], response_class=JsonLines)
    def export_labels(
        name: str, every: Annotated[bool, Query(alias="all", description="Add suspicious and picked answers.")] = False
    ) -> Response:
        """The labels of the random sample, as the JSON Lines that `calibrate` reads."""
        with database.read() as connection:
            rows = sample.label_documents(connection, find_settings(service, name).name, every_pool=every)
        return download("labels.jsonl", rows)

    @router.get("/targets/{name}/review/eval-set", tags=["Review"], response_class=JsonLines)
    def export_eval_set(name: str) -> Response:
        """The eval set with its edits, as JSON Lines with the standard names."""
        return download("eval-set.jsonl", as_rows(map(case_document, inputs.edited_target(service, name).cases)))

    def store_traffic(settings: TargetSettings, body: bytes) -> IntakeDocument:
        now, intake, batch = datetime.now(UTC), Intake(), uuid4().hex
        reader = QueryReader(settings.traffic.columns, now=now)
        rows = (
            reader.read(as_row(f"item {number}", record), f"{batch} {number}")
            for number, record in enumerate(_records(body), 1)
        )
        take_in(database, settings, filter(None, rows), now, intake, service.targets.get(settings.name))
        return cast(IntakeDocument, {"target": settings.name, **asdict(intake)})

    @router.post("/targets/{name}/traffic", tags=["Traffic"], max_body_size=MAX_BATCH_BYTES, openapi_extra=_BATCH)
    async def add_traffic(name: str, request: Request) -> IntakeDocument:
        """Take a list of up to 10,000 recorded answers. Bad ones are listed under `problems`, and the rest kept."""
        return await run_in_threadpool(store_traffic, find_settings(service, name), await request.body())

    @router.get("/targets/{name}/traffic", tags=["Traffic"])
    def get_traffic(name: str) -> TrafficDocument:
        """The last check's coverage, uncovered topics and scores, and how well the scores predict feedback."""
        with database.read() as connection:
            return report_document(connection, find_settings(service, name), datetime.now(UTC))

    @router.get("/targets/{name}/traffic/records", tags=["Traffic"])
    def list_traffic(name: str, offset: Offset = 0, limit: Limit = 100) -> RecordList:
        """The stored records from logs and traces, newest first, under `records`."""
        with database.read() as connection:
            found = traffic.newest(connection, find_settings(service, name).name, offset=offset, limit=limit)
            return {"records": list(record_documents(found, room=PAGE_CHARACTERS))}

    @router.get("/targets/{name}/review/draft", tags=["Review"], response_class=JsonLines)
    def export_draft(name: str) -> Response:
        """The drawn questions that people have given references to, and that the file lacks, as JSON Lines."""
        target = inputs.edited_target(service, name)
        with database.read() as connection:
            drafted = {asked(each.case) for each in traffic_copies.draft(connection, name) if each.is_done}
        drafted -= set(map(asked, target.in_file or ()))
        return download("new-cases.jsonl", (case_document(case) for case in target.cases if asked(case) in drafted))

    return router


def named_case(target: str, case: Case) -> NamedCase:
    return {"key": case_key(target, case.id), "version": case_version(case), **typed_case(case)}


def _records(body: bytes) -> list[object]:
    try:
        documents = json_documents(body.decode("utf-8-sig"))
    except (Unreadable, UnicodeDecodeError) as error:
        cause = masked_message(str(error)) if isinstance(error, Unreadable) else "it is not UTF-8"
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, f"The body cannot be read: {cause}.") from None
    if len(documents) != 1 or not isinstance(records := documents[0], list):
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, "Send one JSON list of records.")
    if len(records) > MAX_BATCH_RECORDS:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send at most {MAX_BATCH_RECORDS:,} records at once.")
    return records


def _result(target: str, stored: StoredAsk) -> ResultDocument:
    document = ask_document(stored.ask)
    dropped = stored.ask.answer is not None and not stored.has_text
    return {
        **document,
        "answer": None if dropped else document["answer"],
        "text_dropped": dropped,
        "key": case_key(target, stored.ask.case.id),
        "run_id": stored.run_id,
        "at": stored.at.isoformat(),
    }
