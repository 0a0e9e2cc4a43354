"""Between runs: which stable cases to ask, when to ask more, and whether what changed is worth a full run."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

import numpy as np

from monitor.detection.noise import LASTING, fall_mark
from monitor.detection.score_matrix import Flags, ScoreMatrix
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


class ReplyChange(NamedTuple):
    how: str  # completes "The reply ..."
    unanswered: bool = False


Look = Callable[[Sequence[str]], Awaitable[Sequence[ReplyChange | None]]]  # asks the cases with these keys


def difference(case: Case, earlier: Sequence[Answer], reply: Reply) -> ReplyChange | None:
    if isinstance(reply, Unanswered):
        return ReplyChange("does not come", unanswered=True)
    how = UsualReply.of(case, earlier).difference(reply) if earlier and not reply.cut else None
    return ReplyChange(how) if how else None


def steady(past: ScoreMatrix) -> Flags:
    """By case: it has always passed, on each of the metrics that scored it."""
    known, top = past.sums.count > 0, past.sums.top
    sound = (top >= _PASSING) & ~(past.scores <= fall_mark(top)).any(0)
    found: Flags = np.asarray(known.any(0) & (sound | ~known).all(0))
    return found


@dataclass(frozen=True, kw_only=True)
class CanaryCheck:
    keys: Sequence[str]  # of the stable cases, in a lasting order; at least one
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
        turn = [self.keys[(state.cursor + step) % len(self.keys)] for step in range(len(self.keys))]
        # Cases that are set aside come last. They can still show an outage, and a small set may have no others.
        due = sorted(turn, key=aside.__contains__)[: max(self.size, WIDEST)]
        batches = [due[start : start + self.size] for start in range(0, len(due), self.size)]

        found: dict[str, ReplyChange] = {}
        asked, reason = due[: self.size], None
        if self.outage_known:
            reason = "The endpoint answers again." if await _all_answered(batches, look) else None
        for asked in () if self.outage_known else batches:
            confirmed = await _confirmed(asked, look, ignored=aside)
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
        if since_last_run < min(FEWEST_CASES, ceil(len(self.keys) / _CASES_FOR_EACH)) and self.must_pass.isdisjoint(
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


async def _confirmed(keys: Sequence[str], look: Look, ignored: Collection[str]) -> dict[str, ReplyChange]:
    """The cases that differ on every one of three asks."""
    first = dict(zip(keys, await look(keys), strict=True))
    outage = all(each and each.unanswered for each in first.values())
    differing = {key: each for key, each in first.items() if each and (outage or key not in ignored)}
    for _ in range(LASTING - 1):
        again = await look(list(differing)) if differing else ()
        differing = {key: each for key, each in zip(differing, again, strict=True) if each}
    return differing
