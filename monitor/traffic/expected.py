"""What a metric would be on real traffic if nothing had changed, given who asked what, and when.

This is a logistic regression on the baseline, with an effect for each topic, user group, kind of day and time of day.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.domain.traffic import MISCELLANEOUS, PERIODS_A_DAY, UNSORTED
from monitor.traffic.topics import Floats

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]

SORTED_A_PERIOD = 400  # records that are given a topic

_PRIOR_PRECISION = 0.4  # of an effect
_KNOWN_FROM, _WELL_KNOWN_FROM, _SURGE = 10, 100, 3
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
        return replace(self, **{each.name: getattr(self, each.name)[mask] for each in fields(self)})

    @property
    def factors(self) -> tuple[Codes, ...]:
        return self.topic, self.user_group, self.weekend, self.period % PERIODS_A_DAY


def expected_scores(counts: Counts, baseline: Mask, recent: Mask, *, has_new_topics: bool) -> tuple[Floats, Mask]:
    """Each row's expected mean, and whether the baseline knows its like. Fitted one factor at a time."""
    records, total = counts.records * baseline, counts.total * baseline
    factors = counts.factors
    sizes = [np.bincount(codes, records) for codes in factors]
    effects = [np.zeros(len(size)) for size in sizes]
    odds = np.full(len(records), (max(total.sum(), 0) + 0.5) / (max(records.sum() - total.sum(), 0) + 0.5))
    for _ in range(_ROUNDS):
        for codes, effect in zip(factors, effects, strict=True):
            due = records * (mean := odds / (1 + odds))
            slope = np.bincount(codes, due * (1 - mean)) + _PRIOR_PRECISION
            step = np.clip((np.bincount(codes, total - due) - _PRIOR_PRECISION * effect) / slope, -_STEP, _STEP)
            effect += step
            odds *= np.exp(step)[codes]
    expected = odds / (1 + odds)
    known = [
        _is_known(size, np.bincount(codes, counts.records * recent))[codes]
        for codes, size in zip(factors, sizes, strict=True)
    ]
    # New topics first show among the questions that fit none. Those are then compared only if there is little else.
    if has_new_topics and 2 * sizes[0][MISCELLANEOUS : MISCELLANEOUS + 1].sum() < sizes[0][MISCELLANEOUS:].sum():
        known[0] &= counts.topic != MISCELLANEOUS
    if (unsorted := counts.topic == UNSORTED).any():
        # Only a sample of a busy service gets topics. It stands for the rest of its period and user group, in which a
        # new topic is expected to score just what it does, so that it moves nothing.
        cell = (counts.period - counts.period.min()) * (counts.user_group.max() + 1) + counts.user_group
        due = np.bincount(cell, np.where(known[0], counts.records * expected, counts.total) * ~unsorted)[cell]
        sample = np.bincount(cell, counts.records * ~unsorted)[cell]
        expected = np.where(unsorted, (due + expected) / (sample + 1), expected)
    return expected, np.logical_and.reduce([known[0] | unsorted, *known[1:]])


def in_surging_topic(counts: Counts, baseline: Mask, recent: Mask) -> Mask:
    return _has_surged(*(np.bincount(counts.topic, counts.records * each) for each in (baseline, recent)))[counts.topic]


def _has_surged(usual: NDArray[Any], recent: NDArray[Any]) -> Mask:
    surged: Mask = recent * usual.sum() > _SURGE * usual * recent.sum()
    return surged


def _is_known(usual: NDArray[Any], recent: NDArray[Any]) -> Mask:
    """By their records in the baseline. What is new, or barely seen before it surged, is not compared."""
    return usual >= np.where(_has_surged(usual, recent), _WELL_KNOWN_FROM, _KNOWN_FROM)
