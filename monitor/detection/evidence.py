"""The two tests of recent runs against a baseline: has the level shifted, and have steady cases broken?

Both are permutation tests within each case: if nothing changed, its bad scores are as likely to lie in the baseline as
in the recent runs. That holds for any kind of score and any length of history. To that chance are added the day's
shared wobble and the ordinary churn of single cases.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammainc

from monitor.detection.clustering import discounted
from monitor.detection.noise import FIRST_CHURN, LASTING, LONGEST_STREAK, WEIGHT_FLOOR, Noise, fall_mark, steadiness
from monitor.detection.score_matrix import TINY, Flags, Floats, RecentMatrix, ScoreMatrix, ratio


def tail(excess: Floats, variance: Floats, third: Floats) -> Floats:
    """The chance of a sum this far over its mean, from the Poisson curve with the same variance and third moment.

    A bell curve would not do: failures of steady cases are rare events, and come in threes far more often than it says.
    """
    variance = variance + TINY
    step = np.maximum(third / variance, 0.05 * np.sqrt(variance))
    excess, step, rate = np.broadcast_arrays(excess, step, variance / step**2)
    chance, over = np.ones(excess.shape), excess > 1e-9
    chance[over] = gammainc(rate[over] + excess[over] / step[over], rate[over])
    return chance


@dataclass(frozen=True)
class Baseline:
    """The runs that others are held against."""

    matrix: ScoreMatrix
    noise: Noise

    @cached_property
    def mark(self) -> Floats:
        return fall_mark(self.matrix.sums.top)

    @cached_property
    def falls(self) -> Floats:
        falls: Floats = (self.matrix.scores <= self.mark).sum(0, dtype=np.int16)
        return falls

    @cached_property
    def steady(self) -> Flags:
        """Cases that could have fallen and never did."""
        steady: Flags = (self.mark >= 0) & (self.falls == 0)
        return steady

    @cached_property
    def needed(self) -> Floats:
        """How many falls in a row would show each case to be broken. Infinite where none would."""
        stood = (self.mark >= 0) & (self.matrix.latest > self.mark)
        return np.where(stood, self.telling_streak(self.falls + 1)[0], np.inf)

    def telling_streak(self, falls: Floats) -> tuple[Floats, Floats]:
        """For cases with so many falls among their history and one new ask: the shortest streak from that ask on
        which luck explains no better than churn does, and the chance of it (Laplace's rule of succession)."""
        asks = self.matrix.sums.count + 1
        length = np.where(falls == 1, LASTING, np.inf)
        chance = (falls == 1) * repeat_odds(asks - 1, 0) / asks
        flaky = (falls > 1) & (2 * falls < asks)
        falls, asks, repeat = falls[flaky], asks[flaky], np.arange(1, LONGEST_STREAK)[:, None]
        chances = (falls / asks * np.cumprod((falls + repeat) / (asks + repeat + 1), 0))[LASTING - 2 :]
        days_apart = (self.matrix.days[-1] - self.matrix.days[0] + 1) / (asks - 1)
        rare = chances <= FIRST_CHURN * np.maximum(days_apart, 1)
        length[flaky] = np.where(rare[-1], LASTING + rare.argmax(0), np.inf)
        chance[flaky] = (chances * rare).max(0)
        return length, chance

    @cached_property
    def mirrored(self) -> "Baseline":
        """Churn mends as many cases as it breaks, however few there are to mend."""
        mirror = Baseline(self.matrix.mirrored(), self.noise)
        scale = (self.steady.sum(1, keepdims=True) + 1) / (mirror.steady.sum(1, keepdims=True) + 1)
        return replace(mirror, noise=replace(self.noise, churn=self.noise.churn * scale))

    def streak(self, recent: RecentMatrix) -> Floats:
        """How many asks in a row each case has now fallen on, in runs where no ask of it stood."""
        streak: Floats = np.zeros(self.mark.shape)
        for asks, fell in zip(recent.asks, ~(recent.best > self.mark), strict=True):
            streak = (streak + asks) * fell
        return streak


@dataclass(frozen=True)
class DropEvidence:
    """Arrays are by metric and case until summed over `members`, which makes them by metric and group."""

    baseline: Baseline
    recent: RecentMatrix
    members: Floats
    longest_gap: float = np.inf  # days of churn to allow for, at most
    design_effect: Floats | float = 1  # by group
    weight_floor: float = WEIGHT_FLOOR

    @cached_property
    def paired(self) -> Flags:
        return (self.baseline.matrix.count > 0) & (self.recent.count > 0)

    @cached_property
    def cases(self) -> Floats:
        return self.paired @ self.members

    def mean(self, values: Floats) -> Floats:
        return ratio((values * self.paired) @ self.members, self.cases)

    @cached_property
    def losses(self) -> Floats:
        return (self.baseline.matrix.sums.mean - self.recent.sums.mean) * self.paired

    @cached_property
    def drop(self) -> Floats:
        return self.mean(self.losses)

    @cached_property
    def drop_error(self) -> Floats:
        """The standard error of `drop`, from the noise of single asks."""
        before, now = self.baseline.matrix.sums, self.recent.sums
        share = 1 / np.maximum(before.count, 1) + 1 / np.maximum(now.count, 1)
        variance = np.where(before.count > 1, before.variance, (before + now).variance)
        return np.sqrt(ratio(self.mean(variance * share), self.cases))

    @cached_property
    def mirrored(self) -> "DropEvidence":
        """The same tests, of cases that rose."""
        return replace(self, baseline=self.baseline.mirrored, recent=self.recent.mirrored())

    @cached_property
    def watched(self) -> Flags:
        """Cases that could be shown to be broken. A flaky one can only be within one run, where it is asked enough."""
        return self.paired & (np.isfinite(self.baseline.needed) if len(self.recent) == 1 else self.baseline.steady)

    @cached_property
    def streak(self) -> Floats:
        return self.baseline.streak(self.recent) * self.watched

    @cached_property
    def broken(self) -> Flags:
        broken: Flags = self.streak >= LASTING
        if (broken & ~self.baseline.steady).any():
            # One bad answer that a cache repeats is nothing new for a flaky case.
            broken &= self.baseline.steady | (self.recent.varied[-1] & (self.streak >= self.baseline.needed))
        return broken

    @cached_property
    def unconfirmed(self) -> Flags:
        """Cases that have fallen on every ask of the latest run, but not yet often enough to rule out luck."""
        fallen = (self.streak > 0) & (self.recent.best[-1] <= self.baseline.mark) & ~self.broken
        wanted: Flags = fallen & (self.baseline.steady | self.recent.varied[-1] | (self.streak == 1))
        return wanted

    @cached_property
    def churned(self) -> Floats:
        """The chance that a steady case has broken by itself since the baseline last saw it."""
        before = self.baseline.matrix
        gap = np.clip(self.recent.days[self.recent.last_run] - before.days[before.last_run], 1, self.longest_gap)
        return self.baseline.noise.churn * gap * self.watched

    @cached_property
    def shift_chance(self) -> Floats:
        """The chance of a fall this large in the weighted mean of first asks."""
        before, now = self.baseline.matrix.sums, self.recent.sums
        both = before + now
        size = np.maximum(both.count, 1)
        leverage = before.count * now.count / size
        weights = steadiness(both, self.weight_floor)
        skew = both.cubes - 3 * both.mean * both.squares + 2 * both.total * both.mean**2
        skew *= (now.count - before.count) / np.maximum((size - 1) * (size - 2), 1) * (both.scatter > 0)
        # What a case would add if churn broke it.
        jump = leverage * before.mean / (before.top - before.total / size + self.weight_floor) ** 2
        churn = self.churned * jump
        spread = np.sqrt(both.variance) * self.paired
        typical = ratio(spread.sum(1, keepdims=True), self.paired.sum(1, keepdims=True))
        weighted = leverage * weights
        excess, variance, third, load = (
            np.stack(
                [
                    weighted * self.losses - churn,
                    weighted * weights * both.variance + churn * jump,
                    weighted * weights**2 * skew + churn * jump**2,
                    weighted * ratio(spread, typical),
                ]
            )
            @ self.members
        )
        wobble = self.baseline.noise.wobble * (self.recent.day_share + self.baseline.matrix.day_share)
        return discounted(tail(excess, variance + wobble * load**2, third), self.design_effect)

    @cached_property
    def broken_count(self) -> Floats:
        return self.broken @ self.members

    @cached_property
    def break_odds(self) -> Floats:
        """Given how often a case has fallen, the chance that one fall is the latest score and that repeats fall too."""
        before, latest = self.baseline.matrix, self.recent.latest
        mark = fall_mark(np.fmax(before.sums.top, latest))
        falls = self.paired * ((before.scores <= mark).sum(0, dtype=np.int16) + (latest <= mark))
        odds: Floats = (falls == 1) * repeat_odds(before.sums.count, self.cached_share) / (before.sums.count + 1)
        if len(self.recent) == 1:
            odds += (falls > 1) * self.baseline.telling_streak(falls)[1] * (1 - self.cached_share)
        if self.cached_share:
            # A score cannot fall by luck unless answers vary, which tells a deterministic target from a cached one.
            most = (self.baseline.steady & self.paired).sum(1, keepdims=True) * self.changeable
            odds *= np.minimum(1, ratio(most, odds.sum(1, keepdims=True)))
        return odds

    @cached_property
    def broken_by_chance(self) -> tuple[Floats, Floats, Floats]:
        """The mean, variance and third moment of the number of broken cases on a healthy day."""
        odds = self.break_odds
        spread = odds * (1 - odds)
        mean, variance, third, churn = np.stack([odds, spread, spread * (1 - 2 * odds), self.churned]) @ self.members
        doubt = churn / self.baseline.noise.churn_seen  # the rate is itself uncertain: a negative binomial
        return mean + churn, variance + churn * (1 + doubt), third + churn * (1 + doubt) * (1 + 2 * doubt)

    @cached_property
    def break_chance(self) -> Floats:
        """The chance of this many broken cases."""
        if not self.broken.any():
            return np.ones_like(self.cases)
        mean, variance, third = self.broken_by_chance
        return discounted(tail(self.broken_count - mean, variance, third), self.design_effect)

    @cached_property
    def echoed(self) -> Flags:
        """Broken cases whose failing answers were all the same, as they would be from a cache."""
        recent = self.recent
        other = recent.varied[:, None] | (recent.hashes[:, None] != recent.latest_hash)
        echoed: Flags = self.broken & ~(other & (recent.best <= self.baseline.mark)).any(0)
        return echoed

    @cached_property
    def changeable(self) -> Floats:
        """The share of answers or scores that differ from one run to another."""
        before = self.baseline.matrix
        changed = before.scored & (
            (before.hashes[:, None] != before.latest_hash) | (np.abs(before.scores - before.latest) > 0.01)
        )
        # A case seen only once can be compared only with today, unless it is one of those in question.
        lone = self.paired & (before.sums.count == 1) & ~self.broken
        moved = lone & ((self.recent.latest_hash != before.latest_hash) | (np.abs(self.losses) > 0.01))
        pairs = np.maximum(before.sums.count - 1, 0).sum(1) + lone.sum(1)
        share: Floats = ((changed.sum((0, 2)) + moved.sum(1) + 0.1) / (pairs + 0.1))[:, None]
        return share

    @cached_property
    def cached_share(self) -> float:
        """The share of repeats that were no new draw, judged by this run's repeats of cases that have not broken."""
        if not self.echoed.any():
            return 0.0
        controls = (self.recent.asks[-1].max(0) > 1) & ~self.broken.any(0)
        same_now = ((controls & ~self.recent.varied[-1]).sum() + 1) / (controls.sum() + 1)
        changeable = self.changeable[self.broken.any(1)].min()
        cached = 1 - (1 - same_now) / changeable
        return float(max(cached, 0))


def repeat_odds(passes: Floats, cached_share: float) -> Floats:
    """The chance that a case which fell once after so many passes falls twice more: Laplace's rule of succession."""
    fresh = 6 / ((passes + 3) * (passes + 4))
    return fresh + cached_share * (1 - fresh)
