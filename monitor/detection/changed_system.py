"""Changed is not worse: what a change of behaviour means for the alerts, and for the baseline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from math import ceil

import numpy as np

from monitor.detection import wording
from monitor.detection.changes import BehaviourChange, Signal
from monitor.detection.detector import Conclusion
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Diagnosis, Drop, Finding, Incident, Status
from monitor.domain.metrics import CONSISTENCY, CORRECTNESS, Model, Needs, Role, metric_named
from monitor.domain.runs import Run
from monitor.domain.sheets import ScoreSheet
from monitor.domain.text import counted, listed

# Another prompt or model of the same quality makes other points in some answers, and costs up to this much.
REWORDING_ALLOWANCE = 0.3
VERSION_TOPIC = "version"  # of a change that is only reported, and moves no baseline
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
# These are faults in any answer, whatever was retrieved for it.
_SPOILT_ANSWERS = (Signal.LANGUAGE, Signal.EMPTY, Signal.UNRELATED, Signal.CUT_OFF, Signal.INVENTED_CITATIONS)


def in_behaviour(changes: Sequence[BehaviourChange]) -> list[BehaviourChange]:
    """Without a version that is only reported, and without tokens and cost, which have an alert of their own."""
    return [each for each in changes if each.signal not in (Signal.VERSION, *_SPENDING)]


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


def is_already_told(offset: Finding, changes: Sequence[Incident], since: datetime) -> bool:
    """Whether these scores still have their old baseline on purpose, after a change that was reported."""
    kept = {name for each in changes[:1] if each.opened_at >= since for name in each.finding.metrics}
    return kept.issuperset(offset.metrics)


def allowances(
    changes: Sequence[BehaviourChange], conclusion: Conclusion, min_drop: float, custom: Collection[str] = ()
) -> dict[str, float]:
    """How far each metric may fall through the change alone, with answers that are no worse."""
    found: dict[str, float] = {}
    reworded = any(each.signal in _REWORDINGS for each in changes)
    longer = next((each.today / each.usual for each in changes if each.signal is Signal.LENGTH), 1)
    for name, (drop, bound) in conclusion.ruled_out.items() if reworded else ():
        metric = metric_named(name, custom)
        role = metric.role
        if metric.needs_history:
            found[name] = REWORDING_ALLOWANCE
        elif role is Role.WORDING and CORRECTNESS in conclusion.ruled_out:
            found[name] = 1
        elif role is Role.SUPPORT and longer > 1 and (usual := conclusion.baselines.get((name, None))):
            # One unsupported claim fails an answer, so more claims of the same quality fail more answers.
            # So too does a drop that would be too small to report at the old length.
            tolerated = max(usual.value - min_drop, 0) ** longer
            found[name] = min(usual.value - tolerated + (bound - drop), REWORDING_ALLOWANCE)
        elif role is Role.RIGHTNESS:
            found[name] = min_drop  # a few answers go wrong, and as many come right
        elif metric.scorer is Model.JUDGE and Needs.ANSWER in metric.needs:
            # New wording moves every case's score, and near 1 only down, so only a clear net drop counts.
            found[name] = bound - drop
    return found


def is_excused(conclusion: Conclusion, allowed: Mapping[str, float]) -> bool:
    """Whether the quality drop is no more than its allowances. Rewording does not pick on one slice."""
    quality = conclusion.findings[0]
    return (
        quality.status is Status.FIRING
        and not conclusion.has_lost_documents  # that is no rewording, however little the mean has fallen
        and quality.drops[0].slice is None
        and all(name in allowed and conclusion.ruled_out[name][0] <= allowed[name] for name in quality.metrics)
    )


def system_changed(
    changes: Sequence[BehaviourChange], conclusion: Conclusion, min_drop: float, custom: Collection[str] = ()
) -> Finding:
    """Its drops are the scores that look lower, though not by enough to page. Those keep their baseline."""
    allowed, ruled_out = allowances(changes, conclusion, min_drop, custom), conclusion.ruled_out
    lower = [
        Drop(metric=name, value=max(usual.value - drop, 0), expected=usual.value)
        for name, (drop, bound) in ruled_out.items()
        if (drop >= max(min_drop, bound - drop) or name in conclusion.in_doubt)
        and (usual := conclusion.baselines.get((name, None)))
    ]
    excused = [
        each
        for each in lower
        if each.expected - each.value <= allowed.get(each.metric, 0) and each.metric not in conclusion.in_doubt
    ]
    doubtful = tuple(each for each in lower if each not in excused)
    by_weight = sorted(ruled_out, key=_least_telling)
    bounds = [f"{counted(max(ceil(100 * ruled_out[name][1]), 1), 'point')} in {name}" for name in by_weight]
    verdict = "No score could be compared, so a drop in quality is not ruled out."
    if bounds:
        verdict = f"Quality has not been shown to fall, and a drop of more than {bounds[0]} is ruled out."
    behaviour = in_behaviour(changes)
    lead, *others = [*behaviour, *(each for each in changes if each not in behaviour)]
    notes = [each.sentence for each in others]
    if excused:
        notes.append(f"{wording.fell(excused)} Another length or wording does that by itself.")
    if bounds[1:]:
        notes.append(f"Also ruled out: more than {', '.join(bounds[1:_BOUNDS_NAMED])}.")
    if doubtful:
        names = listed([each.metric for each in doubtful], "and")
        notes.insert(0, f"{names} may be lower, so the next runs keep the old baseline there to find out.")
    elif behaviour:
        notes.append("The new behaviour is the baseline from now on.")
    return Finding(
        kind=Kind.SYSTEM_CHANGED,
        topic="" if behaviour else VERSION_TOPIC,
        status=Status.FIRING,
        summary=f"{lead.sentence} {verdict}",
        drops=doubtful,
        notes=tuple(notes),
    )


def _least_telling(name: str) -> tuple[bool, ...]:
    metric = metric_named(name)
    return name != CORRECTNESS, metric.role in (Role.FORM, Role.WORDING), Needs.ANSWER not in metric.needs


def without_old_scores(
    sheet: ScoreSheet, metrics: Sequence[str], changes: Sequence[Incident], custom: Collection[str] = ()
) -> ScoreSheet:
    """Less what later changes have left behind. After one with no drops, `in_force` leaves the whole run behind."""
    stale: set[str] = set()
    for change in changes:
        if sheet.at == change.opened_at:  # it has the new answers, but held them against the old for consistency
            stale |= {CONSISTENCY}.difference(change.finding.metrics, custom)
        elif sheet.at < change.opened_at and change.finding.drops:
            stale |= set(metrics).difference(change.finding.metrics)
    if not stale:
        return sheet
    return replace(sheet, values=np.where([name in stale for name in metrics], np.nan, sheet.values))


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


def led_by(diagnosis: Diagnosis, changes: Sequence[BehaviourChange]) -> Finding:
    """A diagnosed drop, opening with the change behind it where one says more than the diagnosis does.

    Spoilt answers and lost documents need a fix each. So where there are both, the summary names both.
    """
    finding = diagnosis.finding
    lead = next((each for each in changes if each.signal in _LEADS.get(finding.cause, ())), None)
    spoilt = next((each for each in changes if each.signal in _SPOILT_ANSWERS), None)
    others = [each.sentence for each in _beyond_the_diagnosis(finding, changes) if each is not lead]
    figures, rest = finding.notes[:1], finding.notes[1:]
    if any(each.signal is Signal.CUT_OFF for each in changes):  # which counts them among all the answers
        rest = tuple(note for note in rest if note != diagnosis.on_cut_answers)
    if lead is None:
        notes = [*rest, *others]
    elif lead.is_fewer_passages:
        # The documents past the new limit are not lost, so the diagnosis must not say that they are.
        notes = [*others, *(note for note in rest if note != diagnosis.on_retrieval)]
        finding = replace(finding, cause=Cause.RETRIEVAL)
    else:
        notes = [finding.summary, *others, *rest]
    summary = lead.sentence if lead else finding.summary
    if spoilt:
        second = diagnosis.on_retrieval if spoilt is lead else spoilt.sentence
    else:  # cut answers are the fault itself where the cause is generation
        second = "" if finding.cause is Cause.GENERATION else diagnosis.on_cut_answers
    if second:
        summary = f"{summary} Also, {second[0].lower()}{second[1:]}"
    return replace(finding, summary=summary, notes=(*figures, *(note for note in notes if note != second)))


def _beyond_the_diagnosis(finding: Finding, changes: Sequence[BehaviourChange]) -> list[BehaviourChange]:
    """Without what the diagnosis tells better, and what merely follows from answers that have lost their end."""
    told = (Signal.VERSION, *[Signal.SOURCES] * (finding.cause is Cause.RETRIEVAL))
    is_cut = any(each.signal in (Signal.CUT_OFF, Signal.EMPTY) for each in changes)
    return [
        each
        for each in changes
        if each.signal not in told and not (is_cut and each.signal in _REWORDINGS and each.today < each.usual)
    ]
