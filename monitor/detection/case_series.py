"""One signal read from each case's answers in turn, and whether today's stand apart from the earlier ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Self, TypeVar

import numpy as np

T = TypeVar("T")

# About a dozen signals are read each day, and each must also move by an amount that matters.
BY_CHANCE = 0.001


@dataclass(frozen=True)
class CaseSeries:
    """For each case that has both, its earlier values and then today's."""

    rows: Sequence[Sequence[float]]

    @classmethod
    def of(cls, cases: Iterable[Sequence[T]], read: Callable[[T], float | None]) -> Self:
        values = ([read(each) for each in answers] for answers in cases)
        rows = ([float(value) for value in row if value is not None] for row in values if row and row[-1] is not None)
        return cls([row for row in rows if len(row) > 1])

    @property
    def cases(self) -> int:
        return len(self.rows)

    @cached_property
    def today(self) -> float:
        return fmean([row[-1] for row in self.rows] or [0])

    @cached_property
    def usual(self) -> float:
        return fmean([fmean(row[:-1]) for row in self.rows] or [0])

    @property
    def count(self) -> str:
        """For a signal that is true or false."""
        return f"{round(self.today * self.cases):,} of {self.cases:,}"

    def rose(self, by: float) -> bool:
        return self.today - self.usual >= by and self._chance(1) <= BY_CHANCE

    def fell(self, by: float) -> bool:
        return self.usual - self.today >= by and self._chance(-1) <= BY_CHANCE

    def _chance(self, direction: int) -> float:
        """Of ranks as extreme as today's, if it could as well have been any of its case's answers.

        This is the exact stratified rank test, which for true or false is Cochran, Mantel and Haenszel's.
        """
        chances, observed = np.ones(1), 0
        for row in self.rows:
            values = direction * np.array(row)
            ranks = (np.sign(values[:, None] - values).sum(1)).astype(int)
            ranks -= ranks.min()
            observed += ranks[-1]
            chances = np.convolve(chances, np.bincount(ranks) / len(ranks))
        return float(chances[observed:].sum())
