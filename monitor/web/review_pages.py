"""Human review in the browser, and its draws and exports in the API."""

from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field, model_validator
from sqlalchemy import Connection

from monitor.datasets.write import case_document
from monitor.domain.review import Label, Pool, ReviewItem, Verdict
from monitor.domain.text import Document
from monitor.review import sample
from monitor.review.labels import compared, revise
from monitor.store import reviews, runs, traffic_copies
from monitor.web.api import api_router
from monitor.web.case_pages import find_ask
from monitor.web.inputs import Body, Paragraph, configured, find_run, find_settings, find_target, found, next_after
from monitor.web.rendering import target_path
from monitor.web.replies import JsonLines, download, page, see_other
from monitor.web.service import Service

_LABELS_SHOWN = 50


class Draw(Body):
    size: int = Field(default=sample.RANDOM_SIZE, ge=1, le=sample.MAX_SIZE)
    """Answers drawn at random."""
    suspicious: int = Field(default=sample.SUSPICIOUS_SIZE, ge=0, le=sample.MAX_SIZE)
    """The most answers to add because their grades look doubtful."""


class _LabelForm(Body):
    correct: Verdict | None = None
    supported: Verdict | None = None
    useful: Verdict | None = None
    reference: Literal["current", "outdated"] | None = None
    new_reference: Paragraph = ""
    note: Paragraph = ""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not any((self.correct, self.supported, self.useful, self.reference, self.note)):
            raise ValueError("give a verdict, or a note that says why you cannot")
        return self

    @property
    def label(self) -> Label:
        # The form keeps what was typed in its hidden field after a change of mind.
        correction = self.new_reference if self.reference == "outdated" else ""
        return replace(Label(**self.model_dump()), new_reference=correction)


def review_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    def find_item(connection: Connection, item_id: int) -> ReviewItem:
        return found(reviews.get(connection, item_id), "such answer in review")

    @router.get("/targets/{name}/review")
    def overview(request: Request, name: str) -> Response:
        with database.read() as connection:
            waiting = reviews.waiting(connection, find_settings(service, name).name)
            labelled = reviews.labelled(connection, name, limit=_LABELS_SHOWN, rulings=True)[::-1]
            draft = traffic_copies.draft(connection, name)
            last = runs.latest_measured(connection).get(name)
            agreements = {pool: sample.judge_agreement(connection, last, pool) for pool in Pool} if last else {}
        context = {"waiting": waiting, "labelled": labelled, "agreements": agreements, "compared": compared}
        return page(request, "review.html", name=name, draft=draft, **context)

    @router.get("/targets/{name}/review/next")
    def next_item(name: str, after: int = 0) -> Response:
        with database.read() as connection:
            waiting = reviews.waiting(connection, find_settings(service, name).name)
        following = next_after(waiting, after)
        return see_other(f"/review/{following}" if following else f"{target_path(name)}/review")

    @router.post("/targets/{name}/review")
    def draw(name: str) -> Response:
        with database.write() as connection:
            sample.draw(connection, find_settings(service, name).name, datetime.now(UTC))
        return see_other(f"{target_path(name)}/review/next")

    @router.post("/targets/{name}/cases/{key}/review")
    def pick(name: str, key: str, run: Annotated[int, Form()], ask: Annotated[int, Form()]) -> Response:
        with database.write() as connection:
            stored = find_ask(connection, name, key, run, ask)
            item_id = sample.pick(connection, find_run(connection, run), stored, datetime.now(UTC))
        return see_other(f"/review/{item_id}")

    @router.get("/review/{item_id}")
    def item_page(request: Request, item_id: int, change: bool = False) -> Response:
        with database.read() as connection:
            item = find_item(connection, item_id)
            waiting = reviews.waiting(connection, item.target)
        label = item.label or Label()
        return page(
            request,
            "review_item.html",
            entry=item,
            watched=configured(service, item.target) is not None,
            label=label,
            asking=item.label is None or change,
            waiting=len(waiting),
            agreed=compared(item.rulings, label),
        )

    @router.post("/review/{item_id}")
    def give_label(item_id: int, form: Annotated[_LabelForm, Form()]) -> Response:
        with database.write() as connection:
            item = find_item(connection, item_id)
            sample.give_label(connection, item, form.label, service.monitor.announcer, datetime.now(UTC))
        return see_other(f"/review/{item_id}")

    return router


def review_api(service: Service) -> APIRouter:
    router, database = api_router(), service.monitor.database

    @router.post("/targets/{name}/review", tags=["Review"], status_code=HTTPStatus.CREATED)
    def draw_sample(name: str, request: Draw | None = None) -> Document:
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
        """The eval set with corrected references and verification dates, as JSON Lines."""
        with database.read() as connection:
            revision = revise(find_target(service, name).cases, reviews.labelled(connection, name))
        return download("eval-set.jsonl", map(case_document, revision.cases))

    return router
