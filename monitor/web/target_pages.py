"""The front page, a target, its runs, and one run."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, get_args

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import Connection

from monitor.domain.cases import Case
from monitor.domain.runs import Run, RunStatus, Trigger
from monitor.domain.summaries import MAX_SLICES
from monitor.reports.overview import Overview, State, overviews
from monitor.store import browsing, incidents, reviews, runs, targets, traffic
from monitor.traffic.examples import recent_bad_answers
from monitor.traffic.trace_summary import trace_summary
from monitor.web import charts
from monitor.web.inputs import (
    Instant,
    PageNumber,
    SilenceRequest,
    configured,
    find_run,
    find_settings,
    find_target,
    target_if_readable,
)
from monitor.web.rendering import target_path
from monitor.web.replies import numbered_page, page, see_other
from monitor.web.results import Selection, select_results
from monitor.web.service import Service

CASES_A_PAGE, RUNS_A_PAGE = 50, 50
MAX_CHART_RUNS, MAX_MARKERS = 400, 100
_GLANCE_METRICS, _GLANCE_RUNS, _TARGETS_CHARTED = 4, 30, 20


class _RunQuery(Selection):
    page: PageNumber = 1


def target_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    @router.get("/")
    def front(request: Request) -> Response:
        now = datetime.now(UTC)
        with database.read() as connection:
            found = overviews(connection, service.monitor.config.targets, now, service.database_trouble)
            found.sort(key=lambda each: get_args(State).index(each.state))
            glances = {each.target: _glance(connection, each, now) for each in found[:_TARGETS_CHARTED]}
            recent = incidents.recent(connection, limit=8, owner=service.monitor.scope.owner)
        return page(request, "front.html", overviews=found, glances=glances, at_most=_GLANCE_METRICS, incidents=recent)

    @router.get("/targets/{name}")
    def target(request: Request, name: str, days: Annotated[int, Query(ge=1, le=36500)] = 90) -> Response:
        settings, now = find_settings(service, name), datetime.now(UTC)
        since = now - timedelta(days=days)
        with database.read() as connection:
            (overview,) = overviews(connection, [settings], now, service.database_trouble)
            history, step = browsing.trend(connection, name, since, now, at_most=MAX_CHART_RUNS)
            past_incidents = incidents.recent(connection, name, limit=100)
            markers = targets.markers_between(connection, name, since, now, limit=MAX_MARKERS)
            measured = overview.last_measured_run and runs.get(connection, overview.last_measured_run.id or 0)
            recent = runs.recent(connection, name, triggers=list(Trigger), limit=8)[::-1]
            waiting = reviews.waiting(connection, name)
            real, records = traffic.report(connection, name), traffic.count_recent(connection, name, now)
            bad_answers = recent_bad_answers(connection, settings, now) if real else ()
            traces = trace_summary(connection, settings, now)
        drawn = (
            charts.trend(metric, history, incidents=past_incidents, markers=markers, now=now)
            for metric in (_charted(measured, settings.floors) if measured else ())
        )
        return page(
            request,
            "target.html",
            settings=settings,
            overview=overview,
            measured=measured,
            trends=[each for each in drawn if each],
            days=days,
            step=step,
            incidents=past_incidents,
            markers=markers,
            runs=recent,
            waiting=waiting,
            traffic=real,
            bad_answers=bad_answers,
            traces=traces,
            traffic_records=records,
        )

    @router.get("/targets/{name}/runs")
    def runs_of_target(request: Request, name: str, before: Instant | None = None) -> Response:
        find_settings(service, name)
        with database.read() as connection:
            found = runs.recent(connection, name, before=before, triggers=list(Trigger), limit=RUNS_A_PAGE + 1)[::-1]
        return page(request, "runs.html", name=name, runs=found[:RUNS_A_PAGE], has_older=len(found) > RUNS_A_PAGE)

    @router.get("/runs/{run_id}")
    def run(request: Request, run_id: int, selection: Annotated[_RunQuery, Query()]) -> Response:
        with database.read() as connection:
            found = find_run(connection, run_id)
            offset = (selection.page - 1) * CASES_A_PAGE
            results = select_results(connection, found, selection, offset=offset, limit=CASES_A_PAGE)
            loaded = target_if_readable(service, connection, found.target)
        context = {"run": found, "results": results, "selection": selection}
        context |= {
            "watched": configured(service, found.target) is not None,
            "tags": _commonest_tags(loaded.cases) if loaded else [],
        }
        return numbered_page(
            request, "run.html", number=selection.page, size=CASES_A_PAGE, total=results.total, **context
        )

    @router.post("/targets/{name}/runs")
    async def run_now(name: str) -> Response:
        return see_other(f"/runs/{(await service.request_run(find_target(service, name).name)).id}")

    @router.post("/targets/{name}/silence")
    def silence(name: str, form: Annotated[SilenceRequest, Form()]) -> Response:
        with database.write() as connection:
            targets.set_silence(connection, find_settings(service, name).name, form.silence)
        return see_other(target_path(name))

    @router.post("/targets/{name}/silence/end")
    def end_silence(name: str) -> Response:
        with database.write() as connection:
            targets.set_silence(connection, find_settings(service, name).name, None)
        return see_other(target_path(name))

    return router


def _commonest_tags(cases: Iterable[Case]) -> list[str]:
    """As slices. A run has no summaries of them to list."""
    counts = Counter(tag for case in cases for tag in case.tags)
    return sorted(f"tag={tag}" for tag, _ in counts.most_common(MAX_SLICES))


def _charted(run: Run, floors: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*run.headline_metrics, *floors]))


def _glance(connection: Connection, overview: Overview, now: datetime) -> dict[str, charts.Trend | None]:
    run = overview.last_measured_run
    if run is None:
        return {}
    recent = runs.recent(connection, overview.target, limit=_GLANCE_RUNS)
    finished = [each for each in recent if each.status in (RunStatus.MEASURED, RunStatus.UNMEASURED)]
    return {metric: charts.trend(metric, finished, now=now) for metric in run.headline_metrics[:_GLANCE_METRICS]}
