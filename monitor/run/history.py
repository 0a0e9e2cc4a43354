"""A target's stored history, reduced to what compares with today's cases and scorers."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypedDict

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.detection import health
from monitor.detection.baseline import healthy_runs
from monitor.detection.changed_system import VERSION_TOPIC, without_old_scores
from monitor.detection.state import LATEST_RUNS_KEPT, DetectorState, edges_of, history_start, is_healthy, worth_keeping
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Incident, Subject
from monitor.domain.anchors import JudgeState
from monitor.domain.answers import UsualSources
from monitor.domain.cases import Case
from monitor.domain.metrics import Needs, metric_named
from monitor.domain.runs import Run, RunStatus
from monitor.domain.sheets import ScoreSheet
from monitor.run.layout import RunScores, ScoreLayout
from monitor.store import asks, browsing, incidents, regrades, runs, targets
from monitor.store.asks import AskScores

_USUAL_RUNS = 30
RUNS_REGRADED = 3  # once round the panel
_BROKEN_READ = 30
_ALIKE_RUNS = 12  # four times round the panel


@dataclass(frozen=True, kw_only=True)
class TargetState:
    """What a run needs to know before it can tell which history is comparable."""

    detector: Mapping[str, Any]
    judge: JudgeState
    open_incidents: Sequence[Incident]
    accepted: Mapping[Subject, datetime]
    changes: Sequence[Incident] = ()  # each `system_changed` in behaviour, newest first

    @property
    def accepted_quality_at(self) -> datetime | None:
        """When the whole baseline last moved on: a person accepted a drop, or the system changed and was no worse."""
        times = [each.opened_at for each in self.changes if not each.finding.drops]
        return max(filter(None, [self.accepted.get((Kind.QUALITY_DROP, "")), *times]), default=None)

    def open_incident(self, kind: Kind, topic: str = "") -> Incident | None:
        return next((each for each in self.open_incidents if each.finding.subject == (kind, topic)), None)


def target_state(connection: Connection, target: str) -> TargetState:
    return TargetState(
        detector=targets.detector_state(connection, target),
        judge=targets.judge_state(connection, target),
        open_incidents=incidents.still_open(connection, target),
        accepted=incidents.last_accepted(connection, target),
        changes=[each for each in incidents.last_changes(connection, target) if each.finding.topic != VERSION_TOPIC],
    )


@dataclass(frozen=True, kw_only=True)
class StoredHistory:
    layout: ScoreLayout  # with what has been graded again
    sheets: list[ScoreSheet]
    former_ids: Mapping[int, str]  # of the cases that were renamed
    open_incidents: Sequence[Incident]  # with today's ids for their cases
    sources: UsualSources | None  # None before the first measured run
    # The answers that are kept graded by today's standard: the latest healthy ones, and those of each open incident.
    healthy: Sequence[RunScores]
    broken: Mapping[Subject, RunScores]
    alike_runs: Sequence[Run]  # the latest healthy ones since the system last changed, oldest first


def load(
    connection: Connection, settings: TargetSettings, state: TargetState, layout: ScoreLayout, now: datetime
) -> StoredHistory:
    since = history_start(settings, state.detector, state.open_incidents, now)
    edges = edges_of(state.detector, state.open_incidents, state.accepted_quality_at)
    kept = runs_between(connection, settings.name, since, now, edges)
    detector = DetectorState.model_validate(state.detector)
    # However long an incident lasts, only its latest runs are read.
    kept[:-LATEST_RUNS_KEPT] = [
        run for run in kept[:-LATEST_RUNS_KEPT] if is_healthy(run.started_at, detector, state.open_incidents)
    ]
    if accepted := _accepted_run(connection, settings.name, state.accepted_quality_at, since):
        kept = sorted([*kept, accepted], key=lambda run: run.started_at)
    usual = usual_runs(connection, settings.name, state, Kind.COVERAGE_DROP, "sources")
    sources = usual_sources(usual, settings)
    kept = [_given(sources, run) for run in kept]
    alerted = [
        (each, _given(sources, run))
        for each in state.open_incidents
        if each.finding.drops
        and each.finding.kind is not Kind.JUDGE_DRIFT
        and (run := runs.get(connection, each.run_id or 0))
    ]
    stored = regrades.of_runs(connection, {run.id or 0 for run in (*kept, *(run for _, run in alerted))})
    layout = replace(layout, regrades={**stored, **layout.regrades})

    sheets: list[ScoreSheet] = []
    ids: dict[int, str] = {}
    # An old answer may fail a corrected reference because the facts changed, so it counts only until a new one comes.
    answered_since_edit: set[int] = set()
    for run, rows in scores_of(connection, settings.name, kept[::-1]):
        sheets.insert(0, layout.sheet(run.started_at, run.scorer_versions, rows, answered_since_edit))
        known = {index: row.case for row in rows if row.round == 0 and (index := layout.index_of(row.case)) is not None}
        ids |= {index: case.id for index, case in known.items()}
        if is_healthy(run.started_at, detector, state.open_incidents):
            answered_since_edit.update(index for index, case in known.items() if case == layout.cases[index])

    healthy_times = {
        each.at for each in healthy_runs(sheets, detector, state.open_incidents, state.accepted_quality_at)
    }
    healthy = [run for run in kept if run.started_at in healthy_times]
    broken = {
        incident.finding.subject: RunScores(run, _first_asks(rows, incident.finding.cases))
        for incident, of_incident in alerted
        for run, rows in scores_of(connection, settings.name, [of_incident])
    }
    restarts = [*(each.opened_at for each in state.changes[:1]), *filter(None, [detector.floors_met_since])]
    # The first release read replies otherwise (thinking, commentary, titles, ids), and is known by counting no words.
    read_alike = [run for run in healthy if run.words is not None]
    alike = [run for run in read_alike if all(run.started_at >= each for each in restarts)][-_ALIKE_RUNS:]
    # These are frozen by an open drop, so citations that were lost stay missed.
    sources = replace(sources, citations=health.usual_sources(alike).citations)
    return StoredHistory(
        layout=layout,
        sheets=[without_old_scores(sheet, layout.metrics, state.changes, layout.custom) for sheet in sheets],
        sources=sources if usual else None,
        alike_runs=alike,
        former_ids={index: case_id for index, case_id in ids.items() if case_id != layout.cases[index].id},
        open_incidents=[_renamed(each, broken.get(each.finding.subject), layout) for each in state.open_incidents],
        healthy=list(_latest_healthy(connection, settings, healthy, state.accepted_quality_at, len(layout.cases))),
        broken={subject: RunScores(run, rows[:_BROKEN_READ]) for subject, (run, rows) in broken.items()},
    )


def usual_sources(usual: Sequence[Run], settings: TargetSettings) -> UsualSources:
    """What has been taken out of the mapping is not missed, and a trace that does not come shows nothing."""
    found, traced = health.usual_sources(usual), {name for run in usual for name in run.from_traces}

    def in_replies(name: str) -> bool:
        return bool(getattr(settings.endpoint, name)) and name not in traced

    return replace(
        found,
        passages=found.passages and in_replies("contexts"),
        document_ids=found.document_ids and in_replies("document_ids"),
        tool_calls=found.tool_calls and in_replies("tool_calls"),
    )


def expected_sources(past: StoredHistory, today: Run, settings: TargetSettings) -> UsualSources:
    """A first run goes by itself, and a system is watched for citations from the day that it begins to cite."""
    own = usual_sources([today], settings)
    return replace(past.sources, citations=past.sources.citations or own.citations) if past.sources else own


def _given(sources: UsualSources, run: Run) -> Run:
    """The run without the versions of those scores that took missing sources otherwise than they are taken today."""
    stale = Needs(0)
    if sources.passages and not run.usual_sources.passages and run.with_passages < run.answered:
        stale |= Needs.PASSAGES
    if sources.document_ids and not run.usual_sources.document_ids and run.with_document_ids < run.answered:
        stale |= Needs.DOCUMENT_IDS
    versions = {name: each for name, each in run.scorer_versions.items() if not metric_named(name).needs & stale}
    return replace(run, scorer_versions=versions)


def _accepted_run(connection: Connection, target: str, accepted_at: datetime | None, since: datetime) -> Run | None:
    """A drop can be proved, and then accepted, by a run that has not measured. No other such run is in a baseline."""
    if accepted_at is None or accepted_at < since:
        return None
    accepted = (
        each for each in incidents.recent(connection, target) if each.accepted and each.closed_at == accepted_at
    )
    run_id = next((each.run_id for each in accepted if each.finding.subject == (Kind.QUALITY_DROP, "")), None)
    run = runs.get(connection, run_id or 0)
    return run if run and run.status is RunStatus.UNMEASURED else None


def _latest_healthy(
    connection: Connection, settings: TargetSettings, healthy: Sequence[Run], accepted_at: datetime | None, cases: int
) -> Iterator[RunScores]:
    """A run that is in doubt may hold a collapse that nobody could see, so it serves only if no other does."""
    in_baseline = [
        run for run in healthy if healthy[-1].started_at - run.started_at < timedelta(days=settings.baseline_days - 0.5)
    ]
    latest = ([run for run in in_baseline if not run.in_doubt] or in_baseline)[::-1][:RUNS_REGRADED]
    room = RUNS_REGRADED * min(settings.sample_size, cases)
    for run, rows in scores_of(connection, settings.name, latest):
        # The run that was accepted is the baseline of every case that it asked.
        was_accepted = accepted_at is not None and run.started_at <= accepted_at
        first = _first_asks(row for row in rows if was_accepted or row.round == 0)[:room]
        room -= len(first)
        yield RunScores(run, first)


def _first_asks(rows: Iterable[AskScores], case_ids: Sequence[str] | None = None) -> list[AskScores]:
    """Each case's first answer; with `case_ids`, of those and in that order."""
    first: dict[str, AskScores] = {}
    for row in rows:
        if row.answer_hash:
            first.setdefault(row.case.id, row)
    return [first[case_id] for case_id in (first if case_ids is None else case_ids) if case_id in first]


def _renamed(incident: Incident, broken: RunScores | None, layout: ScoreLayout) -> Incident:
    rows = broken.rows if broken else ()
    today = {row.case.id: layout.cases[index].id for row in rows if (index := layout.index_of(row.case)) is not None}
    cases = tuple(today.get(case_id, case_id) for case_id in incident.finding.cases)
    return replace(incident, finding=replace(incident.finding, cases=cases))


class DetectorInputs(TypedDict):
    settings: TargetSettings
    cases: Sequence[Case]
    metrics: Sequence[str]
    history: list[ScoreSheet]
    state: Mapping[str, Any]
    open_incidents: Sequence[Incident]
    accepted_at: datetime | None
    runs_per_day: float


def detector_inputs(settings: TargetSettings, state: TargetState, past: StoredHistory, now: datetime) -> DetectorInputs:
    return {
        "settings": settings,
        "cases": past.layout.cases,
        "metrics": past.layout.metrics,
        "history": past.sheets,
        "state": state.detector,
        "open_incidents": past.open_incidents,
        "accepted_at": state.accepted_quality_at,
        "runs_per_day": settings.timetable.runs_per_day(now),
    }


def usual_runs(connection: Connection, target: str, state: TargetState, kind: Kind, topic: str = "") -> list[Run]:
    """The last measured runs from before this kind of trouble began, and since it was last accepted."""
    incident = state.open_incident(kind, topic)
    since, before = state.accepted.get((kind, topic)), incident.since if incident else None
    return runs.recent(connection, target, since=since, before=before, status=RunStatus.MEASURED, limit=_USUAL_RUNS)


def runs_between(
    connection: Connection, target: str, since: datetime, until: datetime, edges: Sequence[datetime] = ()
) -> list[Run]:
    """Of frequent runs only some are read, so that running each minute costs no more than a few times a day."""
    times = runs.measured_times(connection, target, since, until)
    every = list(times)
    ids = [every[at] for at in worth_keeping(list(times.values()), edges)]
    return list(map(browsing.runs_by_id(connection, ids).__getitem__, ids))


def scores_of(
    connection: Connection, target: str, of_runs: Sequence[Run], case_ids: Collection[str] | None = None
) -> Iterator[RunScores]:
    return map(RunScores, of_runs, asks.scores_by_run(connection, target, [run.id or 0 for run in of_runs], case_ids))
