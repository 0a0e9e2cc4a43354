"""Between runs: which stable cases to ask, when to ask more, and whether what changed is worth a full run."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

import numpy as np

from monitor.detection.noise import LASTING, LONGEST_STREAK, fall_mark
from monitor.detection.score_matrix import ScoreMatrix
from monitor.detection.usual_reply import UsualReply
from monitor.detection.windows import FEWEST_CASES
from monitor.domain.answers import Answer, Reply, Unanswered
from monitor.domain.canary import CanaryState
from monitor.domain.cases import Case
from monitor.domain.text import counted

WIDEST = 30  # cases asked once one has changed: enough to find two more where a fifth have
SET_ASIDE = timedelta(days=7)
_CASES_FOR_EACH = 15  # steady ones, for each that must have changed
_DAY = timedelta(days=1)
_PASSING = 0.5
_BY_LUCK = 0.003  # the chance of three failures after ten passes


class ReplyChange(NamedTuple):
    how: str  # completes "The reply ..."
    unanswered: bool = False


Look = Callable[[Sequence[str]], Awaitable[Sequence[ReplyChange | None]]]  # asks the cases with these keys


def difference(case: Case, earlier: Sequence[Answer], reply: Reply) -> ReplyChange | None:
    if isinstance(reply, Unanswered):
        return ReplyChange("does not come", unanswered=True)
    how = UsualReply.of(case, earlier).difference(reply) if earlier and not reply.cut else None
    return ReplyChange(how) if how else None


def steady_streaks(past: ScoreMatrix) -> dict[int, int]:
    """For each case that seldom fails, how many changed replies in a row are more than luck.

    A flaky case passes its first few asks too, so a short history takes a longer streak (Laplace's rule of succession).
    """
    known, top = past.count > 0, past.sums.top
    if not known.any():
        return {}
    mark, asks = fall_mark(top), past.count.max(0)
    falls = (past.scores <= mark).any(1).sum(0)
    passing = known.any(0) & (~known | ((top >= _PASSING) & (past.latest > mark))).all(0)
    repeat = np.arange(LONGEST_STREAK)[:, None]
    chances = np.cumprod((falls + repeat + 1) / (asks + repeat + 2), 0)
    streaks = np.clip((chances > _BY_LUCK).sum(0) + 1, LASTING, LONGEST_STREAK)
    steady = passing & ((falls == 0) | (chances[LASTING - 1] <= _BY_LUCK))
    if steady.sum() < WIDEST:  # a fault in a small set could miss them all
        steady |= passing & (chances[-1] <= _BY_LUCK) & (2 * falls < asks)
    return {index: int(streaks[index]) for index in np.flatnonzero(steady).tolist()}


@dataclass(frozen=True, kw_only=True)
class CanaryCheck:
    streaks: Mapping[str, int]  # see `steady_streaks`; by key, in a lasting order; at least one
    must_pass: frozenset[str] = frozenset()
    size: int
    max_runs_per_day: int
    last_run: datetime  # when the latest full run began
    outage_known: bool = False
    now: datetime

    async def run(self, state: CanaryState, look: Look) -> tuple[CanaryState, str | None]:
        """The next state and, if a full run should start, why."""
        # A clock that was ahead must not hold anything back.
        aside = {key: at for key, at in state.set_aside.items() if timedelta(0) <= self.now - at < SET_ASIDE}
        changed = {key: at for key, at in state.changed.items() if self.last_run < at <= self.now}
        started = tuple(at for at in state.runs_started if timedelta(0) <= self.now - at < _DAY)
        keys, cursor = list(self.streaks), state.cursor % len(self.streaks)
        turn = keys[cursor:] + keys[:cursor]
        # Cases that are set aside come last. They can still show an outage, and a small set may have no others.
        due = sorted(turn, key=aside.__contains__)[: max(self.size, WIDEST)]
        batches = [due[start : start + self.size] for start in range(0, len(due), self.size)]

        found: dict[str, ReplyChange] = {}
        asked, reason = due[: self.size], None
        if self.outage_known:
            reason = "The endpoint answers again." if await _all_answered(batches, look) else None
        for asked in () if self.outage_known else batches:
            streaks = {key: LASTING if key in self.must_pass else self.streaks[key] for key in asked}
            confirmed = await _confirmed(streaks, look, ignored=aside)
            found |= confirmed
            changed |= dict.fromkeys(confirmed, self.now)
            if not found or (reason := self._reason(found, len(changed))):
                break

        if reason and len(started) >= self.max_runs_per_day:
            reason, found = None, {}  # not set aside, so that it is found again when a run may start
        return CanaryState(
            checked_at=self.now,
            cursor=(state.cursor + turn.index(asked[-1]) + 1) % len(turn),
            set_aside=aside | dict.fromkeys(found, self.now),
            changed=changed,
            runs_started=(*started, self.now) if reason else started,
        ), reason

    def _reason(self, found: Mapping[str, ReplyChange], since_last_run: int) -> str | None:
        """It takes as many cases as an alert does, or fewer where few are steady."""
        if since_last_run < min(FEWEST_CASES, ceil(len(self.streaks) / _CASES_FOR_EACH)) and self.must_pass.isdisjoint(
            found
        ):
            return None
        [(how, _)] = Counter(each.how for each in found.values()).most_common(1)
        return f"{counted(since_last_run, 'steady question')} changed. Most often, the reply {how}."


async def _all_answered(batches: Sequence[Sequence[str]], look: Look) -> bool:
    for batch in batches:
        if any(each and each.unanswered for each in await look(batch)):
            return False
    return True


async def _confirmed(streaks: Mapping[str, int], look: Look, ignored: Collection[str]) -> dict[str, ReplyChange]:
    """The cases that differ on every ask of their streak. Getting no reply needs no history to be news."""
    first = dict(zip(streaks, await look(list(streaks)), strict=True))
    outage = all(each and each.unanswered for each in first.values())
    differing = {key: each for key, each in first.items() if each and (outage or key not in ignored)}
    answered = set[str]()
    for asked in range(1, LONGEST_STREAK):
        answered |= {key for key, each in differing.items() if not each.unanswered}
        if due := [key for key in differing if asked < (streaks[key] if key in answered else LASTING)]:
            again = differing | dict(zip(due, await look(due), strict=True))
            differing = {key: each for key, each in again.items() if each}
    return differing
