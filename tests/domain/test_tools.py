import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.tools import ToolCall, ToolCallReader, tool_calls_in

ORDER = ToolCall("get_order", '{"id": 7}', "shipped")

FORMS = {
    "plain": [{"name": "get_order", "arguments": {"id": 7}, "result": "shipped"}],
    "openai chat": [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c", "type": "function", "function": {"name": "get_order", "arguments": '{"id":7}'}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "shipped"},
        {"role": "assistant", "name": "helper", "content": "It has shipped."},
    ],
    "openai responses": [
        {"type": "reasoning", "id": "r", "summary": []},
        {"type": "function_call", "id": "f", "call_id": "c", "name": "get_order", "arguments": '{"id":7}'},
        {"type": "function_call_output", "call_id": "c", "output": "shipped"},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "Let me look."},
                {"type": "tool_use", "id": "c", "name": "get_order", "input": {"id": 7}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "shipped"}]}],
        },
    ],
    "langchain, with an earlier turn": [
        {"type": "human", "content": "Hello"},
        {"type": "ai", "content": "", "tool_calls": [{"name": "greet", "args": {}, "id": "a", "type": "tool_call"}]},
        {"type": "human", "content": "Where is order 7?"},
        {"type": "ai", "content": "", "tool_calls": [{"name": "get_order", "args": {"id": 7}, "id": "c"}]},
        {"type": "tool", "name": "get_order", "id": "m", "tool_call_id": "c", "content": "shipped"},
    ],
    "vercel stream": [
        {"type": "tool-input-start", "toolCallId": "c", "toolName": "get_order"},
        {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": '{"id"'},
        {"type": "tool-input-available", "toolCallId": "c", "toolName": "get_order", "input": {"id": 7}},
        {"type": "tool-output-available", "toolCallId": "c", "output": "shipped"},
    ],
    "opentelemetry": [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "get_order", "arguments": {"id": 7}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "shipped"}]},
    ],
    "ragas, which has no ids": [
        {"type": "ai", "content": "", "tool_calls": [{"name": "get_order", "args": {"id": 7}}]},
        {"type": "tool", "content": "shipped"},
    ],
    "deepeval": [{"name": "get_order", "input_parameters": {"id": 7}, "output": "shipped"}],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_call(form):
    assert tool_calls_in(FORMS[form]) == (ORDER,)


def test_names_alone_are_calls_without_arguments():
    assert tool_calls_in(["search", {"type": "web_search_call", "id": "w"}]) == (
        ToolCall("search"),
        ToolCall("web_search"),
    )


def test_arguments_that_are_not_json_are_kept_as_sent():
    assert tool_calls_in([{"name": "sql", "arguments": '{"q": "sel'}]) == (ToolCall("sql", '{"q": "sel'),)


@given(st.dictionaries(st.text("abc"), st.text('xyé"\\') | st.integers(), min_size=1), st.integers(1, 9))
def test_streamed_arguments_are_joined_however_they_are_cut(arguments, size):
    text = json.dumps(arguments)
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    openai, anthropic = ToolCallReader(), ToolCallReader()
    for index, name in enumerate("ab"):
        openai.take({"tool_calls": [{"index": index, "id": name, "function": {"name": name, "arguments": ""}}]})
        block = {"type": "tool_use", "id": name, "name": name, "input": {}}
        anthropic.take({"type": "content_block_start", "index": index, "content_block": block})
    for piece in pieces:
        for index in (0, 1):
            openai.take({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
            delta = {"type": "input_json_delta", "partial_json": piece}
            anthropic.take({"type": "content_block_delta", "index": index, "delta": delta})

    assert openai.calls == anthropic.calls
    assert [(call.name, call.parsed_arguments) for call in openai.calls] == [("a", arguments), ("b", arguments)]


_KEYS = st.sampled_from(["name", "type", "role", "id", "index", "function", "content", "delta", "arguments", "output"])
_LEAVES = st.none() | st.integers(0, 1) | st.sampled_from(["tool", "user", "input_json_delta", "x", ""])


@given(st.recursive(_LEAVES, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner)))
def test_any_json_is_read_without_an_error(document):
    assert all(call.name for call in tool_calls_in(document))
