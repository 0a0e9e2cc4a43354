"""Whether a candidate is worse than a baseline, with each case held against itself.

Three tests share one chance of a false failure: the mean has shifted, cases that never failed have begun to slip, or
cases have broken for good. Where others have risen beyond luck too, the last two need a net drop as well.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, binom, ndtr

from monitor.detection.baseline import healthy_runs
from monitor.detection.budget import metric_weights
from monitor.detection.clustering import design_effect, discounted
from monitor.detection.net_effect import NET_CHANCE
from monitor.detection.noise import FIRST_CHURN, Noise, fall_mark
from monitor.detection.sampling import Indexes, conversation_numbers
from monitor.detection.score_matrix import SECONDS_A_DAY, TINY, Flags, Floats, ScoreMatrix, ratio
from monitor.detection.settings import DetectionSettings
from monitor.detection.state import DetectorState
from monitor.detection.windows import RISE
from monitor.domain.alerts import Incident
from monitor.domain.cases import Case
from monitor.domain.runs import Band
from monitor.domain.sheets import History, ScoreSheet

FALSE_FAILURES = 0.02  # over all metrics and tests
SHIFT_SHARE, SLIP_SHARE, BREAK_SHARE = 0.3, 0.3, 0.4
DAY_SHIFT = 0.25  # assumed standard deviation of what all cases share on a day, on the logit scale
MOST_SHARED = 0.15  # cases move together by at most this much of how far they move alone
CHURN_DAYS = 15  # an older baseline excuses no more broken cases than one of this age
MOST_ASKS = 7  # of one case
SAME_WORDS = 0.9  # a system that repeats this share of the baseline's answers is taken to be deterministic

_SHIFTS, _SHIFT_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


@dataclass(frozen=True)
class Reference:
    """The asks that a candidate is held against."""

    matrix: ScoreMatrix
    wobble: Floats | None = None  # by metric, the variance of a day's shift, where history has shown it

    @classmethod
    def of_run(cls, sheet: ScoreSheet, case_count: int) -> Self:
        return cls(ScoreMatrix.of([sheet], np.arange(case_count), sheet.values.shape[1], follow_ups=True))

    @classmethod
    def of_history(
        cls,
        history: History,
        case_count: int,
        settings: DetectionSettings,
        state: Mapping[str, Any],
        open_incidents: Sequence[Incident] = (),
        accepted_at: datetime | None = None,
    ) -> Self | None:
        """The baseline that production's next run would be held against, if it has one."""
        if not (sheets := healthy_runs(history, DetectorState.model_validate(state), open_incidents, accepted_at)):
            return None
        past = ScoreMatrix.of(sheets, np.arange(case_count), sheets[0].values.shape[1], follow_ups=False)
        return cls(past.last_days(settings.baseline_days), Noise.of(past).wobble[:, 0] if len(past) > 1 else None)

    @property
    def known(self) -> Flags:
        """By metric and case."""
        return self.matrix.sums.count > 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """One metric, over the cases that both sides scored. Cases are indexes, the largest change first."""

    metric: str
    pairs: int
    before: float
    after: float
    change: Band  # with its 95% interval
    broken: tuple[int, ...]
    fixed: tuple[int, ...]
    regressed: bool


class RegressionTest:
    """Record the first ask of each case, alternate `next_asks` and `record` until none is left, then `differences`."""

    def __init__(
        self, reference: Reference, metrics: Sequence[str], settings: DetectionSettings, cases: Sequence[Case] = ()
    ) -> None:
        """`cases` are needed only to tell which are turns of one conversation."""
        self._reference, self._metrics, self._settings = reference, metrics, settings
        self._conversations = conversation_numbers(cases) if cases else np.arange(reference.known.shape[1])
        self._sheets: list[ScoreSheet] = []
        self._pairings: list[_Pairing] = []

    def record(self, sheet: ScoreSheet) -> None:
        self._sheets.append(sheet)
        known = self._reference.known
        rounds = ScoreMatrix.of(self._sheets, np.arange(known.shape[1]), len(self._metrics), follow_ups=True)
        shares = metric_weights(self._metrics, (known & rounds.scored[0]).any(1))
        effects = design_effect(self._conversations, (known & rounds.scored[0]).T.astype(float))
        self._pairings = [
            _Pairing(self._reference, rounds, row, float(shares[row]), self._settings.min_drop, float(effects[row]))
            for row in np.flatnonzero(shares).tolist()
        ]

    def next_asks(self) -> list[int]:
        """First the cases that may have broken and then, if that would fail the gate, those that may be mended."""
        pairings, rounds = self._pairings, len(self._sheets)
        if rounds > 2 * MOST_ASKS or any(pairing.has_shifted for pairing in pairings):
            return []
        falls = [pairing.unsettled() for pairing in pairings if pairing.may_have_broken and rounds <= MOST_ASKS]
        if not any(map(len, falls)):
            falls = [pairing.mirrored.still_falling() for pairing in pairings if pairing.has_fallen]
        wanted = sorted({case for cases in falls for case in cases.tolist()})
        allowed, made = self._settings.max_extra_asks, sum(len(sheet.cases) for sheet in self._sheets[1:])
        return wanted if allowed is None else wanted[: max(allowed - made, 0)]

    def differences(self) -> list[Difference]:
        """One for each metric that has a case scored on both sides."""
        return [pairing.difference(self._metrics[pairing.row]) for pairing in self._pairings]


class _Pairing:
    """One metric's scores on both sides, a column for each case that has both."""

    def __init__(
        self, reference: Reference, rounds: ScoreMatrix, row: int, share: float, min_drop: float, effect: float
    ) -> None:
        self._design_effect = effect
        self.row, self._reference, self._rounds, self._share = row, reference, rounds, share
        self._chance, self._min_drop = FALSE_FAILURES * share, max(min_drop, TINY) - TINY / 2
        past = reference.matrix
        self._cases = cases = np.flatnonzero(reference.known[row] & rounds.scored[0, row])
        self._old, self._new = past.scores[:, row, cases], rounds.scores[:, row, cases]
        self._usual, self._seen = past.sums.mean[row, cases], past.sums.count[row, cases]
        self._losses = self._usual - self._new[0]
        self._drop = float(self._losses.mean())
        self._age = float(np.clip(rounds.times[0].timestamp() / SECONDS_A_DAY - past.days.mean(), 0, CHURN_DAYS))
        self._days = 1 + past.day_share  # of luck: the candidate's, and what is left of the baseline's
        self._wobble = self._guessed_wobble() if reference.wobble is None else reference.wobble[row] * self._days

        # One baseline ask says little about a case, so more asks of the candidate must make up for it.
        self._needed = np.select([self._seen == 1, self._seen < 5], [MOST_ASKS, 4], 3)
        self._needed[self._echoes(rounds.hashes[:, cases], past.latest_hash[row, cases])] = 1
        scored = ~np.isnan(self._new)
        counted = scored & (scored.cumsum(0) <= self._needed)
        mark = past.sums.top[row].max() / 2
        self._asks, self._new_lows = counted.sum(0), ((self._new <= mark) & counted).sum(0)
        self._old_lows, self._first_low = (self._old <= mark).sum(0), self._new[0] <= mark
        self._lows = self._new_lows + self._old_lows
        self._spare = self._seen // 3  # low scores that a case may have had, and still count as having worked
        self._eligible = (self._asks <= self._lows) & (self._lows <= self._asks + self._spare)
        self._fallen = self._eligible & (self._new_lows == self._asks)

    @cached_property
    def mirrored(self) -> "_Pairing":
        reference = replace(self._reference, matrix=self._reference.matrix.mirrored())
        return _Pairing(reference, self._rounds.mirrored(), self.row, self._share, self._min_drop, self._design_effect)

    @property
    def has_shifted(self) -> bool:
        return self._drop >= self._min_drop and self._shift_luck < self._chance * SHIFT_SHARE

    @property
    def _shift_luck(self) -> float:
        # The losses are not centred, so that a few large ones cannot pass for a sure trend.
        error = np.sqrt((self._losses**2).sum() / len(self._cases) ** 2 + self._wobble)
        return float(discounted(np.asarray(ndtr(-self._drop / max(error, TINY))), self._design_effect))

    @cached_property
    def has_fallen(self) -> bool:
        """More than luck explains, whatever has risen."""
        return self._has_slipped() or self._has_broken()

    def _is_offset(self) -> bool:
        """As in the daemon: cases have moved both ways, and the falls do not clearly outweigh the rises."""
        mirror = self.mirrored
        # Luck mends as many cases as it breaks.
        if self._break_luck(mirror._fallen) >= RISE:
            return False
        changed = self._losses[self._fallen | mirror._fallen]
        among_changed = ndtr(-changed.sum() / max(np.sqrt((changed**2).sum()), TINY))
        return bool(2 * min(self._shift_luck, among_changed) >= NET_CHANCE * self._share)

    @property
    def may_have_broken(self) -> bool:
        return self._drop > 0 and self._lost >= self._min_drop

    def unsettled(self) -> Indexes:
        """The cases that more asks could yet show to be eligible, whichever side their low scores are on."""
        in_reach = (self._asks <= self._lows) & (self._lows <= self._needed + self._spare)
        wanted: Flags = in_reach & (self._asks < self._needed)
        return self._cases[wanted]

    def still_falling(self) -> Indexes:
        return np.intersect1d(self.unsettled(), self._cases[self._fallen & (self._losses > 0)])

    def difference(self, metric: str) -> Difference:
        best, worst = np.nanmax(self._new, 0), np.nanmin(self._new, 0)
        mostly = self._seen - self._spare
        broken = (best <= fall_mark(self._usual)) & ((self._old > fall_mark(self._usual)).sum(0) >= mostly)
        fixed = (self._old <= fall_mark(worst)).sum(0) >= mostly
        regressed = self.has_shifted or (self.has_fallen and not self._is_offset())
        if regressed and not broken.any():
            broken = self._losses >= self._drop - TINY
        order = np.argsort(-self._losses, kind="stable")
        return Difference(
            metric=metric,
            pairs=len(self._cases),
            before=float(self._usual.mean()),
            after=float(self._new[0].mean()),
            change=self._change(),
            broken=tuple(self._cases[order][broken[order]].tolist()),
            fixed=tuple(self._cases[order][fixed[order]][::-1].tolist()),
            regressed=regressed,
        )

    @property
    def _lost(self) -> float:
        """What the cases that have fallen on every ask take from the mean."""
        return float(self._losses[self._fallen].sum() / len(self._cases))

    def _has_slipped(self) -> bool:
        once = self._old_lows + self._first_low == 1
        if self._drop < self._min_drop or not once.any():
            return False
        ones = np.ones(once.sum(), dtype=np.intp)
        return self._luck(int(self._first_low[once].sum()), self._seen[once], ones, ones) < self._chance * SLIP_SHARE

    def _has_broken(self) -> bool:
        # Cases that were fixed make up for those that broke, as far as the mean can tell through its noise.
        noise = np.sqrt(np.nansum((self._new[1:2] - self._new[0]) ** 2)) / len(self._cases)
        if self._drop <= 0 or min(self._lost, self._drop + noise) < self._min_drop:
            return False
        return self._break_luck(self._fallen) < self._chance * BREAK_SHARE

    def _break_luck(self, cases: Flags) -> float:
        seen, asks, lows = self._seen[self._eligible], self._asks[self._eligible], self._lows[self._eligible]
        return self._luck(int(cases.sum()), seen, asks, lows)

    def _luck(self, fallen: int, seen: Floats, asks: Indexes, lows: Indexes) -> float:
        """The chance that so many of these cases score low on every new ask: Fisher's exact test for each, summed.

        If nothing changed, a case's low scores are as likely to be any of its asks, old or new, however flaky it is.
        """
        if not 0 < fallen <= len(seen):
            return float(not fallen)
        among_new = np.arange(MOST_ASKS + 1)[:, None]
        ways = binom(asks, among_new) * np.where(lows >= among_new, binom(seen, np.abs(lows - among_new)), 0)
        odds = np.exp(_SHIFTS * DAY_SHIFT * np.sqrt(self._days))[:, None]
        expected = ratio(binom(seen, lows - asks) * odds**asks, odds**among_new.T @ ways).sum(1)
        expected += FIRST_CHURN * self._age * self._usual.sum()
        # A binomial has a heavier tail than any sum of unequal chances with its mean (Hoeffding, 1956).
        tails = bdtrc(fallen - 1, len(seen), np.minimum(expected / len(seen), 1))
        return float(discounted(np.asarray(np.average(tails, weights=_SHIFT_WEIGHTS)), self._design_effect))

    def _echoes(self, hashes: NDArray[np.int64], old_hashes: NDArray[np.int64]) -> Flags:
        """Cases whose repeats may have come from a cache, and so are no second opinion."""
        level = np.abs(self._losses) < 0.25
        if level.any() and (hashes[0] == old_hashes)[level].mean() >= SAME_WORDS:
            return np.zeros(len(level), dtype=bool)
        same = hashes[1:] == hashes[0]
        echoes: Flags = same.any(0) & (same | (hashes[1:] == 0)).all(0)
        return echoes

    def _guessed_wobble(self) -> float:
        # A shift on the logit scale moves a score by p(1 - p), which the two sides estimate between them.
        slope = (self._usual + self._new[0] - 2 * self._usual * self._new[0]).mean() / 2
        return float(min(DAY_SHIFT**2 * self._days * slope**2, MOST_SHARED**2 * self._losses.var()))

    def _change(self) -> Band:
        """As in Agresti and Min (2005), half a made-up pair is added each way, so that no change is not certainty."""
        count = len(self._cases) + 2
        centre = -self._losses.sum() / count
        margin = 1.96 * np.sqrt(
            (((self._losses**2).sum() + 1) / count - centre**2) / count * self._design_effect + self._wobble
        )
        change = float(0 - self._drop)
        return Band(
            change, max(-1.0, min(change, float(centre - margin))), min(1.0, max(change, float(centre + margin)))
        )
