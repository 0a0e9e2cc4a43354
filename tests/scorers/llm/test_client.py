import json
import ssl

import pytest
import trustme
import yaml
from pydantic import ValidationError

from monitor.domain.grades import Tally
from monitor.scorers.llm.client import LlmClient, LlmRequest
from monitor.scorers.llm.errors import BadReplyError
from monitor.scorers.llm.settings import JudgeSettings
from tests.scorers.llm.judging import correctness, item, items, judged
from tests.support.http import as_if_remote, http_server
from tests.support.judge import completion, error, verdict


@pytest.fixture(autouse=True)
def ambient_credentials(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    for name in ("API_KEY", "AD_TOKEN"):
        monkeypatch.setenv(f"AZURE_OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: ambient\nAuthorization: Bearer ambient")


@pytest.mark.parametrize("key", [None, "own-key"])
async def test_nothing_meant_for_openai_reaches_another_server(server, key):
    await judged(server.settings(api_key=key), [item()])

    headers = server.calls[0].request.headers
    assert "ambient" not in str(headers)
    assert headers["Authorization"] == (key and f"Bearer {key}")


async def test_the_key_in_the_environment_goes_to_the_address_beside_it(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")

    await judged({"model": "m"}, [item()])

    assert server.calls[0].request.headers["Authorization"] == "Bearer ambient"
    assert JudgeSettings(model="m", base_url="https://api.openai.com/v1").key == ""


async def test_a_judge_on_this_machine_is_not_called_through_the_environments_proxy(server, monkeypatch):
    with http_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert correctness(await judged(server.settings(), [item()])) == [1]
    assert not proxy.requests


@pytest.mark.parametrize(("extra", "stored"), [({}, False), ({"store": True}, True)])
async def test_openai_is_asked_to_keep_no_case(server, monkeypatch, extra, stored):
    monkeypatch.setattr("monitor.scorers.llm.completions.OPENAI_URL", server.url)
    await judged(server.settings(extra_body=extra), [item()])
    assert server.calls[0].body["store"] is stored


async def test_azure_is_called_by_deployment_with_its_own_header(server):
    azure = server.settings(base_url=server.url.removesuffix("v1"), azure_api_version="2024-10-21", model="judge 1")

    assert correctness(await judged(azure, [item()])) == [1]
    request = server.calls[0].request
    assert request.path == "/openai/deployments/judge%201/chat/completions?api-version=2024-10-21"
    assert (request.headers["api-key"], request.headers["Authorization"]) == ("test-key", None)
    assert "ambient" not in str(request.headers)


async def test_extra_fields_and_headers_are_sent_and_nothing_else(server):
    await judged(server.settings(extra_body={"reasoning_effort": "low"}, headers={"X-Team": "rag\n"}), [item()])

    [call] = server.calls
    assert call.body.keys() == {"model", "messages", "response_format", "temperature", "reasoning_effort"}
    assert (call.request.headers["X-Team"], call.request.headers["Content-Type"]) == ("rag", "application/json")


@pytest.mark.parametrize("accepted", [None, "json_object"])
async def test_a_server_that_rejects_temperature_and_schemas_works_and_is_told_once(server, accepted):
    def plain_server(call):
        if "temperature" in call.body:
            return error(400, "Unsupported value", param="temperature")
        if call.body.get("response_format", {"type": accepted})["type"] != accepted:
            return error(400, "response_format is not supported")
        return completion(f"<think>Let me see.</think>```json\n{verdict(call)}\n```")

    server.fault = plain_server

    assert correctness(await judged(server.settings(concurrency=1), items(5))) == [1] * 5
    assert len(server.calls) == 5 + (2 if accepted else 3)


async def test_an_error_that_only_quotes_a_field_name_changes_no_later_request(server):
    server.fault = lambda call: error(400, "Blocked: 'temperature schema'") if call.question == "q0" else None

    assert correctness(await judged(server.settings(concurrency=1), items(2))) == [None, 1]
    assert server.calls[-1].body["temperature"] == 0
    assert server.calls[-1].body["response_format"]["type"] == "json_schema"


async def test_the_client_serves_any_instructions_schema_and_parser():
    def respond(request):
        system, user = (message["content"] for message in json.loads(request.body)["messages"])
        return completion(f"{user}?" if "unusable: it was no question. End with ?" in system else user)

    def parse(text):
        if not text.endswith("?"):
            raise BadReplyError("it was no question")
        return text.upper()

    async def write(topic, batch):
        asked = {"name": "question", "instructions": "Ask.", "schema": {"type": "string"}, "retry_advice": "End with ?"}
        return await client.ask(LlmRequest(content=topic, parse=parse, expected_tokens=9, **asked), batch)

    tally = Tally()
    with http_server(respond) as server:
        async with LlmClient(JudgeSettings(model="m", base_url=server.url)) as client:
            assert await client.map(write, ["refunds", "lockers"], tally) == ["REFUNDS?", "LOCKERS?"]

    assert tally.usage.calls == 4
    sent = json.loads(server.requests[0].body)["response_format"]["json_schema"]
    assert (sent["name"], sent["schema"]) == ("question", {"type": "string"})


async def test_a_certificate_is_verified_and_a_private_authority_can_be_trusted(server, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with http_server(server.respond, tls=tls) as secure:
        settings = server.settings(base_url=f"{secure.url}/v1")
        [untrusted] = await judged(settings, [item()])
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        trusted = await judged(settings, [item()])

    assert "certificate" in untrusted["correctness"].reason
    assert correctness(trusted) == [1]


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("all_proxy", "ftp://me:hunter2@127.0.0.1:1", "ALL_PROXY"),
        ("SSL_CERT_FILE", "/no/such.pem", "SSL_CERT_FILE"),
        ("OPENAI_API_KEY", "hunter2\u2026", "OPENAI_API_KEY"),
    ],
)
async def test_a_broken_environment_fails_the_grades_and_does_not_crash(server, monkeypatch, variable, value, advice):
    monkeypatch.setenv("OPENAI_BASE_URL", as_if_remote(server.url))
    monkeypatch.setenv(variable, value)
    monkeypatch.setenv("no_proxy", "127.1")

    [grades] = await judged({"model": "m"}, [item()])

    assert advice in grades["correctness"].reason
    assert "hunter2" not in grades["correctness"].reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": "localhost:8000/v1"}, "http or https"),
        ({"base_url": "http://me:hunter2@127.0.0.1/v1"}, "no password"),
        ({"api_key": "hunter2\nX: y"}, "one line"),
        ({"daily_budget": {"cost": 5}}, "needs `prices`"),
        ({"custom_metrics": {"recall@5": "x"}}, "built in"),
        ({"custom_metrics": {"Has Citation": "x"}}, "lower-case"),
        ({"rubrics": {"sas": "x"}}, "correctness"),
        ({"extra_body": {"stream": True}}, "cannot set stream"),
        ({"azure_api_version": "2024-10-21"}, "base_url"),
    ],
)
def test_a_bad_setting_says_what_is_wrong_and_shows_no_secret(settings, message):
    with pytest.raises(ValidationError, match=message) as raised:
        JudgeSettings(model="m", **settings)

    assert "hunter2" not in str(raised.value)


def test_an_azure_version_that_yaml_read_as_a_date_is_taken_as_typed():
    settings = yaml.safe_load("{model: m, base_url: 'http://127.0.0.1:1', azure_api_version: 2024-10-21}")

    assert JudgeSettings(**settings).azure_api_version == "2024-10-21"
