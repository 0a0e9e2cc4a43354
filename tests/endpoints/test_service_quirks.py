"""What services do, by their source, that a plain reading of their docs would miss."""

import pytest

from monitor.domain.metrics import metric_named
from monitor.endpoints.discovery.probe import discover
from tests.endpoints.asking import ANSWER, CASE, IDS, PASSAGES, ask, reply_to, sse
from tests.endpoints.shapes import CHUNKS, FLOWISE, RESPONSE, SHAPES, dify, message, ragflow
from tests.support.http import http_server

END = {"code": 0, "data": True}


@pytest.mark.parametrize("stream", ["none", "sse"])
@pytest.mark.parametrize("greets", [True, False])
async def test_ragflows_greeting_is_no_answer(stream, greets):
    def reply(request):
        data = {"answer": ANSWER, "reference": {"chunks": CHUNKS}, "id": "m"}
        if greets and "session_id" not in request.json:
            data = {"answer": "Hi! I'm your assistant.", "id": None}
        frame = ragflow(**data, session_id="s")
        return sse(frame, END) if request.json["stream"] else frame

    with http_server(lambda request: reply(request) if request.body else {}) as server:
        url = f"{server.url}/api/v1/chats/c/completions"
        answer = await ask(url, preset="ragflow", stream=stream)
        assert [request.json.get("session_id") for request in server.requests] == [None, "s"][: 1 + greets]
        finding = await discover({"url": url}, CASE.question)

    assert (answer.text, answer.contexts) == (finding.answer.text, finding.answer.contexts) == (ANSWER, PASSAGES)


async def test_ragflows_streamed_reply_to_nothing_found_is_kept_once():
    nothing = {"total": 0, "chunks": [], "doc_aggs": []}
    frames = ragflow(answer="No content.", final=False), ragflow(answer="No content.", reference=nothing, final=True)

    answer = await reply_to(sse(*frames, END), preset="ragflow", stream="sse")

    assert (answer.text, answer.contexts) == ("No content.", ())


async def test_commentary_is_no_part_of_a_responses_answer():
    aside = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "I will look. "}]}
    *before, said = RESPONSE["output"]
    whole = RESPONSE | {"output": [aside, *before, said | {"phase": "final_answer"}]}
    pieces = [{"type": "response.output_text.delta", "delta": text} for text in ("I will look. ", ANSWER)]

    for stream, reply in ("none", whole), ("sse", sse(*pieces, {"type": "response.completed", "response": whole})):
        assert (await reply_to(reply, preset="openai-responses", stream=stream)).text == ANSWER


@pytest.mark.parametrize(("more", "ids"), [({}, None), ({"fileName": "a.pdf"}, ("a.pdf",))])
async def test_a_file_uploaded_to_flowise_is_not_a_document_named_blob(more, ids):
    uploaded = [{"pageContent": PASSAGES[0], "metadata": {"source": "blob", **more}}]

    answer = await reply_to({"text": ANSWER, "sourceDocuments": uploaded}, preset="flowise")

    assert (answer.contexts, answer.document_ids) == (PASSAGES[:1], ids)


@pytest.mark.parametrize(
    ("node", "contexts", "ids"),
    [
        ({"name": "agentAgentflow", "output": {"content": ANSWER, "sourceDocuments": FLOWISE}}, PASSAGES, IDS),
        ({"name": "retrieverAgentflow", "output": {"content": PASSAGES[0]}}, PASSAGES[:1], None),
        ({"name": "llmAgentflow", "output": {"content": ANSWER}}, None, None),
    ],
)
async def test_an_agentflows_passages_are_in_its_nodes(node, contexts, ids):
    nodes = [{"data": {"name": "startAgentflow", "output": {}}}, {"data": node}]
    so_far = [{"event": "agentFlowExecutedData", "data": each} for each in (nodes[:1], nodes, nodes)]
    replies = {
        "none": {"text": ANSWER, "agentFlowExecutedData": nodes},
        "sse": sse(*so_far, {"event": "token", "data": ANSWER}, {"event": "end"}),
    }

    for stream, reply in replies.items():
        answer = await reply_to(reply, preset="flowise", stream=stream)
        assert (answer.text, answer.contexts, answer.document_ids) == (ANSWER, contexts, ids)


@pytest.mark.parametrize(("length", "is_judged"), [(5000, False), (400, True)])
async def test_nothing_is_judged_on_the_stub_of_a_document_pinned_in_anythingllm(length, is_judged):
    stub = ("Policy. " * length)[: min(length, 1000)] + "...continued on in source document..."

    answer = await reply_to({"textResponse": ANSWER, "sources": [{"title": "a", "text": stub}]}, preset="anythingllm")

    for metric in "faithfulness", "context_relevance":
        assert (metric_named(metric).why_skipped(CASE, answer) is None) == is_judged
    assert answer.document_ids == ("a",)


async def test_a_dify_workflow_that_waits_for_a_person_has_not_answered():
    paused = dify("workflow_paused", "One moment")

    for stream, reply in ("none", paused), ("sse", sse(dify("message", "One"), paused, {"event": "message_end"})):
        assert "waits for a person" in (await reply_to(reply, preset="dify", stream=stream)).reason


async def test_open_webui_is_asked_so_that_it_searches_the_models_own_knowledge():
    def reply(request):
        searches = request.json.get("params", {}).get("function_calling") == "legacy"
        return SHAPES["open webui"].reply if searches else message("I cannot know that.")

    with http_server(reply) as server:
        assert (await ask(server.url, preset="open-webui", body={"model": "support"})).contexts == PASSAGES
