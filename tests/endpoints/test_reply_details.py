import pytest

from tests.endpoints.asking import reply_to, sse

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
