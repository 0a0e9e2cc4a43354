"""Simulated RAG systems with a known truth, with noise near that of real reruns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from monitor.detection.sampling import CaseIndex, Indexes
from monitor.detection.score_matrix import Floats
from monitor.domain.cases import Case

START = datetime(2026, 1, 1, 6, tzinfo=UTC)
QUERY_TYPES = ("factual_lookup", "policy_procedural", "synthesis", "edge_case")
BROKEN = 0.02  # what a break multiplies a case's chance by
CREEP_DAYS = 60
SAME_WORDING = 0.2  # the share of answers that are word for word the case's usual right or wrong answer


@dataclass(frozen=True, kw_only=True)
class World:
    """The defaults are the main world. The first metric is correctness, and faults hit it."""

    cases: int = 300
    flaky: float = 0.35  # of cases, for correctness
    day_shift: float = 0.1  # on the logit scale
    churn: float = 0.002  # the chance a day that a case's chance is drawn anew
    scores: Literal["pass_fail", "halves", "continuous", "deterministic"] = "pass_fail"
    correlated: bool = False  # four noisy readings of each of the three metrics
    runs_per_day: int = 1
    missed_days: float = 0.0
    replaced_monthly: float = 0.0  # of cases
    failed_grades: float = 0.0
    cached: bool = False  # each answer, for a day


@dataclass(frozen=True)
class Fault:
    kind: Literal["break", "blur", "creep", "slice", "reshuffle"]
    points: float  # of the whole set's mean; for a reshuffle, the percentage of cases that exchange their chances


class System:
    """One RAG system of a world. `answer` plays it as it stands; `days` moves it through time."""

    def __init__(self, world: World, seed: int | tuple[int, ...]) -> None:
        self.world, self.random = world, np.random.default_rng(seed)
        self.cases = CaseIndex(
            [Case(id=f"q{n}", question=f"Question {n}?", query_type=QUERY_TYPES[n % 4]) for n in range(world.cases)]
        )
        self.metrics = ["correctness", "faithfulness", "context_relevance"]
        if world.correlated:
            self.metrics += [f"{metric}_{copy}" for copy in (2, 3, 4) for metric in self.metrics]
        self.day = 0
        self.chances = self._draw_chances(world.cases)
        self.harm = np.ones(world.cases)  # multiplies the chances of correctness
        self.replaced = np.arange(0)  # the cases replaced today
        self._creep: tuple[int, float, Indexes] | None = None
        self._begin_day()

    def days(self, count: int) -> Iterator[datetime]:
        """Live through so many days, stopping at the time of each run."""
        for _ in range(count):
            self.day += 1
            redrawn = self.random.random(self.chances.shape) < self.world.churn
            if self.world.replaced_monthly and self.day % 30 == 0:
                self.replaced = np.flatnonzero(self.random.random(self.world.cases) < self.world.replaced_monthly)
                redrawn[self.replaced] = True
            rows = np.flatnonzero(redrawn.any(1))
            self.chances[rows] = np.where(redrawn[rows], self._draw_chances(len(rows)), self.chances[rows])
            if self._creep:
                began, points, order = self._creep
                self._break(order, points * min(1, (self.day - began) / CREEP_DAYS))
            self._begin_day()
            if self.random.random() >= self.world.missed_days:
                for run in range(self.world.runs_per_day):
                    yield START + timedelta(days=self.day, hours=-6 + 24 * run / self.world.runs_per_day)
                    self.replaced = np.arange(0)

    def inject(self, fault: Fault) -> None:
        """A slice fault hits the first query type."""
        order = self.random.permutation(self.world.cases)
        match fault.kind:
            case "break":
                self._break(order, fault.points)
            case "slice":
                self._break(order[order % 4 == 0], fault.points)
            case "blur":
                self.harm[:] = 1 - fault.points / 100 / self.chances[:, 0].mean()
            case "creep":
                self._creep = (self.day, fault.points, order)
            case "reshuffle":
                moved = order[: round(self.world.cases * fault.points / 100)]
                self.chances[moved, 0] = self.chances[np.roll(moved, 1), 0]

    def mend(self) -> None:
        self.harm[:], self._creep = 1, None

    def answer(self, cases: Indexes) -> tuple[Floats, NDArray[np.int64]]:
        values, hashes = (column[cases] for column in self._cache) if self._cache else self._draw_answers(cases)
        if self.world.failed_grades:
            values[self.random.random(values.shape) < self.world.failed_grades] = np.nan
        return values, hashes

    def _break(self, order: Indexes, points: float) -> None:
        """Break cases in this order, stopping as near to the size as whole cases allow."""
        losses = self.chances[order, 0] * (1 - BROKEN) * 100 / self.world.cases
        self.harm[order[losses.cumsum() - losses / 2 <= points]] = BROKEN

    def _begin_day(self) -> None:
        self._shift = self.random.normal(0, self.world.day_shift, 3)
        self._cache = self._draw_answers(np.arange(self.world.cases)) if self.world.cached else None

    def _draw_chances(self, count: int) -> Floats:
        shape = (count, 3)
        steady = np.where(self.random.random(shape) < (0.8, 0.97, 0.97), 0.99, 0.02)
        flaky = self.random.random(shape) < (self.world.flaky, 0.04, 0.04)
        return np.where(flaky, self.random.beta(2, 1.3, shape), steady)

    def _draw_answers(self, cases: Indexes) -> tuple[Floats, NDArray[np.int64]]:
        random, kind = self.random, self.world.scores
        chances = expit(logit(self.chances[cases]) + self._shift * (kind != "deterministic"))
        chances[:, 0] *= self.harm[cases]
        if kind == "deterministic":
            values = chances.round()
        elif kind == "continuous":
            values = random.beta(10 * chances, 10 * (1 - chances))
        else:
            tries = 2 if kind == "halves" else 1
            values = random.binomial(tries, chances) / tries
        usual = 1 + cases * 1000 + (values * 2).round().astype(np.int64) @ (1, 3, 9)
        reworded = random.random(len(cases)) >= (1 if kind == "deterministic" else SAME_WORDING)
        hashes = np.where(reworded, random.integers(2**40, 2**62, len(cases)), usual)
        if self.world.correlated:
            fresh = random.random((len(cases), 9)) < np.tile(chances, 3)
            values = np.hstack([values, np.where(random.random(fresh.shape) < 0.7, np.tile(values, 3), fresh)])
        return values, hashes


MAIN = World()
OTHERS = {
    "30 cases": World(cases=30),
    "100 cases": World(cases=100),
    "2,000 cases": World(cases=2000),
    "No flaky cases": World(flaky=0),
    "60% flaky": World(flaky=0.6),
    "No day shift": World(day_shift=0),
    "Day shift of 0.3": World(day_shift=0.3),
    "Continuous scores": World(scores="continuous"),
    "Scores of 0, 0.5 and 1": World(scores="halves"),
    "Twelve correlated metrics": World(correlated=True),
    "Hourly runs": World(runs_per_day=24),
    "A third of the days missed": World(missed_days=1 / 3),
    "A tenth of the cases replaced monthly": World(replaced_monthly=0.1),
    "A fifth of the grades failed": World(failed_grades=0.2),
    "Answers cached for a day": World(cached=True),
    "Deterministic answers": World(scores="deterministic"),
    "Documents change three times as often": replace(MAIN, churn=0.006),
}
