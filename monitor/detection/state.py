"""What one run leaves for the next, and which past runs still describe the target."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from monitor.detection.budget import NearMisses
from monitor.detection.noise import Churn
from monitor.detection.settings import DetectionSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Incident
from monitor.domain.sheets import History, ScoreSheet

# Runs close together share their day's luck and any cache, so more than a rotation a day adds cost but little news.
RUNS_KEPT_A_DAY = 3
LATEST_RUNS_KEPT = 12


class DetectorState(BaseModel, frozen=True):
    """A stored format. It names no case, so no edit of the eval set can spoil it."""

    version: Literal[1] = 1
    cursor: float = 0.0  # how far round the panel the rotation has come
    last_run: datetime | None = None
    bad_periods: tuple[tuple[datetime, datetime], ...] = ()  # resolved incidents and long pauses, each up to its end
    floors_met_since: datetime | None = None
    reshuffled_at: datetime | None = None  # the latest change that broke some cases and mended others
    near_misses: NearMisses = NearMisses()
    churn: Mapping[str, Churn] = {}  # by metric


def open_incident(incidents: Sequence[Incident], kind: Kind) -> Incident | None:
    return next((incident for incident in incidents if incident.finding.subject == (kind, "")), None)


def history_start(
    settings: DetectionSettings, state: Mapping[str, Any], open_incidents: Sequence[Incident], now: datetime
) -> datetime:
    """How far back sheets must be loaded: two baselines' worth of healthy days, the older one to measure creep by."""
    kept = DetectorState.model_validate(state)
    incident = open_incident(open_incidents, Kind.QUALITY_DROP)
    start = min(kept.last_run or now, incident.since if incident else now) - timedelta(days=2 * settings.baseline_days)
    for first_bad, first_good in reversed(kept.bad_periods):
        if first_good > start:
            start -= first_good - first_bad
    return start


def with_bad_period(state: Mapping[str, Any], first_bad: datetime, first_good: datetime) -> dict[str, Any]:
    kept = DetectorState.model_validate(state)
    periods = tuple(sorted((*kept.bad_periods, (first_bad, first_good))))
    return kept.model_copy(update={"bad_periods": periods}).model_dump(mode="json", exclude_none=True)


def is_healthy(at: datetime, state: DetectorState, open_incidents: Sequence[Incident]) -> bool:
    incident = open_incident(open_incidents, Kind.QUALITY_DROP)
    return not (incident and at >= incident.since) and not any(bad <= at < good for bad, good in state.bad_periods)


def worth_keeping(times: Sequence[datetime], edges: Iterable[datetime] = ()) -> list[int]:
    """Indexes of each day's first few runs and the latest ones, and the like on both sides of each edge.

    An edge is a time at which the history may be cut, so that either side of it can become the whole.
    """
    days = [at.toordinal() for at in times]
    kept = {at for at, day in enumerate(days) if at < RUNS_KEPT_A_DAY or days[at - RUNS_KEPT_A_DAY] != day}
    for cut in (len(times), *(bisect_left(times, edge) for edge in edges)):
        kept.update(range(max(cut - LATEST_RUNS_KEPT, 0), min(cut + RUNS_KEPT_A_DAY, len(times))))
    return sorted(kept)


def edges_of(
    state: Mapping[str, Any], open_incidents: Sequence[Incident], accepted_at: datetime | None
) -> list[datetime]:
    periods = chain.from_iterable(DetectorState.model_validate(state).bad_periods)
    return [*periods, *(incident.since for incident in open_incidents), *filter(None, [accepted_at])]


def thinned(history: History) -> list[ScoreSheet]:
    return [history[at] for at in worth_keeping([sheet.at for sheet in history])]


def in_force(history: History, state: DetectorState, accepted_at: datetime | None) -> History:
    """The runs since the level last accepted, less those of resolved incidents."""
    accepted = [sheet for sheet in history if sheet.at <= accepted_at] if accepted_at else []
    if accepted:
        # The last run is what was accepted. It asked the whole panel, so every case starts with a baseline.
        history = [replace(accepted[-1], rounds=np.zeros_like(accepted[-1].rounds)), *history[len(accepted) :]]
    for first_bad, first_good in state.bad_periods:
        history = [sheet for sheet in history if not first_bad <= sheet.at < first_good]
    return history
