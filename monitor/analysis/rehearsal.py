"""A target watched in memory: the real sampling, tests and incidents, with answers that come from a function."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.grid import Floats
from monitor.analysis.incidents import advance
from monitor.analysis.inquiry import Inquiry
from monitor.analysis.memory import history_start
from monitor.analysis.sampling import Indexes
from monitor.analysis.settings import DetectionSettings
from monitor.domain.alerts import Event, Finding, Incident
from monitor.domain.cases import Case
from monitor.domain.sheets import History, ScoreSheet, joined

Answerer = Callable[[Indexes], tuple[Floats, NDArray[np.int64]]]  # cases -> a sheet's values and answer prints


@dataclass(kw_only=True)
class Rehearsal:
    """A run replaces fields and never alters them, so `dataclasses.replace` forks a rehearsal."""

    settings: DetectionSettings
    cases: Sequence[Case]
    metrics: Sequence[str]
    runs_per_day: float = 1
    history: History = ()
    memory: Mapping[str, Any] = field(default_factory=dict)
    open_incidents: Sequence[Incident] = ()
    accepted_at: datetime | None = None

    def inquire(self, now: datetime, answer: Answerer) -> tuple[Inquiry, ScoreSheet]:
        """Ask all that a run would, and keep nothing."""
        inquiry = Inquiry(
            settings=self.settings,
            cases=self.cases,
            metrics=self.metrics,
            history=self._loaded(now),
            memory=self.memory,
            open_incidents=self.open_incidents,
            accepted_at=self.accepted_at,
            runs_per_day=self.runs_per_day,
            now=now,
        )
        sheets: list[ScoreSheet] = []
        while asks := inquiry.next_asks():
            cases = np.array(asks)
            values, prints = answer(cases)
            rounds = np.full(len(cases), len(sheets))
            sheets.append(ScoreSheet(at=now, cases=cases, rounds=rounds, values=values, answer_prints=prints))
            inquiry.record(sheets[-1])
        return inquiry, joined(sheets)

    def run(self, now: datetime, answer: Answerer) -> list[tuple[Event, Finding]]:
        """Make one run and return what people would be told, reminders aside."""
        inquiry, sheet = self.inquire(now, answer)
        self.history = [*self._loaded(now), sheet]
        findings, self.memory = inquiry.decide()
        steps = advance("", self.open_incidents, findings, now=now, remind_after=timedelta.max)
        self.open_incidents = [step.incident for step in steps if step.incident.closed_at is None]
        return [(step.event, step.finding) for step in steps if step.event]

    def accept(self) -> None:
        self.open_incidents, self.accepted_at = (), self.history[-1].at

    def _loaded(self, now: datetime) -> History:
        start = history_start(self.settings, self.memory, self.open_incidents, now)
        return self.history[bisect_left(self.history, start, key=lambda sheet: sheet.at) :]
