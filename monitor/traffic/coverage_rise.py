"""Whether the share of traffic that the eval set does not cover has really risen.

The usual share comes from the first weeks measured against today's eval set, not from the latest, so a slow drift
adds up until it is noticed. A rise must stand out from sampling noise and from how much those days differed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from math import sqrt
from statistics import fmean, median, variance

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.runs import Band
from monitor.domain.traffic import RECENT_DAYS, TRAFFIC_TOPIC, Day, Topic

USUAL_DAYS = 28
FEWEST_RECORDS = 100  # on each side of a comparison
_SURE = 4.0  # standard errors; every day tests up to eight windows
_LEAST_DAILY_SWING = 0.005
_TOPICS_NAMED = 4

Days = Mapping[date, Day]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rise:
    since: date
    share: float
    usual: float
    error: float

    @property
    def size(self) -> float:
        return self.share - self.usual


def uncovered_share(days: Sequence[Day]) -> Band | None:
    if not days:
        return None
    share, noise = _pooled(days)
    return Band(share, max(share - 1.96 * sqrt(noise), 0), min(share + 1.96 * sqrt(noise), 1))


def recent(days: Days, today: date) -> list[date]:
    return sorted(day for day in days if 0 <= (today - day).days <= RECENT_DAYS)


def clearest_rise(days: Days, today: date, *, open_since: date | None = None) -> Rise | None:
    """Of the windows that end today, the one that stands highest over the usual. None if there is too little to tell.

    An open incident is measured over all its recent days, so that one quiet day does not end it.
    """
    latest = recent(days, today)
    # A day's first hours have their own users, so they are not held against whole days.
    just_begun = len(days) > 1 and today in days and days[today].records < median(d.records for d in days.values()) / 2
    starts = latest[:-1] if just_begun else latest
    if open_since:
        starts = [day for day in latest if day >= open_since][:1]
    rises = []
    for start in starts:
        window = [days[day] for day in latest if day >= start]
        usual = [days[day] for day in sorted(days) if day < (open_since or start)][:USUAL_DAYS]
        if min(sum(each.compared for each in side) for side in (window, usual)) >= FEWEST_RECORDS:
            rises.append(_rise(start, window, usual))
    return max(rises, key=lambda rise: rise.size / rise.error, default=None)


def status(rise: Rise | None, min_rise: float, *, is_open: bool) -> Status:
    if rise is None:
        return Status.UNKNOWN
    if is_open:
        return Status.FIRING if rise.size >= min_rise / 2 else Status.OK
    return Status.FIRING if rise.size >= max(min_rise, _SURE * rise.error) else Status.OK


def finding(rise: Rise | None, state: Status, topics: Sequence[Topic], *, since: date | None = None) -> Finding:
    """Users' words are in the notes alone, where retention can find them."""
    if rise is None:
        return Finding(kind=Kind.COVERAGE_DROP, topic=TRAFFIC_TOPIC, status=Status.UNKNOWN)
    uncovered = f"{rise.share:.0%} of questions since {rise.since.day} {rise.since:%b} are not covered by the eval set"
    return Finding(
        kind=Kind.COVERAGE_DROP,
        topic=TRAFFIC_TOPIC,
        status=state,
        summary=f"{uncovered}, against a usual {rise.usual:.0%}.",
        magnitude=max(rise.size - 2 * rise.error, 0),
        onset=datetime.combine(since or rise.since, time(), UTC),
        notes=tuple(map(_note, _grown(topics))) if state is Status.FIRING else (),
    )


def _grown(topics: Sequence[Topic]) -> list[Topic]:
    """Those that grew by a good part of what the first did, or by less but from next to nothing."""
    growths = [topic.share - (topic.earlier_share or 0) for topic in topics]
    return [
        topic
        for topic, growth in zip(topics, growths, strict=True)
        if growth >= growths[0] / (10 if growth >= 0.75 * topic.share else 3)
    ][:_TOPICS_NAMED]


def _note(topic: Topic) -> str:
    before = "" if topic.earlier_share is None else f", up from {topic.earlier_share:.1%}"
    examples = " and ".join(f'"{example}"' for example in topic.examples[:2])
    return f"Uncovered: {', '.join(topic.words)} ({topic.share:.1%} of traffic{before}), such as {examples}"


def _rise(since: date, window: Sequence[Day], usual: Sequence[Day]) -> Rise:
    # A set flatters the traffic that it was drawn from, so the days after its making would look like a rise.
    usual = [each._replace(uncovered=each.uncovered + each.self_covered) for each in usual]
    swing = _LEAST_DAILY_SWING**2
    if len(usual) > 2:
        observed = variance(each.uncovered / each.compared for each in usual)
        swing = max(swing, observed - fmean(_pooled([each])[1] for each in usual))
    (share, noise), (usual_share, usual_noise) = _pooled(window), _pooled(usual)
    error = sqrt(noise + usual_noise + swing / len(window) + swing / len(usual))
    return Rise(since=since, share=share, usual=usual_share, error=error)


def _pooled(days: Sequence[Day]) -> tuple[float, float]:
    """The share over these days, each weighted by its traffic, and the variance that sampling gives it."""
    total = sum(each.records for each in days)
    share = sum(each.records * each.uncovered / each.compared for each in days) / total
    compared = sum(each.compared for each in days)
    guarded = (share * compared + 2) / (compared + 4)  # none out of a few is not a certain 0
    return share, guarded * (1 - guarded) * sum((each.records / total) ** 2 / each.compared for each in days)
