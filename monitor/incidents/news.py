"""What is worth another message about an open incident: a new metric, a new cause, or a clearly larger drop.

Each is measured against all that people have heard, not against the last run. So what comes and goes at the edge of
detection is news once.
"""

from dataclasses import replace
from datetime import datetime

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Finding, Heard, Incident, News
from monitor.domain.metrics import Role, metric_named

# "Clearly larger": half as large again and by five points or more, or by a further quarter of all there is to lose.
LARGER_FACTOR, LARGER_MARGIN, LARGER_STEP = 1.5, 0.05, 0.25
# A metric that has lost this many more points is news at once. Less takes two runs in a row.
PLAIN_FALL = 0.15


def news(incident: Incident, earlier: Incident | None, now: datetime) -> News | None:
    """`earlier` is the incident as the last run that fired left it, if this run fired too."""
    finding, heard = incident.finding, incident.heard
    fallen = _fallen(finding, heard)
    plain = {family for family, points in fallen.items() if points >= PLAIN_FALL}
    repeated = fallen.keys() & _fallen(earlier.finding, heard).keys() if earlier else set()
    sure = [family for family in fallen if family in plain | repeated]
    named = {_family(metric): metric for metric in reversed(finding.metrics)}  # by its most telling metric
    metrics = tuple(named[family] for family in sure if family not in heard.losses)
    larger = any(family in heard.losses for family in sure)
    # The magnitude is that of the metric that fell most, which may be the new one.
    larger |= not metrics and _clearly_larger(finding.magnitude, incident.announced_magnitude)

    cause = _new_cause(finding, heard)
    lasted = bool(cause and earlier and earlier.finding.cause is cause)
    # While a cause that people know still explains part of the drop, which of the two leads is partly luck.
    replaced = bool(cause and heard.causes) and set(heard.causes).isdisjoint(finding.lesser_causes)
    if not (lasted or replaced or metrics or larger):
        return None
    first_seen = earlier.seen_at if earlier and (lasted or (repeated and not plain)) else incident.seen_at
    return News(metrics=metrics, cause=cause, larger=larger, first_seen=first_seen or now)


def told(incident: Incident) -> Incident:
    """The incident once people have had a message with its latest finding."""
    finding, heard = incident.finding, incident.heard
    # What people were shown counts, or growing surer of the same drop would pass for a worse one.
    shown = max([finding.magnitude, *(drop.expected - drop.value for drop in finding.drops[:1])])
    losses = {family: _remembered(heard.losses.get(family, 0), loss) for family, (loss, _) in _losses(finding).items()}
    # Only of a large loss does its absence show that it was mended, so that its return would be news.
    known = {family: LARGER_MARGIN if loss >= LARGER_STEP else loss for family, loss in heard.losses.items()}
    causes = [cause for cause in (finding.cause, *finding.lesser_causes) if cause and cause is not Cause.UNKNOWN]
    return replace(
        incident,
        announced_magnitude=_remembered(incident.announced_magnitude, shown),
        heard=Heard(losses=known | losses, causes=tuple(dict.fromkeys([*heard.causes, *causes]))),
    )


def on_todays_scale(incident: Incident, finding: Finding) -> Incident:
    """Another judge moves the frozen baseline, and the same fault then measures more points or fewer."""
    today = {(drop.metric, drop.slice): drop.expected for drop in finding.drops}
    shared = [drop for drop in incident.finding.drops if drop.expected and today.get((drop.metric, drop.slice))]
    if finding.kind is not Kind.QUALITY_DROP or not shared:
        return incident
    scales = {drop: today[drop.metric, drop.slice] / drop.expected for drop in shared}
    scale = scales[max(shared, key=lambda drop: (drop.slice is None, drop.expected - drop.value))]
    if min(scales.values()) > 1 - LARGER_MARGIN or len(finding.cases) >= LARGER_FACTOR * len(incident.finding.cases):
        return replace(incident, announced_magnitude=incident.announced_magnitude * scale)
    # No more cases are broken. A judge that is harsh on the others leaves the fault its points, and a larger share.
    lowest = {_family(drop.metric): scales[drop] for drop in sorted(shared, key=scales.__getitem__, reverse=True)}
    losses = {family: min(loss / min(lowest.get(family, 1), 1), 1) for family, loss in incident.heard.losses.items()}
    return replace(incident, heard=replace(incident.heard, losses=losses))


def _clearly_larger(size: float, before: float) -> bool:
    return size >= min(max(before * LARGER_FACTOR, before + LARGER_MARGIN), before + LARGER_STEP)


def _remembered(before: float, shown: float) -> float:
    """People who were told of a clearly smaller drop must hear if it comes back. A lucky day lowers nothing."""
    return shown if _clearly_larger(before, shown) else max(before, shown)


def _new_cause(finding: Finding, heard: Heard) -> Cause | None:
    """A floor has a cause only beside a quality drop, whose own incident tells of it."""
    known = finding.cause is Cause.UNKNOWN or finding.cause in heard.causes
    return finding.cause if finding.kind is Kind.QUALITY_DROP and not known else None


def _fallen(finding: Finding, heard: Heard) -> dict[str, float]:
    """The families that are new or clearly further down, with the points that people have not heard of."""
    fallen = {}
    for family, (loss, expected) in _losses(finding).items():
        before = heard.losses.get(family)
        points = (loss - (before or 0)) * expected
        if before is None or (_clearly_larger(loss, before) and points >= LARGER_MARGIN):
            fallen[family] = points
    return fallen


def _losses(finding: Finding) -> dict[str, tuple[float, float]]:
    """For each family of metrics, the largest share of its expected score that is lost, and that score."""
    if not finding.is_about_scores:
        return {}

    def lost(drop: Drop) -> float:
        points = drop.expected - drop.value
        return (min(points, finding.magnitude) if drop.slice else points) / drop.expected

    overall = {drop.metric for drop in finding.drops if not drop.slice}
    drops = [drop for drop in finding.drops if drop.expected > 0 and not (drop.slice and drop.metric in overall)]
    return {_family(drop.metric): (lost(drop), drop.expected) for drop in sorted(drops, key=lost)}


def _family(metric: str) -> str:
    """The retrieval metrics are one list of documents measured ten ways."""
    return "retrieval metrics" if metric_named(metric).role is Role.RANKING else metric
