"""A target's stored history, reduced to what compares with today's cases and scorers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypedDict

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.detection.state import edges_of, history_start, worth_keeping
from monitor.diagnosis.symptoms import Before
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Incident, Subject
from monitor.domain.anchors import Anchor
from monitor.domain.cases import Case
from monitor.domain.metrics import (
    DEFAULT_PASS_MARK,
)
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.sheets import ScoreSheet
from monitor.run.layout import ScoreLayout
from monitor.store import asks, browsing, incidents, runs, targets
from monitor.store.asks import AskScores

_USUAL_RUNS = 30
_BROKEN_READ = 100
_A_BAD_ANSWER = 0.5  # under the case's best


@dataclass(frozen=True, kw_only=True)
class TargetState:
    """What a run needs to know before it can tell which history is comparable."""

    memory: Mapping[str, Any]
    anchors: Sequence[Anchor]
    open_incidents: Sequence[Incident]
    accepted: Mapping[Subject, datetime]
    settled_revision: str

    @property
    def accepted_quality_at(self) -> datetime | None:
        return self.accepted.get((Kind.QUALITY_DROP, ""))

    def open_incident(self, kind: Kind, topic: str = "") -> Incident | None:
        return next((each for each in self.open_incidents if each.finding.subject == (kind, topic)), None)


def target_state(connection: Connection, target: str) -> TargetState:
    memory, anchors = targets.memory(connection, target)
    return TargetState(
        memory=memory,
        anchors=anchors,
        open_incidents=incidents.still_open(connection, target),
        accepted=incidents.last_accepted(connection, target),
        settled_revision=incidents.drift_revision(connection, target, settled=True),
    )


def history(
    connection: Connection, settings: TargetSettings, state: TargetState, layout: ScoreLayout, now: datetime
) -> list[ScoreSheet]:
    since = history_start(settings, state.memory, state.open_incidents, now)
    edges = edges_of(state.memory, state.open_incidents, state.accepted_quality_at)
    return [
        layout.sheet(run.started_at, run.scorer_versions, rows)
        for run, rows in _scores(connection, settings.name, since, now, edges=edges)
    ]


class DetectorInputs(TypedDict):
    settings: TargetSettings
    cases: Sequence[Case]
    metrics: Sequence[str]
    history: list[ScoreSheet]
    state: Mapping[str, Any]
    open_incidents: Sequence[Incident]
    accepted_at: datetime | None
    runs_per_day: float


def detector_inputs(
    connection: Connection, settings: TargetSettings, state: TargetState, layout: ScoreLayout, now: datetime
) -> DetectorInputs:
    return {
        "settings": settings,
        "cases": layout.cases,
        "metrics": layout.metrics,
        "history": history(connection, settings, state, layout, now),
        "state": state.memory,
        "open_incidents": state.open_incidents,
        "accepted_at": state.accepted_quality_at,
        "runs_per_day": settings.timetable.runs_per_day(now),
    }


def usual_runs(connection: Connection, target: str, state: TargetState, kind: Kind, topic: str = "") -> list[Run]:
    """The last measured runs from before this kind of trouble began, and since it was last accepted."""
    incident = state.open_incident(kind, topic)
    since, before = state.accepted.get((kind, topic)), incident.since if incident else None
    return runs.recent(connection, target, since=since, before=before, status=RunStatus.MEASURED, limit=_USUAL_RUNS)


def best_before(
    connection: Connection,
    settings: TargetSettings,
    layout: ScoreLayout,
    case_ids: Collection[str],
    metrics: Collection[str],
    onset: datetime,
) -> dict[str, Before]:
    """For each case, its best ask on these metrics in the baseline before `onset`; the latest of equals."""
    best: dict[str, tuple[float, int, int]] = {}
    worst: dict[str, float] = {}
    # Like the baseline, it counts back from the last run, so that a pause in monitoring does not empty it.
    last = runs.recent(connection, settings.name, before=onset, status=RunStatus.MEASURED, limit=1)
    since = (last[0].started_at if last else onset) - timedelta(days=settings.baseline_days)
    for run, rows in _scores(connection, settings.name, since, onset - timedelta(microseconds=1), case_ids=case_ids):
        judged_alike = [metric for metric in metrics if layout.same_scorer(metric, run.scorer_versions)]
        for row in rows:
            # A case that no metric applies to still shows how the system words a refusal.
            if row.case.id in case_ids and row.answer_hash and ((scores := layout.comparable(row)) or not row.scores):
                candidate = sum(scores.get(metric) or 0 for metric in judged_alike), row.run_id, row.position
                best[row.case.id] = max(candidate, best.get(row.case.id, candidate))
                if judged_alike and None not in map(scores.get, judged_alike):
                    worst[row.case.id] = min(candidate[0], worst.get(row.case.id, candidate[0]))
    found = asks.at_places(connection, [(run_id, position) for _, run_id, position in best.values()])
    wavered = {case_id for case_id, lowest in worst.items() if best[case_id][0] - lowest >= _A_BAD_ANSWER}
    return {
        stored.ask.case.id: Before(stored.ask, stored.at, stored.run_id, stored.ask.case.id in wavered)
        for stored in found
        if stored.has_text
    }


def broken_asks(connection: Connection, layout: ScoreLayout, incident: Incident) -> list[Ask]:
    """The failing answers behind an incident, worst first, if today's scorer is the one that failed them."""
    metric, run = incident.finding.metrics[0], runs.get(connection, incident.run_id or 0)
    if run is None or not layout.same_scorer(metric, run.scorer_versions):
        return []
    ids = incident.finding.cases[:_BROKEN_READ]
    stored = browsing.asks_of_cases(connection, run.id or 0, [asks.case_key(run.target, each) for each in ids])
    failing = {
        each.ask.case.id: each.ask for each in stored if each.has_text and each.ask.missed({metric: DEFAULT_PASS_MARK})
    }
    return [failing[case_id] for case_id in ids if case_id in failing]


def _scores(
    connection: Connection,
    target: str,
    since: datetime,
    until: datetime,
    *,
    edges: Sequence[datetime] = (),
    case_ids: Collection[str] | None = None,
) -> Iterator[tuple[Run, list[AskScores]]]:
    """Of frequent runs only some are read, so that running each minute costs no more than a few times a day."""
    times = runs.measured_times(connection, target, since, until)
    every = list(times)
    ids = [every[at] for at in worth_keeping(list(times.values()), edges)]
    kept = browsing.runs_by_id(connection, ids)
    return zip(map(kept.__getitem__, ids), asks.scores_by_run(connection, target, ids, case_ids), strict=True)
