"""Export requests like those that OpenInference sends for a LangChain chain: nine spans and 30 KB to a question."""

import json
import random
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from itertools import count

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SPANS_A_TRACE, SPANS_A_REQUEST = 9, 512  # the latter is the SDK's default

chance = random.Random(0)
_WORDS = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 8))) for _ in range(3000)] + ["14", "2026"] * 30
_ENGLISH = ["the", "and", "with", "that", "you", "are"] * 250


def requests(
    service: str, size: int = SPANS_A_REQUEST, corpus: int = 5000, *, english: bool = True
) -> Iterator[ExportTraceServiceRequest]:
    """Without end. Every question and answer is new, and most requests end in the middle of a trace."""
    words = _WORDS + _ENGLISH * english

    def prose(length: int) -> str:
        return " ".join(chance.choices(words, k=length)) + "."

    passages = [prose(130) for _ in range(corpus)]
    spans = (span for _ in count() for span in _trace(prose, passages))
    while True:
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = service
        scope = group.scope_spans.add()
        for _ in range(size):
            fields, attributes = next(spans)
            span = scope.spans.add(**fields)
            for key, value in attributes.items():
                setattr(
                    span.attributes.add(key=key).value, "string_value" if isinstance(value, str) else "int_value", value
                )
        yield request


def as_json(request: ExportTraceServiceRequest) -> bytes:
    document = MessageToDict(request, use_integers_for_enums=True)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {name: b64decode(span[name]).hex() for name in ("traceId", "spanId", "parentSpanId") if name in span}
    return json.dumps(document).encode()


def _trace(
    prose: Callable[[int], str], passages: list[str]
) -> Iterator[tuple[dict[str, object], dict[str, str | int]]]:
    question, answer = f"{prose(12)} I am ann{chance.randrange(10**6)}@example.com", prose(100)
    found = [{"id": f"doc-{n}", "page_content": passages[n]} for n in chance.sample(range(len(passages)), 3)]
    context = "\n".join(each["page_content"] for each in found)
    both, prompt = json.dumps({"context": context, "question": question}), f"{context}\nQuestion: {question}"
    messages, said = json.dumps({"messages": [{"type": "human", "content": prompt}]}), json.dumps({"content": answer})
    documents = {
        f"retrieval.documents.{n}.document.{name}": value
        for n, each in enumerate(found)
        for name, value in (("id", each["id"]), ("content", each["page_content"]), ("metadata", '{"page": 1}'))
    }
    model = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": prompt,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
        "llm.model_name": "gpt-4o-mini",
        "llm.token_count.prompt": 600,
        "llm.token_count.completion": 130,
        "llm.token_count.total": 730,
    }
    trace, ids, now = chance.randbytes(16), [b"", *(chance.randbytes(8) for _ in range(SPANS_A_TRACE))], time.time_ns()
    for order, (number, parent, kind, given, gave, more) in enumerate(
        (
            (4, 3, "RETRIEVER", question, json.dumps({"documents": found}), documents),
            (5, 3, "CHAIN", json.dumps(found), context, {}),
            (3, 2, "CHAIN", question, context, {}),
            (6, 2, "CHAIN", question, question, {}),
            (2, 1, "CHAIN", question, both, {}),
            (7, 1, "PROMPT", both, messages, {}),
            (8, 1, "LLM", messages, said, model),
            (9, 1, "CHAIN", said, answer, {}),
            (1, 0, "CHAIN", question, answer, {}),
        )
    ):
        times = {"start_time_unix_nano": now - 10**9 + number * 10**6, "end_time_unix_nano": now - 10**8 + order}
        fields = {"trace_id": trace, "span_id": ids[number], "parent_span_id": ids[parent], "name": kind, **times}
        yield (
            fields,
            {"openinference.span.kind": kind, "input.value": given, "output.value": gave, "session.id": "s-1", **more},
        )
