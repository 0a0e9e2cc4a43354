"""A target watched in memory: the real sampling, tests and incidents, with answers that come from a function."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.detection.detector import DropDetector
from monitor.detection.sampling import Indexes
from monitor.detection.score_matrix import Floats
from monitor.detection.settings import DetectionSettings
from monitor.detection.state import history_start
from monitor.domain.alerts import Event, Finding, Incident
from monitor.domain.cases import Case
from monitor.domain.sheets import History, ScoreSheet, joined
from monitor.incidents.lifecycle import advance

Answerer = Callable[[Indexes], tuple[Floats, NDArray[np.int64]]]  # cases -> a sheet's values and answer hashes


@dataclass(kw_only=True)
class Simulation:
    """A run replaces fields and never alters them, so `dataclasses.replace` forks a simulation."""

    settings: DetectionSettings
    cases: Sequence[Case]
    metrics: Sequence[str]
    runs_per_day: float = 1
    history: History = ()
    state: Mapping[str, Any] = field(default_factory=dict)
    open_incidents: Sequence[Incident] = ()
    accepted_at: datetime | None = None

    def ask_all(self, now: datetime, answer: Answerer) -> tuple[DropDetector, ScoreSheet]:
        """Ask all that a run would, and keep nothing."""
        detector = DropDetector(
            settings=self.settings,
            cases=self.cases,
            metrics=self.metrics,
            history=self._loaded(now),
            state=self.state,
            open_incidents=self.open_incidents,
            accepted_at=self.accepted_at,
            runs_per_day=self.runs_per_day,
            now=now,
        )
        sheets: list[ScoreSheet] = []
        while asks := detector.next_asks():
            cases = np.array(asks)
            values, hashes = answer(cases)
            rounds = np.full(len(cases), len(sheets))
            sheets.append(ScoreSheet(at=now, cases=cases, rounds=rounds, values=values, answer_hashes=hashes))
            detector.record(sheets[-1])
        return detector, joined(sheets)

    def run(self, now: datetime, answer: Answerer) -> list[tuple[Event, Finding]]:
        """Make one run and return what people would be told, reminders aside."""
        detector, sheet = self.ask_all(now, answer)
        return self.keep(sheet, *detector.decide())

    def keep(
        self, sheet: ScoreSheet, findings: Sequence[Finding], state: Mapping[str, Any]
    ) -> list[tuple[Event, Finding]]:
        self.history, self.state = [*self._loaded(sheet.at), sheet], state
        steps = advance("", self.open_incidents, findings, now=sheet.at, remind_after=timedelta.max)
        self.open_incidents = [step.incident for step in steps if step.incident.closed_at is None]
        return [(step.event, step.finding) for step in steps if step.event]

    def accept(self) -> None:
        self.open_incidents, self.accepted_at = (), self.history[-1].at

    def _loaded(self, now: datetime) -> History:
        start = history_start(self.settings, self.state, self.open_incidents, now)
        return self.history[bisect_left(self.history, start, key=lambda sheet: sheet.at) :]
