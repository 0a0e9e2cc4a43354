"""A stored record as JSON."""

from monitor.domain.answers import Answer
from monitor.domain.text import Document
from monitor.domain.traffic import Query

_FEEDBACK = {True: "down", False: "up", None: None}


def record_document(query: Query) -> Document:
    answer = query.answer or Answer(text="")
    calls = answer.tool_calls and [
        {"name": call.name, "arguments": call.parsed_arguments, "result": call.result} for call in answer.tool_calls
    ]
    return {
        "time": query.at.isoformat(),
        "question": query.case.question,
        "history": [turn._asdict() for turn in query.case.history],
        "answer": query.answer and answer.text,
        "contexts": answer.contexts,
        "retrieved_document_ids": answer.document_ids,
        "tool_calls": calls,
        "model": query.model,
        "version": query.version,
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
        "finish_reason": answer.finish_reason,
        "latency_seconds": answer.latency_seconds,
        "session": query.session,
        "user_group": query.user_group,
        "feedback": _FEEDBACK[query.thumbs_down],
        "asked_again": query.asked_again,
        "trace_id": query.trace_id,
    }
