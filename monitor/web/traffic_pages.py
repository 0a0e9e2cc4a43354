"""Taking in traffic through the API, and giving references to a draft in the browser."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Literal, Self
from uuid import uuid4

from fastapi import APIRouter, Form, HTTPException, Request, Response
from pydantic import model_validator
from sqlalchemy import Connection
from starlette.concurrency import run_in_threadpool

from monitor.config.targets import TargetSettings
from monitor.datasets.json_files import as_row, json_documents
from monitor.datasets.masking import masked_message
from monitor.datasets.rows import Unreadable
from monitor.datasets.traffic import QueryReader
from monitor.datasets.write import case_document
from monitor.domain.text import Document
from monitor.domain.traffic import DraftCase
from monitor.store import traffic_copies
from monitor.traffic.daily import report_document
from monitor.traffic.intake import Intake, take_in
from monitor.web.api import api_router
from monitor.web.inputs import Body, Paragraph, find_settings, found, next_after
from monitor.web.rendering import target_path
from monitor.web.replies import JsonLines, download, page, see_other
from monitor.web.service import Service

MAX_BATCH_BYTES, MAX_BATCH_RECORDS = 32 * 2**20, 10_000

_BATCH = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "array", "items": {"type": "object"}}}},
    }
}


class _ReferenceForm(Body):
    verdict: Literal["answer", "decline", "leave_out"] = "answer"
    reference: Paragraph = ""

    @model_validator(mode="after")
    def _has_a_reference(self) -> Self:
        if self.verdict == "answer" and not self.reference:
            raise ValueError("write the reference answer")
        return self


def traffic_api(service: Service) -> APIRouter:
    router, database = api_router(), service.monitor.database

    def store(settings: TargetSettings, body: bytes) -> Document:
        now, intake, batch = datetime.now(UTC), Intake(), uuid4().hex
        reader = QueryReader(settings.traffic.columns, mask=settings.traffic.mask, now=now)
        rows = (
            reader.read(as_row(f"item {number}", record), f"{batch} {number}")
            for number, record in enumerate(_records(body), 1)
        )
        take_in(database, settings, filter(None, rows), now, intake)
        return {"target": settings.name, **asdict(intake)}

    @router.post("/targets/{name}/traffic", tags=["Traffic"], max_body_size=MAX_BATCH_BYTES, openapi_extra=_BATCH)
    async def add_traffic(name: str, request: Request) -> Document:
        """Take a list of up to 10,000 recorded answers. Bad ones are listed under `problems`, and the rest kept."""
        return await run_in_threadpool(store, find_settings(service, name), await request.body())

    @router.get("/targets/{name}/traffic", tags=["Traffic"])
    def get_traffic(name: str) -> Document:
        """The last check's coverage, uncovered topics and scores, and how well the scores predict feedback."""
        with database.read() as connection:
            return report_document(connection, find_settings(service, name).name, datetime.now(UTC))

    @router.get("/targets/{name}/review/draft", tags=["Review"], response_class=JsonLines)
    def export_draft(name: str) -> Response:
        """The drawn questions that people have given references to, as JSON Lines."""
        with database.read() as connection:
            draft = traffic_copies.draft(connection, find_settings(service, name).name)
        return download("new-cases.jsonl", (case_document(each.case) for each in draft if each.is_done))

    return router


def draft_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    def find(connection: Connection, name: str, entry_id: int) -> tuple[DraftCase, list[DraftCase]]:
        draft = traffic_copies.draft(connection, find_settings(service, name).name)
        return found(next((each for each in draft if each.id == entry_id), None), "such question in the draft"), draft

    @router.get("/targets/{name}/draft")
    def next_question(name: str, after: int = 0) -> Response:
        with database.read() as connection:
            draft = traffic_copies.draft(connection, find_settings(service, name).name)
        following = next_after([each.id or 0 for each in draft if not each.is_done], after)
        return see_other(f"{target_path(name)}/{f'draft/{following}' if following else 'review'}")

    @router.get("/targets/{name}/draft/{entry_id}")
    def question_page(request: Request, name: str, entry_id: int) -> Response:
        with database.read() as connection:
            entry, draft = find(connection, name, entry_id)
        return page(request, "draft_case.html", name=name, entry=entry, left=sum(not each.is_done for each in draft))

    @router.post("/targets/{name}/draft/{entry_id}")
    def give_reference(name: str, entry_id: int, form: Annotated[_ReferenceForm, Form()]) -> Response:
        with database.write() as connection:
            entry, _ = find(connection, name, entry_id)
            if form.verdict == "leave_out":
                traffic_copies.drop_draft_case(connection, entry)
            else:
                declines = form.verdict == "decline"
                case = replace(
                    entry.case,
                    reference_answer=None if declines else form.reference,
                    should_decline=declines,
                    last_verified=datetime.now(UTC).date(),
                )
                traffic_copies.save_draft_case(connection, entry, case)
        return see_other(f"{target_path(name)}/draft?after={entry_id}")

    return router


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
