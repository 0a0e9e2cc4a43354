import asyncio
import json
import shlex

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.config.load import load_config
from monitor.datasets.load import load_eval_set
from monitor.domain.errors import InputError, MeasurementError
from monitor.endpoints.client import HttpEndpoint
from tests.endpoints.asking import ANSWER, CASE, GOOD, IDS, PASSAGES
from tests.endpoints.shapes import SHAPES, message
from tests.endpoints.test_discovery import REPLIES
from tests.support.command import rag_monitor
from tests.support.http import Response, http_server

SECRET = "correct-horse-battery"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def server():
    with http_server(lambda request: GOOD if b"question" in request.body else Response("", 404)) as server:
        yield server


def init(*arguments):
    return json.loads(CliRunner().invoke(app, ["init", *arguments, "--json"], catch_exceptions=False).stdout)


def first_answer(config):
    """Ask the first case of the written eval set with the written settings."""
    [target] = load_config(config).targets

    async def ask():
        async with HttpEndpoint(target.endpoint) as endpoint:
            return await endpoint.ask(load_eval_set(target.dataset).cases[0])

    return asyncio.run(ask())


def test_init_shows_what_it_found_and_writes_a_commented_file_with_a_starter_eval_set(server, folder):
    shown = rag_monitor("init", server.url, "--question", CASE.question, "--target", "support").stdout

    assert all(text in shown for text in (ANSWER, PASSAGES[0], *IDS, "starter eval set", "rag-monitor check"))
    assert "# Where the answer is" in (folder / "monitor.yaml").read_text()
    [target] = load_config(folder / "monitor.yaml").targets
    [case] = load_eval_set(target.dataset).cases
    assert (target.name, case.question, case.references) == ("support", CASE.question, ())


@pytest.mark.parametrize("name", ["odd keys", "plain text", "named events", "typed frames", "cumulative"])
def test_the_written_file_reads_a_reply_as_init_did(name, server, folder):
    reply, contexts, ids = REPLIES[name]
    server.respond = lambda request: reply if b"question" in request.body else Response("", 404)
    init(server.url)

    answer = first_answer(folder / "monitor.yaml")
    assert (answer.text, answer.contexts, answer.document_ids) == (ANSWER, contexts, ids)


def test_no_secret_is_written_or_printed_and_the_variables_named_make_it_work(server, folder, monkeypatch):
    url = f"{server.url.replace('//', f'//me:{SECRET}@')}/ask?api-version=2&code={SECRET}%3D"
    options = [
        "-H",
        f"Authorization: Bearer {SECRET}",
        "-H",
        f"X-Odd: {SECRET}",
        "--body",
        json.dumps({"apiKey": SECRET}),
    ]
    report = init(url, *options)
    sent = next(request for request in server.requests if b"question" in request.body)

    assert SECRET not in json.dumps(report) + "".join(file.read_text() for file in folder.iterdir())
    values = dict.fromkeys(["RAG_TOKEN", "RAG_ODD", "RAG_APIKEY"], SECRET)
    values |= {"RAG_URL_LOGIN": f"me:{SECRET}", "RAG_URL_CODE": f"{SECRET}%3D"}
    assert report["environment"].keys() == values.keys()
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    assert first_answer(folder / "monitor.yaml").text == ANSWER
    again = server.requests[-1]
    for request in sent, again:
        request.headers.replace_header("traceparent", "new each time")
    assert (again.path, again.json, again.headers.items()) == (sent.path, sent.json, sent.headers.items())


def test_a_token_in_the_path_is_neither_written_nor_printed(server, folder, monkeypatch):
    token = "6f1c9a2e-41b7-4c3d-9e55-0a7d2b8c4f10"
    monkeypatch.setenv("TEAM_KEY", SECRET)
    report = init(f"{server.url}/gpt-4o-mini-2024-07-18/{token}/{SECRET}/ask")

    assert report["endpoint"]["url"] == server.url + "/gpt-4o-mini-2024-07-18/${RAG_URL_PATH}/${TEAM_KEY}/ask"
    assert token not in json.dumps(report) + (folder / "monitor.yaml").read_text()


@pytest.mark.parametrize("typed", [SECRET, "${TEAM_KEY}"])
def test_a_variable_that_already_holds_the_secret_is_used(typed, server, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", SECRET)
    monkeypatch.setenv("RAG_TOKEN", "another")
    report = init(server.url, "--header", f"Authorization: Bearer {typed}")

    assert (report["endpoint"]["headers"], report["environment"]) == ({"Authorization": "Bearer ${TEAM_KEY}"}, {})
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {SECRET}"}


def test_a_server_cannot_make_the_file_read_a_variable(server, folder, monkeypatch):
    def respond(request):
        if request.method == "GET":
            return {"data": [{"id": "${TEAM_KEY}"}]}
        return message(ANSWER) if "model" in request.json else Response("", 400)

    monkeypatch.setenv("TEAM_KEY", SECRET)
    server.respond = respond
    init(server.url + "/v1/chat/completions")
    assert load_config(folder / "monitor.yaml").targets[0].endpoint.body["model"] == "${TEAM_KEY}"


def test_nothing_is_overwritten_unasked(server, folder):
    (folder / "monitor.yaml").write_text("mine")
    (folder / "eval.jsonl").write_text("half a fi")

    assert "--force" in rag_monitor("init", server.url, expect=2).stderr
    assert ((folder / "monitor.yaml").read_text(), server.requests) == ("mine", [])
    assert init(server.url, "--force")["dataset"] == "eval-2.jsonl"
    assert (folder / "eval.jsonl").read_text() == "half a fi"


def test_an_eval_set_beside_the_file_is_found_and_gives_the_question(server, folder):
    (folder / "package.json").write_text('{"name": "app"}')
    (folder / "access.csv").write_text("query,seconds\nWhere is my order?,2\n")
    (folder / "evals").mkdir()
    (folder / "evals/support.csv").write_text("question,answer,should_decline\nWho wins?,,true\nHow long?,30 days,\n")

    report = init(server.url)
    assert (report["dataset"], report["question"]) == ("evals/support.csv", "How long?")


def test_paths_are_written_relative_to_the_file(server, folder):
    (folder / "my cases: new.jsonl").write_text('{"question": "How long?"}\n')
    init(server.url, "--dataset", "my cases: new.jsonl", "--config", "deploy/rag.yaml")
    assert first_answer(folder / "deploy/rag.yaml").text == ANSWER


def test_a_named_preset_is_used_at_any_path(server, folder):
    server.respond = lambda request: SHAPES["dify"].reply
    report = init(server.url + "/bot", "--preset", "dify", "--body", '{"inputs": {"tier": "gold"}}')

    assert report["endpoint"] == {"url": server.url + "/bot", "preset": "dify", "body": {"inputs": {"tier": "gold"}}}
    assert first_answer(folder / "monitor.yaml").contexts == PASSAGES
    assert server.requests[-1].json["user"] == "rag-monitor"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--header", SECRET], "--header"),
        (["--header", "X-Key: ${NOT_SET_ANYWHERE}"], "NOT_SET_ANYWHERE"),
        (["--preset", "difi"], "--preset.*dify"),
        (["--body", "model=m"], "--body"),
        (["--body", '{"q": "{{query}}"}'], "--body: unknown placeholder"),
        (["--target", ""], "--target"),
        (["--dataset", "gone.csv"], "gone.csv"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_sent(options, named, server, folder):
    with pytest.raises(InputError, match=named) as error:
        init(server.url, *options)
    assert SECRET not in str(error.value)
    assert (server.requests, list(folder.iterdir())) == ([], [])


def test_an_endpoint_that_does_not_answer_leaves_no_file(server, folder):
    server.respond = lambda request: Response({"error": f"bad key {SECRET}"}, 401)
    with pytest.raises(MeasurementError, match='HTTP 401 Unauthorized, saying "bad key …"'):
        init(server.url, "-H", f"X-Key: {SECRET}")
    assert list(folder.iterdir()) == []


def test_pages_are_cut_off_the_ids_when_the_eval_set_names_whole_documents(folder):
    (folder / "cases.csv").write_text(f"Question,Source\n{CASE.question},{IDS[0]}\n")
    paged = GOOD | {"sources": [each | {"id": f"{each['id']}#page=4"} for each in GOOD["sources"]]}
    with http_server(lambda request: paged) as server:
        [offer] = (note for note in init(server.url, "--dataset", "cases.csv")["notes"] if "--force" in note)
        init(server.url, "--dataset", "cases.csv", *shlex.split(offer.partition("adding")[2].rstrip(".")))

        assert first_answer(folder / "monitor.yaml").document_ids == IDS
