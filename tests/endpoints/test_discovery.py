import json
import threading
from contextlib import contextmanager
from typing import Literal
from urllib.parse import parse_qs, urlsplit

import pytest
import uvicorn
from fastapi import FastAPI
from hypothesis import given
from pydantic import BaseModel

from monitor.domain.cases import Case
from monitor.domain.errors import MeasurementError
from monitor.endpoints import paths
from monitor.endpoints.discovery import bodies
from monitor.endpoints.discovery.fields import SampleReply
from monitor.endpoints.discovery.probe import MAX_ATTEMPTS, discover, with_query
from monitor.endpoints.replies import ReplyFrame
from tests.endpoints.asking import ANSWER, CASE, DOCUMENTS, GOOD, IDS, PASSAGES, ask, documents, ndjson, sse
from tests.endpoints.shapes import FIRST, SECOND, SHAPES, delta, message, ragflow
from tests.support.http import Response, free_port, http_server, wait_for

QUESTION = CASE.question


async def rediscovered(url, case=CASE, *, expected_ids=(), **given):
    """What a run reads with the settings that were found."""
    keys = dict((await discover({"url": url, **given}, QUESTION, expected_ids=expected_ids)).keys)
    return await ask(with_query(url, keys.pop("query", {})), case, **keys)


def listed(name, text, **more):
    return [{name: document, text: passage, **more} for document, passage in DOCUMENTS]


NODES = [{"node": {"text": text, "metadata": {"file_name": name}}, "score": 0.5} for name, text in DOCUMENTS]
TURNS = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}]
REPLIES = {
    "default": (GOOD, PASSAGES, IDS),
    "nested": (
        {"message": "All is well", "data": {"reply": ANSWER, "hits": listed("doc_id", "snippet", id="c")}},
        PASSAGES,
        IDS,
    ),
    "llamaindex": ({"response": ANSWER, "source_nodes": NODES}, PASSAGES, IDS),
    "langchain": (
        {"query": QUESTION, "result": ANSWER, "source_documents": listed("source", "page_content")},
        PASSAGES,
        IDS,
    ),
    "parallel lists": ({"output": ANSWER, "contexts": PASSAGES, "document_ids": [4, 5]}, PASSAGES, ("4", "5")),
    "file names only": (
        {"answer": ANSWER, "sources": IDS, "follow_up": ["What about the cost of shipping?"]},
        None,
        IDS,
    ),
    "one context": ({"answer": ANSWER, "context": PASSAGES[0]}, PASSAGES[:1], None),
    "odd keys": ({"the-answer": ANSWER, "retrieved docs": listed("file", "chunk text")}, PASSAGES, IDS),
    "in a list": ([{"generated_text": ANSWER}], None, None),
    "whole conversation": ({"messages": TURNS}, None, None),
    "reasoning beside it": ({"reasoning": {"text": "Let me think " * 9}, "text": ANSWER}, None, None),
    "json string": (f'"{ANSWER}"', None, None),
    "plain text": (ANSWER, None, None),
    "plain events": (sse("Refunds take ", "30", " days.", "[DONE]"), None, None),
    "named events": (
        sse(
            ("status", "Searching now"),
            ("sources", GOOD["sources"]),
            ("token", "Refunds take "),
            ("token", "30"),
            ("token", " days."),
            ("done", "{}"),
        ),
        PASSAGES,
        IDS,
    ),
    "typed frames": (
        sse(
            {"type": "status", "content": "Looking through the documents"},
            {"type": "chunk", "content": FIRST},
            {"type": "chunk", "content": SECOND},
            {"type": "sources", "content": GOOD["sources"]},
            {"type": "done"},
        ),
        PASSAGES,
        IDS,
    ),
    "lines": (
        ndjson({"response": FIRST, "done": False}, {"response": SECOND, "done": False}, {"done": True}),
        None,
        None,
    ),
    "cumulative": (ndjson({"answer": FIRST}, GOOD), PASSAGES, IDS),
    "old ragflow": (sse(ragflow(answer=FIRST), ragflow(answer=ANSWER), {"code": 0, "data": True}), None, None),
    "chat with its own passages": (message(ANSWER) | {"sources": GOOD["sources"]}, PASSAGES, IDS),
}


@pytest.mark.parametrize(("reply", "contexts", "ids"), REPLIES.values(), ids=REPLIES)
async def test_the_answer_passages_and_ids_are_found(reply, contexts, ids):
    with http_server(lambda request: reply if QUESTION.encode() in request.body else Response("", 400)) as server:
        answer = await rediscovered(server.url)
    assert (answer.text, answer.contexts, answer.document_ids) == (ANSWER, contexts, ids)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("plain events", {"end_marker": "[DONE]"}),
        ("named events", {"end_marker": "done"}),
        ("typed frames", {"end_when": "type=='done'"}),
        ("lines", {"end_when": "done"}),
    ],
)
async def test_a_streams_end_is_found_so_that_a_cut_is_noticed(name, ending):
    with http_server(lambda request: REPLIES[name][0] if len(request.body) > 2 else Response("", 400)) as server:
        assert (await discover({"url": server.url}, QUESTION)).keys.items() >= ending.items()


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/", {"answer": ANSWER, "sources": listed("id", "text", label="A name")}),
        ("/v1/chat-messages", SHAPES["dify"].reply),
    ],
)
async def test_documents_are_named_as_the_eval_set_names_them(path, reply):
    with http_server(lambda request: reply) as server:
        assert (await rediscovered(server.url + path, expected_ids={"A name"})).document_ids == ("A name", "A name")


async def test_passages_are_read_later_even_if_none_came_for_the_first_question():
    def respond(request):
        return {"answer": "No idea.", "docs": listed("doc_id", "content") if b"shipping" in request.body else []}

    with http_server(respond) as server:
        answer = await rediscovered(server.url, Case(id="2", question="Is shipping free?"))
    assert (answer.contexts, answer.document_ids) == (PASSAGES, IDS)


@pytest.mark.parametrize(
    "reply", [GOOD | {"meta": {"index_version": 7}}, Response(GOOD, headers={"X-App-Version": "7"})]
)
async def test_a_reported_version_is_found(reply):
    with http_server(lambda request: reply) as server:
        assert (await rediscovered(server.url)).system_version == "7"


class Turn(BaseModel):
    role: str
    content: str


class Search(BaseModel):
    system_prompt: str = ""
    search_text: str
    session_id: str
    top_k: int


class Wrapped(BaseModel):
    input: Search
    tone: Literal["plain", "warm"] = "plain"


class Conversation(BaseModel):
    frage: str
    earlier: list[Turn] = []


class Chat(BaseModel):
    messages: list[Turn]


@contextmanager
def fastapi_server(documented):
    app = FastAPI(openapi_url="/openapi.json" if documented else None)

    def reply(question):
        return {"answer": f"You asked: {question}"}

    @app.post("/indexes/{index}/search")
    def search(index: str, body: Search):
        return reply(body.search_text)

    @app.post("/wrapped")
    def wrapped(body: Wrapped):
        return reply(body.input.search_text)

    @app.post("/foreign")
    def foreign(body: Conversation):
        return reply(body.frage)

    @app.post("/chat")
    def chat(body: Chat):
        return reply(body.messages[-1].content)

    @app.get("/get")
    @app.post("/parameter")
    def parameter(user_query: str, k: int):
        return reply(user_query)

    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=free_port(), log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    yield f"http://127.0.0.1:{server.config.port}"
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module", params=[True, False], ids=["openapi", "validation errors only"])
def fastapi_url(request):
    with fastapi_server(request.param) as url:
        yield url


@pytest.mark.parametrize("path", ["/indexes/main/search", "/wrapped", "/foreign", "/chat", "/get", "/parameter"])
async def test_the_request_is_learnt_from_what_the_server_says_of_it(fastapi_url, path):
    assert (await rediscovered(fastapi_url + path, Case(id="2", question="A&B?"))).text == "You asked: A&B?"


@pytest.mark.parametrize(
    ("field", "otherwise"),
    [
        ("prompt", Response("", 500)),
        ("userQuery", Response({"message": "userQuery is required"}, 400)),
        ("text", {"error": "bad request"}),
        ("query", {"answer": "I do not know."}),
        ("query", message("How can I help?")),
        ("query", {"answer": "Perhaps this.", "sources": GOOD["sources"][1:]}),
    ],
)
async def test_usual_fields_are_tried_until_the_question_is_really_read(field, otherwise):
    with http_server(lambda request: GOOD if request.body and field in request.json else otherwise) as server:
        assert (await discover({"url": server.url}, QUESTION)).keys["body"] == {field: "{{question}}"}


async def test_a_server_that_takes_only_get_is_asked_by_get():
    def respond(request):
        if request.method == "POST":
            return Response("", 405)
        return GOOD if "q" in parse_qs(urlsplit(request.path).query) else Response("", 400)

    with http_server(respond) as server:
        assert (await rediscovered(server.url)).text == ANSWER
        assert (await rediscovered(server.url + "?q={{question}}")).text == ANSWER


async def test_a_server_that_ignores_the_question_is_pointed_out():
    with http_server(lambda request: GOOD) as server:
        assert "without the question" in (await discover({"url": server.url}, QUESTION)).notes[0]


async def test_the_only_model_is_chosen_and_a_choice_is_left_to_the_user():
    models = ["support"]

    def respond(request):
        if request.path == "/v1/models":
            return {"data": [{"id": name} for name in models]}
        return message(ANSWER) if request.body and request.json.get("model") in models else Response("", 400)

    with http_server(respond) as server:
        url = server.url + "/v1/chat/completions"
        assert (await discover({"url": url}, QUESTION)).keys == {"preset": "openai-chat", "body": {"model": "support"}}
        models.append("sales")
        with pytest.raises(MeasurementError, match="It offers support, sales"):
            await discover({"url": url}, QUESTION)
        assert (await rediscovered(url, body={"model": "sales"})).text == ANSWER


async def test_a_service_that_only_streams_is_asked_to():
    def respond(request):
        if request.body and request.json.get("stream"):
            return sse(delta(ANSWER), "[DONE]")
        return Response({"message": "This app does not support blocking mode"}, 400)

    with http_server(respond) as server:
        assert (await rediscovered(server.url + "/chat/completions")).text == ANSWER


@pytest.mark.parametrize(
    ("reply", "reason", "most"),
    [
        (Response("", 401), "HTTP 401", 1),
        (Response("", 404), "HTTP 404", 1),
        ("<html>Sign in</html>", "sign-in page", 1),
        (Response({"error": "tenant is required"}, 400), "tenant is required.*--body", MAX_ATTEMPTS),
        ({"answer": "", "error": "index missing"}, "index missing", MAX_ATTEMPTS),
        ({"job_id": "a", "status": "queued"}, r"looks like an answer \(it has job_id, status\)", MAX_ATTEMPTS),
    ],
)
async def test_an_endpoint_that_cannot_be_worked_out_says_why(reply, reason, most):
    with http_server(lambda request: reply) as server, pytest.raises(MeasurementError, match=reason):
        await discover({"url": server.url}, QUESTION)
    assert [request.method for request in server.requests].count("POST") <= most


@given(documents)
def test_whatever_a_server_sends_gives_only_valid_guesses(document):
    for streamed in False, True:
        sample = SampleReply([ReplyFrame(json.dumps(document))], streamed=streamed, question=QUESTION)
        found = sample.answer().get("answer"), sample.contexts(), sample.document_ids(), sample.version()
        for expression in filter(None, found):
            assert paths.parse(expression)
    assert bodies.from_openapi({"paths": {"/ask": {"post": document}}}, "/ask") is None
    assert all(map(bodies.asks, bodies.from_complaint({"detail": document}, {"question": "{{question}}"})))
