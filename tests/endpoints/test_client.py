import asyncio
import itertools
import logging
import threading
import time
from base64 import b64encode
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import pytest

from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.endpoints.limits import RateLimiter
from tests.endpoints.asking import ANSWER, CASE, GOOD, IDS, PASSAGES, ask, ask_all, in_turn, numbered, reply_to
from tests.support.http import Response, free_port, http_server

BUSY = Response("busy", 503, {"Retry-After": "0"})
SECRET = "correct-horse-battery"


async def test_only_a_url_is_needed_and_probes_say_what_they_are():
    with http_server(lambda request: GOOD) as server:
        answer = await ask(server.url)

    [request] = server.requests
    assert (request.method, request.json) == ("POST", {"question": CASE.question})
    assert (request.headers["X-RAG-Monitor"], request.headers["Content-Type"]) == ("probe", "application/json")
    assert (answer.text, answer.contexts, answer.document_ids) == (ANSWER, PASSAGES, IDS)
    assert answer.latency_seconds > 0


@pytest.mark.parametrize(("query", "body"), [("?k=3", {"body": {"q": "{{question}}"}}), ("?k=3&q={{question}}", {})])
async def test_get_sends_the_question_in_the_query(query, body):
    with http_server(lambda request: GOOD) as server:
        await ask(server.url + query, Case(id="1", question="A&B=c? #é"), method="GET", **body)

    [request] = server.requests
    assert parse_qs(urlsplit(request.path).query) == {"k": ["3"], "q": ["A&B=c? #é"]}
    assert (request.method, request.body) == ("GET", b"")


async def test_each_question_is_a_fresh_conversation_on_a_reused_connection():
    threads = set()

    def respond(request):
        threads.add(threading.current_thread())
        return Response(GOOD, headers={"Set-Cookie": "session=1"})

    with http_server(respond) as server:
        body = {"q": "{{question}}", "id": "{{nonce}}"}
        await ask_all(server.url, [CASE] * 3, concurrency=1, body=body, headers={"X-Request-Id": "{{nonce}}"})

    assert len({request.json["id"] for request in server.requests}) == 3
    assert all(request.headers["X-Request-Id"] == request.json["id"] for request in server.requests)
    assert not any("Cookie" in request.headers for request in server.requests)
    assert len(threads) == 1


async def test_exactly_the_allowed_number_of_questions_is_in_flight():
    together, threads = threading.Barrier(4, timeout=30), set()

    def respond(request):
        threads.add(threading.current_thread())
        together.wait()
        return GOOD

    with http_server(respond) as server:
        answers = await ask_all(server.url, numbered(20), concurrency=4)

    assert {answer.text for answer in answers} == {ANSWER}
    assert len(threads) == 4


async def test_time_behind_our_own_limits_is_neither_latency_nor_part_of_the_deadline():
    arrivals = []
    with http_server(lambda request: arrivals.append(time.monotonic()) or GOOD) as server:
        first, second = await ask_all(server.url, numbered(2), requests_per_second=0.5, timeout_seconds=1.9)

    assert isinstance(first, Answer)
    assert second.latency_seconds < arrivals[1] - arrivals[0]


async def test_a_request_to_wait_holds_back_every_question():
    pace = RateLimiter(None)
    pace.hold(3600)
    waiting = asyncio.create_task(pace.wait())
    assert not (await asyncio.wait([waiting], timeout=0.01))[0]
    waiting.cancel()


@pytest.mark.parametrize(
    ("responses", "requests", "outcome"),
    [
        ([Response("", 502), GOOD], 2, Answer),
        ([Response("", 429, {"Retry-After": "0"}), BUSY, GOOD], 3, Answer),
        ([BUSY], 3, Unanswered),
        ([Response("", 429, {"Retry-After": "3600"}), GOOD], 1, Unanswered),
        ([Response("", 429, {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}), GOOD], 1, Unanswered),
        ([Response("", 401), GOOD], 1, Unanswered),
        ([Response("", 422), GOOD], 1, Unanswered),
    ],
)
async def test_only_faults_that_may_pass_are_retried(responses, requests, outcome):
    with http_server(in_turn(*responses)) as server:
        assert isinstance(await ask(server.url), outcome)
    assert len(server.requests) == requests


async def test_a_rate_limit_that_lets_some_through_costs_no_case_its_answer():
    turns = itertools.count()
    limited = Response("", 429, {"Retry-After": "0.05"})
    with http_server(lambda request: limited if next(turns) % 2 else GOOD) as server:
        replies = await ask_all(server.url, numbered(60))
    assert {type(reply) for reply in replies} == {Answer}


async def test_a_dead_endpoint_gives_every_case_the_same_reason():
    [reply] = set(await ask_all(f"http://127.0.0.1:{free_port()}/?key={SECRET}", numbered(100), retries=0))
    assert reply.reason.startswith("Could not connect")
    assert SECRET not in reply.reason


async def test_a_hanging_endpoint_is_given_up_on_after_two_rounds():
    released = threading.Event()
    with http_server(lambda request: released.wait(60) and GOOD) as server:
        [reply] = set(await ask_all(server.url, numbered(100), timeout_seconds=0.2))
        released.set()

    assert "timed out" in reply.reason
    assert len(server.requests) <= 16


async def test_a_few_hanging_questions_do_not_cost_the_others_their_turn():
    released = threading.Event()
    hanging = {case.question for case in numbered(8)}
    with http_server(lambda request: (request.json["question"] not in hanging or released.wait(60)) and GOOD) as server:
        replies = await ask_all(server.url, numbered(30), timeout_seconds=1.5)
        released.set()

    assert [type(reply) for reply in replies] == [Unanswered] * 8 + [Answer] * 22


async def test_a_run_of_errors_stops_the_retries_but_every_case_is_still_asked():
    failing = {case.question for case in numbered(60)}
    with http_server(lambda request: BUSY if request.json["question"] in failing else GOOD) as server:
        replies = await ask_all(server.url, numbered(100))

    assert [type(reply) for reply in replies] == [Unanswered] * 60 + [Answer] * 40
    assert len(server.requests) <= 100 + 16 * 2


async def test_pings_do_not_keep_a_stuck_stream_alive():
    pings = Response(itertools.repeat(b": ping\n\n"), headers={"Content-Type": "text/event-stream"})
    assert "timed out" in (await reply_to(pings, stream="sse", timeout_seconds=0.2, max_reply_megabytes=256)).reason


async def test_the_same_fault_has_the_same_reason_whatever_else_the_server_says():
    def respond(request):
        said = f"Index offline at {time.time()} for '{request.json['question']}' (request {uuid4()})"
        return Response({"error": {"message": said}}, 500)

    with http_server(respond) as server:
        [reply] = set(await ask_all(server.url, [CASE, *numbered(5)], retries=0))
    assert 'HTTP 500 Internal Server Error, saying "Index offline' in reply.reason


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    ("url", "settings"),
    [
        ("http://{host}", {"headers": {"Authorization": f"Bearer {SECRET}"}}),
        ("http://{host}", {"headers": {"Cookie": f"session={SECRET}; theme=dark"}}),
        ("http://{host}", {"body": {"q": "{{question}}", "api_key": SECRET}}),
        ("http://{host}", {"headers": {"Authorization": f"Bearer {SECRET}:{{{{nonce}}}}"}}),
        ("http://{host}/?key=" + SECRET, {}),
        ("http://{host}/?" + SECRET, {}),
        ("http://me:" + SECRET + "@{host}", {}),
    ],
)
async def test_a_secret_that_the_server_echoes_reaches_no_reason_or_log(url, settings, status, caplog):
    caplog.set_level(logging.DEBUG)
    said = (
        f"Bad key {SECRET}, or {SECRET.upper()}, or {SECRET[:13]}..., or {b64encode(f'me:{SECRET}'.encode()).decode()}"
    )
    with http_server(lambda request: Response({"error": said}, status)) as server:
        reply = await ask(url.format(host=server.url.removeprefix("http://")), **settings)

    assert 'saying "Bad key …, or …, or …, or …"' in reply.reason
    assert SECRET not in caplog.text


async def test_a_credential_is_masked_in_an_answer_but_other_settings_are_not():
    headers = {"X-Api-Key": SECRET, "X-Tenant": "acme-corporation"}
    answer = await reply_to({"answer": f"acme-corporation uses {SECRET}"}, headers=headers)
    assert answer.text == "acme-corporation uses ***"


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (307, "POST"), (303, "GET")])
async def test_a_redirect_on_the_same_server_is_followed(status, method):
    with http_server(in_turn(Response("", status, {"Location": "/ask/"}), GOOD)) as server:
        assert (await ask(server.url + "/ask", headers={"X-Key": SECRET})).text == ANSWER

    first, second = server.requests
    assert (second.method, second.path, second.headers["X-Key"]) == (method, "/ask/", SECRET)
    assert second.body == (first.body if method == "POST" else b"")


async def test_nothing_follows_a_redirect_to_another_server():
    with http_server(lambda request: GOOD) as other:
        redirect = Response("", 307, {"Location": f"{other.url}/login?state={SECRET}"})
        reply = await reply_to(redirect, headers={"X-Key": SECRET})

    assert f"another server, {other.url}:" in reply.reason
    assert other.requests == []


async def test_a_redirect_loop_is_unanswered():
    assert "loop" in (await reply_to(Response("", 302, {"Location": "/again"}))).reason
