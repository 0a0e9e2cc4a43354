"""What a metric would be on real traffic if nothing had changed, given who asked what, and when.

This is a logistic regression on the baseline, with an effect for each topic, user group, kind of day and time of day.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.traffic import MISCELLANEOUS, PERIODS_A_DAY, UNSORTED
from monitor.traffic.topics import Floats

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]

SORTED_A_PERIOD = 400  # records that are given a topic

_PRIOR_PRECISION = 0.4  # of an effect
_KNOWN_FROM, _WELL_KNOWN_FROM, _SURGE = 10, 100, 3
_UNSETTLED = 1 / 14  # of the baseline: three days of six weeks
_ROUNDS, _STEP = 4, 1.5


@dataclass(frozen=True, kw_only=True)
class Counts:
    """One metric's scores, summed over like records. Groups, versions and topics are small numbers."""

    period: Codes
    weekend: Codes
    user_group: Codes
    version: Codes
    topic: Codes
    records: Floats
    total: Floats
    squares: Floats

    def where(self, mask: Mask) -> "Counts":
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        return Counts(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def factors(self) -> tuple[Codes, ...]:
        return self.topic, self.user_group, self.weekend, self.period % PERIODS_A_DAY


class Factor(NamedTuple):
    """By code. The last entry is empty, and stands for every later code."""

    records: Floats
    total: Floats
    settled: Floats  # records before the baseline's last days, so that one day's swing does not set a new topic's level
    effect: Floats


@dataclass(frozen=True)
class Regression:
    intercept: float
    factors: Sequence[Factor]  # in the order of `Counts.factors`

    @classmethod
    def fit(cls, counts: Counts) -> "Regression":
        """One factor at a time, on the sums of each combination of codes."""
        shape = [int(codes.max()) + 2 for codes in counts.factors]
        cell = np.ravel_multi_index(counts.factors, shape)
        is_settled = counts.period <= counts.period.max() - _UNSETTLED * np.ptp(counts.period)
        records, total, settled = (
            np.bincount(cell, each) for each in (counts.records, counts.total, counts.records * is_settled)
        )
        cells = np.flatnonzero((records != 0) | (total != 0))
        records, total, settled, coded = records[cells], total[cells], settled[cells], np.unravel_index(cells, shape)
        sums = records, total, settled, np.zeros(len(cells))  # effects start at 0
        factors = [
            Factor(*(np.bincount(codes, each, width).astype(float) for each in sums))
            for codes, width in zip(coded, shape, strict=True)
        ]
        usual_odds = (max(total.sum(), 0) + 0.5) / (max(records.sum() - total.sum(), 0) + 0.5)
        odds = np.full(len(cells), usual_odds)
        for _ in range(_ROUNDS):
            for codes, (_, scored, _, effect) in zip(coded, factors, strict=True):
                due = records * odds / (1 + odds)
                slope = np.bincount(codes, due / (1 + odds), len(effect)) + _PRIOR_PRECISION
                step = (scored - np.bincount(codes, due, len(effect)) - _PRIOR_PRECISION * effect) / slope
                effect += (step := step.clip(-_STEP, _STEP))
                odds *= np.exp(step)[codes]
        return cls(float(np.log(usual_odds)), factors)

    def expected(self, counts: Counts, *, has_new_topics: bool = False) -> tuple[Floats, Mask]:
        """Each row's expected mean, and whether the baseline knows its like."""
        log_odds, known = np.full(len(counts.records), self.intercept), []
        for codes, factor in zip(counts.factors, self.factors, strict=True):
            log_odds += factor.effect.take(codes, mode="clip")
            # What is new, or was barely seen before it surged, is not compared.
            usual, surged = _surges(factor, codes, counts.records)
            known.append((usual >= np.where(surged, _WELL_KNOWN_FROM, _KNOWN_FROM))[codes])
        expected, topics = 1 / (1 + np.exp(-log_odds)), self.factors[0].records[MISCELLANEOUS:]
        # New topics first show among the questions that fit none. Those are then compared only if there is little else.
        if has_new_topics and 2 * topics[0] < topics.sum():
            known[0] &= counts.topic != MISCELLANEOUS
        if (unsorted := counts.topic == UNSORTED).any():
            # Only a sample of a busy service gets topics. It stands for the rest of its period and user group, in which
            # a new topic is expected to score just what it does, so that it moves nothing.
            cell = (counts.period - counts.period.min()) * (counts.user_group.max() + 1) + counts.user_group
            due = np.bincount(cell, np.where(known[0], counts.records * expected, counts.total) * ~unsorted)[cell]
            sample = np.bincount(cell, counts.records * ~unsorted)[cell]
            expected = np.where(unsorted, (due + expected) / (sample + 1), expected)
        return expected, (known[0] | unsorted) & known[1] & known[2] & known[3]

    def in_surging_topic(self, counts: Counts) -> Mask:
        _, surged = _surges(self.factors[0], counts.topic, counts.records)
        surged[UNSORTED] = False
        return surged[counts.topic]

    def extrapolation(self, counts: Counts, age: Codes, windows: int) -> Floats:
        """What each window's own mix adds to the variance of its expected score."""
        added = np.zeros(windows)
        for any_codes, factor in zip(counts.factors, self.factors, strict=True):
            width = len(factor.records)
            codes = np.minimum(any_codes, width - 1)
            recent = np.bincount(age * width + codes, counts.records, windows * width).reshape(-1, width).cumsum(axis=0)
            # Pooled, as in a test of two proportions, or a topic with a lucky baseline would also seem well measured.
            mean = (factor.total + np.bincount(codes, counts.total, width) + 2) / (factor.records + recent[-1] + 4)
            usual = factor.records.copy()
            if factor is self.factors[0]:
                usual[UNSORTED] = recent[:, UNSORTED] = 0
            shift = recent / np.maximum(recent.sum(axis=1, keepdims=True), 1) - usual / max(usual.sum(), 1)
            added += shift**2 @ (np.maximum(mean * (1 - mean), 0) / (usual + 1))
        return added


def _surges(factor: Factor, codes: Codes, records: Floats) -> tuple[Floats, Mask]:
    """By code, its settled records, and whether its share of these records is far above its share of those."""
    recent = np.bincount(codes, records)
    usual = factor.settled.take(np.arange(len(recent)), mode="clip")
    return usual, recent * factor.settled.sum() > _SURGE * usual * recent.sum()
