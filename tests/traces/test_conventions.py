"""Each convention's spans, written here after what the real SDKs send in `test_real_applications`."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.errors import InputError
from monitor.domain.traces import TraceOutcome
from monitor.traces.joining import Trace
from monitor.traces.labels import LabelReader
from monitor.traces.otlp import spans_in_json, spans_in_protobuf
from monitor.traces.steps import STEPS, steps_of
from monitor.traffic.records import record_document
from tests.traces.spans import (
    ANSWER,
    PASSAGES,
    QUESTION,
    as_json,
    as_protobuf,
    documents,
    kind,
    model_call,
    pairs,
    rag_trace,
    span,
)

FOUND = [{"id": f"doc{n}", "page_content": text, "metadata": {}} for n, text in enumerate(PASSAGES)]
HISTORY = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
CHAT = [{"role": "system", "content": "Be brief."}, *HISTORY, {"role": "user", "content": QUESTION}]
PARTS = [{"role": each["role"], "parts": [{"type": "text", "content": each["content"]}]} for each in CHAT]
SAID = [{"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}]
ARGUMENTS = {"number": 7}


def encoded(attributes):
    return {key: value if isinstance(value, str | int) else json.dumps(value) for key, value in attributes.items()}


def mlflow(span_type, inputs, outputs, **more):
    given = {"mlflow.spanType": span_type, "mlflow.spanInputs": inputs, "mlflow.spanOutputs": outputs, **more}
    return {key: json.dumps(value) for key, value in given.items()}


def langfuse(span_type, given, gave, **more):
    own = {"type": span_type, "input": given, "output": gave, **more}
    return encoded({f"langfuse.observation.{key}": value for key, value in own.items()})


def traceloop(span_kind, given, gave, **more):
    own = {"traceloop.span.kind": span_kind, "traceloop.entity.input": given, "traceloop.entity.output": gave}
    return encoded(own | more)


def gen_ai(operation, **more):
    return {"gen_ai.operation.name": operation} | {f"gen_ai.{key}": value for key, value in more.items()}


USED = {"request.model": "small", "usage.input_tokens": 30, "usage.output_tokens": 5}
# Root, retriever, tool and model.
CONVENTIONS = {
    "openinference": (
        encoded(kind("CHAIN", {"question": QUESTION, "chat_history": HISTORY}, {"answer": ANSWER}))
        | {"session.id": "s"},
        kind("RETRIEVER", "refunds", **documents(PASSAGES)),
        encoded(kind("TOOL", {"kwargs": ARGUMENTS}, {"raw_output": "Shipped"}, **{"tool.name": "order"})),
        model_call(QUESTION, ANSWER),
    ),
    "gen_ai": (
        gen_ai("invoke_agent", **{"conversation.id": "s"}),
        gen_ai(
            "retrieval",
            **{"retrieval.documents": [{"id": each["id"], "content": each["page_content"]} for each in FOUND]},
        ),
        gen_ai(
            "execute_tool", **{"tool.name": "order", "tool.call.arguments": ARGUMENTS, "tool.call.result": "Shipped"}
        ),
        gen_ai("chat", **{"input.messages": PARTS, "output.messages": json.dumps(SAID)}, **USED),
    ),
    "openllmetry": (
        traceloop("workflow", {"args": ["u1", QUESTION], "kwargs": {}}, json.dumps(ANSWER))
        | {"traceloop.association.properties.session_id": "s"},
        traceloop("task", {"query": "refunds"}, {"documents": FOUND}, **gen_ai("vector_db_retrieve")),
        traceloop("tool", {"input_str": "", "inputs": ARGUMENTS}, {"output": "Shipped", "kwargs": {}})
        | {"traceloop.entity.name": "order"},
        {f"gen_ai.prompt.{n}.{key}": value for n, each in enumerate(CHAT) for key, value in each.items()}
        | {"gen_ai.completion.0.content": ANSWER, "gen_ai.request.model": "small", "llm.request.type": "chat"}
        | {"gen_ai.usage.prompt_tokens": 30, "gen_ai.usage.completion_tokens": 5},
    ),
    "langfuse": (
        langfuse("span", {"args": [], "kwargs": {"user_question": QUESTION}}, ANSWER) | {"session.id": "s"},
        langfuse("retriever", "refunds", FOUND),
        langfuse("tool", ARGUMENTS, {"type": "tool", "content": "Shipped"}),
        langfuse("generation", CHAT, {"role": "assistant", "content": ANSWER}, usage_details={"input": 30, "output": 5})
        | {"langfuse.observation.model.name": "small"},
    ),
    "mlflow": (
        mlflow(
            "CHAIN", {"messages": CHAT}, {"messages": [*CHAT, {"type": "ai", "content": ANSWER}]}, **{"session.id": "s"}
        ),
        mlflow("RETRIEVER", {"query": "refunds"}, FOUND),
        mlflow("TOOL", ARGUMENTS, "Shipped"),
        mlflow("CHAT_MODEL", {"messages": CHAT}, {"choices": [{"message": SAID[0]}]}, **{"mlflow.llm.model": "small"})
        | encoded({"mlflow.chat.tokenUsage": {"input_tokens": 30, "output_tokens": 5}}),
    ),
}


def joined(spans, columns=None, *, read=spans_in_json, write=as_json):
    """The same whether its spans come together or one by one."""
    spans, labels, now = list(read(write(spans))), LabelReader(columns or {}), datetime.now(UTC)
    together, apart = (
        Trace.of(STEPS.dump_json(steps_of(each, labels)).decode() for each in arrivals).record("t", now)
        for arrivals in ([spans], [[each] for each in spans])
    )
    assert together == apart
    return together if isinstance(together, TraceOutcome) else record_document(together)


@pytest.mark.parametrize("encoding", [{}, {"read": spans_in_protobuf, "write": as_protobuf}], ids=["json", "protobuf"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_each_convention_gives_the_same_record(convention, encoding):
    parts = enumerate(CONVENTIONS[convention], 1)
    record = joined([span(n, each, name="order") for n, each in parts][::-1], **encoding)
    expected = {
        "question": QUESTION,
        "history": HISTORY,
        "answer": ANSWER,
        "contexts": tuple(PASSAGES),
        "retrieved_document_ids": ("doc0", "doc1"),
        "tool_calls": [{"name": "order", "arguments": ARGUMENTS, "result": "Shipped"}],
        "model": "small",
        "prompt_tokens": 30,
        "completion_tokens": 5,
        "session": "s",
    }
    assert {name: record[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("retrievers", "contexts", "ids"),
    [
        ([], None, None),
        ([span(2, kind("RETRIEVER", "refunds"))], (), ()),
        ([span(2, kind("RETRIEVER"))], None, None),
        ([span(2, kind("RETRIEVER", "q", **documents(["__REDACTED__"])))], None, ("doc0",)),
        ([span(2, gen_ai("retrieval", **{"retrieval.documents": '[{"id": "a", "score": 1}]'}))], None, ("a",)),
        ([span(2, kind("RETRIEVER", "q", **documents(["the last"])), droppedAttributesCount=179)], None, None),
        (
            [span(n, kind("RETRIEVER", "q", **documents(["a", f"b{n}"]))) for n in (2, 3)],
            ("a", "b2", "b3"),
            ("doc0", "doc1"),
        ),
        (
            [
                span(2, kind("RETRIEVER", "q", **documents(["a", "b"]))),
                span(3, kind("RERANKER", **documents(["b"], "reranker.output_documents"))),
            ],
            ("b",),
            ("doc0",),
        ),
    ],
    ids=["no retriever", "found none", "capture off", "hidden", "ids alone", "attributes lost", "two", "reranked"],
)
def test_passages_that_are_not_known_differ_from_none_found(retrievers, contexts, ids):
    record = joined([span(1, kind("CHAIN", QUESTION, ANSWER)), *retrievers])
    assert (record["contexts"], record["retrieved_document_ids"]) == (contexts, ids)


@pytest.mark.parametrize(
    "output", ["<generator object>", "StopEvent(result=AgentOutput(resp...", '{"response_gen": 1}', '{"answer": "With']
)
def test_where_the_root_has_no_readable_answer_the_models_is_taken(output):
    passages = span(4, kind("CHAIN", "docs", "\n".join(PASSAGES)))
    assert joined([*rag_trace()[:2], passages, span(1, kind("CHAIN", QUESTION, output))])["answer"] == ANSWER


@pytest.mark.parametrize(
    ("query", "message"), [("refund time", QUESTION), (QUESTION, f"Context: {PASSAGES[0]} Question: {QUESTION}")]
)
def test_without_a_chain_the_question_is_the_users_and_neither_a_rewrite_nor_a_prompt(query, message):
    spans = [
        span(1, {}),
        span(2, kind("RETRIEVER", query, **documents(PASSAGES))),
        span(3, model_call(message, ANSWER)),
    ]
    assert joined(spans)["question"] == QUESTION


def test_an_argument_that_only_sounds_like_the_question_is_passed_over():
    given = json.dumps({"message_id": "m1", "system_prompt": "Be brief.", "customer_question": QUESTION})
    assert joined([span(1, kind("CHAIN", given, ANSWER))])["question"] == QUESTION


def test_two_exchanges_in_one_trace_are_not_mixed():
    def exchange(first, word):
        return [
            span(first, kind("CHAIN", f"{word}?", f"{word}.")),
            span(first + 1, kind("RETRIEVER", "q", **documents([word])), parent=first),
            span(first + 2, kind("LLM"), parent=first),
        ]

    record = joined([span(1, {}), *exchange(2, "one"), *exchange(5, "two")])
    assert (record["question"], record["answer"], record["contexts"]) == ("one?", "one.", ("one",))


def test_a_model_that_is_instrumented_twice_is_counted_once():
    inner = rag_trace()[1] | {"spanId": f"{4:016x}", "parentSpanId": f"{3:016x}"}
    assert joined([*rag_trace(), inner])["prompt_tokens"] == 30


def test_gen_ai_content_may_be_in_an_event():
    content = pairs({"gen_ai.input.messages": PARTS, "gen_ai.output.messages": SAID})
    events = [{"name": "gen_ai.client.inference.operation.details", "attributes": content}]
    assert joined([span(1, gen_ai("chat"), events=events)])["answer"] == ANSWER


def annotation(**fields):
    return {f"annotations.0.annotation.{key}": value for key, value in fields.items()}


@pytest.mark.parametrize(
    ("attributes", "feedback"),
    [
        (annotation(name="thumbs", score=0), "down"),
        (annotation(name="user feedback", label="positive"), "up"),
        (annotation(name="feedback", score=0, annotator_kind="LLM"), None),
        (annotation(name="hallucination", score=0), None),
        (annotation(name="feedback", score=0.4), None),
        ({"gen_ai.evaluation.name": "user_feedback", "gen_ai.evaluation.score.value": 1.0}, "up"),
        ({"metadata": '{"feedback": "👎"}'}, "down"),
    ],
)
def test_only_a_users_thumb_is_feedback(attributes, feedback):
    record = joined(rag_trace(**attributes))
    assert (record["feedback"], record["latency_seconds"]) == (feedback, 2)


def test_columns_name_the_attribute_of_a_label():
    record = joined(rag_trace(metadata='{"plan": "gold"}', feedback="down"), {"user_group": "plan", "feedback": None})
    assert (record["user_group"], record["feedback"]) == ("gold", None)


WORDS = st.sampled_from(
    "role content parts type user assistant tool text messages kwargs lc id data node documents metadata input output "  # noqa: SIM905
    "tool_calls name arguments CHAIN LLM RETRIEVER TOOL chat".split()
)
VALUES = st.recursive(
    WORDS | st.text(max_size=5) | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.booleans() | st.just("\ud800\0"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=10,
)
ATTRIBUTES = [each for parts in CONVENTIONS.values() for each in parts]


@given(st.sampled_from(ATTRIBUTES), st.data())
def test_no_value_of_an_attribute_breaks_a_request(attributes, data):
    name, value = data.draw(st.sampled_from(sorted(attributes))), data.draw(VALUES)
    for written in value, json.dumps(value):
        json.dumps(joined([span(1, attributes | {name: written})]))


@given(st.sampled_from(sorted(span(1, {}) | {"status": 0, "events": 0, "kind": 0, "flags": 0})), VALUES)
def test_a_field_of_the_wrong_type_is_bad_input_and_nothing_worse(name, value):
    try:
        joined([span(1, kind("CHAIN", QUESTION, ANSWER)) | {name: value}])
    except InputError as error:
        assert "not in the shape" in str(error)
