"""How far a metric of real traffic lies under what is expected, and how likely that is by chance.

Every window that ends now is held against the baseline, for the whole traffic and for each topic, user group and
version. Means are compared on the arcsine scale. How much whole days differ is itself uncertain, so the chance is
averaged over the swings that the baseline makes plausible, which gives it a tail like Student's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.domain.traffic import PERIODS_A_DAY, RECENT_DAYS, UNSORTED
from monitor.traffic import swings
from monitor.traffic.baseline import FEWEST_RECORDS, Part, TrafficBaseline, angle, sums_by_part
from monitor.traffic.expected import Counts
from monitor.traffic.topics import Floats

BASELINE_DAYS, FEWEST_DAYS = 42, 3

_NEW_TOPICS_FROM = 0.03  # of the last day's traffic
_MISTAKEN = 0.15  # the most of a new topic's questions that were seen to be sorted into older topics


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
    chance: Floats  # of a value so low; 1 if it is hardly low, or of few records, or only those of a shorter window
    baseline: TrafficBaseline
    fitted_on: tuple[float, ...]  # the end and the sums of the baseline's counts

    @property
    def size(self) -> Floats:
        return self.expected - self.value


def shortfalls(
    counts: Counts, frozen_at: int | None = None, signals: Sequence[Shortfalls] = (), earlier: Shortfalls | None = None
) -> Shortfalls | None:
    """None while the baseline is too short. It ends before the last week, sooner in a young history, or at `frozen_at`.

    The target's `signals` help to tell how much its days differ. An `earlier` result saves fitting its baseline again.
    """
    if not len(periods := counts.period[counts.records > 0]):
        return None
    first_day, last = int(periods.min()) // PERIODS_A_DAY, int(periods.max())
    starts = PERIODS_A_DAY * (first_day + np.flatnonzero(np.bincount(periods // PERIODS_A_DAY - first_day)))
    end = frozen_at or PERIODS_A_DAY * (last // PERIODS_A_DAY + 1 - min(RECENT_DAYS, len(starts) // 2))
    starts, windows = starts[starts < end][-BASELINE_DAYS:], min(PERIODS_A_DAY * RECENT_DAYS, last + 1 - end)
    if windows < 1 or len(starts) < FEWEST_DAYS:
        return None
    usual = (counts.period >= starts[0]) & (counts.period < end)
    fitted_on = end, counts.records[usual].sum(), counts.total[usual].sum()
    if earlier and earlier.fitted_on == fitted_on:
        baseline: TrafficBaseline | None = earlier.baseline
    else:
        baseline = TrafficBaseline.fit(counts.where(usual), [each.baseline for each in signals])
    recent = counts.where((counts.period > last - windows) & (counts.period <= last))
    return _compare(recent, last, windows, baseline, fitted_on) if baseline else None


def _compare(
    counts: Counts, last: int, windows: int, baseline: TrafficBaseline, fitted_on: tuple[float, ...]
) -> Shortfalls | None:
    from scipy.special import ndtr

    age, surging = last - counts.period, baseline.regression.in_surging_topic(counts)
    today = counts.records * ((age < PERIODS_A_DAY) & (counts.topic != UNSORTED))
    has_new_topics = today @ surging > _NEW_TOPICS_FROM * today.sum()
    new_records, new_total = (
        np.bincount(age, each * surging, windows).cumsum()[:, None] for each in (counts.records, counts.total)
    )
    expected, known = baseline.regression.expected(counts, has_new_topics=has_new_topics)
    if not counts.records @ known:
        return None
    counts, age = counts.where(known), age[known]
    parts, by_period = sums_by_part(counts, expected[known], age, windows)
    records, total, due = by_period.cumsum(axis=1)
    past = np.array([baseline.columns.get(part, 0) for part in parts])  # a new version is held to the whole traffic's
    some = np.maximum(records, 1)
    value, expected = (total / some).clip(0, 1), (due / some + baseline.lasting[past]).clip(0, 1)

    middle = ((value + expected) / 2).clip(0.01, 0.99)
    spread = middle * (1 - middle)
    mix = baseline.regression.extrapolation(counts, age, windows)[:, None] / spread[:, :1]
    behind = 1 / (1 / baseline.records[past] + mix)  # how many records the expected score is worth
    sampling = baseline.per_record * (1 / some + 1 / behind)
    # No failure in a short baseline is no promise of none.
    bar = (expected * behind + 0.5) / (behind + 1)
    # Nor is it a fall if a new topic's questions, sorted into older topics by mistake, could explain it.
    # One topic may take them all, while a group or version has its share.
    among = np.where([part is not None and part.dimension == "topic" for part in parts], some, some[:, :1])
    bar -= _MISTAKEN * np.maximum(expected * new_records - new_total, 0) / among
    of_baseline = baseline.share_of_swing[past] + baseline.share_of_swing[0] * np.minimum(mix * baseline.records[0], 3)
    of_swing = swings.windows_share_of_swing(by_period[0], baseline.correlation) + of_baseline
    gap, weights = angle(value) - angle(bar), baseline.swing_weights[:, past]
    low = np.nonzero((records >= FEWEST_RECORDS) & (by_period[0] > 0) & (gap < -np.sqrt(sampling)))
    # A swing grows on this scale as the mean falls, so it is taken halfway along its own share of the shortfall.
    swing = swings.swing_variances(middle[low]) * of_swing[low]
    halfway = expected[low] + (middle - expected)[low] * swing / (swing + sampling[low])
    variance = sampling[low] + swings.swing_variances(halfway) * of_swing[low]
    chance = np.ones_like(gap)
    chance[low] = (weights[:, low[1]] * ndtr(gap[low] / np.sqrt(variance))).sum(axis=0)
    usual_swing = swings.SWINGS**2 @ weights * spread / 4 * of_swing
    return Shortfalls(
        last_period=last,
        parts=parts,
        records=records,
        value=value,
        expected=expected,
        error=2 * np.sqrt(spread * (sampling + usual_swing)),
        sampling_error=2 * np.sqrt(spread * sampling),
        chance=chance,
        baseline=baseline,
        fitted_on=fitted_on,
    )
