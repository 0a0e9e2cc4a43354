import asyncio
import gzip
import itertools
import json
import threading

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.endpoints.discovery.probe import discover
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.mapping import read_answer
from monitor.endpoints.presets import PRESETS
from monitor.endpoints.replies import MAX_NESTING
from monitor.endpoints.settings import EndpointSettings
from tests.endpoints.asking import (
    ANSWER,
    GOOD,
    IDS,
    PASSAGES,
    ask_all,
    documents,
    event,
    in_turn,
    ndjson,
    numbered,
    reply_to,
    sse,
)
from tests.support.http import Response, http_server

SSE = {"Content-Type": "text/event-stream"}


@pytest.mark.parametrize(
    ("sources", "contexts", "ids"),
    [
        ({}, None, None),
        ({"sources": None}, None, None),
        ({"sources": []}, (), ()),
        ({"sources": [{"id": 7, "text": "a"}, {"id": 8.0, "text": "b"}, {"id": "007"}]}, ("a", "b"), ("7", "8", "007")),
        ({"sources": [{"id": "x", "renamed": "a"}]}, None, ("x",)),
        ({"sources": [{"id": True, "text": {"moved": "a"}}]}, None, None),
        ({"sources": ["a", "b"]}, None, None),
    ],
)
async def test_passages_that_are_not_exposed_differ_from_none_retrieved(sources, contexts, ids):
    answer = await reply_to({"answer": ANSWER, **sources})
    assert (answer.contexts, answer.document_ids) == (contexts, ids)


async def test_one_string_is_one_passage():
    assert (await reply_to({"answer": "a", "context": "One. Two."}, contexts="context")).contexts == ("One. Two.",)


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("", ""),
        (42, "42"),
        (0, "0"),
        ("<think>90?\nNo.</think>\n\n30 days.", "30 days."),
        ("A<think>x</think> B<think>y</think>", "A B"),
        ("Opened by the prompt.</think>30 days.", "30 days."),
        ("<think>Out of tokens", ""),
        ("Use the <think> tag.", "Use the <think> tag."),
        ("a\x00b\ud800c", "ab\ufffdc"),
    ],
)
async def test_what_counts_as_the_answers_text(sent, read):
    assert (await reply_to({"answer": sent})).text == read


async def test_nothing_in_a_reply_is_unstorable():
    bad = "a\x00\udfff"
    answer = await reply_to({"answer": "a", "v": bad, "sources": [{"id": bad, "text": bad}]}, version="v")
    assert {*answer.contexts, *answer.document_ids, answer.system_version} == {"a\ufffd"}
    assert 'saying "a\ufffd"' in (await reply_to({"error": bad})).reason


async def test_the_version_comes_from_the_reply_or_a_header():
    assert (await reply_to(GOOD | {"meta": {"index": 12}}, version="meta.index")).system_version == "12"
    assert (await reply_to(Response(GOOD, headers={"X-Build": "b7"}), version_header="x-build")).system_version == "b7"


@pytest.mark.parametrize(
    ("reply", "settings", "reason"),
    [
        ({"text": ANSWER}, {}, "endpoint.answer"),
        ({"answer": None}, {}, "endpoint.answer"),
        ({"answer": {"text": ANSWER}}, {}, "endpoint.answer"),
        ({"answer": "", "error": "index missing"}, {}, "index missing"),
        ({"answer": "", "status": "error", "message": "index missing"}, {}, "index missing"),
        ("", {}, "is empty"),
        (Response("{}", headers={"Content-Type": "application/json; charset=hex"}), {}, "charset"),
        ('{"answer": "cut', {}, "not JSON"),
        ("<!DOCTYPE html><title>Sign in</title>", {}, "sign-in page"),
        ("<html>Sign in</html>", {"answer": None}, "sign-in page"),
        ("<html>Sign in</html>", {"stream": "ndjson"}, "sign-in page"),
        (Response("<html>Sign in</html>", headers={"Content-Type": "text/html"}), {"stream": "sse"}, "sign-in page"),
        (sse(GOOD), {}, "set endpoint.stream to sse"),
        (ndjson(GOOD, GOOD), {}, "set endpoint.stream to ndjson"),
        (sse({"answer": "a"}), {"stream": "sse", "end_marker": "[DONE]"}, "cut short"),
        (sse({"answer": "a"}), {"stream": "sse", "end_when": "done"}, "cut short"),
        (Response('data: {"answer": "a"}\n\ndata: {"ans', headers=SSE), {"stream": "sse"}, "cut short"),
        ('{"answer": "a"}\n{"ans', {"stream": "ndjson"}, "cut short"),
        (sse({"other": "a"}), {"stream": "sse"}, "endpoint.answer"),
        (Response(iter([b'{"answer": "a"}\n']), headers={"Content-Length": "99"}), {"stream": "ndjson"}, "broke"),
        (Response("not gzip", headers={"Content-Encoding": "gzip"}), {}, "decompressed"),
        (Response("x", headers={"Content-Encoding": "gzip, gzip"}), {}, "compressed"),
    ],
)
async def test_a_reply_without_an_answer_says_why(reply, settings, reason):
    assert reason in (await reply_to(reply, **settings)).reason


@pytest.mark.parametrize(
    "reply",
    [
        Response('{"answer": "café"}'.encode("utf-8-sig")),
        Response('{"answer": "café"}'.encode("latin-1"), headers={"Content-Type": "application/json; charset=latin-1"}),
        Response(gzip.compress('{"answer": "café", "error": null}'.encode()), headers={"Content-Encoding": "gzip"}),
    ],
)
async def test_ordinary_encodings_are_read(reply):
    assert (await reply_to(reply)).text == "café"


@pytest.mark.parametrize("stream", ["none", "sse", "ndjson"])
async def test_an_endless_reply_is_refused_at_the_size_limit(stream):
    reply = await reply_to(Response(itertools.repeat(b"x" * 65536)), stream=stream)
    assert "larger than 16 MB" in reply.reason


async def test_the_size_limit_counts_decompressed_bytes_and_admits_what_is_under_it():
    swollen = Response(
        gzip.compress(json.dumps({"debug": "x" * 1_800_000, "answer": "x" * 200_000}).encode()),
        headers={"Content-Encoding": "gzip"},
    )
    assert "larger than 1 MB" in (await reply_to(swollen, max_reply_megabytes=1)).reason
    assert len((await reply_to(swollen)).text) == 200_000


async def test_nesting_is_limited():
    def nested(levels):
        return '{"answer": "a", "other": [], "deep": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"

    assert (await reply_to(nested(MAX_NESTING))).text == "a"
    for levels in MAX_NESTING + 1, 100_000:
        assert "more than 64 levels" in (await reply_to(nested(levels))).reason


async def test_a_stream_joins_text_and_collects_passages_sent_one_at_a_time():
    frames = [{"sources": [source]} for source in GOOD["sources"]] + [{"answer": piece} for piece in ("", "20", "20")]
    answer = await reply_to(sse(*frames), stream="sse")

    assert (answer.text, answer.contexts, answer.document_ids) == ("2020", PASSAGES, IDS)
    assert 0 < answer.first_token_seconds <= answer.latency_seconds


async def test_a_character_split_over_two_frames_is_rejoined():
    assert (await reply_to(sse(r'{"answer": "\ud83d"}', r'{"answer": "\ude00"}'), stream="sse")).text == "\U0001f600"


async def test_frames_may_each_hold_the_whole_answer_so_far():
    frames = [{"answer": text} for text in ("30", "30 days", "")]
    assert (await reply_to(ndjson(*frames), stream="ndjson", replace_when=True)).text == "30 days"


@pytest.mark.parametrize("end", [{"end_when": "done"}, {"end_marker": "last"}])
async def test_a_finished_stream_that_is_never_closed_is_still_an_answer(end):
    released = threading.Event()

    def frames():
        yield (event({"answer": "a"}) + event(("last", {"done": True, "sources": GOOD["sources"]}))).encode()
        released.wait(60)

    answer = await reply_to(Response(frames(), headers=SSE), stream="sse", **end)
    released.set()
    assert (answer.text, answer.contexts) == ("a", PASSAGES)


def read(content, cuts=(), **settings):
    """Read bytes that arrive in pieces, which a real socket would not let a test choose."""

    async def chunks():
        for start, end in itertools.pairwise([0, *sorted(cut % (len(content) + 1) for cut in cuts), len(content)]):
            yield content[start:end]

    endpoint = EndpointSettings(url="https://rag.example.com", **settings)
    return asyncio.run(read_answer(endpoint, str, httpx.Response(200, content=chunks()), 0))


pieces = st.lists(st.text('a é\n\r\u2028\x85😀:"', max_size=5), min_size=1, max_size=6)
cuts = st.lists(st.integers(0, 500), max_size=20)


@given(pieces, cuts, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["data:", "data: "]), st.booleans())
def test_events_read_the_same_however_they_are_cut_and_spelled(pieces, cuts, newline, prefix, marked):
    frames = [json.dumps({"answer": piece}, ensure_ascii=False) for piece in pieces] + ["[DONE]"]
    text = f"{newline * 2}: keep alive{newline}".join(prefix + frame for frame in frames)
    content = text.encode("utf-8-sig" if marked else "utf-8")
    assert read(content, cuts, stream="sse", end_marker="[DONE]").text == "".join(pieces).strip()


@given(pieces, cuts, st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_lines_read_the_same_however_they_are_cut(pieces, cuts, newline):
    content = newline.join(json.dumps({"answer": piece}, ensure_ascii=False) for piece in pieces).encode()
    assert read(content, cuts, stream="ndjson").text == "".join(pieces).strip()


@given(pieces, st.integers(1, 500))
def test_a_stream_cut_anywhere_before_its_end_marker_is_never_an_answer(pieces, lost):
    content = ("".join(event({"answer": piece}) for piece in pieces) + "data: [DONE]").encode()
    with pytest.raises(EndpointError):
        read(content[:-lost], stream="sse", end_marker="[DONE]")


@given(st.lists(documents.map(json.dumps).map(str.encode) | st.binary(max_size=20), min_size=1, max_size=3), cuts)
def test_any_bytes_give_a_fault_or_an_answer_that_can_be_stored(frames, cuts):
    contents = {"none": frames[0], "ndjson": b"\n".join(frames), "sse": b"".join(b"data: %s\n\n" % f for f in frames)}
    for preset, (stream, content) in itertools.product([None, *PRESETS], contents.items()):
        try:
            answer = read(content, cuts, preset=preset, stream=stream)
        except EndpointError:
            continue
        assert b"\0" not in "".join([answer.text, *(answer.contexts or ()), *(answer.document_ids or ())]).encode()


PIECES = [{"answer": "Refunds take "}, {"answer": "30 days."}]


async def streamed(*responses, retries=0):
    with http_server(in_turn(*responses)) as server:
        cases = numbered(len(responses) - retries)
        replies = await ask_all(server.url, cases, stream="sse", concurrency=1, retries=retries)
    return [getattr(reply, "text", None) for reply in replies]


@pytest.mark.parametrize(
    "end",
    [
        ["[DONE]"],
        [("end", "")],
        [{"type": "message_stop"}],
        [{"done": True}, {"sources": []}],
        [{"choices": [{"finish_reason": "stop"}]}],
    ],
)
async def test_a_stream_without_the_end_that_the_others_have_is_no_answer(end):
    whole, cut = sse(*PIECES, *end), sse({"type": "search_done"}, PIECES[0], {"answer": "3"})
    assert await streamed(whole, cut, whole) == [ANSWER, None, ANSWER]
    assert await streamed(whole, cut, whole, retries=1) == [ANSWER, ANSWER]


async def test_a_clean_close_ends_a_stock_reply_and_the_streams_of_a_service_that_marks_no_end():
    unmarked = sse({"type": "search_done"}, *PIECES)
    assert await streamed(unmarked, sse(*PIECES)) == [ANSWER, ANSWER]
    assert await streamed(sse(*PIECES, "[DONE]"), sse({"answer": "No idea."})) == [ANSWER, "No idea."]


async def test_a_stream_that_is_not_done_may_be_closed_by_a_frame_of_the_services_own():
    pieces = [each | {"done": False} for each in PIECES]
    assert await streamed(sse(*pieces, {"sources": [], "status": "ok"})) == [ANSWER]


async def test_even_the_first_stream_is_no_answer_if_it_says_that_it_is_not_done_or_its_transfer_breaks():
    chunk = event(PIECES[0]).encode()
    broken = Response(iter([b"%x\r\n%s\r\n" % (len(chunk), chunk)]), headers=SSE | {"Transfer-Encoding": "chunked"})
    assert await streamed(sse(PIECES[0] | {"done": False}), broken) == [None, None]


async def test_init_takes_a_finish_reason_for_the_end_of_a_stream():
    with http_server(lambda _: sse(*PIECES, {"finish_reason": "stop"})) as server:
        found = await discover({"url": server.url, "body": {"q": "{{question}}"}}, "How long?")
    assert found.keys["end_when"] == "finish_reason"


async def test_tool_calls_are_read_up_to_their_limit_and_refused_past_it():
    at_limit, past = [await reply_to(GOOD | {"tool_calls": ["search"] * count}) for count in (10_000, 10_001)]
    assert len(at_limit.tool_calls) == 10_000
    assert "more than 10,000 tool calls" in past.reason
