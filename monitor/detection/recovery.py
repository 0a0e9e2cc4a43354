"""Whether a recovery is the system's doing, when the judge or the cases have changed since the incident last fired."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from monitor.detection.windows import COVERED
from monitor.detection.wording import edited_away
from monitor.domain.alerts import Finding, Status
from monitor.domain.metrics import DEFAULT_PASS_MARK

_VISIBLE = 0.05  # a smaller gap between two scores tells no fault


class CaseScores(NamedTuple):
    """Three answers to one of the incident's cases, all scored by today's judge against today's case."""

    healthy: float
    broken: float
    today: float
    edited: bool

    @property
    def gap(self) -> float:
        return self.healthy - self.broken


def confirmed(
    finding: Finding, cases: Sequence[CaseScores], *, broken: int, removed: int, new_judge: bool, drifted: bool
) -> Finding:
    """The recovery, or what is known in its place. `cases` sample the `broken` ones that were not `removed`."""

    def instead(status: Status, summary: str) -> Finding:
        return replace(finding, status=status, summary=summary, drops=())

    if finding.status is not Status.OK or not (cases or (new_judge and broken > removed)):
        return finding
    if not cases:
        return instead(Status.UNKNOWN, "The judge has changed, and the broken answers could not be graded again.")
    if new_judge and fmean(max(case.gap, 0) for case in cases) < _VISIBLE:
        unseen = "no longer tells the broken answers from the healthy ones"
        if drifted:
            return instead(Status.UNKNOWN, f"The judge has drifted, and {unseen}.")
        return instead(Status.UNWATCHED, f"The new judge {unseen}, so no recovery was seen.")
    # A case whose reference was corrected has no gap either, but is seen to pass.
    hidden = fmean(case.edited and case.gap < _VISIBLE and case.today < DEFAULT_PASS_MARK for case in cases)
    if (gone := removed + round(hidden * (broken - removed))) > (1 - COVERED) * broken:
        return instead(Status.UNWATCHED, edited_away(gone, broken))
    # A baseline that has just been graded again is short, and the tests could miss a small drop against it.
    telling = [case for case in cases if case.gap >= _VISIBLE]
    if new_judge and sum(case.today - case.broken for case in telling) < sum(case.gap for case in telling) / 2:
        return instead(Status.UNKNOWN, "The questions that broke still score as their broken answers do.")
    return finding
