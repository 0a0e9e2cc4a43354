"""An incident: its cause, its timeline, the answers before and after, and what the person on call can do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import Connection

from monitor.channels.wording import word
from monitor.config.targets import TargetSettings
from monitor.diagnosis.symptoms import Before, SourceDiff, source_diff
from monitor.domain.alert_kinds import ACCEPTABLE, Kind
from monitor.domain.alerts import CONFIGURATION, Cause, Event, Incident, TimelineEntry
from monitor.incidents.announce import why_final
from monitor.review.sample import SAMPLE_TOPIC
from monitor.run.earlier_answers import best_before
from monitor.run.layout import ScoreLayout
from monitor.store import browsing, runs, targets
from monitor.store.asks import StoredAsk, case_key
from monitor.traffic.days import daily_means
from monitor.web import charts
from monitor.web.differences import Marked, closest, marked
from monitor.web.edit_forms import CaseForm
from monitor.web.inputs import (
    Acceptance,
    PageNumber,
    Signed,
    SilenceRequest,
    configured,
    find_incident,
    find_settings,
    target_if_readable,
)
from monitor.web.replies import Refusal, numbered_page, see_other
from monitor.web.service import Service
from monitor.web.target_pages import MAX_CHART_RUNS, MAX_MARKERS

CASES_A_PAGE = 10
MAX_COMPARED_CHARACTERS = 20_000
_EDITS_SOUGHT = 3
_LEAD_UP = timedelta(days=30)


@dataclass(frozen=True, slots=True, kw_only=True)
class _BrokenCase:
    """A case that broke. Once retention has dropped the text, only the alert's own examples have `answers`."""

    after: StoredAsk
    before: Before | None
    answers: Marked | None
    has_earlier_text: bool
    sources: SourceDiff | None
    edits: Sequence[Marked]  # passages that were reworded, rather than lost or gained


def incident_pages(service: Service) -> APIRouter:
    router, database = APIRouter(include_in_schema=False), service.monitor.database

    @router.get("/incidents/{incident_id}")
    def incident_page(
        request: Request, incident_id: str, number: PageNumber = 1, run: Annotated[int | None, Query()] = None
    ) -> Response:
        now = datetime.now(UTC)
        with database.read() as connection:
            incident = find_incident(connection, incident_id)
            then = _as_of(incident, _entry_shown(incident, run))
            finding, settings = then.finding, configured(service, incident.target)
            # The alert's examples are the cases that show the cause best.
            ids = list(dict.fromkeys([*(example.case_id for example in finding.examples), *finding.cases]))
            real = [example for example in finding.examples if example.record_id]
            ids = [] if real else ids
            shown = ids[(number - 1) * CASES_A_PAGE : number * CASES_A_PAGE]
            broken = (
                _broken(connection, then, settings, shown)
                if finding.drops or finding.kind in (Kind.SYSTEM_CHANGED, Kind.CASE_FAILING)
                else []
            )
            trend = _trend(connection, then, settings, now)
            final = why_final(connection, incident) if incident.accepted else None
            silence = targets.silences(connection, now).get(incident.target)
            target = target_if_readable(service, connection, incident.target)
        in_force = {case.id: case for case in target.cases if case.id in shown} if target else {}
        return numbered_page(
            request,
            "incident.html",
            incident=incident,
            then=then,
            is_chosen=run is not None and run == then.run_id,
            final=final,
            notice=word(service.monitor.announcer.message(incident, finding, Event.OPENED, now)),
            watched=settings is not None,
            is_removed=settings is None and incident.target != CONFIGURATION,
            acceptable=finding.kind in ACCEPTABLE,
            is_sample=finding.topic == SAMPLE_TOPIC,
            silence=silence,
            trend=trend,
            broken=broken,
            real_answers=real,
            settings=settings,
            in_force=in_force,
            form_of=CaseForm.of,
            named=[] if broken else list(in_force.values()),
            offers_wording=target
            and not incident.closed_at
            and Cause.SOURCES_CHANGED in (finding.cause, *finding.lesser_causes),
            total=len(ids),
            number=number,
            size=CASES_A_PAGE,
        )

    @router.post("/incidents/{incident_id}/accept")
    def accept(incident_id: str, form: Annotated[Acceptance, Form()]) -> Response:
        with database.write() as connection:
            incident = find_incident(connection, incident_id)
            refusal = Refusal.CLOSED if incident.closed_at else None if form.reason else Refusal.NO_REASON
            if not refusal:
                now = datetime.now(UTC)
                service.monitor.announcer.accept(connection, incident.id, now=now, reason=form.reason, by=form.by)
        return see_other(f"/incidents/{incident.id}", refusal)

    @router.post("/incidents/{incident_id}/accept/undo")
    def undo_accept(incident_id: str, form: Annotated[Signed, Form()]) -> Response:
        with database.write() as connection:
            incident = find_incident(connection, incident_id)
            if incident.accepted:
                service.monitor.announcer.undo_accept(connection, incident.id, now=datetime.now(UTC), by=form.by)
        return see_other(f"/incidents/{incident.id}", None if incident.accepted else Refusal.REOPENED)

    @router.post("/incidents/{incident_id}/silence")
    def silence(incident_id: str, form: Annotated[SilenceRequest, Form()]) -> Response:
        with database.write() as connection:
            incident = find_incident(connection, incident_id)
            targets.set_silence(connection, find_settings(service, incident.target).name, form.silence)
        return see_other(f"/incidents/{incident.id}")

    return router


def _entry_shown(incident: Incident, run_id: int | None) -> TimelineEntry | None:
    """None stands for the latest finding. An incident that has been mended is shown at its worst."""
    if run_id is None:
        return incident.worst if incident.state == "resolved" else None
    return next((entry for entry in incident.timeline if entry.finding and entry.run_id == run_id), None)


def _as_of(incident: Incident, entry: TimelineEntry | None) -> Incident:
    if entry is None or entry.finding is None:
        return incident
    seen_at = incident.seen_at if entry.run_id and entry.run_id == incident.run_id else entry.at
    return replace(incident, finding=entry.finding, run_id=entry.run_id, seen_at=seen_at)


def _trend(
    connection: Connection, incident: Incident, settings: TargetSettings | None, now: datetime
) -> charts.Trend | None:
    if not incident.finding.drops:
        return None
    start, end = incident.since - _LEAD_UP, min(now, (incident.closed_at or now) + _LEAD_UP / 4)
    if incident.finding.kind is Kind.TRAFFIC_DROP:
        history = daily_means(connection, settings, start, end) if settings else []
    else:
        history, _ = browsing.trend(connection, incident.target, start, end, at_most=MAX_CHART_RUNS)
    markers = targets.markers_between(connection, incident.target, start, end, limit=MAX_MARKERS)
    return charts.trend(incident.finding.metrics[0], history, incidents=[incident], markers=markers, now=end)


def _broken(
    connection: Connection, incident: Incident, settings: TargetSettings | None, ids: Sequence[str]
) -> list[_BrokenCase]:
    if not ids or (run := runs.get(connection, incident.run_id or 0)) is None:
        return []
    metrics = incident.finding.metrics
    made = browsing.asks_of_cases(connection, run.id or 0, [case_key(incident.target, each) for each in ids])
    # As in the alert, a case is shown at its worst.
    made.sort(key=lambda each: -sum(each.ask.score(metric) or 0 for metric in metrics))
    after = {each.ask.case.id: each for each in made if each.ask.answer and not each.ask.failures}
    layout = ScoreLayout([each.ask.case for each in after.values()], metrics, run.scorer_versions)
    before = best_before(connection, settings, layout, after.keys(), metrics, incident.since) if settings else {}
    return [_compared(incident, before.get(case_id), after[case_id]) for case_id in ids if case_id in after]


def _compared(incident: Incident, before: Before | None, after: StoredAsk) -> _BrokenCase:
    old, new = before.ask.answer if before else None, after.ask.answer if after.has_text else None
    example = next((each for each in incident.finding.examples if each.case_id == after.ask.case.id), None)
    old_text = old.text if old else example.before if example else None
    new_text = new.text if new else example.after if example else None
    sources = source_diff(old, new) if old and new else None
    edits: list[Marked] = []
    if sources:
        lost, gained = list(sources.lost_passages), list(sources.gained_passages)
        for was in sources.lost_passages[:_EDITS_SOUGHT]:
            becomes = closest(was, gained)
            if becomes is not None and (pair := _marked(was, becomes)).alike:
                edits.append(pair)
                lost.remove(was)
                gained.remove(becomes)
        sources = replace(sources, lost_passages=tuple(lost), gained_passages=tuple(gained))
    return _BrokenCase(
        after=after,
        before=before,
        answers=None if new_text is None else _marked(new_text if old_text is None else old_text, new_text),
        has_earlier_text=old_text is not None,
        sources=sources,
        edits=edits,
    )


def _marked(*texts: str) -> Marked:
    return marked(*(text[:MAX_COMPARED_CHARACTERS] + "…" * (len(text) > MAX_COMPARED_CHARACTERS) for text in texts))
