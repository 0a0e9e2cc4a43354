"""Holding each day's questions against the eval set."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
from sqlalchemy import Connection

from monitor.config.traffic import TrafficSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Incident, Status
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.traffic import RECENT_DAYS, TRAFFIC_TOPIC, Day, Topic, TrafficReport
from monitor.store import incidents, traffic
from monitor.traffic import coverage_rise
from monitor.traffic.embeddings import Embeddings, shortened
from monitor.traffic.topics import find_topics, nearest

RECORDS_A_DAY = 1000
_DAYS_MEASURED = coverage_rise.USUAL_DAYS + RECENT_DAYS
_QUESTIONS_GROUPED = 750  # of now, and as many of before


@dataclass(frozen=True)
class _Compared:
    figures: Day
    questions: Mapping[str, datetime]
    uncovered: Counter[str]


async def watch(
    embeddings: Embeddings, settings: TrafficSettings, cases: Sequence[Case], report: TrafficReport, now: datetime
) -> tuple[TrafficReport, Finding]:
    today = now.date()
    incident, accepted_on = await embeddings.database.fetch(_incident_state, embeddings.target)
    open_since = incident.since.date() if incident else None
    measured = await _compare_days(embeddings, cases, settings.min_similarity, now)

    basis = digest(settings.embedding_model, settings.min_similarity, sorted(case.question for case in cases))
    # Days that retention has taken cannot be measured against an edited set. An open incident needs them even so.
    is_alike = basis == report.days_basis
    days = {day: each for day, each in report.days.items() if is_alike or (open_since and day < open_since)}
    for day, each in measured.items():
        if not is_alike or day not in days or each.figures.records >= days[day].records:
            days[day] = each.figures
    latest = coverage_rise.recent(days, today)
    share = coverage_rise.uncovered_share([days[day] for day in latest])
    counted = sorted(day for day in days if day >= accepted_on)
    days = {day: days[day] for day in sorted({*counted[: coverage_rise.USUAL_DAYS], *counted[-_DAYS_MEASURED:]})}

    rise = coverage_rise.clearest_rise(days, today, open_since=open_since)
    status = coverage_rise.status(rise, settings.min_rise, is_open=incident is not None)
    # Examples from the edge of retention would be gone again at once.
    start = today - timedelta(days=min(RECENT_DAYS, (settings.retention_days + 1) // 2))
    start = max(start, rise.since) if rise and status is Status.FIRING else start
    shown = [each for day, each in measured.items() if day >= start]
    earlier = [each for day, each in measured.items() if day < (open_since or start)]
    topics = await _topics(embeddings, shown, earlier)
    finding = coverage_rise.finding(rise, status, topics, since=open_since)
    oldest = min((at for each in shown for at in each.questions.values()), default=now)
    return replace(
        report,
        uncovered=share,
        usual_uncovered=rise.usual if rise else None,
        topics=tuple(topics),
        topics_since=oldest,
        days=days,
        days_basis=basis,
        quotes={**report.quotes, **dict.fromkeys(finding.notes, oldest)},
    ), finding


async def _compare_days(
    embeddings: Embeddings, cases: Sequence[Case], near: float, now: datetime
) -> dict[date, _Compared]:
    samples = {}
    for day in (now.date() - timedelta(days=back) for back in range(_DAYS_MEASURED)):
        records, sample = await embeddings.database.fetch(_sample, embeddings.target, day, now)
        if sample:
            samples[day] = records, sample
    eval_set = await embeddings.of([(case.question, now) for case in cases if samples])
    ever = Counter(text for _, sample in samples.values() for text, _ in sample)
    made_of_one = {
        text: case.created_at
        for case, vector in zip(cases, eval_set, strict=False)
        if case.created_at and ever[text := shortened(case.question)] == 1 and (eval_set @ vector >= near).sum() == 1
    }
    measured = {}
    for day, (records, sample) in samples.items():
        times, questions = Counter(text for text, _ in sample), dict(sorted(sample))
        closest = await asyncio.to_thread(nearest, await embeddings.of(list(questions.items())), eval_set)
        uncovered = Counter({text: times[text] for text, each in zip(questions, closest, strict=True) if each < near})
        self_covered = sum(made_of_one.get(text, date.min) >= day for text in questions)
        figures = Day(max(records, len(sample)), len(sample), uncovered.total(), self_covered)
        measured[day] = _Compared(figures, questions, uncovered)
    return measured


async def _topics(embeddings: Embeddings, shown: Sequence[_Compared], earlier: Sequence[_Compared]) -> list[Topic]:
    if not (shares := _shares(shown)):
        return []
    before = _shares(earlier)
    asked = {text: at for each in (*earlier, *shown) for text, at in each.questions.items()}
    questions = list(shares | before)
    vectors = await embeddings.of([(text, asked[text]) for text in questions])
    now, then = (np.array([each.get(text, 0.0) for text in questions]) for each in (shares, before))
    return await asyncio.to_thread(find_topics, questions, vectors, now, then, asked)


def _shares(days: Sequence[_Compared]) -> dict[str, float]:
    """The part of these days' traffic that each uncovered question stands for."""
    records, shares = sum(each.figures.records for each in days), dict[str, float]()
    for each in days:
        for text, times in each.uncovered.items():
            shares[text] = shares.get(text, 0) + times / each.figures.compared * each.figures.records / records
    if len(shares) <= _QUESTIONS_GROUPED:
        return shares
    # Priority sampling (Duffield, Lund and Thorup, 2007): a group's total stays unbiased.
    lots = 1 - np.random.default_rng(0).random(len(shares))
    ranked = sorted(
        ((share / lot, text) for (text, share), lot in zip(shares.items(), lots, strict=True)), reverse=True
    )
    return {text: max(shares[text], float(ranked[_QUESTIONS_GROUPED][0])) for _, text in ranked[:_QUESTIONS_GROUPED]}


def _sample(connection: Connection, target: str, day: date, now: datetime) -> tuple[int, list[tuple[str, datetime]]]:
    span = datetime.combine(day, time.min, UTC), min(datetime.combine(day, time.max, UTC), now)
    sample = traffic.some_questions(connection, target, *span, limit=RECORDS_A_DAY)
    return traffic.count(connection, target, *span), [(shortened(text), at) for text, at in sample]


def _incident_state(connection: Connection, target: str) -> tuple[Incident | None, date]:
    """The open incident, and the day on which someone last took a rise as the new normal."""
    subject = Kind.COVERAGE_DROP, TRAFFIC_TOPIC
    ours = [each for each in incidents.recent(connection, target) if each.finding.subject == subject]
    accepted = [each.closed_at.date() for each in ours if each.accepted and each.closed_at]
    return next((each for each in ours if not each.closed_at), None), max(accepted, default=date.min)
