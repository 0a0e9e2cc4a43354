"""How much whole days of real traffic differ by chance, and how long such a swing lingers.

A swing is a standard deviation between days on the logit scale. A baseline never settles it, so each possible swing
gets a weight. The model is hierarchical: a target's metrics swing roughly alike, and so do a metric's parts. A judged
sample, too thin to show its own swing, thus learns from the signals that every record has.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.domain.traffic import PERIODS_A_DAY, RECENT_DAYS
from monitor.traffic.expected import Codes, Mask
from monitor.traffic.topics import Floats

SWINGS = np.geomspace(0.02, 1.2, 20)  # at a mean of 0.85, 0.08 is about one point
_CORRELATIONS = np.linspace(0, 0.8, 9)  # of one day's swing with the next day's
_USUAL_SWING, _USUAL_CORRELATION = 0.08, 0.2
_OUTLYING = 3.5  # robust standard deviations. One past outage must not blind the weeks after it.
_FITTED = 2  # degrees of freedom that the expected scores take from the days: the level, and the weekend

_PERIODS = RECENT_DAYS * PERIODS_A_DAY
_DAY_OF: Codes = (np.arange(_PERIODS) + np.arange(PERIODS_A_DAY)[:, None]) // PERIODS_A_DAY  # by cut and period
_DAYS_APART: Codes = abs(_DAY_OF[:, :, None] - _DAY_OF[:, None])
_PAIRS = 2 * np.tri(_PERIODS) - np.eye(_PERIODS)  # of periods, that each one adds to a window


def _near(swings: Floats, spread: float) -> Floats:
    """A log-normal distribution around each of these swings, one to a column."""
    density = np.exp(-0.5 * (np.log(SWINGS[:, None] / swings) / spread) ** 2)
    return np.asarray(density / density.sum(axis=0))


_OF_TARGET = _near(np.array([_USUAL_SWING]), 0.6)[:, 0]
_ALIKE = _near(SWINGS, 0.35)  # a metric's swing given the target's, and a part's given the metric's


class SwingEvidence(NamedTuple):
    """Log-likelihoods from one metric's baseline."""

    swings: Floats  # by swing and part; part 0 is the whole traffic
    correlations: Floats


def most_distinct_days(age: Codes, records: Floats, residuals: Floats) -> Codes:
    """Each row's day, with days cut where they differ most. Cut elsewhere, two days blend and hide their swing."""

    def between(lead: int) -> float:
        day = (np.arange(len(sizes)) + lead) // PERIODS_A_DAY
        return float((np.bincount(day, sums) ** 2 / np.maximum(np.bincount(day, sizes), 1)).sum())

    sizes, sums = np.bincount(age, records), np.bincount(age, residuals)
    return (age + max(range(PERIODS_A_DAY), key=between)) // PERIODS_A_DAY


def swing_evidence(off: Floats, noise: Floats, mean: Floats, seen: Mask) -> SwingEvidence:
    """By day and part: the residual on the arcsine scale, its sampling variance, and the expected score."""
    off = off - _medians(off, seen)
    bound = _OUTLYING * np.maximum(1.48 * _medians(abs(off), seen), np.sqrt(noise))
    off = np.clip(off, -bound, bound)
    variance = noise + swing_variances(mean.ravel()).reshape(-1, *mean.shape)
    free = 1 - _FITTED / np.maximum(seen.sum(axis=0), _FITTED)
    swings = -(seen * (off**2 / variance + free * np.log(variance))).sum(axis=1) / 2

    # Each day of the whole traffic given the day before, of which only the swing carries over.
    whole = _weights(_ALIKE @ _OF_TARGET, swings[:, 0]) @ variance[:, :, 0]
    z, lingering = off[:, 0] / np.sqrt(whole), np.sqrt(np.maximum(1 - noise[:, 0] / whole, 0))
    alike = np.outer(_CORRELATIONS, lingering[1:] * lingering[:-1] * seen[1:, 0] * seen[:-1, 0])
    misfit = (z[1:] - alike * z[:-1]) ** 2 / (1 - alike**2) + np.log(1 - alike**2)
    return SwingEvidence(swings, -misfit.sum(axis=1) / 2)


def swing_variances(mean: Floats) -> Floats:
    """Of a day on the arcsine scale, by swing and then as `mean`."""
    return SWINGS[:, None] ** 2 * (mean * (1 - mean) / 4)


def swing_weights(own: SwingEvidence, others: Sequence[SwingEvidence]) -> Floats:
    """How plausible each swing is, by swing and part."""
    target = _OF_TARGET
    for each in others:
        target = target * (np.exp(each.swings[:, 0] - each.swings[:, 0].max()) @ _ALIKE)
    whole = _weights(_ALIKE @ target, own.swings[:, 0])
    return np.column_stack([whole, _weights((_ALIKE @ whole)[:, None], own.swings[:, 1:])])


def day_correlation(evidence: Sequence[SwingEvidence]) -> float:
    """One standard deviation above its estimate, as it is the high ones that make a bad week likely."""
    fit = np.sum([each.correlations for each in evidence], axis=0)
    weights = _weights(np.exp(-_CORRELATIONS / _USUAL_CORRELATION), fit)
    mean = weights @ _CORRELATIONS
    return float(mean + np.sqrt(weights @ (_CORRELATIONS - mean) ** 2))


def share_of_swing(records: Floats, correlation: float) -> Floats:
    """The variance of a mean over days, as a share of one day's. Axis 0 is the days, which weigh by their records."""
    day = np.arange(len(records))
    alike = (correlation**day)[abs(day[:, None] - day)]
    shares = records / np.maximum(records.sum(axis=0), 1)
    return np.asarray((shares * (alike @ shares)).sum(axis=0))


def windows_share_of_swing(records: Floats, correlation: float) -> Floats:
    """The same for each window, from each period's records, with days cut where that gives most."""
    many = len(records)
    alike = (correlation ** np.arange(RECENT_DAYS + 1)).take(_DAYS_APART[:, :many, :many]) * _PAIRS[:many, :many]
    most = (records * (alike @ records)).cumsum(axis=1).max(axis=0) / np.maximum(records.cumsum(axis=0), 1) ** 2
    shorter = (PERIODS_A_DAY / np.arange(1, many + 1)).clip(1, 2)  # part of a day may swing more than the whole of it
    return np.asarray(most * shorter[:, None])


def _weights(prior: Floats, log_likelihood: Floats) -> Floats:
    weights = prior * np.exp(log_likelihood - log_likelihood.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def _medians(values: Floats, seen: Mask) -> Floats:
    ordered, many, columns = np.sort(np.where(seen, values, np.pi), axis=0), seen.sum(axis=0), np.arange(seen.shape[1])
    medians: Floats = (ordered[np.maximum(many - 1, 0) // 2, columns] + ordered[many // 2, columns]) / 2
    return medians
