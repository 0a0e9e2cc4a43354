"""How much a healthy target moves by itself, learnt from its history and starting from cautious guesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Self

import numpy as np
from pydantic import BaseModel

from monitor.detection.budget import MEMORY_DAYS
from monitor.detection.score_matrix import Flags, Floats, ScoreMatrix, ScoreSums, ratio

FIRST_WOBBLE = 0.025  # assumed of a target with one run behind it; it fades as runs add up
FIRST_CHURN = 4e-4  # steady cases that break for good, a day: about one in seven over a year
FIRST_CHURN_WEIGHT = 3  # that guess counts for as much as seeing this many do so
# The noise that even a flawless case is weighed by. Over a month, churn moves such cases almost like the rest.
WEIGHT_FLOOR, GRADUAL_WEIGHT_FLOOR = 0.03, 0.3
LASTING = 3  # asks in a row that make a change more than luck
LONGEST_STREAK = 8  # a case that luck could fail this often in a row is too flaky to be called broken


def fall_mark(top: Floats) -> Floats:
    """A score at or under this has fallen, for a case whose best is `top`: a fail for a pass, or a half for a whole."""
    return np.minimum(0.6 * top, top - 0.15)


def steadiness(sums: ScoreSums, floor: float = WEIGHT_FLOOR) -> Floats:
    """A case's weight, high if it is usually near its best. Blind to the order of scores, it biases nothing."""
    return 1 / (sums.top - sums.mean + floor) ** 2


def sure_part(size: Floats, error: Floats, *, ongoing: bool) -> Floats:
    """An open incident is sized anew on every run, so it gets a wider margin, lest one bad day pass for a worsening."""
    return size - (3.5 if ongoing else 2) * error


class Churn(BaseModel, frozen=True):
    """What one metric has shown of it. A stored format."""

    events: float = 0
    case_days: float = 0

    def after_run(self, lately: "Churn", *, days: float, history_days: int) -> Self:
        """A run adds its share of the history's days, so that the runs that see an event count it at most once."""
        kept, share = 1 - min(days / MEMORY_DAYS, 1), min(days / history_days, 1)
        return type(self)(
            events=kept * self.events + share * lately.events,
            case_days=kept * self.case_days + share * lately.case_days,
        )


@dataclass(frozen=True)
class Noise:
    """A column each, with a row for each metric."""

    wobble: Floats  # the variance of the shift that all cases share on a day
    churn: Floats  # the chance a day that a steady case breaks for reasons of its own, such as an edited document
    churn_seen: Floats  # how many events that rests on
    churn_lately: Sequence[Churn]  # what the history at hand shows

    @classmethod
    def of(cls, past: ScoreMatrix, remembered: Sequence[Churn] = ()) -> Self:
        """Two months of history hold only one or two events of churn, so those of earlier months are `remembered`."""
        lately = _churn(past)
        pairs = list(zip_longest(lately, remembered, fillvalue=Churn()))
        events = FIRST_CHURN_WEIGHT + np.array([new.events + old.events for new, old in pairs])[:, None]
        case_days = np.array([new.case_days + old.case_days for new, old in pairs])[:, None]
        case_days += FIRST_CHURN_WEIGHT / FIRST_CHURN
        return cls(_wobble(past)[:, None], events / case_days, events, lately)


def _wobble(past: ScoreMatrix) -> Floats:
    """From how far cases move together between one day and the next, which a lasting change hardly affects."""
    sums = past.sums
    weights, spread = steadiness(sums), np.sqrt(sums.variance)
    residuals = (past.filled - sums.mean) * weights * past.scored
    day_before = np.maximum(np.searchsorted(past.days, past.days[1:] - 0.8) - 1, 0)
    steps = residuals[1:] - residuals[day_before]
    together = (steps.sum(2) ** 2 - np.einsum("rmc,rmc->rm", steps, steps)) / 2
    loads = past.scored[1:] * (weights * spread)
    possible = (loads.sum(2) ** 2 - np.einsum("rmc,rmc->rm", loads, loads)).sum(0)
    # A few dozen days give a rough estimate, and too low a one costs more than too high: add a standard error.
    error = np.sqrt((together**2).sum(0))
    correlation = np.minimum(ratio(np.maximum(together.sum(0), 0) + error, possible), 1)
    typical = ratio(spread.sum(1), (sums.count > 1).sum(1))
    # Cases cannot move together by more than they move at all, so a deterministic target soon sheds the first guess.
    pairs = np.maximum(sums.count - 1, 0).sum(1)
    guess = np.minimum(FIRST_WOBBLE**2, np.where(pairs >= 10, ratio(sums.scatter.sum(1), pairs), 1))
    wobble: Floats = correlation * typical**2 + guess / np.maximum(past.scored.any(2).sum(0), 1)
    return wobble


def _churn(past: ScoreMatrix) -> list[Churn]:
    """Ordinary churn mends as many cases as it breaks. Counting the mended keeps a decline from excusing itself."""
    mark = fall_mark(past.sums.top)
    low = past.scores <= mark
    mended, exposure = _turned_steady(low, past.scored & (mark >= 0), past.days)
    broke, _ = _turned_steady(low[::-1], past.scored[::-1] & (mark >= 0), -past.days[::-1])
    events = np.minimum(mended, 2 * broke + 2)  # a one-off improvement is not churn
    return [Churn(events=each, case_days=days) for each, days in zip(events.tolist(), exposure.tolist(), strict=True)]


def _turned_steady(low: Flags, scored: Flags, days: Floats) -> tuple[Floats, Floats]:
    """How many cases began with a lasting fall and were steady in the last third, and in how many case-days."""
    late = 2 * len(days) // 3
    so_far = scored[:late].astype(np.int16)
    for earlier, later in pairwise(so_far):  # several times faster than `cumsum` along this axis
        later += earlier
    opening = so_far <= LASTING
    watched = (scored[:late].sum(0, dtype=np.int16) >= LASTING) & (scored[late:].sum(0, dtype=np.int16) >= LASTING)
    steady = watched & ~low[late:].any(0)
    began_low = (low[:late] & opening).sum(0, dtype=np.int16) == LASTING
    between = (~opening).sum(0, dtype=np.int16) * (days[-1] - days[0]) / len(days)
    return (steady & began_low).sum(1, dtype=float), (steady * between).sum(1)
