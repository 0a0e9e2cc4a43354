"""What is usual for one metric of real traffic: its level, and how far that moves by chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from monitor.domain.traffic import UNSORTED
from monitor.traffic import swings
from monitor.traffic.expected import Codes, Counts, Regression
from monitor.traffic.topics import Floats

FEWEST_RECORDS = 10  # in a window, or a day of the baseline

_LEAST_DISPERSION = 0.25

Dimension = Literal["topic", "user_group", "version"]
_DIMENSIONS: tuple[Dimension, ...] = ("topic", "user_group", "version")


class Part(NamedTuple):
    dimension: Dimension
    code: int


@dataclass(frozen=True, kw_only=True)
class TrafficBaseline:
    """The last axis of each array is the whole traffic, and then its parts."""

    regression: Regression
    columns: Mapping[Part | None, int]  # of the parts that have enough records
    records: Floats
    lasting: Floats  # how far a part lies above what the regression expects
    per_record: float  # the variance of one score on the arcsine scale
    evidence: swings.SwingEvidence
    swing_weights: Floats
    correlation: float  # of one day's swing with the next day's
    share_of_swing: Floats  # that is left in its mean

    @classmethod
    def fit(cls, counts: Counts, signals: Sequence["TrafficBaseline"]) -> "TrafficBaseline | None":
        """The target's `signals` help to tell how much its days differ."""
        regression = Regression.fit(counts)
        expected, known = regression.expected(counts)
        counts, expected = counts.where(known), expected[known]
        if counts.records.sum() < FEWEST_RECORDS:
            return None
        age = counts.period.max() - counts.period
        day = swings.most_distinct_days(age, counts.records, counts.total - counts.records * expected)
        parts, (records, total, due) = sums_by_part(counts, expected, day, int(day.max()) + 1)
        usual, per_record = records.sum(axis=0), _dispersion(counts) / 4
        lasting = (total - due).sum(axis=0) / np.maximum(usual, 1)
        evidence = _evidence(records, total, due + lasting * records, per_record)
        others = [each.evidence for each in signals]
        correlation = swings.day_correlation([evidence, *others])
        return cls(
            regression=regression,
            columns={part: column for column, part in enumerate(parts) if usual[column] >= FEWEST_RECORDS},
            records=usual,
            lasting=lasting,
            per_record=per_record,
            evidence=evidence,
            swing_weights=swings.swing_weights(evidence, others),
            correlation=correlation,
            share_of_swing=swings.share_of_swing(records, correlation),
        )


def sums_by_part(counts: Counts, expected: Floats, row: Codes, rows: int) -> tuple[list[Part | None], Floats]:
    """Records, their scores and their expected scores, each by row and part. The first part is the whole traffic."""
    values = counts.records, counts.total, counts.records * expected
    parts: list[Part | None] = [None]
    tables: list[Floats] = []
    for dimension in _DIMENSIONS:
        codes = getattr(counts, dimension)
        width = int(codes.max()) + 1
        cell = row * width + codes
        table = np.array([np.bincount(cell, each, rows * width) for each in values], float).reshape(3, rows, width)
        if not tables:
            tables.append(table.sum(axis=2, keepdims=True))
        # Code 0 is the records that have no topic, group or version.
        named = [code for code in np.flatnonzero(table[0].any(axis=0)).tolist() if code != UNSORTED]
        parts += [Part(dimension, code) for code in named]
        tables.append(table[:, :, named])
    return parts, np.concatenate(tables, axis=2)


def angle(mean: Floats) -> Floats:
    """The arcsine scale, on which a rare event has the same variance as a common one."""
    return np.asarray(np.arcsin(np.sqrt(mean.clip(0, 1))))


def _dispersion(counts: Counts) -> float:
    """The variance of a score, as a share of what it would be if all were 0 or 1."""
    records = counts.records.sum()
    # One 0 and one 1 are added, as scores that have all been alike say nothing about how they fail.
    mean, square = ((np.clip(each.sum(), 0, records) + 1) / (records + 2) for each in (counts.total, counts.squares))
    return float(np.clip((square - mean**2) / (mean * (1 - mean)), _LEAST_DISPERSION, 1))


def _evidence(records: Floats, total: Floats, due: Floats, per_record: float) -> swings.SwingEvidence:
    some = np.maximum(records, 1)
    # Anscombe's correction, or a thin day without a failure would pass for a large swing.
    off = angle((total + 3 / 8) / (some + 3 / 4)) - angle((due + 3 / 8) / (some + 3 / 4))
    return swings.swing_evidence(off, per_record / some, (due / some).clip(0, 1), records >= FEWEST_RECORDS)
