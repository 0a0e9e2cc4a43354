"""Score sheets laid out by run, metric and case, and their sums over runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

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
        return cls(*_Asks.of(sheets, panel_indexes, metrics, follow_ups=follow_ups).first())

    def __len__(self) -> int:
        return len(self.days)

    def __getitem__(self, runs: slice) -> Self:
        return type(self)(*[getattr(self, name)[runs] for name in self.__match_args__])

    def __add__(self, later: Self) -> Self:
        return type(self)(
            *[np.concatenate([getattr(each, name) for each in (self, later)]) for name in self.__match_args__]
        )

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
    def count(self) -> Floats:
        """By metric and case, how many runs scored it."""
        count: Floats = self.scored.sum(0, dtype=np.int16).astype(float)
        return count

    @cached_property
    def sums(self) -> ScoreSums:
        squares = self.filled * self.filled
        return ScoreSums(
            self.count,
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
        cells = self.last_run.size
        return self.scores.take(self.last_run * cells + np.arange(cells).reshape(self.last_run.shape))

    @cached_property
    def latest_hash(self) -> NDArray[np.int64]:
        return np.take_along_axis(self.hashes, self.last_run, 0)

    @cached_property
    def day_share(self) -> float:
        """How much of one day's luck is left in the mean of these runs: 1 for one day, 1/7 for seven alike."""
        asks = np.bincount(np.rint(self.days[-1] - self.days).astype(np.intp), self.scored.sum((1, 2), dtype=np.int32))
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
        every = _Asks.of(sheets, panel_indexes, metrics, follow_ups=True)
        times, days, scores, hashes = every.first()
        values, answers = every.values[every.rows], every.answers[every.rows]
        asks, best, worst = np.zeros(scores.shape), scores.copy(), scores.copy()
        cells = ((every.runs[:, None] * metrics + np.arange(metrics)) * every.width + every.columns[:, None]).ravel()
        np.add.at(asks.reshape(-1), cells, 1.0 - np.isnan(values.ravel()))
        np.fmax.at(best.reshape(-1), cells, values.ravel())
        np.fmin.at(worst.reshape(-1), cells, values.ravel())
        varied = np.zeros(hashes.shape, dtype=bool)
        other = (answers != hashes[every.runs, every.columns]) & (answers != 0)
        varied[every.runs[other], every.columns[other]] = True
        return cls(times, days, scores, hashes, asks, best, worst, varied)

    def mirrored(self) -> Self:
        return replace(self, scores=1 - self.scores, best=1 - self.worst, worst=1 - self.best)


class _Asks(NamedTuple):
    """The rows of some sheets in one table, which ends with a blank row for the cases that were not asked."""

    times: NDArray[np.object_]
    width: int
    values: Floats
    answers: NDArray[np.int64]
    rows: Indexes  # those wanted, and for each of them:
    runs: Indexes
    columns: Indexes

    @classmethod
    def of(cls, sheets: History, panel_indexes: Indexes, metrics: int, *, follow_ups: bool) -> Self:
        none = np.arange(0)
        columns = panel_indexes[np.concatenate([none, *[sheet.cases for sheet in sheets]])]
        wanted = columns >= 0
        if not follow_ups:
            wanted &= np.concatenate([none, *[sheet.rounds for sheet in sheets]]) == 0
        rows = np.flatnonzero(wanted)
        return cls(
            np.fromiter([sheet.at for sheet in sheets], dtype=object),
            panel_indexes.max(initial=-1) + 1,
            np.concatenate([*[sheet.values for sheet in sheets], np.full((1, metrics), np.nan)]),
            np.concatenate([*[sheet.answer_hashes for sheet in sheets], [0]]),
            rows,
            np.arange(len(sheets)).repeat([len(sheet.cases) for sheet in sheets])[rows],
            columns[rows],
        )

    def first(self) -> tuple[NDArray[np.object_], Floats, Floats, NDArray[np.int64]]:
        """The fields of a `ScoreMatrix`."""
        first = np.full((len(self.times), self.width), len(self.answers) - 1)
        np.minimum.at(first.reshape(-1), self.runs * self.width + self.columns, self.rows)
        days = np.array([at.timestamp() for at in self.times]) / SECONDS_A_DAY
        return self.times, days, self.values.take(first, 0).transpose(0, 2, 1).copy(), self.answers.take(first)
