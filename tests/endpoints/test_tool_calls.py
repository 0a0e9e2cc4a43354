import pytest

from monitor.domain.tools import ToolCall
from tests.endpoints.asking import ndjson, reply_to, sse
from tests.endpoints.shapes import delta, message

CALL = ToolCall("get_order", '{"id": 7}')
FUNCTION = {"name": "get_order", "arguments": '{"id":7}'}
STEP = {"name": "get_order", "arguments": {"id": 7}}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "get_order", "input": {"id": 7}}
PIECES = ('{"id"', ":7}")

REPLIES = {
    "openai": (message(None, tool_calls=[{"id": "c", "function": FUNCTION}]), {"preset": "openai-chat"}),
    "openai stream": (
        sse(
            delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": "get_order", "arguments": ""}}]),
            *(delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in PIECES),
            delta(finish="tool_calls"),
            "[DONE]",
        ),
        {"preset": "openai-chat", "stream": "sse"},
    ),
    "responses": (
        {"object": "response", "output": [{"type": "function_call", "call_id": "c", **FUNCTION}]},
        {"preset": "openai-responses"},
    ),
    "anthropic": ({"content": [{"type": "text", "text": "Hm."}, TOOL_USE]}, {"answer": "content[0].text"}),
    "anthropic stream": (
        sse(
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hm."}},
            {"type": "content_block_start", "index": 1, "content_block": TOOL_USE | {"input": {}}},
            *(
                {
                    "type": "content_block_delta",
                    "index": 1,
                    "delta": {"type": "input_json_delta", "partial_json": piece},
                }
                for piece in PIECES
            ),
        ),
        {"answer": "delta.text", "stream": "sse"},
    ),
    "a stream that repeats its steps": (
        ndjson({"steps": [STEP]}, {"answer": "Shipped.", "steps": [STEP]}),
        {"tool_calls": "steps", "stream": "ndjson"},
    ),
}


@pytest.mark.parametrize("name", REPLIES)
async def test_a_call_is_read_from_a_reply_or_a_stream(name):
    reply, settings = REPLIES[name]
    assert (await reply_to(reply, **settings)).tool_calls == (CALL,)


async def test_a_reply_without_calls_made_none_only_if_they_are_mapped():
    found = [await reply_to({"answer": "Yes."}, **settings) for settings in ({}, {"tool_calls": "steps"})]
    assert [answer.tool_calls for answer in found] == [None, ()]


async def test_a_credential_that_a_tool_was_given_or_returned_is_masked():
    key = "sk-0123456789abcdef"
    reply = {"answer": "Yes.", "tool_calls": [{"name": "login", "arguments": {"key": key}, "result": f"Hello {key}"}]}
    answer = await reply_to(reply, headers={"Authorization": f"Bearer {key}"})
    assert answer.tool_calls == (ToolCall("login", '{"key": "***"}', "Hello ***"),)
