from typing import get_args

import pytest

from monitor.domain.errors import InputError
from monitor.endpoints.discovery.probe import discover
from monitor.endpoints.presets import PRESETS, PresetName
from tests.endpoints.asking import ANSWER, CASE, PASSAGES, ask_all, numbered, reply_to, sse
from tests.endpoints.shapes import FIRST, RESPONSE, SHAPES, delta, message, ragflow
from tests.support.http import http_server

each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def test_every_preset_is_tried_blocking_and_streamed():
    tried = {(shape.preset, shape.stream == "none") for shape in SHAPES.values()}
    every = {(name, blocking) for name in get_args(PresetName) for blocking in (True, False)}
    assert tried == every - {("bedrock-kb", False)}  # its stream is binary, and is not read
    assert set(PRESETS) == set(get_args(PresetName))


@each_shape
async def test_a_preset_reads_its_services_reply(shape):
    answer = await reply_to(shape.reply, preset=shape.preset, stream=shape.stream)

    assert (answer.text, answer.contexts, answer.document_ids) == (ANSWER, shape.contexts, shape.ids)
    assert (answer.first_token_seconds is None) == (shape.stream == "none")


@each_shape
async def test_an_error_inside_a_successful_reply_is_unanswered(shape):
    assert "quota spent" in (await reply_to(shape.failure, preset=shape.preset, stream=shape.stream)).reason


# A stream of plain text says nothing of who sent it.
@pytest.mark.parametrize("name", [name for name in SHAPES if name != "hayhooks stream"])
async def test_init_recognises_the_service(name):
    shape = SHAPES[name]
    needed = {"body": {"chat_id": "c"}} if shape.preset == "ragflow" else {}
    with http_server(lambda request: shape.reply) as server:
        finding = await discover({"url": server.url + shape.path, **needed}, CASE.question)

    assert (finding.answer.text, finding.answer.contexts) == (ANSWER, shape.contexts)
    assert finding.keys == {"preset": shape.preset, **needed} | (
        {} if shape.stream == "none" else {"stream": shape.stream}
    )
    assert [request.method for request in server.requests].count("POST") <= 2


async def test_init_will_not_watch_ragflows_bare_model():
    with http_server(lambda request: ragflow(answer=ANSWER)) as server:
        with pytest.raises(InputError, match=r"chat_id.*--body"):
            await discover({"url": server.url + "/api/v1/chat/completions"}, CASE.question)
        finding = await discover({"url": server.url + "/api/v1/chats/c/completions"}, CASE.question)
    assert finding.keys["preset"] == "ragflow"


async def test_only_anythingllms_text_frames_make_the_answer():
    frames = [
        {"type": "statusResponse", "textResponse": "Searching."},
        {"type": "textResponseChunk", "textResponse": ANSWER},
        {"type": "finalizeResponseStream"},
    ]
    assert (await reply_to(sse(*frames), preset="anythingllm", stream="sse")).text == ANSWER


async def test_anythingllm_gets_a_new_session_for_each_question():
    with http_server(lambda request: SHAPES["anythingllm"].reply) as server:
        await ask_all(server.url, numbered(3), preset="anythingllm", body={"message": "Briefly: {{question}}"})

    assert len({request.json["sessionId"] for request in server.requests}) == 3


@pytest.mark.parametrize(
    ("preset", "reply", "contexts"),
    [
        ("open-webui", message(ANSWER), ()),
        ("ragflow", ragflow(answer=ANSWER, reference={"total": 0, "chunks": []}), ()),
        # It sends these with citations off too.
        ("ragflow", ragflow(answer=ANSWER), None),
        ("ragflow", ragflow(answer=ANSWER, reference=[]), None),
        ("ragflow", ragflow(answer=ANSWER, reference={"chunks": []}), None),
        ("bedrock-kb", {"output": {"text": ANSWER}, "citations": [{"retrievedReferences": []}]}, ()),
        ("ragflow", ragflow(answer=ANSWER, reference={"passages": [{"content": "renamed"}]}), None),
        ("openai-responses", RESPONSE | {"output": RESPONSE["output"][2:]}, ()),
        ("openai-responses", RESPONSE | {"output": [{"type": "file_search_call"}, RESPONSE["output"][2]]}, None),
    ],
)
async def test_each_services_way_of_retrieving_nothing_is_known(preset, reply, contexts):
    assert (await reply_to(reply, preset=preset)).contexts == contexts


async def test_a_flow_that_cannot_stream_is_read_in_one_piece():
    answer = await reply_to(SHAPES["flowise"].reply, preset="flowise", stream="sse")
    assert (answer.text, answer.contexts) == (ANSWER, PASSAGES)


async def test_a_chat_stream_that_stops_early_is_unanswered():
    assert "cut short" in (await reply_to(sse(delta(FIRST)), preset="openai-chat", stream="sse")).reason


@pytest.mark.parametrize(("preset", "reply"), [("openai-chat", message(None)), ("openai-responses", {"output": []})])
async def test_a_model_that_wrote_nothing_is_unanswered(preset, reply):
    assert "endpoint.answer" in (await reply_to(reply, preset=preset)).reason
