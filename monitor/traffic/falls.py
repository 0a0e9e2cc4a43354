"""Which of the shortfalls of real traffic are worth an alert, which want more scores, and which are over."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from monitor.config.traffic import TrafficSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Incident, Status
from monitor.domain.cases import Slice
from monitor.domain.traffic import PERIODS_A_DAY, RECENT_DAYS, period_of, start_of
from monitor.traffic import budget
from monitor.traffic.baseline import FEWEST_RECORDS, Part
from monitor.traffic.expected import Counts
from monitor.traffic.shortfalls import Shortfalls, shortfalls
from monitor.traffic.topics import Floats

_SUSPICIOUS_CHANCE, _SUSPICIOUS_SIZE, _SUSPICIOUS_DAYS = 0.3, 0.04, 4
_BEYOND_DOUBT = 1e-6
_CLEARLY = 3.0  # standard errors
_LITTLE_LEFT = 1 / 3
_PARTS_NAMED = 3

Names = Mapping[Part, Slice]


class Fall(NamedTuple):
    drop: Drop
    part: Part | None
    since: datetime
    records: int
    error: float
    chance: float
    rest: Drop | None = None  # how the traffic outside the part did


@dataclass(frozen=True, kw_only=True)
class Verdict:
    status: Status
    falls: Sequence[Fall] = ()  # the most telling first
    unmended: Sequence[Drop] = ()  # of the open incident: neither seen again nor seen to be over

    @property
    def finding(self) -> Finding:
        """Its figures, without words."""
        return Finding(
            kind=Kind.TRAFFIC_DROP,
            status=self.status,
            drops=(*(fall.drop for fall in self.falls), *self.unmended),
            magnitude=max([0, *(fall.drop.expected - fall.drop.value - 2 * fall.error for fall in self.falls)]),
            onset=min((fall.since for fall in self.falls), default=None),
        )


def measure(
    metric: str,
    counts: Counts,
    incidents: Iterable[Incident],
    measured: Mapping[str, Shortfalls | None],
    judged: Collection[str],
) -> Shortfalls | None:
    """Against a baseline without the bad days of past incidents, and frozen by an open one.

    A judged metric learns how much days differ from the signals, so those must be `measured` first.
    """
    frozen_at, healthy = None, np.ones(len(counts.period), bool)
    for incident in incidents:
        is_about_it = any(metric in finding.metrics for finding in incident.findings)
        if not incident.closed_at:
            frozen_at = period_of(incident.since)
        elif is_about_it and incident.accepted:
            healthy &= counts.period >= period_of(incident.opened_at) - 1
        elif is_about_it:
            healthy &= (counts.period < period_of(incident.since)) | (counts.period >= period_of(incident.closed_at))
    signals = [each for name, each in measured.items() if each and name not in judged] if metric in judged else []
    return shortfalls(counts.where(healthy), frozen_at, signals, measured.get(metric))


def decide(
    measured: Mapping[str, Shortfalls | None],
    judged: Collection[str],
    names: Names,
    incident: Incident | None,
    settings: TrafficSettings,
) -> Verdict:
    """`measured` has every metric that is watched."""
    watching = [metric for metric, each in measured.items() if each]
    levels = {metric: budget.levels(metric, watching, judged, settings.false_alarms_per_year) for metric in watching}
    found = [
        list(_falls(metric, each, names, levels[metric], settings.min_drop))
        for metric, each in measured.items()
        if each
    ]
    falls = [fall for own in sorted(filter(None, found), key=lambda own: own[0].chance) for fall in own]
    seen = {fall.drop.metric for fall in falls}
    watched = [drop for drop in incident.finding.drops if drop.metric in measured] if incident else []
    states = {
        drop: _state(drop, measured[drop.metric], names, settings.min_drop)
        for drop in watched
        if drop.metric not in seen
    }
    unmended = [drop for drop, state in states.items() if state is not Status.OK]
    if falls:
        return Verdict(status=Status.FIRING, falls=falls, unmended=unmended)
    if incident and not watched:
        return Verdict(status=Status.UNWATCHED)
    if Status.UNKNOWN in states.values() or not any(measured.values()):
        return Verdict(status=Status.UNKNOWN, unmended=unmended)
    return Verdict(status=Status.UNWATCHED if unmended else Status.OK, unmended=unmended)


def suspected_since(
    measured: Mapping[str, Shortfalls | None],
    judged: Collection[str],
    incident: Incident | None,
    settings: TrafficSettings,
) -> datetime | None:
    """The start of the window in which more scores could confirm or clear a judged metric's low mean.

    Scoring goes on past the point of an alert, as stopping at the first bad luck would make false ones.
    """
    suspects, watching = [], [metric for metric, each in measured.items() if each]
    for metric in judged:
        if (each := measured.get(metric)) and not (incident and metric in incident.finding.metrics):
            is_low = each.size[:, 0] >= max(_SUSPICIOUS_SIZE, settings.min_drop)
            chance = np.where(is_low, each.chance[:, 0], 1)[: _SUSPICIOUS_DAYS * PERIODS_A_DAY]
            if chance.min() < _BEYOND_DOUBT:
                return None
            if chance.min() < _SUSPICIOUS_CHANCE * budget.share(metric, watching):
                suspects.append(
                    (chance.min(), start_of(each.last_period - max(int(chance.argmin()), PERIODS_A_DAY - 1)))
                )
    return min(suspects)[1] if suspects else None


def follow_up_sizes(first: int, allowed: int) -> Iterator[int]:
    """Each round doubles the day's scores, so that a false suspicion is dropped cheaply."""
    while (size := min(first, allowed)) > 0:
        yield size
        first, allowed = 2 * first, allowed - size


def _falls(metric: str, found: Shortfalls, names: Names, levels: Floats, min_drop: float) -> Iterator[Fall]:
    """The parts that account for a fall, and then the whole traffic if that fell."""
    parts = [column for column, part in enumerate(found.parts) if part in names]
    shares = np.zeros(len(found.parts))
    shares[parts], shares[0] = budget.PARTS_SHARE / max(len(parts), 1), 1 - budget.PARTS_SHARE
    low = (found.chance < np.outer(levels[: len(found.chance)], shares)) & (found.size >= min_drop)
    if not low.any():
        return
    # Not by chance, which favours long windows as swings average out in them, and would date the fall too early.
    contrast = found.size / found.sampling_error
    clearest: dict[int, int] = {}
    for window, column in sorted(np.argwhere(low).tolist(), key=lambda at: -contrast[at[0], at[1]]):
        if column not in clearest and not _is_over(found, column, found.size[window, column], window):
            clearest[column] = window

    def fall(window: int, column: int, rest: Drop | None = None) -> Fall:
        at, part = (window, column), found.parts[column]
        window = int(np.argmax(found.records[:, column] == found.records[at]))  # back to its first record
        value, expected = float(found.value[at]), float(found.expected[at])
        drop = Drop(metric=metric, slice=names[part] if part else None, value=value, expected=expected)
        since = start_of(found.last_period - window)
        return Fall(drop, part, since, int(found.records[at]), float(found.error[at]), float(found.chance[at]), rest)

    whole = clearest.pop(0, None)
    candidates = clearest if whole is None else dict.fromkeys(parts, whole) | clearest
    alone = [
        fall(window, column, rest)
        for column, window in candidates.items()
        if (rest := _rest(metric, found, window, column)) and _stands_out(found, window, column, rest)
    ]
    if whole is None and not alone:
        alone = [fall(clearest[each], each) for each in clearest if not _ended_with_whole(found, clearest[each], each)]
    yield from sorted(alone, key=lambda each: each.chance)[:_PARTS_NAMED]
    if whole is not None:
        yield fall(whole, 0)


def _rest(metric: str, found: Shortfalls, window: int, column: int) -> Drop | None:
    both = window, [0, column]
    records = found.records[both] * [1, -1]
    if min(records.sum(), -records[1]) < FEWEST_RECORDS:
        return None
    value, expected = (
        float(np.clip(each[both] @ records / records.sum(), 0, 1)) for each in (found.value, found.expected)
    )
    return Drop(metric=metric, value=value, expected=expected)


def _stands_out(found: Shortfalls, window: int, column: int, rest: Drop) -> bool:
    size, elsewhere = found.size[window, column], rest.expected - rest.value
    share = found.records[window, column] / found.records[window, 0]
    error = found.sampling_error[window, column] / np.sqrt(1 - share)
    return bool(elsewhere < size * _LITTLE_LEFT and size - elsewhere > _CLEARLY * error)


def _ended_with_whole(found: Shortfalls, window: int, column: int) -> bool:
    """A small part that only shared in a fall would take days to prove its own recovery.

    It need only look better, once even a cautious estimate leaves little of the whole traffic's fall.
    """
    most_left = found.size[:window, 0] + _CLEARLY * found.error[:window, 0]
    mended = np.flatnonzero(
        (found.records[:window, 0] >= FEWEST_RECORDS) & (most_left < found.size[window, 0] * _LITTLE_LEFT)
    )
    if not len(mended):
        return False
    since = mended[most_left[mended].argmin()], column
    return bool(found.records[since] and found.size[since] < found.size[window, column] * (1 - _LITTLE_LEFT))


def _is_over(found: Shortfalls, column: int, size: float, within: int | None = None) -> bool:
    """Whether one of the windows shorter than `within` shows clearly that little of a fall is left."""
    records, left, error = (each[:within, column] for each in (found.records, found.size, found.error))
    if ((records >= FEWEST_RECORDS) & (left < size * _LITTLE_LEFT) & (size - left > _CLEARLY * error)).any():
        return True
    if (part := found.parts[column]) is None or part.dimension != "version":
        return False
    # A version that was rolled back has no new records to recover in.
    share = found.records[-1, column] / found.records[-1, 0]
    return bool(((records == 0) & (found.records[:within, 0] * share >= FEWEST_RECORDS)).any())


def _state(drop: Drop, found: Shortfalls | None, names: Names, min_drop: float) -> Status:
    """Of a drop that no longer fires: seen to be over, still in doubt, or in a part that has gone for a week."""
    # A stray answer after a silent week, as when the judge was down, shows no recovery.
    if found is None or found.records[-1, 0] < FEWEST_RECORDS:
        return Status.UNKNOWN
    columns = {names.get(part, part) if part else None: column for column, part in enumerate(found.parts)}
    column, size = columns.get(drop.slice), drop.expected - drop.value
    if column is not None and _is_over(found, column, size):
        return Status.OK
    if len(found.records) <= (RECENT_DAYS - 1) * PERIODS_A_DAY:
        return Status.UNKNOWN
    if column is None or found.records[-1, column] < FEWEST_RECORDS:
        # Other versions now answer a version's questions, but nothing stands in for a topic or a group.
        return Status.OK if drop.slice and drop.slice.dimension == "version" else Status.UNWATCHED
    # A part too small ever to show it clearly is judged by its week.
    return Status.OK if found.size[-1, column] < max(size * _LITTLE_LEFT, min_drop) else Status.UNKNOWN
