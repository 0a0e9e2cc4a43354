"""Score sheets laid out by run, metric and case, and their sums over runs."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.detection.sampling import Indexes
from monitor.domain.sheets import History

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

SECONDS_A_DAY = 86_400
TINY = 1e-12


def ratio(above: Floats, below: Floats) -> Floats:
    """A quotient in which 0 over 0 is 0."""
    return above / np.maximum(below, TINY)


@dataclass(frozen=True)
class ScoreSums:
    """The scores of each metric (rows) and case (columns), summed over some runs."""

    count: Floats
    total: Floats
    squares: Floats
    cubes: Floats
    top: Floats

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        return ScoreSums(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            self.cubes + other.cubes,
            np.maximum(self.top, other.top),
        )

    @cached_property
    def mean(self) -> Floats:
        return ratio(self.total, self.count)

    @cached_property
    def scatter(self) -> Floats:
        """The sum of squared distances from the mean, with rounding error cleared away."""
        scatter = self.squares - self.total * self.mean
        return scatter * (scatter > TINY)

    @cached_property
    def variance(self) -> Floats:
        return self.scatter / np.maximum(self.count - 1, 1)


@dataclass(frozen=True)
class ScoreMatrix:
    """Each case's first ask of each run. Whether a case is asked again depends on its score, so repeats stay apart."""

    times: NDArray[np.object_]  # by run
    days: Floats  # the same, as numbers
    scores: Floats  # by run, metric and case; NaN where there is none
    hashes: NDArray[np.int64]  # by run and case; 0 where there is none

    @classmethod
    def of(cls, sheets: History, panel_indexes: Indexes, metrics: int, *, follow_ups: bool) -> Self:
        """`panel_indexes` gives each case's column, or -1 to leave it out."""
        width = panel_indexes.max(initial=-1) + 1
        scores = np.full((len(sheets), metrics, width), np.nan)
        hashes = np.zeros((len(sheets), width), dtype=np.int64)
        if sheets:
            runs, columns, values, answers = _rows(sheets, panel_indexes)
            wanted = columns >= 0
            if not follow_ups:
                wanted &= np.concatenate([sheet.rounds for sheet in sheets]) == 0
            rows = np.flatnonzero(wanted)
            first = np.full(hashes.size, len(runs))
            np.minimum.at(first, runs[rows] * width + columns[rows], rows)
            rows = first[first < len(runs)]
            scores[runs[rows], :, columns[rows]] = values[rows]
            hashes[runs[rows], columns[rows]] = answers[rows]
        times = np.fromiter((sheet.at for sheet in sheets), dtype=object)
        return cls(times, np.array([at.timestamp() / SECONDS_A_DAY for at in times]), scores, hashes)

    def __len__(self) -> int:
        return len(self.days)

    def __getitem__(self, runs: slice) -> Self:
        return type(self)(*(getattr(self, field.name)[runs] for field in fields(self)))

    def __add__(self, later: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(self, f.name), getattr(later, f.name)]) for f in fields(self)))

    def mirrored(self) -> Self:
        """Upside down, so that whatever looks for falls finds rises."""
        return replace(self, scores=1 - self.scores)

    def last_days(self, days: float) -> Self:
        """Counted back from the latest run, so that a pause in monitoring does not empty a baseline."""
        return self[int(np.searchsorted(self.days, self.days[-1] - days + 0.5)) :] if len(self) else self

    @cached_property
    def scored(self) -> Flags:
        return ~np.isnan(self.scores)

    @cached_property
    def filled(self) -> Floats:
        return np.fmax(self.scores, 0.0)

    @cached_property
    def sums(self) -> ScoreSums:
        squares = self.filled * self.filled
        return ScoreSums(
            self.scored.sum(0, dtype=float),
            self.filled.sum(0),
            squares.sum(0),
            np.einsum("rmc,rmc->mc", squares, self.filled),
            self.filled.max(0, initial=0),
        )

    @cached_property
    def last_run(self) -> Indexes:
        """By metric and case, the latest run that scored it; 0 if none did."""
        return np.asarray((self.scored * np.arange(len(self), dtype=np.int16)[:, None, None]).max(0), dtype=np.intp)

    @cached_property
    def latest(self) -> Floats:
        return np.take_along_axis(self.scores, self.last_run[None], 0).squeeze(0)

    @cached_property
    def latest_hash(self) -> NDArray[np.int64]:
        return np.take_along_axis(self.hashes, self.last_run, 0)

    @cached_property
    def day_share(self) -> float:
        """How much of one day's luck is left in the mean of these runs: 1 for one day, 1/7 for seven alike."""
        asks = np.bincount(np.rint(self.days[-1] - self.days).astype(np.intp), self.scored.sum((1, 2)))
        return float(asks @ asks / max(asks.sum() ** 2, 1))


@dataclass(frozen=True)
class RecentMatrix(ScoreMatrix):
    """The runs under test, with what their follow-ups found."""

    asks: Floats  # by run, metric and case: how many were scored
    best: Floats  # by run, metric and case: the highest of them
    worst: Floats
    varied: Flags  # by run and case: a repeat got another answer

    @classmethod
    def of_all_asks(cls, sheets: History, panel_indexes: Indexes, metrics: int) -> Self:
        first = ScoreMatrix.of(sheets, panel_indexes, metrics, follow_ups=True)
        asks, best, worst = np.zeros(first.scores.shape), first.scores.copy(), first.scores.copy()
        varied = np.zeros(first.hashes.shape, dtype=bool)
        if sheets:
            runs, columns, values, answers = _rows(sheets, panel_indexes)
            on_panel = columns >= 0
            runs, columns, values, answers = runs[on_panel], columns[on_panel], values[on_panel], answers[on_panel]
            cells = ((runs[:, None] * metrics + np.arange(metrics)) * np.size(varied, 1) + columns[:, None]).ravel()
            np.add.at(asks.reshape(-1), cells, 1.0 - np.isnan(values.ravel()))
            np.fmax.at(best.reshape(-1), cells, values.ravel())
            np.fmin.at(worst.reshape(-1), cells, values.ravel())
            other = (answers != first.hashes[runs, columns]) & (answers != 0)
            varied[runs[other], columns[other]] = True
        return cls(first.times, first.days, first.scores, first.hashes, asks, best, worst, varied)

    def mirrored(self) -> Self:
        return replace(self, scores=1 - self.scores, best=1 - self.worst, worst=1 - self.best)


def _rows(sheets: History, panel_indexes: Indexes) -> tuple[Indexes, Indexes, Floats, NDArray[np.int64]]:
    return (
        np.repeat(np.arange(len(sheets)), [len(sheet.cases) for sheet in sheets]),
        panel_indexes[np.concatenate([sheet.cases for sheet in sheets])],
        np.concatenate([sheet.values for sheet in sheets]),
        np.concatenate([sheet.answer_hashes for sheet in sheets]),
    )
