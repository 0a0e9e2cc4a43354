"""Real answers that show what is wrong."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.alerts import Example
from monitor.domain.grades import Score
from monitor.domain.metrics import DEFAULT_PASS_MARK, HAS_CITATION
from monitor.domain.text import listed, short
from monitor.domain.thinking import without_thinking
from monitor.domain.traffic import RECENT_DAYS, Query
from monitor.store import traffic, traffic_counts
from monitor.traffic.falls import Fall
from monitor.traffic.signals import NO_THUMBS_DOWN, Signals

_EXAMPLES, _RECORDS_SEARCHED, _GRADES_SEARCHED, _QUOTED_CHARACTERS = 6, 1000, 100, 1000


def of_fall(
    connection: Connection, fall: Fall, target: TargetSettings, *, is_judged: bool, now: datetime
) -> tuple[Example, ...]:
    """The worst of a fair sample."""
    metric, part = fall.drop.metric, fall.drop.slice
    having: dict[str, object] = {"thumbs_down": True} if metric == NO_THUMBS_DOWN else {}
    if part and fall.part:
        having[part.dimension] = fall.part.code if part.dimension == "topic" else part.name
    ids = traffic_counts.some_records(
        connection, target.name, fall.since, now, having, graded=is_judged, limit=_RECORDS_SEARCHED
    )
    queries, signals = traffic.load(connection, ids), Signals(target.traffic.decline_phrases)
    if is_judged:
        rulings = {each: own[metric] for each, own in traffic.rulings(connection, ids).items() if metric in own}
        scores = {each: Score(ruling.score, ruling.reason) for each, ruling in rulings.items()}
    else:
        scores = {each: score for each, query in queries.items() if (score := signals.of(query).get(metric))}
    bad = [each for each in ids if each in scores and scores[each].value < max(DEFAULT_PASS_MARK, fall.drop.value)]
    bad.sort(key=lambda each: scores[each].value)
    return _examples(target, queries, ((each, scores[each].reason) for each in bad))


def recent_bad_answers(connection: Connection, target: TargetSettings, now: datetime) -> tuple[Example, ...]:
    """Some that users gave a thumbs-down, and those of the latest sample that scored lowest."""
    since = now - timedelta(days=RECENT_DAYS)
    disliked = traffic_counts.some_records(
        connection, target.name, since, now, {"thumbs_down": True}, graded=False, limit=_EXAMPLES // 2
    )
    graded = [each.record.id for each in traffic.graded(connection, target.name, now, None, limit=_GRADES_SEARCHED)]
    failed = sorted(
        (ruling.score, each, f"{metric} {ruling.score:.2f}. {ruling.reason}")
        for each, own in traffic.rulings(connection, graded).items()
        for metric, ruling in own.items()
        if not ruling.agrees_with(1) and metric != HAS_CITATION  # which many good answers lack
    )
    reasons = [(each, "The user gave it a thumbs-down.") for each in disliked]
    reasons += [(each, reason) for _, each, reason in failed[: 3 * _EXAMPLES]]
    return _examples(target, traffic.load(connection, {each for each, _ in reasons}), reasons)


def _examples(
    target: TargetSettings, queries: Mapping[int, Query], reasons: Iterable[tuple[int, str]]
) -> tuple[Example, ...]:
    """The first few, each question once."""
    found: dict[str, Example] = {}
    for record_id, reason in reasons:
        if (query := queries.get(record_id)) and query.case.id not in found and len(found) < _EXAMPLES:
            found[query.case.id] = Example(
                case_id=query.case.id,
                question=short(query.case.question, _QUOTED_CHARACTERS),
                after=short(without_thinking(query.answer.text), _QUOTED_CHARACTERS) if query.answer else "",
                reason=" ".join([short(reason, _QUOTED_CHARACTERS), *_clues(query)]),
                trace_id=query.trace_id,
                trace_url=target.trace_link(query.trace_id),
                record_id=record_id,
            )
    return tuple(found.values())


def _clues(query: Query) -> Iterator[str]:
    """They tell a bad release or index from a bad prompt, without a tool in which to open the trace."""
    if query.version:
        yield f'Version "{query.version}".'
    if (answer := query.answer) and answer.document_ids:
        yield f"It retrieved {listed([answer.title_by_id.get(each) or each for each in answer.document_ids], 'and')}."
