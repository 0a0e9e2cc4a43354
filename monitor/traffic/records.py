"""A stored record as JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from monitor.domain.answers import Answer
from monitor.domain.cases import Turn
from monitor.domain.schemas import PART_NAMES, ToolCallDocument
from monitor.domain.text_limits import EXCERPT_CHARACTERS, excerpt_of, size_of, start_of
from monitor.domain.traffic import Query
from monitor.traffic.schemas import RecordDocument


def record_documents(queries: Iterable[Query], *, room: int) -> Iterator[RecordDocument]:
    """Past `room` characters in all, records come as excerpts."""
    for query in queries:
        room -= len(query.case.question) + _characters(query.case.history)
        room -= size_of(query.answer) if query.answer else 0
        yield record_document(query) if room >= 0 else _excerpt(query)


def _excerpt(query: Query) -> RecordDocument:
    """Of its history, the last turn stays."""
    question = start_of(query.case.question, EXCERPT_CHARACTERS)
    history = query.case.history
    if _characters(history) > EXCERPT_CHARACTERS:
        history = (Turn(*(start_of(text, EXCERPT_CHARACTERS) for text in history[-1])),)
    case = replace(query.case, question=question, history=history)
    document = record_document(replace(query, case=case, answer=query.answer and excerpt_of(query.answer)))
    cut = [name for name in ("question", "history") if getattr(case, name) != getattr(query.case, name)]
    return document | {"cut": [*cut, *document["cut"]]}


def _characters(history: Iterable[Turn]) -> int:
    return sum(len(role) + len(content) for role, content in history)


def record_document(query: Query) -> RecordDocument:
    answer = query.answer or Answer(text="")
    calls: list[ToolCallDocument] = [
        {"name": call.name, "arguments": call.parsed_arguments, "result": call.result}
        for call in answer.tool_calls or ()
    ]
    return {
        "time": query.at.isoformat(),
        "question": query.case.question,
        "history": [{"role": role, "content": content} for role, content in query.case.history],
        "answer": answer.text if query.answer else None,
        "contexts": answer.contexts,
        "retrieved_document_ids": answer.document_ids,
        "tool_calls": None if answer.tool_calls is None else calls,
        "model": query.model,
        "version": query.version,
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
        "finish_reason": answer.finish_reason,
        "latency_seconds": answer.latency_seconds,
        "session": query.session,
        "user_group": query.user_group,
        "feedback": None if query.thumbs_down is None else "down" if query.thumbs_down else "up",
        "asked_again": query.asked_again,
        "trace_id": query.trace_id,
        "cut": [PART_NAMES[part] for part in answer.cut],
    }
