import json
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from monitor.datasets.load import load_eval_set
from monitor.domain.answers import Answer
from monitor.domain.cases import Case, Turn
from monitor.domain.conversations import in_context
from monitor.domain.errors import InputError
from monitor.endpoints.client import HttpEndpoint
from monitor.endpoints.settings import EndpointSettings
from monitor.grading.evaluator import Evaluator
from tests.support.http import Response, http_server

ASKER = Evaluator(metrics=(), scorer_for=None)


def conversation(name, turns=3):
    questions = [Turn("user", f"{name}{number}") for number in range(1, turns + 1)]
    return [
        Case(id=content, question=content, history=tuple(questions[:at]), conversation=name, turn=at + 1)
        for at, (_, content) in enumerate(questions)
    ]


async def asked(respond, cases, path="", **settings):
    with http_server(respond) as server:
        async with HttpEndpoint(EndpointSettings(url=server.url + path, **{"retries": 0, **settings})) as endpoint:
            return await ASKER.ask(cases, endpoint), server.requests


class Echo:
    """Answers with all that it was shown."""

    def conversation(self):
        return self

    async def ask(self, case):
        return Answer(text=" ".join([*(turn.content for turn in case.history if turn.role == "user"), case.question]))


@given(st.lists(st.sampled_from([*conversation("a"), *conversation("b"), Case(id="c", question="c")]), max_size=9))
async def test_any_turns_in_any_order_each_get_the_answer_that_follows_their_own_past(cases):
    replies = await ASKER.ask(cases, Echo())

    assert [reply.text for reply in replies] == [(await Echo().ask(case)).text for case in cases]
    assert [len(reply.earlier_answers or ()) for reply in replies] == [(case.turn or 1) - 1 for case in cases]


def test_a_turn_in_context_keeps_its_number_and_is_put_there_once():
    shown = in_context(conversation("a")[2], ["x", "y"])

    assert (shown.turn, [turn.content for turn in shown.history]) == (3, ["a1", "x", "a2", "y"])
    assert in_context(shown, ["x", "y"]) == shown


async def test_later_turns_carry_the_systems_own_answers_even_if_only_the_last_is_wanted():
    def respond(request):
        return {"answer": f"re {request.json['messages'][-1]['content']}"}

    (reply,), requests = await asked(respond, conversation("a")[2:], body={"messages": "{{messages}}"})

    assert [each["content"] for each in requests[-1].json["messages"]] == ["a1", "re a1", "a2", "re a2", "a3"]
    assert (len(requests), reply.earlier_answers) == (3, ("re a1", "re a2"))


async def test_a_turn_without_an_answer_ends_its_conversation_and_no_other():
    def respond(request):
        return Response("down", 500) if request.json["q"] == "a2" else {"answer": "ok"}

    body = {"q": "{{question}}", "before": "{{history}}"}
    replies, requests = await asked(respond, [*conversation("a"), *conversation("b")], body=body)

    assert [isinstance(reply, Answer) for reply in replies] == [True, False, False, True, True, True]
    assert replies[2].reason == f"An earlier turn got no answer. {replies[1].reason}"
    assert "a3" not in [request.json["q"] for request in requests]


async def test_the_id_in_a_reply_goes_back_on_later_turns_as_it_came():
    def respond(request):
        return {"answer": "ok", **({} if "chat" in request.json else {"chat": ord(request.json["q"][0])})}

    settings = {"body": {"q": "{{question}}", "chat": "{{session_id}}"}, "headers": {"X-Chat": "{{session_id}}"}}
    _, requests = await asked(respond, [*conversation("a"), *conversation("b")], session_id="chat", **settings)

    assert {each.json["q"]: (each.json.get("chat", "-"), each.headers["X-Chat"]) for each in requests} == {
        "a1": ("-", None),
        "a2": (97, "97"),
        "a3": (97, "97"),
        "b1": ("-", None),
        "b2": (98, "98"),
        "b3": (98, "98"),
    }


async def test_an_id_in_a_header_keeps_its_punctuation_and_cannot_start_another_header():
    settings = {"session_id": "chat", "headers": {"X-Chat": "{{session_id}}"}}
    _, requests = await asked(lambda _: {"answer": "ok", "chat": "a/b==\r\nX: y"}, conversation("a", 2), **settings)
    assert (requests[1].headers["X-Chat"], requests[1].headers["X"]) == ("a/b==%0D%0AX:%20y", None)


async def test_a_follow_up_is_not_asked_bare_when_the_reply_has_no_id():
    body = {"q": "{{question}}", "chat": "{{session_id}}"}
    replies, requests = await asked(lambda _: {"answer": "ok"}, conversation("a"), session_id="chat", body=body)

    assert len(requests) == 1
    assert "endpoint.session_id" in replies[1].reason


async def test_without_a_mapping_each_conversation_has_a_new_id_of_its_own():
    cases = [*conversation("a"), *conversation("b"), Case(id="c", question="c")]
    _, requests = await asked(lambda _: {"answer": "ok"}, cases, body={"q": "{{question}}", "chat": "{{session_id}}"})

    pairs = {(request.json["q"][0], request.json["chat"]) for request in requests}
    assert len(pairs) == len({chat for _, chat in pairs}) == 3


async def test_a_session_is_opened_once_for_each_conversation_with_the_endpoints_headers():
    def respond(request):
        if request.headers["Authorization"] != "Bearer k":
            return Response("who?", 401)
        return (
            {"data": {"id": f"s/{request.json['for'][0]}"}}
            if request.path == "/api/chats"
            else {"answer": request.path}
        )

    opening = {"path": "/api/chats", "body": {"for": "{{question}}"}, "id": "data.id"}
    cases = [*conversation("a", 2), Case(id="c", question="c")]
    replies, requests = await asked(
        respond, cases, "/api/chats/{{session_id}}", open_session=opening, headers={"Authorization": "Bearer k"}
    )

    assert [reply.text for reply in replies] == ["/api/chats/s%2Fa", "/api/chats/s%2Fa", "/api/chats/s%2Fc"]
    assert len(requests) == 5


@pytest.mark.parametrize(("reply", "advice"), [(Response("", 404), "endpoint.open_session"), ({}, "open_session.id")])
async def test_a_session_that_cannot_be_opened_leaves_every_turn_unanswered(reply, advice):
    replies, requests = await asked(
        lambda _: reply, conversation("a"), "/{{session_id}}", open_session={"path": "/new"}
    )

    assert len(requests) == 1
    assert all("No session was opened" in each.reason and advice in each.reason for each in replies)


@pytest.mark.parametrize(
    ("preset", "key", "reply"),
    [
        ("dify", "conversation_id", {"answer": "ok", "conversation_id": "s"}),
        ("ragflow", "session_id", {"code": 0, "data": {"answer": "ok", "session_id": "s"}}),
        ("flowise", "chatId", {"text": "ok", "chatId": "s"}),
    ],
)
async def test_presets_keep_their_services_conversations(preset, key, reply):
    _, requests = await asked(lambda _: reply, conversation("a", 2), preset=preset)
    assert [request.json.get(key, "-") for request in requests] == ["-", "s"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"session_id": "chat"}, "never sent back"),
        ({"open_session": {"path": "//localhost/new"}}, "on the endpoint's server"),
        ({"open_session": {"path": "/new", "body": {"a": "{{nope}}"}}}, "unknown placeholder"),
    ],
)
def test_a_session_that_could_not_work_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        EndpointSettings(url="http://localhost/ask", **settings)


@pytest.mark.parametrize(
    ("row", "also_sent", "refused"),
    [
        ({"turns": ["a", "b"]}, "", True),
        ({"turns": ["a", "b"]}, "{{session_id}}", False),
        ({"turns": ["a"]}, "", False),
        ({"question": "b", "history": ["a", "re a"]}, "{{session_id}}", True),
        ({"question": "b", "history": ["a", "re a"]}, "{{history}}", False),
    ],
)
def test_a_follow_up_that_would_be_asked_bare_is_an_error(tmp_path, row, also_sent, refused):
    (path := tmp_path / "a.jsonl").write_text(json.dumps(row))
    settings = EndpointSettings(url="http://localhost/ask", body={"q": "{{question}}", "more": also_sent})
    try:
        settings.require_context(load_eval_set(path).cases)
    except InputError as error:
        assert refused and "earlier turns of 1 case" in str(error)
    else:
        assert not refused


class Remembering:
    """Answers with all that its session holds. It stores a question before it fails, but not one that it turns away."""

    def __init__(self, failing, status=500):
        self.sessions, self.failing, self.status = {}, list(failing), status

    def __call__(self, request):
        if request.path == "/new":
            return {"id": str(uuid4())}
        question, chat = request.json["q"], request.json.get("chat", str(uuid4()))
        if not (question in self.failing and self.status == 429):
            self.sessions.setdefault(chat, []).append(question)
        if question in self.failing:
            self.failing.remove(question)
            return Response("down", self.status, {"Retry-After": "0"})
        return {"answer": " ".join(self.sessions[chat]), "chat": chat}


IN_SESSION = {"body": {"q": "{{question}}", "chat": "{{session_id}}"}, "retries": 2}


@pytest.mark.parametrize("session", [{}, {"session_id": "chat"}, {"open_session": {"path": "/new"}}])
@pytest.mark.parametrize("failing", [["a1", "c"], ["a2"], ["a3", "a2"]])
async def test_a_turn_that_may_have_arrived_is_retried_in_a_new_session(session, failing):
    cases = [*conversation("a"), Case(id="c", question="c")]
    replies, _ = await asked(Remembering(failing), cases, concurrency=1, **IN_SESSION, **session)

    assert [reply.text for reply in replies] == ["a1", "a1 a2", "a1 a2 a3", "c"]
    assert replies[2].earlier_answers == ("a1", "a1 a2")


async def test_a_turn_that_was_turned_away_is_retried_in_its_session():
    replies, requests = await asked(Remembering(["a2"], 429), conversation("a"), **IN_SESSION)

    assert (replies[2].text, [each.json["q"] for each in requests]) == ("a1 a2 a3", ["a1", "a2", "a2", "a3"])


async def test_a_conversation_starts_again_only_as_often_as_retries_allows():
    replies, requests = await asked(Remembering(["a2"] * 9), conversation("a"), **IN_SESSION)

    assert [each.json["q"] for each in requests] == ["a1", "a2"] * 3
    assert (replies[0].text, "HTTP 500" in replies[1].reason) == ("a1", True)
    assert replies[2].reason.startswith("An earlier turn got no answer")


async def test_a_service_that_greets_each_session_and_then_fails_is_given_up_on():
    def respond(request):
        return Response("down", 500, {"Retry-After": "0"}) if "chat" in request.json else {"answer": "Hi", "chat": 1}

    settings = {"session_id": "chat", "greeting_when": "answer=='Hi'"}
    (reply,), requests = await asked(respond, conversation("a", 1), **IN_SESSION, **settings)

    assert ("HTTP 500" in reply.reason, len(requests)) == (True, 6)
