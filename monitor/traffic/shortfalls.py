"""How far a metric of real traffic lies under what is expected, and how likely that is by chance.

Every window that ends now is held against the baseline, for the whole traffic and for each topic, user group and
version. Means are compared on the arcsine scale, where a rare event has the same variance as a common one. How much
whole days differ is itself uncertain, so the chance is averaged over the swings that the baseline makes plausible.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.traffic import PERIODS_A_DAY, RECENT_DAYS, UNSORTED
from monitor.traffic import swings
from monitor.traffic.expected import Codes, Counts, Mask, expected_scores, in_surging_topic
from monitor.traffic.topics import Floats

BASELINE_DAYS, FEWEST_DAYS = 42, 3
FEWEST_RECORDS = 10  # in a window

_LEAST_DISPERSION = 0.25
_NEW_TOPICS_FROM = 0.03  # of the last day's traffic
_MISTAKEN = 0.15  # the most of a new topic's questions that were seen to be sorted into older topics

Dimension = Literal["topic", "user_group", "version"]
_DIMENSIONS: tuple[Dimension, ...] = ("topic", "user_group", "version")


class Part(NamedTuple):
    dimension: Dimension
    code: int


@dataclass(frozen=True, kw_only=True)
class Shortfalls:
    """Row `w` is the window of the last `w + 1` periods. Column 0 is the whole traffic, and the rest are its parts."""

    last_period: int
    parts: list[Part | None]
    records: Floats
    value: Floats
    expected: Floats
    error: Floats  # of their difference
    sampling_error: Floats
    chance: Floats  # of a value so low; 1 where the window has few records, or only those of a shorter one
    evidence: swings.SwingEvidence

    @property
    def size(self) -> Floats:
        return self.expected - self.value


def shortfalls(counts: Counts, frozen_at: int | None = None, signals: Sequence[Shortfalls] = ()) -> Shortfalls | None:
    """None while the baseline is too short. It ends a week ago, sooner in a young history, or at `frozen_at`.

    The target's `signals` help to tell how much its days differ.
    """
    from scipy.special import ndtr

    if not (counts.records > 0).any():
        return None
    last = int(counts.period[counts.records > 0].max())
    counts = counts.where(counts.period <= last)
    age = last - counts.period
    days = np.flatnonzero(np.bincount(age // PERIODS_A_DAY, counts.records) > 0)
    windows = PERIODS_A_DAY * min(RECENT_DAYS, len(days) // 2)
    gap = windows if frozen_at is None else last + 1 - frozen_at
    windows, days = min(PERIODS_A_DAY * RECENT_DAYS, gap), days[days * PERIODS_A_DAY >= gap][:BASELINE_DAYS]
    if windows < 1 or len(days) < FEWEST_DAYS:
        return None
    day = age // PERIODS_A_DAY - days[0]
    in_baseline = (day >= 0) & (day <= days[-1] - days[0])
    surging = in_surging_topic(counts, in_baseline, age < windows) & (counts.topic != UNSORTED)
    today = counts.records * (age < PERIODS_A_DAY) * (counts.topic != UNSORTED)
    has_new_topics = today @ surging > _NEW_TOPICS_FROM * today.sum()
    expected, known = expected_scores(counts, in_baseline, age < windows, has_new_topics=has_new_topics)
    new_records, new_total = (
        np.bincount(age, each * surging, windows)[:windows, None].cumsum(axis=0)
        for each in (counts.records, counts.total)
    )
    # One row of sums for each recent period, and then one for each day of the baseline.
    used = known & (in_baseline | (age < windows))
    if not (counts.records[used & in_baseline].sum() and counts.records[used & ~in_baseline].sum()):
        return None
    counts, in_baseline, age, expected = counts.where(used), in_baseline[used], age[used], expected[used]
    residuals = counts.total - counts.records * expected
    day = swings.most_distinct_days(age, counts.records * in_baseline, residuals * in_baseline) - days[0]
    row = np.where(in_baseline, windows + day, age)
    parts, sums = _sums(counts, row, expected)
    records, total, due = sums[:, :windows].cumsum(axis=1)
    usual_records, usual_total, usual_due = sums[:, windows:]

    some, usual = np.maximum(records, 1), usual_records.sum(axis=0)
    has_past = usual >= FEWEST_RECORDS  # a new version has none, and is held to the whole traffic's
    lasting = has_past * (usual_total - usual_due).sum(axis=0) / np.maximum(usual, 1)
    value, expected = np.clip(total / some, 0, 1), np.clip(due / some + lasting, 0, 1)

    per_record = _dispersion(counts, in_baseline) / 4
    evidence = _evidence(usual_records, usual_total, usual_due + lasting * usual_records, per_record)
    others = [each.evidence for each in signals]
    weights, correlation = swings.swing_weights(evidence, others), swings.day_correlation([evidence, *others])
    weights[:, ~has_past] = weights[:, :1]
    middle = np.clip((value + expected) / 2, 0.01, 0.99)
    mix = _extrapolation(counts, row, windows) / (middle * (1 - middle))[:, :1]
    behind = 1 / (1 / np.where(has_past, usual, usual[0]) + mix)  # how many records the expected score is worth
    sampling = per_record * (1 / some + 1 / behind)
    # No failure in a short baseline is no promise of none.
    bar = (expected * behind + 0.5) / (behind + 1)
    # Nor is it a fall if a new topic's questions, sorted into older topics by mistake, could explain it.
    takes_them = np.array([part is None or part.dimension == "topic" for part in parts])
    lost = np.maximum(expected * new_records - new_total, 0)
    bar = _angle(bar - takes_them * _MISTAKEN * lost / some)
    of_baseline = swings.share_of_swing(usual_records[:, :1], correlation) * (1 + np.minimum(mix * usual[0], 3))
    of_swing = swings.windows_share_of_swing(sums[0, :windows], correlation) + of_baseline
    # A swing grows on this scale as the mean falls, so it is taken halfway along its own share of the shortfall.
    swing = swings.swing_variances(middle) * of_swing
    halfway = expected + (middle - expected) * swing / (swing + sampling)
    variance = sampling + swings.swing_variances(halfway) * of_swing
    chance = (weights[:, None] * ndtr((_angle(value) - bar) / np.sqrt(variance))).sum(axis=0)
    slope = 2 * np.sqrt(middle * (1 - middle))
    return Shortfalls(
        last_period=last,
        parts=parts,
        records=records,
        value=value,
        expected=expected,
        error=slope * np.sqrt((weights[:, None] * variance).sum(axis=0)),
        sampling_error=slope * np.sqrt(sampling),
        chance=np.where((records >= FEWEST_RECORDS) & (sums[0, :windows] > 0), chance, 1),
        evidence=evidence,
    )


def _sums(counts: Counts, row: Codes, expected: Floats) -> tuple[list[Part | None], Floats]:
    """Records, their scores and their expected scores, each by row and part."""
    rows, values = int(row.max()) + 1, (counts.records, counts.total, counts.records * expected)
    parts: list[Part | None] = [None]
    tables: list[NDArray[Any]] = []
    for dimension in _DIMENSIONS:
        codes = getattr(counts, dimension)
        width = int(codes.max()) + 1
        table = np.array([np.bincount(row * width + codes, each, rows * width) for each in values])
        table = table.reshape(3, rows, width)
        if not tables:
            tables.append(table.sum(axis=2, keepdims=True))
        # Code 0 is the records that have no topic, group or version.
        named = [code for code in np.flatnonzero(table[0].any(axis=0)).tolist() if code != UNSORTED]
        parts += [Part(dimension, code) for code in named]
        tables.append(table[:, :, named])
    return parts, np.concatenate(tables, axis=2)


def _angle(mean: Floats) -> Floats:
    return np.arcsin(np.sqrt(np.clip(mean, 0, 1)))


def _dispersion(counts: Counts, baseline: Mask) -> float:
    """The variance of a score, as a share of what it would be if all were 0 or 1."""
    records = counts.records @ baseline
    # One 0 and one 1 are added, as scores that have all been alike say nothing about how they fail.
    mean, square = (
        (np.clip(each @ baseline, 0, records) + 1) / (records + 2) for each in (counts.total, counts.squares)
    )
    return float(np.clip((square - mean**2) / (mean * (1 - mean)), _LEAST_DISPERSION, 1))


def _evidence(records: Floats, total: Floats, due: Floats, per_record: float) -> swings.SwingEvidence:
    some = np.maximum(records, 1)
    mean = np.clip(due / some, 0, 1)
    # Anscombe's correction, or a thin day without a failure would pass for a large swing.
    off = _angle((total + 3 / 8) / (some + 3 / 4)) - _angle((due + 3 / 8) / (some + 3 / 4))
    return swings.swing_evidence(off, per_record / some, mean, records >= FEWEST_RECORDS)


def _extrapolation(counts: Counts, row: Codes, windows: int) -> Floats:
    """What each window's own mix adds to the variance of its expected score."""
    added, row = np.zeros(windows), np.minimum(row, windows)
    for codes in counts.factors:
        width = int(codes.max()) + 1
        records, total = (
            np.bincount(row * width + codes, each, (windows + 1) * width).reshape(-1, width)
            for each in (counts.records, counts.total)
        )
        if codes is counts.topic:
            records[:, UNSORTED] = 0
        usual, recent = records[windows], records[:windows].cumsum(axis=0)
        shift = recent / np.maximum(recent.sum(axis=1, keepdims=True), 1) - usual / max(usual.sum(), 1)
        mean = np.clip((total[windows] + 2) / (usual + 4), 0, 1)  # as in the Agresti-Coull interval
        added += shift**2 @ (mean * (1 - mean) / (usual + 1))
    return added[:, None]
