"""How rare a result must be to page, learnt from how often the target comes close.

Adding up the chances of all tests bounds the false alarms, but loosely: the tests overlap, most cannot reach `min_drop`
by luck, and counts move in whole cases. How loosely depends on the target. False alarms are too few to tell, so near
misses are counted instead, and held against the number that the bound allows.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from monitor.detection.score_matrix import Flags, Floats, ratio
from monitor.domain.metrics import CORRECTNESS

NEAR_MISSES_A_YEAR = 25  # by the bound. More would be easier to count, but say less about the rare ones
AIM = 0.6  # of the budget; the rest is for floors and `must_pass` cases
FIRST_SHARE = 0.2  # of the bound, that a new target is taken to reach; the guess counts for one near miss
MEMORY_DAYS = 730


def metric_weights(metrics: Sequence[str], tested: Flags) -> Floats:
    """Wrong answers matter most, so correctness gets as much of any chance as all the other tested metrics together."""
    weights: Floats = np.where(np.equal(metrics, CORRECTNESS), max(tested.sum() - 1, 1), 1.0) * tested.astype(float)
    return ratio(weights, weights.sum())


class NearMisses(BaseModel, frozen=True):
    """A stored format."""

    seen: float = 1
    allowed: float = 1 / FIRST_SHARE
    ongoing: bool = False  # near misses in a row are one, as an incident is

    def bar(self, false_alarms_per_year: float) -> float:
        """The false alarms a year, by the bound, that come to the budget in fact. It stays within what was seen."""
        bar = false_alarms_per_year * AIM * self.allowed / self.seen
        return min(bar, max(NEAR_MISSES_A_YEAR, false_alarms_per_year))

    def after_run(self, *, near: bool, runs_per_day: float) -> Self:
        days, first = 1 / runs_per_day, type(self)()
        kept = 1 - min(days / MEMORY_DAYS, 1)
        return type(self)(
            seen=first.seen + kept * (self.seen - first.seen) + (near and not self.ongoing),
            allowed=first.allowed + kept * (self.allowed - first.allowed) + min(NEAR_MISSES_A_YEAR * days / 365, 1),
            ongoing=near,
        )
