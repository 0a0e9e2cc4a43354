"""Human review in the browser: labelling answers, and giving references to a draft of the eval set."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Form, Request, Response
from pydantic import model_validator
from sqlalchemy import Connection

from monitor.domain.review import Label, Pool, ReviewItem, Verdict
from monitor.domain.traffic import DraftCase
from monitor.review import sample
from monitor.review.labels import compared
from monitor.store import reviews, runs, traffic_copies
from monitor.web.case_pages import find_ask
from monitor.web.inputs import Body, Paragraph, configured, find_run, find_settings, found, next_after
from monitor.web.rendering import target_path
from monitor.web.replies import page, see_other
from monitor.web.service import Service

_LABELS_SHOWN = 50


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


class _ReferenceForm(Body):
    verdict: Literal["answer", "decline", "leave_out"] = "answer"
    reference: Paragraph = ""

    @model_validator(mode="after")
    def _has_a_reference(self) -> Self:
        if self.verdict == "answer" and not self.reference:
            raise ValueError("write the reference answer")
        return self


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

    def find_question(connection: Connection, name: str, entry_id: int) -> tuple[DraftCase, list[DraftCase]]:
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
            entry, draft = find_question(connection, name, entry_id)
        return page(request, "draft_case.html", name=name, entry=entry, left=sum(not each.is_done for each in draft))

    @router.post("/targets/{name}/draft/{entry_id}")
    def give_reference(name: str, entry_id: int, form: Annotated[_ReferenceForm, Form()]) -> Response:
        with database.write() as connection:
            entry, _ = find_question(connection, name, entry_id)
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
                traffic_copies.save_draft_case(connection, replace(entry, case=case))
        return see_other(f"{target_path(name)}/draft?after={entry_id}")

    return router
