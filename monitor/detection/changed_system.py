"""Changed is not worse: what a change of behaviour means for the alerts, and for the baseline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from enum import StrEnum
from math import ceil

from monitor.detection import wording
from monitor.detection.changes import BehaviourChange, Signal
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Finding, Incident, Status
from monitor.domain.metrics import CONSISTENCY, CORRECTNESS, Role, metric_named
from monitor.domain.runs import Run
from monitor.domain.text import counted, listed

# Another prompt or model of the same quality makes other points in some answers, and costs up to this much.
REWORDING_ALLOWANCE = 0.3
_SHOWN_FOR = timedelta(hours=20)
_BOUNDS_NAMED = 3

_REWORDINGS = (Signal.LENGTH, Signal.WORDING, Signal.BOILERPLATE, Signal.CITATIONS)
_SPENDING = (Signal.TOKENS, Signal.COST)
# Refusals are short, uncited and alike, and so are answers that have lost their passages. Those changes are symptoms.
_LEADS: Mapping[Cause | None, Collection[Signal]] = {
    Cause.RETRIEVAL: (Signal.TOOLS, Signal.PASSAGES),
    Cause.SOURCES_CHANGED: (),
    Cause.REFUSALS: (Signal.TOOLS, Signal.PASSAGES, Signal.LANGUAGE, Signal.EMPTY, Signal.CUT_OFF),
    Cause.GENERATION: set(Signal) - {Signal.SOURCES, Signal.WORDING, *_SPENDING},
    Cause.UNKNOWN: set(Signal) - {Signal.WORDING, *_SPENDING},
}


class Restart(StrEnum):
    """Which history a change leaves behind. It is the topic of its incident."""

    EVERYTHING = ""
    WORDING = "wording"  # the earlier answers and the scores that rest on their wording, while other scores look lower
    NOTHING = "version"


def rests_on_wording(metric: str) -> bool:
    return metric == CONSISTENCY or metric_named(metric).role is Role.WORDING


def in_behaviour(changes: Sequence[BehaviourChange]) -> list[BehaviourChange]:
    """Without a version that is only reported, and without a rise in cost, which has an alert of its own."""
    return [
        each
        for each in changes
        if each.signal is not Signal.VERSION and not (each.signal in _SPENDING and each.today > each.usual)
    ]


def has_new_version(run: Run, latest: Sequence[Run]) -> bool:
    """Where every run meets another version, one more is no news."""
    before = {each.system_version for each in latest}
    return len(before) == 1 and None not in before and run.system_version not in (None, *before)


def reshuffle(offset: Finding) -> BehaviourChange:
    """A change that only the scores show. `offset` would have fired, but for the cases that rose."""
    sentence = (
        f"Other answers are right now: {counted(len(offset.cases), 'question')} got worse, and others got better."
    )
    return BehaviourChange(Signal.WORDING, sentence, offset.drops[0].expected, offset.drops[0].value)


def is_only_reworded(quality: Finding, changes: Sequence[BehaviourChange], compared: Collection[str]) -> bool:
    """Whether all that fell is what any rewording brings down. `compared` are the metrics that had a baseline."""
    return (
        quality.status is Status.FIRING
        and any(each.signal in _REWORDINGS for each in changes)
        and all(
            drop.expected - drop.value <= REWORDING_ALLOWANCE or drop.slice is not None
            if drop.metric == CONSISTENCY
            else rests_on_wording(drop.metric) and CORRECTNESS in compared
            for drop in quality.drops
        )
    )


def system_changed(
    changes: Sequence[BehaviourChange],
    ruled_out: Mapping[str, tuple[float, float]],
    min_drop: float,
    excused: Finding | None,
) -> Finding:
    """`ruled_out` has each metric's net drop and the upper bound on it. `excused` is a drop that is only rewording."""
    telling = {name: each for name, each in ruled_out.items() if not rests_on_wording(name)} or ruled_out
    by_weight = sorted(telling, key=lambda name: (name != CORRECTNESS, metric_named(name).role is Role.FORM))
    bounds = [f"{counted(max(ceil(100 * telling[name][1]), 1), 'point')} in {name}" for name in by_weight]
    verdict = "No score could be compared, so a drop in quality is not ruled out."
    if bounds:
        verdict = f"Quality has not been shown to fall, and a drop of more than {bounds[0]} is ruled out."
    doubtful = [name for name, (drop, bound) in telling.items() if drop >= max(min_drop, bound - drop)]
    lead, *others = [*in_behaviour(changes), *(each for each in changes if each not in in_behaviour(changes))]
    notes = [each.sentence for each in others]
    if bounds[1:]:
        notes.append(f"Also ruled out: more than {', '.join(bounds[1:_BOUNDS_NAMED])}.")
    if excused:
        notes.append(f"{wording.fell(excused.drops)} Rewording alone does that.")
    restart = Restart.WORDING if doubtful else Restart.EVERYTHING
    if not in_behaviour(changes):
        restart = Restart.NOTHING
    elif doubtful:
        notes.insert(0, f"{listed(doubtful, 'and')} may be lower, so the next runs keep the old baseline to find out.")
    else:
        notes.append("The new behaviour is the baseline from now on.")
    summary = f"{lead.sentence} {verdict}"
    return Finding(kind=Kind.SYSTEM_CHANGED, topic=restart, status=Status.FIRING, summary=summary, notes=tuple(notes))


def old_news(open_incidents: Sequence[Incident], now: datetime, *, superseded: bool) -> list[Finding]:
    """The findings that end earlier changes. Each stays on show for a day, or until a silence lets it be told."""
    return [
        Finding(
            kind=Kind.SYSTEM_CHANGED, topic=each.finding.topic, status=Status.OK, summary="It called for no action."
        )
        for each in open_incidents
        if each.finding.kind is Kind.SYSTEM_CHANGED
        and (superseded or (each.announced_at and now - each.announced_at >= _SHOWN_FOR))
    ]


def led_by(finding: Finding, changes: Sequence[BehaviourChange]) -> Finding:
    """A diagnosed drop, opening with the change behind it where one says more than the diagnosis does."""
    lead = next((each for each in changes if each.signal in _LEADS.get(finding.cause, ())), None)
    # Diagnosis has a note of its own on the version.
    others = [each.sentence for each in changes if each is not lead and each.signal is not Signal.VERSION]
    figures, rest = finding.notes[:1], finding.notes[1:]
    if lead is None:
        return replace(finding, notes=(*figures, *rest, *others))
    if lead.signal is Signal.PASSAGES and lead.today < lead.usual:
        # The documents past the new limit are not lost, so the diagnosis must not say that they are.
        kept = (note for note in rest if not note.startswith("Retrieval:"))
        return replace(finding, summary=lead.sentence, cause=Cause.RETRIEVAL, notes=(*figures, *others, *kept))
    return replace(finding, summary=lead.sentence, notes=(*figures, finding.summary, *others, *rest))
