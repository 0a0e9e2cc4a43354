"""Human review in the browser: labelling answers, and correcting their cases on the way."""

from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy import Connection

from monitor.domain.cases import Case
from monitor.domain.edits import asked, case_asking, case_version
from monitor.domain.errors import InputError
from monitor.domain.review import Label, Pool, ReviewItem, Verdict
from monitor.review import sample
from monitor.review.editing import EvalSetEditor
from monitor.review.labels import compared, counts_towards_agreement, expects_the_same, new_reference
from monitor.store import reviews, runs, targets, traffic_copies
from monitor.web.case_pages import find_ask
from monitor.web.edit_forms import MAX_FORM_BYTES, NO_CASE, CaseForm, CaseText, items, saved
from monitor.web.edit_pages import editing, status_of
from monitor.web.inputs import Body, Paragraph, RowId, configured, find_run, find_settings, found, target_if_readable
from monitor.web.rendering import target_path
from monitor.web.replies import page, see_other
from monitor.web.service import Service

_LABELS_SHOWN = 50


class _LabelForm(Body):
    correct: Verdict | None = None
    supported: Verdict | None = None
    useful: Verdict | None = None
    reference: Literal["current", "outdated"] | None = None
    new_reference: CaseText = ""
    indicators: CaseText = ""
    note: Paragraph = ""
    # Of the case and the label that the page showed. A script may leave them out.
    version: str | None = None
    label_version: str | None = None

    def label(self, shown: Case) -> Label:
        # The form keeps what was typed in its hidden field after a change of mind.
        corrects = self.reference == "outdated" or not (shown.references or shown.should_decline)
        verdicts = self.model_dump(include={"correct", "supported", "useful", "reference", "note"})
        label = Label(**verdicts, new_reference=self.new_reference if corrects else "")
        if label == Label():
            raise InputError("Give a verdict, or a note that says why you cannot.")
        return label


class _LabelledMeanwhile(InputError):
    pass


def review_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    def find_item(connection: Connection, item_id: int) -> ReviewItem:
        return found(reviews.get(connection, item_id), "such answer in review")

    @router.get("/targets/{name}/review")
    def overview(request: Request, name: str) -> Response:
        with database.read() as connection:
            waiting = reviews.waiting(connection, find_settings(service, name).name)
            labelled = reviews.labelled(connection, name, limit=_LABELS_SHOWN, rulings=True)[::-1]
            pools, draft = reviews.labelled_pools(connection, name), traffic_copies.draft(connection, name)
            last = runs.latest_measured(connection).get(name)
            agreements = {pool: sample.judge_agreement(connection, last, pool) for pool in Pool} if last else {}
        context = {"waiting": waiting, "labelled": labelled, "agreements": agreements, "compared": compared}
        return page(request, "review.html", name=name, draft=draft, pools=pools, **context)

    @router.get("/targets/{name}/review/next")
    def next_item(name: str, after: RowId = 0) -> Response:
        with database.write() as connection:
            targets.hold(connection, find_settings(service, name).name)
            following = reviews.next_waiting(connection, name, after, datetime.now(UTC))
        return see_other(f"/review/{following}" if following else f"{target_path(name)}/review")

    @router.post("/targets/{name}/review")
    def draw(name: str) -> Response:
        """The button is shown only while nothing waits, so a sample that does was drawn by an earlier click."""
        with database.write() as connection:
            targets.hold(connection, find_settings(service, name).name)
            if not reviews.waiting(connection, name):
                sample.draw(connection, name, datetime.now(UTC))
        return see_other(f"{target_path(name)}/review/next")

    @router.post("/targets/{name}/review/discard")
    def discard(name: str) -> Response:
        with database.write() as connection:
            sample.discard(connection, find_settings(service, name).name, service.monitor.announcer, datetime.now(UTC))
        return see_other(f"{target_path(name)}/review")

    @router.post("/targets/{name}/cases/{key}/review")
    def pick(name: str, key: str, run: Annotated[int, Form()], ask: Annotated[int, Form()]) -> Response:
        with database.write() as connection:
            stored = find_ask(connection, name, key, run, ask)
            item_id = sample.pick(connection, find_run(connection, run), stored, datetime.now(UTC))
        return see_other(f"/review/{item_id}")

    def shown(
        request: Request, item_id: int, *, change: bool, refused: tuple[_LabelForm, InputError] | None = None
    ) -> Response:
        with database.read() as connection:
            item = find_item(connection, item_id)
            waiting = reviews.waiting(connection, item.target)
            target = target_if_readable(service, connection, item.target)
            last = runs.latest_measured(connection).get(item.target) if item.label else None
        in_force = case_asking(item.item.case, target.cases) if target else None
        case, status = in_force or item.item.case, HTTPStatus.OK
        form, mistake = _prefilled(item, case), None
        if refused:
            indicators, (form, mistake), status = form.indicators, refused, status_of(refused[1])
            if form.version != case_version(case):  # those in the form are the old case's
                form = form.model_copy(update={"indicators": indicators})
        if isinstance(mistake, _LabelledMeanwhile) and item.label:
            notes = dict.fromkeys(filter(None, (item.label.note, form.note)))
            form, status = form.model_copy(update={"note": "\n".join(notes)}), HTTPStatus.CONFLICT
        return page(
            request,
            "review_item.html",
            status,
            entry=item,
            case=case,
            version=case_version(in_force) if in_force else NO_CASE,
            label_version=_label_version(item),
            case_form=in_force and CaseForm.of(in_force),
            edits=[edit for edit in target.edits[::-1] if asked(edit.case) == asked(case)] if target else [],
            is_edited=not expects_the_same(case, item.item.case),
            watched=configured(service, item.target) is not None,
            form=form,
            mistake=mistake and str(mistake),
            asking=item.label is None or change,
            waiting=len(waiting),
            agreed=compared(item.rulings, item.label or Label()),
            counted_metrics=counts_towards_agreement(item, last.scorer_versions if last else {}),
        )

    @router.get("/review/{item_id}")
    def item_page(request: Request, item_id: int, change: bool = False) -> Response:
        return shown(request, item_id, change=change)

    def save_label(connection: Connection, item_id: int, form: _LabelForm, editor: EvalSetEditor | None) -> None:
        item = find_item(connection, item_id)
        drawn = item.item.case
        case = case_asking(drawn, editor.cases.values()) if editor else None
        seen = case if case and form.version == case_version(case) else drawn
        label = replace(form.label(seen), case=None if expects_the_same(seen, drawn) else seen)
        if item.label and form.label_version not in (None, _label_version(item)):
            if replace(label, case=None) == replace(item.label, case=None):
                return  # a double click
            raise _LabelledMeanwhile("Someone labelled this answer while you had it open, so nothing was saved.")
        if editor and case:
            _edit(editor, case, seen, label, form)
        elif editor and label.new_reference and item.pool is Pool.TRAFFIC:
            editor.add(replace(drawn, id="", reference_answer=label.new_reference))
        sample.give_label(connection, item, label, service.monitor.announcer, datetime.now(UTC))

    @router.post("/review/{item_id}", max_body_size=MAX_FORM_BYTES)
    def give_label(request: Request, item_id: int, form: Annotated[_LabelForm, Form()]) -> Response:
        with database.read() as connection:
            name = find_item(connection, item_id).target
        try:
            if name in service.targets:
                with editing(service, name, note="From a label") as editor:
                    save_label(editor.connection, item_id, form, editor)
                return saved(f"/review/{item_id}", editor)
            if form.new_reference and configured(service, name):
                raise InputError("The eval set cannot be read, so a reference cannot be corrected now.")
            with database.write() as connection:
                targets.hold(connection, name)
                save_label(connection, item_id, form, None)
        except InputError as error:
            return shown(request, item_id, change=True, refused=(form, error))
        return see_other(f"/review/{item_id}")

    return router


def _label_version(item: ReviewItem) -> str:
    return item.labelled_at.isoformat() if item.labelled_at else "none"


def _prefilled(item: ReviewItem, case: Case) -> _LabelForm:
    """The label as it stands, except what would undo a later edit of the case or answer another question."""
    label = item.label or Label()
    same_question = (label.case or item.item.case).should_decline == case.should_decline
    still_said = label.new_reference == (case.reference_answer or "") or expects_the_same(case, item.item.case)
    return _LabelForm.model_construct(
        correct=label.correct if same_question else None,
        supported=label.supported,
        useful=label.useful,
        reference=label.reference if still_said else None,
        new_reference=label.new_reference if still_said else "",
        indicators="\n".join(case.failure_indicators),
        note=label.note,
    )


def _edit(editor: EvalSetEditor, case: Case, seen: Case, label: Label, form: _LabelForm) -> None:
    """What the label says of the reference becomes an edit. To vouch for one that has since changed does nothing."""
    changes = new_reference(case, label)
    indicators = items(form.indicators, seen.failure_indicators)
    if label.reference == "outdated" and form.version and indicators != seen.failure_indicators:
        changes["failure_indicators"] = indicators
    if changes:
        editor.change(case, changes, version=form.version)
    elif label.reference == "current" and expects_the_same(case, seen):
        editor.change(case, {}, confirm=True)
