"""A fall in real traffic put into words, with the answers that show it and what the eval set says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Incident, Status
from monitor.domain.cases import Slice
from monitor.domain.metrics import NO_FALSE_DECLINE
from monitor.domain.text import listed, moment, short
from monitor.domain.traffic import period_of, start_of
from monitor.store import incidents, runs, targets, traffic_counts
from monitor.traffic.examples import of_fall
from monitor.traffic.falls import Fall, Verdict
from monitor.traffic.signals import NOT_DECLINED, TROUBLES

_OTHER_FALLS = 2
_DAY = timedelta(days=1)
_PLACES = {"topic": "on the topic", "user_group": "for the user group", "version": "from version"}
_ENDINGS = {
    Status.OK: "Real answers are back to their usual level.",
    Status.UNWATCHED: "What fell is no longer scored. It was not seen to recover.",
}


def explained(
    connection: Connection,
    verdict: Verdict,
    target: TargetSettings,
    judged: Mapping[str, str],
    incident: Incident | None,
    now: datetime,
) -> Finding:
    finding = verdict.finding
    if verdict.status is Status.UNWATCHED and (gone := {_place(each.slice) for each in verdict.unmended if each.slice}):
        summary = f"For a week there were too few answers {listed(sorted(gone), 'or')}. It was not seen to recover."
        return replace(finding, summary=summary)
    if not verdict.falls:
        return replace(finding, summary=_ENDINGS.get(verdict.status, ""))
    lead, onset = verdict.falls[0], incident.since if incident else finding.onset or now
    others = {fall.drop.metric: fall for fall in reversed(verdict.falls) if fall.drop.metric != lead.drop.metric}
    notes = [
        *([] if target.is_traffic_only else [_what_the_eval_set_says(connection, target.name, finding.metrics, onset)]),
        *_where(lead, verdict.falls),
        *_changes(connection, target.name, onset, now),
        *map(_sentence, list(reversed(others.values()))[:_OTHER_FALLS]),
    ]
    examples = of_fall(connection, lead, target, is_judged=lead.drop.metric in judged, now=now)
    return replace(finding, summary=_sentence(lead), onset=onset, notes=tuple(notes), examples=examples)


def _sentence(fall: Fall) -> str:
    drop = fall.drop
    answers = (
        f"{fall.records:,} real answers{f' {_place(drop.slice)}' if drop.slice else ''} since {moment(fall.since)}"
    )
    if trouble := TROUBLES.get(drop.metric):
        return f"{trouble} rose to {1 - drop.value:.0%} of {answers}, against a usual {1 - drop.expected:.0%}."
    return f"{drop.metric} fell to {drop.value:.2f} over {answers}, against a usual {drop.expected:.2f}."


def _place(part: Slice) -> str:
    return f'{_PLACES[part.dimension]} "{part.name}"'


def _level(drop: Drop) -> str:
    if drop.metric in TROUBLES:
        return f"{1 - drop.value:.0%}, against a usual {1 - drop.expected:.0%}"
    return f"{drop.value:.2f}, against a usual {drop.expected:.2f}"


def _where(lead: Fall, falls: Sequence[Fall]) -> Iterator[str]:
    if lead.rest:
        yield f"The rest of the traffic is at {_level(lead.rest)}."
    if more := [each.drop.slice for each in falls[1:] if each.drop.metric == lead.drop.metric and each.drop.slice]:
        yield f"It also stands out {' and '.join(map(_place, more))}."
    if not lead.drop.slice:
        yield "No one topic, user group or version accounts for it."


def _changes(connection: Connection, target: str, onset: datetime, now: datetime) -> Iterator[str]:
    first_seen = traffic_counts.first_periods(connection, target)
    near = range(max(period_of(onset - _DAY), min(first_seen.values(), default=0) + 1), period_of(onset + _DAY))
    if new := sorted((period, version) for version, period in first_seen.items() if version and period in near):
        versions = listed([f'"{version}"' for _, version in new], "and")
        yield f"Version {versions} first answered about then, from {moment(start_of(new[0][0]))}."
    for at, label in targets.markers_between(connection, target, onset - _DAY, min(onset + _DAY, now), limit=1):
        yield f'"{short(label)}" was marked on {moment(at)}.'


def _what_the_eval_set_says(connection: Connection, target: str, metrics: Sequence[str], onset: datetime) -> str:
    for incident in incidents.still_open(connection, target):
        if (finding := incident.finding).kind is Kind.QUALITY_DROP:
            fell = f", on {listed(finding.metrics, 'and')}" if finding.metrics else ""
            return f"The eval set agrees: it has had a quality drop since {moment(incident.opened_at)}{fell}."
    run = runs.latest_measured(connection).get(target)
    if run is None:
        return "There is no run of an eval set to compare with."
    if run.started_at < onset:
        return "The eval set has not been run since it began. `rag-monitor run` runs it now."
    alike = [NO_FALSE_DECLINE if metric == NOT_DECLINED else metric for metric in metrics]
    if low := [metric for metric in alike if metric in run.overall and run.overall[metric].is_low]:
        return f"The eval set may agree: {listed(low, 'and')} was low on {moment(run.started_at)}, with no alert."
    return (
        f"The eval set does not agree: the run of {moment(run.started_at)} found no drop. "
        "It may lack such questions, or the fault came later."
    )
