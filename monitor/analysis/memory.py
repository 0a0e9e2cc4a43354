"""What one run leaves for the next, and which past runs still describe the target."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from monitor.analysis.settings import DetectionSettings
from monitor.domain.alerts import Incident, Kind
from monitor.domain.sheets import History, ScoreSheet

# Runs close together share their day's luck and any cache, so more than a rotation a day adds cost but little news.
RUNS_KEPT_A_DAY = 3
LATEST_RUNS_KEPT = 12


class Memory(BaseModel, frozen=True):
    """A stored format. It names no case or metric, so no edit can spoil it."""

    version: Literal[1] = 1
    cursor: float = 0.0  # how far round the panel the rotation has come
    last_run: datetime | None = None
    bad_spells: tuple[tuple[datetime, datetime], ...] = ()  # resolved incidents: first bad run, first good run
    floors_met_since: datetime | None = None


def open_incident(incidents: Sequence[Incident], kind: Kind) -> Incident | None:
    return next((incident for incident in incidents if incident.finding.kind is kind), None)


def history_start(
    settings: DetectionSettings, memory: Mapping[str, Any], open_incidents: Sequence[Incident], now: datetime
) -> datetime:
    """How far back sheets must be loaded: two baselines' worth of healthy days, the older one to measure creep by."""
    kept = Memory.model_validate(memory)
    incident = open_incident(open_incidents, Kind.QUALITY_DROP)
    start = min(kept.last_run or now, incident.since if incident else now) - timedelta(days=2 * settings.baseline_days)
    for first_bad, first_good in reversed(kept.bad_spells):
        if first_good > start:
            start -= first_good - first_bad
    return max(start, horizon(settings, now))


def horizon(settings: DetectionSettings, now: datetime) -> datetime:
    """Nothing older is ever read."""
    return now - timedelta(days=max(120, 4 * settings.baseline_days))


def thinned(history: History) -> list[ScoreSheet]:
    seen: Counter[int] = Counter()
    kept = []
    for sheet in history[:-LATEST_RUNS_KEPT]:
        day = sheet.at.toordinal()
        seen[day] += 1
        if seen[day] <= RUNS_KEPT_A_DAY:
            kept.append(sheet)
    return [*kept, *history[-LATEST_RUNS_KEPT:]]


def in_force(history: History, memory: Memory, accepted_at: datetime | None) -> History:
    """The runs since the level last accepted, less those of resolved incidents."""
    accepted = [sheet for sheet in history if sheet.at <= accepted_at] if accepted_at else []
    if accepted:
        # The last run is what was accepted. It asked the whole panel, so every case starts with a baseline.
        history = [replace(accepted[-1], rounds=np.zeros_like(accepted[-1].rounds)), *history[len(accepted) :]]
    for first_bad, first_good in memory.bad_spells:
        history = [sheet for sheet in history if not first_bad <= sheet.at < first_good]
    return history
