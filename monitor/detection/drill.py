"""What a target's monitoring would catch, found by breaking cases in replays of its own history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor.detection.baseline import healthy_runs
from monitor.detection.budget import metric_weights
from monitor.detection.sampling import CaseIndex, Indexes, rotation
from monitor.detection.score_matrix import Floats, RecentMatrix, ScoreMatrix
from monitor.detection.settings import DetectionSettings
from monitor.detection.simulation import Answerer, Simulation
from monitor.detection.state import DetectorState
from monitor.domain.alerts import Event, Incident
from monitor.domain.cases import Case
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.metrics import CORRECTNESS
from monitor.domain.sheets import History, ScoreSheet

DROPS = (0.03, 0.05, 0.1, 0.2)
SCALES = (1, 2)
RUNS_WATCHED = 7
CASE_TRIALS = 12_000  # trials times cases, which keeps a drill to seconds whatever the size of the panel


@dataclass(frozen=True, slots=True, kw_only=True)
class CatchRate:
    """How often a sudden break of one size was caught."""

    drop: float
    scale: int  # 1 as things are; 2 with twice the cases and twice the sample size
    first_run: float  # shares of the trials
    within_three: float
    within_seven: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Drill:
    metric: str
    runs: int  # of history
    cases: int  # on the panel, with a history for the metric
    trials: int  # of each outcome
    outcomes: tuple[CatchRate, ...]  # by scale, then size; none for a drop larger than the metric's level


def drill(
    *,
    settings: DetectionSettings,
    cases: Sequence[Case],
    metrics: Sequence[str],
    history: History,
    state: Mapping[str, Any],
    open_incidents: Sequence[Incident],
    accepted_at: datetime | None,
    runs_per_day: float,
    metric: str | None = None,
) -> Drill:
    """Takes what a `DropDetector` takes. The metric is correctness unless named, or else the first with a history."""
    kept = DetectorState.model_validate(state)
    sheets = healthy_runs(history, kept, open_incidents, accepted_at)
    scored = [name for at, name in enumerate(metrics) if any((sheet.values[:, at] >= 0).any() for sheet in sheets)]
    if metric is not None and metric not in metrics:
        raise InputError(f"This target has no metric {metric!r}. It has: {', '.join(metrics)}.")
    metric = metric or (CORRECTNESS if CORRECTNESS in scored else next(iter(scored), None))
    if metric is None or metric not in scored:
        raise MeasurementError("A drill replays the target's history, and there is none yet. Make a run first.")
    sheets = [replace(sheet, values=sheet.values[:, [metrics.index(metric)]]) for sheet in sheets]
    # One metric is played, on the share of the budget that it has among all of them.
    share = metric_weights(scored, np.ones(len(scored), dtype=bool))[scored.index(metric)]
    budget = settings.false_alarms_per_year * float(share)
    settings = settings.model_copy(update={"false_alarms_per_year": budget, "floors": {}})
    case_index = CaseIndex(cases)
    panel = rotation(case_index, settings.sample_size, kept.cursor, sheets[-1].at)
    trials = int(np.clip(CASE_TRIALS // len(panel), 8, 30))
    outcomes, known = [], []
    for scale in SCALES:
        start = Simulation(
            settings=settings.model_copy(
                update={
                    "sample_size": settings.sample_size * scale,
                    "max_extra_asks": settings.extra_asks_allowed * scale,
                }
            ),
            cases=CaseIndex(
                [replace(case_index[at], id=case_index[at].id + "+" * copy) for copy in range(scale) for at in panel]
            ),
            metrics=[metric],
            runs_per_day=runs_per_day,
            history=[_multiplied(sheet, case_index.panel_indexes(panel), scale) for sheet in sheets],
            state=DetectorState(last_run=sheets[-1].at, near_misses=kept.near_misses).model_dump(),
        )
        replay = Replay.of(start.history, len(start.cases))
        known.append(int((replay.counts > 0).sum()))
        for drop in DROPS:
            if known[0] and drop * known[-1] <= replay.means.sum():
                runs = np.array([_runs_to_catch(start, replay, drop, seed) for seed in range(trials)])
                first, three, seven = (float(np.mean(runs <= limit)) for limit in (1, 3, RUNS_WATCHED))
                outcomes.append(
                    CatchRate(drop=drop, scale=scale, first_run=first, within_three=three, within_seven=seven)
                )
    return Drill(metric=metric, runs=len(sheets), cases=known[0], trials=trials, outcomes=tuple(outcomes))


@dataclass(frozen=True)
class Replay:
    """Answers each case with one of its own past answers, drawn at random."""

    scores: Floats  # by draw and case; a case's first `counts` draws are real
    hashes: NDArray[np.int64]
    counts: Indexes
    means: Floats
    cached: bool  # repeats within a run have nearly always got the same answer

    @classmethod
    def of(cls, history: History, cases: int) -> Self:
        past = ScoreMatrix.of(history, np.arange(cases), 1, follow_ups=False)
        order = np.argsort(~past.scored[:, 0], axis=0, kind="stable")
        every = RecentMatrix.of_all_asks(history, np.arange(cases), 1)
        repeated = every.asks[:, 0] > 1
        return cls(
            np.take_along_axis(past.scores[:, 0], order, 0),
            np.take_along_axis(past.hashes, order, 0),
            past.scored[:, 0].sum(0),
            past.sums.mean[0],
            cached=bool(every.varied[repeated].sum() < 0.1 * repeated.sum()),
        )

    def one_run(self, broken: Indexes, random: np.random.Generator) -> Answerer:
        luck = random.random(len(self.counts))

        def answer(cases: Indexes) -> tuple[Floats, NDArray[np.int64]]:
            draws = ((luck[cases] if self.cached else random.random(len(cases))) * self.counts[cases]).astype(np.intp)
            scores, hashes, hit = self.scores[draws, cases], self.hashes[draws, cases], np.isin(cases, broken)
            return (scores * ~hit)[:, None], np.where(hit, ~hashes, hashes)

        return answer


def _runs_to_catch(start: Simulation, replay: Replay, drop: float, seed: int) -> float:
    random = np.random.default_rng(seed)
    order = random.permutation(len(replay.means))
    losses = replay.means[order] / (replay.counts > 0).sum()
    broken = order[losses.cumsum() - losses / 2 <= drop]
    simulation = replace(start)
    for run in range(1, RUNS_WATCHED + 1):
        now = start.history[-1].at + timedelta(days=run / start.runs_per_day)
        if any(event is Event.OPENED for event, _ in simulation.run(now, replay.one_run(broken, random))):
            return run
    return np.inf


def _multiplied(sheet: ScoreSheet, panel_indexes: Indexes, scale: int) -> ScoreSheet:
    """The sheet of a set that holds each case of the panel so many times."""
    rows = np.flatnonzero(panel_indexes[sheet.cases] >= 0)
    copies = np.repeat(np.arange(scale), len(rows))
    rows = np.tile(rows, scale)
    return ScoreSheet(
        at=sheet.at,
        cases=panel_indexes[sheet.cases[rows]] + copies * (panel_indexes.max() + 1),
        rounds=sheet.rounds[rows],
        values=sheet.values[rows],
        answer_hashes=sheet.answer_hashes[rows],
    )
