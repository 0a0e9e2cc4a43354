"""How rare a result must be to page, learnt from how often the target comes close.

Adding up the chances of all tests bounds the false alarms, but loosely: the tests overlap, most cannot reach `min_drop`
by luck, and counts move in whole cases. How loosely depends on the target. False alarms are too few to tell, so near
misses are counted instead, and held against the number that the bound allows.
"""

from typing import Self

from pydantic import BaseModel

NEAR_MISSES_A_YEAR = 100  # by the bound; a target has about a tenth of that, which is enough to count
AIM = 0.6  # of the budget; the rest is for floors and `must_pass` cases
MEMORY_DAYS = 365


class NearMisses(BaseModel, frozen=True):
    """A stored format. It starts as if one had been seen, where the bound spends just the budget."""

    seen: float = 1
    allowed: float = 1 / AIM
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
