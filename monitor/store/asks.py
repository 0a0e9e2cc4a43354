"""Every question asked, with its answer, passages, grades and reasons."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from math import inf
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, delete, insert, select, tuple_, update

from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.grades import Failed, Grade, Score, Skipped
from monitor.domain.runs import Ask
from monitor.domain.text_limits import excerpt_of, size_of, within_limits
from monitor.store import passages
from monitor.store.documents import ANSWER, CASE
from monitor.store.statements import in_batches, insert_missing, rows_in
from monitor.store.tables import ask_texts, asks, cases, runs

TEXT_DROPPED = "[text removed by retention]"
PAGE_CHARACTERS = 20_000_000  # of answers and passages in one page of the API
TEXTS_AT_ONCE = 4

_ASKS_A_BATCH, _CHARACTERS_A_BATCH = 100, 1_000_000
_CHARACTERS_MATCHED = 500  # SQLite limits a pattern's length
_FEW_CASES = 100  # beyond this, reading whole runs is as quick

Place = tuple[int, int]  # a run's id, and a position in it


class AskScores(NamedTuple):
    """An ask without its text. A metric that failed maps to None; one that was skipped is absent."""

    run_id: int
    position: int
    round: int
    case: Case
    answer_hash: int
    scores: dict[str, float | None]


class StoredAsk(NamedTuple):
    run_id: int
    position: int
    at: datetime
    ask: Ask
    has_text: bool  # False if it went unanswered, or retention has dropped the text


def case_key(target: str, case_id: str) -> str:
    """A short name for a case, whose own id can be a whole question."""
    return digest(target, case_id)


def without_text(run_id: int, position: int, ask: Ask) -> AskScores:
    answer = ask.answer
    fingerprint = int(digest(answer.text, answer.contexts)[:15], 16) if answer else 0
    scores = {metric: ask.score(metric) for metric, grade in ask.grades.items() if not isinstance(grade, Skipped)}
    return AskScores(run_id, position, ask.round, ask.case, fingerprint, scores)


def save(connection: Connection, target: str, run_id: int, made: Sequence[Ask]) -> None:
    wordings, rows, texts = {}, [], []
    retrieved = (text for ask in made if ask.answer for text in ask.answer.contexts or ())
    passage_ids = passages.save(connection, target, run_id, retrieved)
    for position, ask in enumerate(made):
        wording = CASE.dump_json(ask.case, exclude_defaults=True).decode()
        wordings[case_digest := digest(wording)] = wording
        scores = without_text(run_id, position, ask)
        place = {"run_id": run_id, "position": position}
        rows.append(
            {
                **place,
                "round": ask.round,
                "case_key": case_key(target, ask.case.id),
                "case_digest": case_digest,
                "answer_hash": scores.answer_hash,
                "latency_seconds": ask.answer and ask.answer.latency_seconds,
                "unanswered_reason": ask.why_unanswered,
                "scores": to_json(scores.scores).decode(),
            }
        )
        if ask.answer:
            answer = ANSWER.dump_json(ask.answer, exclude_defaults=True, exclude={"contexts"}).decode()
            ids = (
                None
                if (contexts := ask.answer.contexts) is None
                else to_json([passage_ids[each] for each in contexts]).decode()
            )
            reasons = to_json({metric: grade.reason for metric, grade in ask.grades.items()}).decode()
            texts.append({**place, "answer": answer, "reasons": reasons, "passage_ids": ids})
    insert_missing(connection, cases, [{"digest": key, "document": wordings[key]} for key in sorted(wordings)])
    for table, values in (asks, rows), (ask_texts, texts):
        if values:
            connection.execute(insert(table), values)


def of_run(connection: Connection, run_id: int) -> list[StoredAsk]:
    return list(_load(connection, asks.c.run_id == run_id, within_limits))


def as_stored(connection: Connection, run_id: int) -> Iterator[StoredAsk]:
    """A run's asks one at a time, with any text that the first release kept beyond today's limits."""
    return _load(connection, asks.c.run_id == run_id, lambda answer: answer)


def of_case(connection: Connection, key: str, *, limit: int) -> list[StoredAsk]:
    """The latest asks of the case with this `case_key`, oldest first."""
    newest = select(asks.c.run_id, asks.c.position).where(asks.c.case_key == key)
    rows = connection.execute(newest.order_by(asks.c.run_id.desc(), asks.c.position).limit(limit))
    return at_places(connection, [(run_id, position) for run_id, position in rows], room=PAGE_CHARACTERS)


def cases_asking(connection: Connection, question: str) -> list[Case]:
    """Each stored wording of a case with this question, under whatever id and of whichever target."""
    start = to_json(question[:_CHARACTERS_MATCHED]).decode().removesuffix('"')
    documents = connection.scalars(select(cases.c.document).where(cases.c.document.contains(start, autoescape=True)))
    return [case for case in map(CASE.validate_json, documents) if case.question == question]


def at_places(connection: Connection, places: Iterable[Place], *, room: float = inf) -> list[StoredAsk]:
    """Past `room` characters in all, answers come as excerpts."""
    fitted = _fitting(room)
    return [stored for where in _among(places) for stored in _load(connection, where, fitted)]


def answers_at(connection: Connection, places: Iterable[Place]) -> dict[Place, Answer]:
    """Those that are stored whole, without their grades, which take longer to read."""
    fitted = _fitting(PAGE_CHARACTERS)
    rows = (each for where in _among(places) for each in _rows(connection, where))
    found = {(row["run_id"], row["position"]): fitted(answer) for row, answer in rows if answer}
    return {place: answer for place, answer in found.items() if not answer.cut}


def scores_by_run(
    connection: Connection, target: str, run_ids: Iterable[int], case_ids: Collection[str] | None = None
) -> Iterator[list[AskScores]]:
    """One run at a time, so that a long history is never held whole. Other cases may come with `case_ids`."""
    columns = asks.c.position, asks.c.round, asks.c.case_digest, asks.c.answer_hash, asks.c.scores
    query = select(*columns).where(asks.c.run_id == bindparam("run")).order_by(asks.c.position)
    if case_ids is not None and len(case_ids) <= _FEW_CASES:
        query = query.where(asks.c.case_key.in_([case_key(target, each) for each in case_ids]))
    wordings: dict[str, Case] = {}
    for run_id in run_ids:
        rows = connection.execute(query, {"run": run_id}).all()
        wordings |= _cases(connection, {row[2] for row in rows} - wordings.keys())
        yield [
            AskScores(run_id, position, round_, wordings[case_digest], answer_hash, from_json(scores))
            for position, round_, case_digest, answer_hash, scores in rows
        ]


def drop_texts(connection: Connection, target: str, before: datetime, spared: Collection[int] = ()) -> None:
    """Forget the answers, passages and reasons of older runs. Their scores stay."""
    old = (runs.c.target == target) & (runs.c.started_at < before) & ~runs.c.texts_dropped & runs.c.id.not_in(spared)
    passages.release(connection, target, select(runs.c.id).where(old))
    connection.execute(delete(ask_texts).where(ask_texts.c.run_id.in_(select(runs.c.id).where(old))))
    connection.execute(update(runs).where(old).values(texts_dropped=True))


def _cases(connection: Connection, digests: Collection[str]) -> dict[str, Case]:
    rows = rows_in(connection, select(cases.c.digest, cases.c.document), cases.c.digest, digests)
    return {key: CASE.validate_json(document) for key, document in rows}


def _fitting(room: float) -> Callable[[Answer], Answer]:
    def fitted(answer: Answer) -> Answer:
        nonlocal room
        answer = within_limits(answer)
        room -= size_of(answer)
        return answer if room >= 0 else excerpt_of(answer)

    return fitted


def _among(places: Iterable[Place]) -> Iterator[ColumnElement[Any]]:
    for batch in in_batches(sorted(places)):
        # SQLite uses no index for the pairs alone.
        yield asks.c.run_id.in_({run_id for run_id, _ in batch}) & tuple_(asks.c.run_id, asks.c.position).in_(batch)


def _load(connection: Connection, where: ColumnElement[Any], kept: Callable[[Answer], Answer]) -> Iterator[StoredAsk]:
    case_of = cache(CASE.validate_json)
    for row, answer in _rows(connection, where):
        ask = _ask(row, case_of(row["document"]), answer and kept(answer))
        yield StoredAsk(row["run_id"], row["position"], row["started_at"], ask, answer is not None)


def _rows(connection: Connection, where: ColumnElement[Any]) -> Iterator[tuple[RowMapping, Answer | None]]:
    """A few at a time, since an answer that the first release stored can be of any size."""
    query = (
        select(
            asks, runs.c.started_at, cases.c.document, ask_texts.c.answer, ask_texts.c.reasons, ask_texts.c.passage_ids
        )
        .select_from(asks.join(runs).join(cases).outerjoin(ask_texts))
        .where(where)
        .order_by(asks.c.run_id, asks.c.position)
    )
    reader = passages.PassageReader(connection)
    for rows in _batches(connection.execute(query.execution_options(yield_per=TEXTS_AT_ONCE)).mappings()):
        reader.fetch([each for row in rows for each in from_json(row["passage_ids"] or "[]")])
        yield from ((row, _answer(row, reader)) for row in rows)


def _batches(rows: Iterable[RowMapping]) -> Iterator[list[RowMapping]]:
    """Each batch costs a query for its passages."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row["answer"] or "")
        if len(batch) == _ASKS_A_BATCH or size > _CHARACTERS_A_BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _answer(row: RowMapping, reader: passages.PassageReader) -> Answer | None:
    answer = row["answer"] and ANSWER.validate_json(row["answer"])
    if row["passage_ids"] is None:
        return answer or None
    contexts = reader.texts(from_json(row["passage_ids"]))
    return None if contexts is None else replace(answer, contexts=contexts)


def _ask(row: RowMapping, case: Case, answer: Answer | None) -> Ask:
    if row["unanswered_reason"] is not None:
        return Ask(case=case, reply=Unanswered(row["unanswered_reason"]), round=row["round"])
    scores = from_json(row["scores"])
    if answer is None:
        answer, reasons = Answer(text=TEXT_DROPPED, latency_seconds=row["latency_seconds"]), dict.fromkeys(scores, "")
    else:
        reasons = from_json(row["reasons"])
    grades = {metric: _grade(scores, metric, reason) for metric, reason in reasons.items()}
    return Ask(case=case, reply=answer, grades=grades, round=row["round"])


def _grade(scores: dict[str, float | None], metric: str, reason: str) -> Grade:
    if metric not in scores:
        return Skipped(reason)
    value = scores[metric]
    return Failed(reason) if value is None else Score(value, reason)
