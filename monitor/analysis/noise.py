"""How much a healthy target moves by itself, learnt from its history and starting from cautious guesses."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.analysis.grid import Floats, Grid, Tally, ratio

FIRST_WOBBLE = 0.025  # assumed of a target with one run behind it; it fades as runs add up
WOBBLE_MARGIN = 1.3  # a few dozen days give only a rough estimate, and too low a one costs more than too high
FIRST_CHURN = 4e-4  # steady cases that break for good, a day: about one in seven over a year
FIRST_CHURN_WEIGHT = 3  # that guess counts for as much as seeing this many do so
LASTING = 3  # asks in a row that make a change more than luck


def fall_mark(top: Floats) -> Floats:
    """A score at or under this has fallen, for a case whose best is `top`: a fail for a pass, or a half for a whole."""
    return np.minimum(0.6 * top, top - 0.15)


def steadiness(tally: Tally) -> Floats:
    """A case's weight, high if it is usually near its best. It ignores the order of the scores, so it biases nothing."""
    return 1 / (tally.top - tally.mean + 0.03) ** 2


@dataclass(frozen=True)
class Noise:
    """A column each, with a row for each metric."""

    wobble: Floats  # the variance of the shift that all cases share on a day
    churn: Floats  # the chance a day that a steady case breaks for reasons of its own, such as an edited document
    churn_seen: Floats  # how many events that rests on

    @classmethod
    def of(cls, past: Grid) -> Self:
        return cls(_wobble(past)[:, None], *(column[:, None] for column in _churn(past)))


def _wobble(past: Grid) -> Floats:
    """From how far cases move together between one day and the next, which a lasting change hardly affects."""
    tally = past.tally
    weights, spread = steadiness(tally), np.sqrt(tally.variance)
    residuals = (past.filled - tally.mean) * weights * past.scored
    day_before = np.maximum(np.searchsorted(past.days, past.days[1:] - 0.8) - 1, 0)
    steps = residuals[1:] - residuals[day_before]
    together = ((steps.sum(2) ** 2).sum(0) - np.einsum("rmc,rmc->m", steps, steps)) / 2
    loads = past.scored[1:] * (weights * spread)
    possible = (loads.sum(2) ** 2).sum(0) - np.einsum("rmc,rmc->m", loads, loads)
    correlation = np.clip(ratio(together, possible), 0, 1)
    typical = ratio(spread.sum(1), (tally.count > 1).sum(1))
    runs = np.maximum(past.scored.any(2).sum(0), 1)
    wobble: Floats = WOBBLE_MARGIN * correlation * typical**2 + FIRST_WOBBLE**2 / runs
    return wobble


def _churn(past: Grid) -> tuple[Floats, Floats]:
    """Ordinary churn mends as many cases as it breaks. Counting the mended keeps a slow decline from excusing itself."""
    tally = past.tally
    mark = fall_mark(tally.top)
    low, high = past.scores <= mark, past.scores > mark
    lows = low.sum(0, dtype=np.int16)
    order = np.arange(len(past), dtype=np.int16)[:, None, None]
    lasting = (lows >= LASTING) & (tally.count - lows >= LASTING)
    mended = (lasting & ((low * order).max(0) < len(past) - 1 - (high * order[::-1]).max(0))).sum(1)
    broke = (lasting & ((high * order).max(0) < len(past) - 1 - (low * order[::-1]).max(0))).sum(1)
    in_view = ratio(np.maximum(tally.count - 2 * LASTING + 1, 0), tally.count) * (past.days[-1] - past.days[0])
    exposure = (in_view * (mark >= 0) * (lows <= 1)).sum(1)
    seen = FIRST_CHURN_WEIGHT + np.minimum(mended, 2.0 * broke + 2)  # a one-off improvement is not churn
    return seen / (FIRST_CHURN_WEIGHT / FIRST_CHURN + exposure), seen
