"""Drawing questions for the eval set from traffic."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from monitor.datasets.records import case_id
from monitor.domain.cases import Case
from monitor.domain.errors import InputError
from monitor.domain.thinking import without_thinking
from monitor.domain.traffic import DraftCase, question_key
from monitor.store import traffic, traffic_copies
from monitor.traffic.embeddings import Embeddings, shortened
from monitor.traffic.topics import nearest, representatives

# However many are distinct, this many are embedded: the commonest, and a sample that stands for the rest.
COMMONEST, OTHERS = 5000, 10_000


@dataclass(frozen=True, kw_only=True)
class Draft:
    cases: Sequence[DraftCase]
    records: int
    uncovered: float  # of the traffic it was drawn from, so later traffic will be covered somewhat less


@dataclass(frozen=True)
class _AskedQuestion:
    record_id: int
    question: tuple[str, datetime]
    times: int
    stands_for: float


async def draw(embeddings: Embeddings, size: int, *, near: float, extend: Sequence[Case], now: datetime) -> Draft:
    """With cases to `extend`, it draws what they leave uncovered."""
    database, target = embeddings.database, embeddings.target
    pool, records = await database.fetch(_candidates, target)
    if not pool:
        raise InputError(f"{target} has no traffic to draw from. Load some with `rag-monitor traffic import FILE`.")
    vectors = await embeddings.of([each.question for each in pool])
    already = nearest(vectors, await embeddings.of([(case.question, now) for case in extend]))
    times, stands_for = np.array([(each.times, each.stands_for) for each in pool]).T
    # The root keeps the few favourite questions from taking every place.
    chosen = await asyncio.to_thread(
        representatives, vectors, np.sqrt(times) * stands_for, size, near=near, already=already
    )
    uncovered = np.maximum(already, nearest(vectors, vectors[chosen])) < near
    queries = await database.fetch(traffic.load, [pool[index].record_id for index in chosen])
    cases = [
        DraftCase(
            case=replace(query.case, id=case_id(query.case.question, query.case.history), created_at=now.date()),
            asked_at=query.at,
            times_asked=pool[index].times,
            suggestion=without_thinking(query.answer.text) if query.answer else None,
        )
        for index in chosen
        if (query := queries.get(pool[index].record_id))
    ]
    return Draft(cases=cases, records=records, uncovered=float(np.average(uncovered, weights=times * stands_for)))


def _candidates(connection: Connection, target: str) -> tuple[list[_AskedQuestion], int]:
    records = traffic.count(connection, target)
    common = traffic.distinct_questions(connection, target, commonest=True, limit=COMMONEST)
    # Among questions asked equally often the commonest are a sample too, and must not outweigh the others.
    least = min(common.values()) if len(common) == COMMONEST else 0
    common = {record_id: times for record_id, times in common.items() if times > least}
    sampled = traffic.distinct_questions(connection, target, commonest=False, limit=COMMONEST + OTHERS)
    rare = [record_id for record_id in sampled if record_id not in common][: COMMONEST + OTHERS - len(common)]
    scale = (records - sum(common.values())) / max(sum(sampled[record_id] for record_id in rare), 1)
    asked = common | {record_id: sampled[record_id] for record_id in rare}
    left_out = traffic_copies.left_out_keys(connection, target)
    return [
        _AskedQuestion(record_id, (shortened(question), at), asked[record_id], 1 if record_id in common else scale)
        for record_id, (question, at) in traffic.questions(connection, asked).items()
        if question_key(question) not in left_out
    ], records
