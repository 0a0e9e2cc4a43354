import pytest

from monitor.endpoints.discovery.probe import discover
from tests.endpoints.asking import ANSWER, CASE, reply_to, sse
from tests.endpoints.shapes import CHUNKS, RESPONSE
from tests.support.http import http_server

USAGE = {"prompt_tokens": "usage.read", "completion_tokens": "usage.written", "cost": "usage.cost"}


async def test_a_reply_gives_its_usage_finish_reason_and_trace():
    reply = {"answer": "Yes.", "stop": "length", "trace": "abc", "usage": {"read": 900, "written": 0, "cost": "0.002"}}
    answer = await reply_to(reply, finish_reason="stop", trace_id="trace", usage=USAGE)
    assert (answer.finish_reason, answer.trace_id) == ("length", "abc")
    assert (answer.prompt_tokens, answer.completion_tokens, answer.tokens, answer.cost) == (900, 0, 900, 0.002)


@pytest.mark.parametrize("sent", [None, "many", -1, True, "nan", "inf", 10**400, [3], ""])
async def test_what_is_no_amount_is_missing_and_not_zero(sent):
    answer = await reply_to({"answer": "Yes.", "usage": {"read": sent, "cost": sent}}, usage=USAGE)
    assert (answer.text, answer.tokens, answer.cost) == ("Yes.", None, None)


@pytest.mark.parametrize(
    ("sources", "titles"),
    [
        ([{"id": "1", "title": "Refunds"}, {"id": "2", "title": "Returns"}], ("Refunds", "Returns")),
        ([{"id": "1"}, {"id": "2", "title": "Returns"}], None),
        ([{"title": "Refunds"}], ("Refunds",)),
    ],
)
async def test_a_title_is_never_given_to_another_document(sources, titles):
    assert (await reply_to({"answer": "Yes.", "sources": sources}, titles="sources[].title")).titles == titles


async def test_a_stream_may_send_its_details_in_any_frame():
    frames = [{"sources": [{"id": name, "title": "Handbook"}]} for name in "ab"]
    frames += [{"answer": "Yes.", "stop": "stop"}, {"usage": {"read": 5, "written": 2}}]
    answer = await reply_to(sse(*frames), stream="sse", titles="sources[].title", finish_reason="stop", usage=USAGE)
    assert (answer.title_by_id, answer.finish_reason, answer.tokens) == ({"a": "Handbook", "b": "Handbook"}, "stop", 7)


async def test_marks_that_are_removed_are_kept_beside_the_text():
    answer = await reply_to({"answer": "30 days [doc1][doc2]."}, remove=r" ?\[doc\d\]")
    assert (answer.text, answer.removed) == ("30 days.", ("[doc1]", "[doc2]"))


@pytest.mark.parametrize("stream", ["none", "sse"])
async def test_a_response_that_met_its_token_limit_is_an_answer_that_was_cut(stream):
    cut = RESPONSE | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    cut["usage"] = {"input_tokens": 90, "output_tokens": 10}
    frames = {"type": "response.output_text.delta", "delta": ANSWER}, {"type": "response.incomplete", "response": cut}
    answer = await reply_to(cut if stream == "none" else sse(*frames), preset="openai-responses", stream=stream)
    assert (answer.text, answer.finish_reason, answer.tokens) == (ANSWER, "max_output_tokens", 100)


async def test_presets_map_titles_usage_and_the_finish_reason():
    usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_price": "0.0012"}
    dify = {"answer": ANSWER, "metadata": {"retriever_resources": CHUNKS, "usage": usage}}
    answer = await reply_to(dify, preset="dify")
    assert (answer.titles, answer.tokens, answer.cost) == (("A name", "A name"), 100, 0.0012)

    chat = {"choices": [{"message": {"content": ANSWER}, "finish_reason": "length"}], "usage": usage}
    answer = await reply_to(chat, preset="openai-chat")
    assert (answer.finish_reason, answer.tokens) == ("length", 100)


async def test_init_finds_the_details_of_a_reply_that_it_has_never_seen():
    reply = {
        "answer": ANSWER,
        "hits": [{"doc_id": "7f3a", "text": "Refunds are paid within 30 days.", "meta": {"title": "Refunds"}}],
        "llm": {"model": "small-2", "stopReason": "end_turn", "inputTokens": 90, "outputTokens": 10, "cost": 0.001},
        "traceId": "abc",
    }
    with http_server(lambda request: reply) as server:
        answer = (await discover({"url": server.url}, CASE.question)).answer
    assert (answer.title_by_id, answer.system_version) == ({"7f3a": "Refunds"}, "small-2")
    assert (answer.finish_reason, answer.trace_id, answer.tokens, answer.cost) == ("end_turn", "abc", 100, 0.001)
