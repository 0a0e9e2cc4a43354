"""The windows of time over which a target is tested, and each one's share of the false-alarm budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

import numpy as np

from monitor.detection.budget import NEAR_MISSES_A_YEAR, metric_weights
from monitor.detection.evidence import Baseline, DropEvidence
from monitor.detection.net_effect import NET_CHANCE, net_chance, rise_chance
from monitor.detection.noise import Churn, Noise
from monitor.detection.score_matrix import Flags, Floats, ScoreMatrix, ratio
from monitor.detection.settings import DetectionSettings

WEEK = 7  # runs
RECOVERY_RUNS = 3
COVERED = 0.7  # the share of the cases concerned that a recovery must have scored
FEWEST_CASES = 3  # one or two changed cases are an anecdote
SLICES_SHARE = 0.25
NEWCOMER_ALLOWANCE = 30  # a target's first few runs may spend more; this adds about 0.05 false alarms, once
CLOSE = 0.3  # the `surprise` at which more asks could well make an alarm
LARGE_DROP, UNLIKELY = 0.1, 0.01  # a drop, and its chance, that are worth more asks however far from an alarm
CACHED_GIVE_UP = -2  # a log likelihood ratio
# How rare rises must be to count. It only asks for more proof, so it is lenient, and most where each run adds to that.
RISE, WEEKS_RISE = 0.05, 0.25
ROUNDING = 1e-9


class Window(Enum):
    TODAY = auto()
    THIS_WEEK = auto()
    CREEP = auto()

    @property
    def gradual(self) -> bool:
        return self is Window.CREEP


TODAY, THIS_WEEK, CREEP = Window
TESTS = 2 * len(Window)  # a shift and a break in each, with equal shares


def plan(
    past: ScoreMatrix, churn: Sequence[Churn], baseline_days: int, *, frozen: bool
) -> list[tuple[Window, int, Baseline]]:
    """Each window that the history allows, with the number of runs it tests and the baseline it holds them against."""
    if not len(past):
        return []
    noise = Noise.of(past, churn)
    planned = [(TODAY, 1, Baseline(past.last_days(baseline_days), noise))]
    runs = min(WEEK, (len(past) + 1) // 2)
    if frozen or runs < 2:
        return planned
    earlier = past[: len(past) - runs + 1]
    planned.append((THIS_WEEK, runs, Baseline(earlier.last_days(baseline_days), noise)))
    # A rolling baseline follows a slow decline down, so creep is measured against the oldest days there are.
    oldest = past[: min(len(past) // 2 + 1, int(np.searchsorted(past.days, past.days[0] + baseline_days)))]
    if len(oldest) + WEEK <= len(earlier):
        planned.append((CREEP, runs, Baseline(oldest, noise)))
    return planned


@dataclass(frozen=True)
class WindowTest:
    """The evidence over one window, held against its budget. Arrays are by metric and group."""

    window: Window
    evidence: DropEvidence
    metrics: Sequence[str]
    settings: DetectionSettings
    runs_per_day: float
    bar: float  # see `NearMisses.bar`
    reshuffled_at: datetime | None = None  # the latest change that moved cases both ways
    today: "WindowTest | None" = None  # for a longer window, the test of this run alone, which sees rises best
    net: bool = True  # whether rises can make up for falls

    @cached_property
    def shares(self) -> Floats:
        """Each metric's and group's part of any chance that is taken (Bonferroni's rule)."""
        tested = self.evidence.cases > 0
        tested[:, 1:] = (self.evidence.cases[:, 1:] >= FEWEST_CASES) & (
            self.evidence.cases[:, 1:] < self.evidence.cases[:, :1]
        )
        slices = tested[:, 1:].sum(1, keepdims=True)
        shares: Floats = tested * ratio(SLICES_SHARE * (slices > 0), slices)
        shares[:, :1] = 1 - SLICES_SHARE * (slices > 0)
        shares *= metric_weights(self.metrics, tested[:, 0])[:, None]
        return shares

    @cached_property
    def _unit(self) -> Floats:
        """The chance that each test of this run may take on each metric and group, for one false alarm a year."""
        return self.shares / (365 * self.runs_per_day * TESTS)

    @cached_property
    def _fresh_chance(self) -> Floats:
        """Of a new false alarm. A test over many runs mostly repeats the last one, and a row of them is one incident.

        A moving mean stays high for about the root of its span. A case that churn broke counts until the baseline takes
        it in, and one that luck broke only until it is asked again. A high count ends when any one of the cases that it
        has too many leaves it, so that it is over that much sooner, and another can begin (Rice's formula).
        Creep is spared that, and so gets the larger share that it needs. The count of near misses makes up for it.
        """
        evidence, runs = self.evidence, len(self.evidence.recent)
        span = evidence.recent.days[-1] - evidence.baseline.matrix.days[-1] if self.window.gradual else runs
        breaks = evidence.break_chance
        if runs > 1 and evidence.broken.any():
            count, usual = evidence.broken_count, evidence.broken_by_chance[0]
            stay = 1 + ratio(evidence.churned @ evidence.members, usual) * (max(span, runs) - 1)
            too_many = 1 if self.window.gradual else np.maximum(count - usual, 1)
            # Two cases that broke days apart are churn, however few there are.
            breaks = np.where(count < FEWEST_CASES, 1, breaks * np.minimum(too_many / stay, 1))
        chance: Floats = np.minimum(evidence.shift_chance / np.sqrt(runs), breaks)
        return chance

    @cached_property
    def budget(self) -> Floats:
        if self.window is not TODAY:
            return self._unit * self.bar
        # A metric whose judge has just changed has only the runs that were graded again.
        runs = np.maximum(self.evidence.baseline.matrix.scored.any(2).sum(0), 1)[:, None]
        newcomer = self.settings.false_alarms_per_year * self.runs_per_day * NEWCOMER_ALLOWANCE / runs**2
        budget: Floats = self._unit * (self.bar + newcomer)
        return budget

    @cached_property
    def chance(self) -> Floats:
        return np.minimum(self.evidence.shift_chance, self.evidence.break_chance)

    @cached_property
    def surprise(self) -> Floats:
        """How many times rarer the result is than an alarm needs it to be."""
        return self.budget / np.maximum(self._fresh_chance, 1e-300)

    @property
    def is_near_miss(self) -> bool:
        near = self._fresh_chance <= self._unit * NEAR_MISSES_A_YEAR
        return bool(near.any() and (near & self.at_least(self.settings.min_drop)).any())

    @cached_property
    def size(self) -> Floats:
        """Of the drop. Cases seen to be broken show it when the luck of the others hides part of it."""
        evidence = self.evidence
        if self.window.gradual or not evidence.broken.any():
            return evidence.drop
        usual = evidence.baseline.matrix.sums.mean
        lost = evidence.broken * (usual - np.fmax(evidence.recent.latest, 0))
        # Those too flaky to tell are taken to be hit alike.
        lost *= ratio((usual * evidence.paired).sum(1), (usual * evidence.watched).sum(1))[:, None]
        return np.maximum(evidence.mean(lost), evidence.drop)

    def at_least(self, size: float) -> Flags:
        """Whether the drop is this large, and shared by several cases."""
        evidence = self.evidence
        enough = min(FEWEST_CASES, np.ceil(len(evidence.members) / 5))
        several = (evidence.losses > ROUNDING) @ evidence.members >= enough
        large: Flags = (self.size >= max(size - ROUNDING, ROUNDING)) & several
        return large

    @cached_property
    def fallen(self) -> Flags:
        """Whether more has fallen than luck explains, whatever has risen."""
        rare = self.surprise >= 1
        return rare & self.at_least(self.settings.min_drop) if rare.any() else rare

    @cached_property
    def rose(self) -> Flags:
        """By metric, as a column: whether more has risen than luck explains."""
        rose: Flags = rise_chance(self.evidence) < (WEEKS_RISE if self.window is THIS_WEEK else RISE)
        return rose | self.today.rose if self.today else rose

    @property
    def _straddles_reshuffle(self) -> bool:
        times = self.evidence.baseline.matrix.times
        return (
            self.reshuffled_at is not None
            and times[0] < self.reshuffled_at
            and (times >= self.reshuffled_at).sum() < WEEK
        )

    @cached_property
    def offset(self) -> Flags:
        """Where cases have moved both ways, and the falls do not clearly outweigh the rises."""
        mixed = (self.rose | self._straddles_reshuffle) & self.net
        shares = self.shares * mixed
        unproven = net_chance(self.evidence) >= NET_CHANCE * ratio(shares, shares.sum())
        offset: Flags = mixed & (unproven | self._too_small)
        return offset

    @property
    def _too_small(self) -> Flags:
        """Where a net drop of `min_drop` is ruled out."""
        return self.evidence.drop + 2 * self.evidence.drop_error < self.settings.min_drop - ROUNDING

    @cached_property
    def firing(self) -> Flags:
        return self.fallen & ~self.offset if self.fallen.any() else self.fallen

    @property
    def suspicious(self) -> bool:
        """Whether the rest of the panel should be asked. A longer window gains more from the next run."""
        # The steady cases can prove a fall whose size the flaky ones leave in doubt, and only more asks settle that.
        if self.window is THIS_WEEK and (rare := self.surprise >= 1).any() and (rare & ~self._too_small).any():
            return True
        if self.window is not TODAY:
            close = self.surprise >= CLOSE
            return bool(close.any() and (close & self.at_least(self.settings.min_drop) & ~self.offset).any())
        close = (self.surprise >= CLOSE) & (self.evidence.drop >= self.settings.min_drop / 2)
        # A short history says little of the daily noise, so that even a large drop can be far from proof.
        large = (self.evidence.drop[:, 0] >= LARGE_DROP) & (self.chance[:, 0] <= UNLIKELY)
        return bool(close.any() or large.any() or self.fallen.any())

    def _would_break(self, sizes: Floats) -> Floats:
        """By metric: how many of the watched cases asked so far a break of that size would hit."""
        evidence = self.evidence
        return sizes * ratio(evidence.watched.sum(1), evidence.mean(evidence.baseline.matrix.sums.mean)[:, 0])

    def worth_repeating(self, sizes: Floats) -> Flags:
        """By metric: whether enough cases fell on their first ask for a break of that size."""
        evidence, hit = self.evidence, self._would_break(sizes)
        fell = (evidence.watched & (evidence.recent.latest <= evidence.baseline.mark)).sum(1)
        enough: Flags = fell >= np.minimum(hit - np.sqrt(hit), FEWEST_CASES)
        return enough

    def may_have_broken(self, sizes: Floats) -> Flags:
        """By metric, Wald's sequential test: whether a break of that size fits the broken cases better than none."""
        evidence = self.evidence
        if not evidence.broken.any():
            return np.zeros(len(sizes), dtype=bool)
        usual, hit = evidence.broken_by_chance[0][:, 0], self._would_break(sizes)
        fits = evidence.broken_count[:, 0] * np.log1p(ratio(hit, usual)) - hit
        # Behind a cache there is no second opinion, so a few cases say too little to stop on.
        return fits > CACHED_GIVE_UP * evidence.cached_share
