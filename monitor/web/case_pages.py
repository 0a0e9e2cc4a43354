"""A target's eval set, and one case with its history."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.domain.cases import Case
from monitor.domain.edits import asked
from monitor.run.layout import ScoreLayout
from monitor.store import asks, browsing, reviews
from monitor.store.asks import StoredAsk
from monitor.store.runs import MAX_RUN_ID
from monitor.web.edit_forms import CaseForm
from monitor.web.inputs import PageNumber, configured, edited_target, found, target_if_readable
from monitor.web.replies import numbered_page, page
from monitor.web.results import mentions
from monitor.web.service import Service

CASES_A_PAGE, ASKS_SHOWN = 100, 60

Search = Annotated[str, Query(max_length=200, description="Text in the id, question or reference.")]


def case_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    @router.get("/targets/{name}/cases")
    def eval_set(
        request: Request, name: str, q: Search = "", unverified: bool = False, number: PageNumber = 1
    ) -> Response:
        target = edited_target(service, name)
        cases = search(target.cases, q)
        generated = [case for case in cases if case.unverified]
        cases = generated if unverified else cases
        shown = cases[(number - 1) * CASES_A_PAGE : number * CASES_A_PAGE]
        context = {"name": name, "q": q, "target": target, "cases": shown, "unverified": len(generated)}
        return numbered_page(request, "cases.html", number=number, size=CASES_A_PAGE, total=len(cases), **context)

    @router.get("/targets/{name}/cases/{key}")
    def case_page(request: Request, name: str, key: str, run: int = 0, ask: int = 0) -> Response:
        with database.read() as connection:
            target = target_if_readable(service, connection, name)
            case, history = find_case(connection, target, name, key, limit=ASKS_SHOWN)
            shown = find_ask(connection, name, key, run, ask) if run else next(iter(history), None)
            runs = browsing.runs_by_id(connection, {each.run_id for each in (*history, shown) if each})
            labelled = reviews.labelled(connection, name, case_key=key)[::-1]
        context: dict[str, object] = {"history": history, "shown": shown, "runs": runs, "labelled": labelled}
        context["edits"] = [edit for edit in target.edits[::-1] if asked(edit.case) == asked(case)] if target else []
        context["form"] = CaseForm.of(case) if target and case in target.cases else None
        settings, answer = configured(service, name), shown.ask.answer if shown else None
        trace_url = settings.trace_link(answer.trace_id) if settings and answer else None
        return page(request, "case.html", name=name, case=case, watched=bool(settings), trace_url=trace_url, **context)

    return router


def search(cases: Sequence[Case], text: str) -> Sequence[Case]:
    words = text.strip().casefold()
    return [case for case in cases if mentions(case, words)] if words else cases


def find_case(
    connection: Connection, target: Target | None, name: str, key: str, *, limit: int
) -> tuple[Case, list[StoredAsk]]:
    """The case as the eval set has it now, or else as it was last asked; and its latest asks, newest first.

    They include those made under an earlier id, and leave out those of another case that had this one.
    """

    def under(key: str) -> list[StoredAsk]:
        latest = asks.of_case(connection, key, limit=limit)[::-1]
        return [each for each in latest if asks.case_key(name, each.ask.case.id) == key]

    history, cases = under(key), target.cases if target else ()
    if history:
        index = next((at for at, case in enumerate(cases) if case.id == history[0].ask.case.id), None)
        if index is None:
            return history[0].ask.case, history
    else:
        index = next((at for at, case in enumerate(cases) if asks.case_key(name, case.id) == key), None)
        index = found(index, "such case")
    case, layout = cases[index], ScoreLayout(cases, (), {})
    history = [each for each in history if layout.index_of(each.ask.case) in (index, None)]
    for case_id in {each.id for each in asks.cases_asking(connection, case.question)} - {case.id}:
        history += [each for each in under(asks.case_key(name, case_id)) if layout.index_of(each.ask.case) == index]
    return case, sorted(history, key=lambda each: each.run_id, reverse=True)[:limit]


def find_ask(connection: Connection, name: str, key: str, run_id: int, position: int) -> StoredAsk:
    made = browsing.asks_of_cases(connection, run_id, [key]) if 0 < run_id <= MAX_RUN_ID else []
    ours = (each for each in made if each.position == position and asks.case_key(name, each.ask.case.id) == key)
    return found(next(ours, None), "such answer")
