"""A deterministic target whose scores a test sets by hand, watched by the real detection."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.detection.settings import DetectionSettings
from monitor.detection.simulation import Simulation
from monitor.domain.cases import Case

START = datetime(2026, 3, 1, 6, tzinfo=UTC)


def make_cases(count):
    return [
        Case(
            id=f"q{n}",
            question=f"Question {n}?",
            query_type=("lookup", "policy", "synthesis", "edge")[n % 4],
            difficulty=("easy", "medium", "hard")[n % 3],
            tags=("billing",) if n % 7 == 0 else (),
        )
        for n in range(count)
    ]


class Target:
    """`scores` has a row for each case and a column for each metric. Every tenth case always fails."""

    def __init__(self, count=300, metrics=("correctness", "recall@5"), runs_per_day=1, **settings):
        self.healthy = np.ones((count, len(metrics)))
        self.healthy[9::10] = 0
        self.scores = self.healthy.copy()
        self.now = START
        self.watch = Simulation(
            settings=DetectionSettings(**settings), cases=make_cases(count), metrics=metrics, runs_per_day=runs_per_day
        )

    def answer(self, cases):
        values = self.scores[cases]
        return values, 1 + cases * 10_000 + np.nansum(values * 100, axis=1).astype(np.int64)

    def run(self, times=1):
        """Everything people were told."""
        told = []
        for _ in range(times):
            self.now += timedelta(days=1 / self.watch.runs_per_day)
            told += self.watch.run(self.now, self.answer)
        return told

    def events(self, times=1):
        return [event for event, _ in self.run(times)]

    def conclusion(self):
        return self.watch.ask_all(self.now + timedelta(days=1), self.answer)[0].conclude()

    def mend(self):
        self.scores = self.healthy.copy()

    def forget(self, cases=slice(None), metrics=slice(None)):
        """What the store does to the history of an edited case or a changed judge."""
        stale = np.zeros(self.scores.shape, dtype=bool)
        stale[cases, metrics] = True
        self.watch.history = [
            replace(sheet, values=np.where(stale[sheet.cases], np.nan, sheet.values)) for sheet in self.watch.history
        ]
