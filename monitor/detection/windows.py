"""The windows of time over which a target is tested, and each one's share of the false-alarm budget."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.detection.evidence import Baseline, DropEvidence
from monitor.detection.noise import Noise
from monitor.detection.score_matrix import Flags, Floats, ScoreMatrix, ratio
from monitor.detection.settings import DetectionSettings

WEEK = 7  # runs
RECOVERY_RUNS = 3
COVERED = 0.7  # the share of the cases concerned that a recovery must have scored
FEWEST_CASES = 3  # one or two changed cases are an anecdote
SLICES_SHARE = 0.25
NEWCOMER_ALLOWANCE = 20  # a target's first few runs may spend more; this adds about 0.05 false alarms, once
ROUNDING = 1e-9


@dataclass(frozen=True)
class Window:
    shift_share: float  # of a run's budget, for each of the two tests
    break_share: float
    gradual: bool = False


# The shares add up to 1. A test over many runs mostly repeats yesterday's, so its false alarms come in clusters, each
# of which is one incident: the second factor is the length of a cluster, put low.
TODAY = Window(shift_share=0.08, break_share=0.25)
THIS_WEEK = Window(shift_share=0.15 * 2, break_share=0.04 * 2)
CREEP = Window(shift_share=0.08 * 2, break_share=0.4 * 10, gradual=True)


def plan(past: ScoreMatrix, baseline_days: int, *, frozen: bool) -> list[tuple[Window, int, Baseline]]:
    """Each window that the history allows, with the number of runs it tests and the baseline it holds them against."""
    if not len(past):
        return []
    noise = Noise.of(past)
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
    settings: DetectionSettings
    runs_per_day: float

    @cached_property
    def budget(self) -> Floats:
        """The chance of a false alarm that this run may take on each metric and group (Bonferroni's rule)."""
        tested = self.evidence.cases > 0
        tested[:, 1:] = (self.evidence.cases[:, 1:] >= FEWEST_CASES) & (
            self.evidence.cases[:, 1:] < self.evidence.cases[:, :1]
        )
        slices = tested[:, 1:].sum()
        shares = tested * (SLICES_SHARE / max(slices, 1))
        shares[:, 0] = tested[:, 0] * (1 - SLICES_SHARE * (slices > 0)) / max(tested[:, 0].sum(), 1)
        # A metric whose judge has just changed has only the runs that were graded again.
        runs = np.maximum(self.evidence.baseline.matrix.scored.any(2).sum(0), 1)[:, None]
        newcomer = NEWCOMER_ALLOWANCE / runs**2 if self.window is TODAY else 0
        budget: Floats = shares * self.settings.false_alarms_per_year / 365 * (1 / self.runs_per_day + newcomer)
        return budget

    @cached_property
    def chance(self) -> Floats:
        return np.minimum(self.evidence.shift_chance, self.evidence.break_chance)

    @cached_property
    def surprise(self) -> Floats:
        """How many times rarer the result is than an alarm needs it to be."""
        shift = self.window.shift_share / np.maximum(self.evidence.shift_chance, 1e-300)
        breaks = self.window.break_share / np.maximum(self.evidence.break_chance, 1e-300)
        return self.budget * np.maximum(shift, breaks)

    def at_least(self, size: float) -> Flags:
        """Whether the drop is this large, and shared by several cases."""
        evidence = self.evidence
        drop = evidence.drop
        if not self.window.gradual:
            # Cases seen to be broken show the size when the luck of the others hides part of it.
            lost = evidence.broken * (evidence.baseline.matrix.sums.mean - np.fmax(evidence.recent.latest, 0))
            drop = np.clip(evidence.mean(lost), drop, drop + 2 * evidence.drop_error)
        enough = min(FEWEST_CASES, np.ceil(len(evidence.members) / 5))
        several = (evidence.losses > ROUNDING) @ evidence.members >= enough
        large: Flags = (drop >= size - ROUNDING) & (evidence.drop > ROUNDING) & several
        return large

    @cached_property
    def firing(self) -> Flags:
        rare = self.surprise >= 1
        return rare & self.at_least(self.settings.min_drop) if rare.any() else rare

    @property
    def suspicious(self) -> bool:
        """Whether more asks could well turn this into an alarm."""
        if self.window is not TODAY:
            close = self.surprise >= 0.1
            return bool(close.any() and (close & self.at_least(self.settings.min_drop)).any())
        evidence = self.evidence
        if ((self.surprise >= 0.01) & (evidence.drop >= self.settings.min_drop / 2)).any():
            return True
        if not evidence.broken.any():
            return False
        # Wald's sequential test: go on while a break of five points still fits what has been seen.
        usual = evidence.broken_by_chance[0][:, 0]
        level = evidence.mean(evidence.baseline.matrix.sums.mean)[:, 0]
        added = 0.05 * ratio((evidence.baseline.steady & evidence.paired).sum(1), level)
        fits = evidence.broken_count[:, 0] * np.log1p(ratio(added, usual)) - added
        return bool(((fits > -1.5) & (evidence.break_chance[:, 0] < 0.25)).any())
