import json
from datetime import UTC, datetime

import pytest
import yaml
from botocore.session import Session
from botocore.validate import validate_parameters
from pydantic import ValidationError

from monitor.channels.mail import Email
from monitor.channels.opening import make_test_alert
from monitor.channels.settings import EmailSettings
from monitor.domain.alerts import DeliveryError
from monitor.endpoints.settings import EndpointSettings
from monitor.identity.settings import IdentitySettings
from monitor.identity.signing import Identity
from monitor.scorers.llm.settings import JudgeSettings
from tests.endpoints.asking import ANSWER, CASE, GOOD, ask, ask_all, in_turn, numbered
from tests.endpoints.shapes import SHAPES
from tests.identity.servers import SECRET, mail_server, signed_for
from tests.scorers.llm.judging import correctness, items, judged, reasons
from tests.support.command import rag_monitor
from tests.support.http import Response, free_port, http_server
from tests.support.judge import error, judge_server

each_provider = pytest.mark.parametrize("provider", ["entra", "google"])
AWS = {"provider": "aws", "region": "eu-west-1"}
ALERT = make_test_alert("support", datetime(2026, 3, 2, tzinfo=UTC))


@pytest.fixture
def judge():
    with judge_server() as server:
        yield server


@pytest.fixture
def aws_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "TESTKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


def as_identity(judge, identity, **more):
    return judge.settings(api_key=None, identity=identity, **more)


def bearers(judge):
    return [call.request.headers["Authorization"].removeprefix("Bearer issued-token-") for call in judge.calls]


@each_provider
async def test_a_judges_calls_share_one_token_for_the_model_service(provider, tokens, judge):
    batch = await judged(as_identity(judge, getattr(tokens, provider)()), items(20))

    assert (correctness(batch), bearers(judge)) == ([1] * 20, ["1"] * 20)
    scope = tokens.forms[0]["scope"] if provider == "entra" else tokens.claims()["scope"]
    assert scope.endswith({"entra": "cognitiveservices.azure.com/.default", "google": "/cloud-platform"}[provider])


@each_provider
async def test_a_token_is_renewed_before_it_expires_and_once_when_it_is_refused(provider, tokens, judge):
    settings = as_identity(judge, getattr(tokens, provider)(), concurrency=1)
    judge.fault = lambda call: error(401) if len(judge.calls) == 2 else None

    assert correctness(await judged(settings, items(3))) == [1] * 3
    assert bearers(judge) == ["1", "1", "2", "2"]

    tokens.lifetime, judge.fault = 5, lambda call: None
    await judged(settings, items(2))
    assert len(set(bearers(judge)[4:])) == 2

    judge.fault = lambda call: error(401)
    assert "Check judge.identity" in reasons(await judged(settings, items(3))).pop()
    assert len(judge.calls) == 8


@each_provider
async def test_refused_credentials_are_tried_once_and_named_by_their_code_alone(provider, tokens, judge, caplog):
    tokens.fault = lambda: Response({"error": "invalid_client", "error_description": f"AADSTS7000222: {SECRET}"}, 401)

    [reason] = reasons(await judged(as_identity(judge, getattr(tokens, provider)()), items(40)))

    assert "AADSTS7000222" in reason
    assert "Check judge.identity" in reason
    assert SECRET not in reason + caplog.text
    assert (len(tokens.forms), judge.calls) == (1, [])


@each_provider
async def test_a_token_server_that_is_busy_or_away_is_tried_again(provider, tokens, judge):
    tokens.fault = lambda: Response("Busy", 503) if len(tokens.forms) == 1 else None
    assert correctness(await judged(as_identity(judge, getattr(tokens, provider)()), items(1))) == [1]

    tokens.url = f"https://127.0.0.1:{free_port()}"
    reply = await ask(judge.url, identity=getattr(tokens, provider)(scope="s"), retries=0)
    assert "token server is busy or cannot be reached" in reply.reason


@each_provider
async def test_a_bare_name_finds_the_credentials_of_the_environment(provider, tokens, judge, monkeypatch, tmp_path):
    tokens.google()
    (tmp_path / "pod-token").write_text("from-kubernetes")
    pod = {"TENANT_ID": "tenant", "CLIENT_ID": "app", "AUTHORITY_HOST": tokens.url}
    for name, value in (pod | {"FEDERATED_TOKEN_FILE": str(tmp_path / "pod-token")}).items():
        monkeypatch.setenv(f"AZURE_{name}", value)

    assert correctness(await judged(as_identity(judge, provider), items(1))) == [1]
    assert tokens.forms[0].get("client_assertion") == {"entra": "from-kubernetes", "google": None}[provider]


@each_provider
async def test_mail_logs_in_with_a_token_for_the_mailbox(provider, tokens):
    async with mail_server(tokens) as (settings, taken):
        email = Email(EmailSettings(**settings, identity=getattr(tokens, provider)()))
        await email.send(ALERT)
        await email.send(ALERT)

    assert taken == [["user=alerts@example.test", "auth=Bearer issued-token-1"]] * 2
    if provider == "entra":
        assert tokens.forms[0]["scope"] == "https://outlook.office365.com/.default"
    else:
        assert (tokens.claims()["sub"], tokens.claims()["scope"]) == ("alerts@example.test", "https://mail.google.com/")


async def test_mail_that_cannot_log_in_names_the_setting(tokens):
    tokens.fault = lambda: Response({"error": "invalid_client", "error_description": "AADSTS7000215: no"}, 401)
    async with mail_server(tokens) as (settings, _):
        with pytest.raises(DeliveryError, match=r"answered 550.*set alerts.email.identity"):
            await Email(EmailSettings(**settings, password="old")).send(ALERT)
        with pytest.raises(DeliveryError, match=r"AADSTS7000215.*check alerts.email.identity"):
            await Email(EmailSettings(**settings, identity=tokens.entra())).send(ALERT)


async def test_an_endpoint_gets_a_token_for_its_own_scope_and_never_quotes_it(tokens):
    with http_server(in_turn(Response("", 401), GOOD | {"answer": "You are issued-token-2."})) as server:
        reply = await ask(server.url, identity=tokens.entra(scope="api://rag/.default"))

    assert reply.text == "You are ***."
    assert [form["scope"] for form in tokens.forms] == ["api://rag/.default"] * 2


@pytest.mark.parametrize("request_keys", [{}, {"method": "GET", "body": {"q": "{{question}} ä+/", "a": 1}}])
async def test_requests_are_signed_as_aws_checks_them_even_after_a_redirect(aws_keys, request_keys):
    def reply(request):
        if request.path.startswith("/old"):
            return Response("", 307, {"Location": request.path.replace("/old", "/new path:1")})
        return GOOD

    with http_server(reply) as server:
        await ask(f"{server.url}/old", identity=AWS | {"service": "execute-api"}, **request_keys)

    assert list(map(signed_for, server.requests)) == [("eu-west-1", "execute-api")] * 2


async def test_a_judge_on_bedrock_signs_its_calls(aws_keys, judge):
    await judged(as_identity(judge, AWS), items(1))

    assert signed_for(judge.calls[0].request) == ("eu-west-1", "bedrock")


@pytest.mark.parametrize(
    ("host", "scope"),
    [
        ("bedrock-agent-runtime.us-gov-west-1.amazonaws.com", "us-gov-west-1/bedrock"),
        ("abc.execute-api.eu-west-2.amazonaws.com", "eu-west-2/execute-api"),
        ("abc.lambda-url.ap-south-1.on.aws", "ap-south-1/lambda"),
    ],
)
async def test_the_region_and_service_are_read_from_the_host_name(aws_keys, host, scope):
    """It only signs: nothing is sent."""
    headers = await Identity(IdentitySettings(provider="aws"), {}).headers("POST", f"https://{host}/ask", b"{}")

    assert f"/{scope}/aws4_request" in headers["Authorization"]


async def test_a_pods_role_is_renewed_and_no_credentials_is_said_plainly(tokens, monkeypatch, tmp_path):
    with http_server(lambda request: GOOD) as server:
        assert "AWS gave no credentials (NoCredentialsError)" in (await ask(server.url, identity=AWS)).reason

        (tmp_path / "pod-token").write_text("from-kubernetes")
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "pod-token"))
        monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/monitor")
        monkeypatch.setenv("AWS_ENDPOINT_URL", tokens.url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
        tokens.lifetime = 60
        await ask_all(server.url, numbered(2), identity="aws", concurrency=1)

    assert all(map(signed_for, server.requests))
    assert len({request.headers["X-Amz-Security-Token"] for request in server.requests}) == 2


def test_init_sets_up_a_bedrock_knowledge_base_that_then_runs(aws_keys, tmp_path):
    shape = Session().get_service_model("bedrock-agent-runtime").operation_model("RetrieveAndGenerate")
    validate_parameters(SHAPES["bedrock"].reply, shape.output_shape)
    base = {"type": "KNOWLEDGE_BASE", "knowledgeBaseConfiguration": {"knowledgeBaseId": "ABCDEFGHIJ", "modelArn": "m"}}
    (tmp_path / "eval.jsonl").write_text(json.dumps({"question": CASE.question, "reference_answer": ANSWER}))

    def bedrock(request):
        if request.path != shape.http["requestUri"] or signed_for(request) != ("eu-west-1", "bedrock"):
            return Response({"message": "Denied"}, 403)
        validate_parameters(request.json, shape.input_shape)
        return SHAPES["bedrock"].reply

    with http_server(bedrock) as server:
        options = "--identity", json.dumps(AWS), "--body", json.dumps({"retrieveAndGenerateConfiguration": base})
        rag_monitor("init", f"{server.url}/retrieveAndGenerate", *options, cwd=tmp_path)
        rag_monitor("gate", "--metrics", "exact_match", "--min-pass-rate", "exact_match=1", cwd=tmp_path)

    endpoint = yaml.safe_load((tmp_path / "monitor.yaml").read_text())["targets"][0]["endpoint"]
    assert (endpoint["preset"], endpoint["identity"]) == ("bedrock-kb", AWS)


@pytest.mark.parametrize("option", ["identity", "oauth"])
def test_init_takes_a_login_and_keeps_its_secret_out_of_the_file(option, tokens, tmp_path):
    oauth = {"token_url": f"{tokens.url}/token", "client_id": "app", "client_secret": SECRET}
    login = json.dumps(oauth if option == "oauth" else tokens.entra(scope="api://rag/.default"))

    with http_server(lambda request: GOOD if request.headers["Authorization"] else Response("", 401)) as server:
        shown = rag_monitor("init", server.url, f"--{option}", login, "--ca-file", tokens.ca_file, cwd=tmp_path).stdout

    written = (tmp_path / "monitor.yaml").read_text()
    assert yaml.safe_load(written)["targets"][0]["endpoint"][option]["client_secret"] == "${RAG_CLIENT_SECRET}"
    assert "Set the environment variable RAG_CLIENT_SECRET" in shown
    assert SECRET not in shown + written


def test_a_candidate_on_another_origin_gets_no_identity():
    settings = EndpointSettings(url="http://127.0.0.1:1", identity=AWS)

    assert settings.aimed_at("http://127.0.0.1:2", keep_credentials=False).identity is None


@pytest.mark.parametrize(
    ("section", "written", "said"),
    [
        (JudgeSettings, {"model": "m", "identity": "entra"}, "needs `base_url`"),
        (JudgeSettings, {"model": "m", "base_url": "http://127.0.0.1", "identity": "aws", "api_key": "k"}, "keep one"),
        (EndpointSettings, {"url": "http://127.0.0.1", "identity": "google"}, "needs the `scope`"),
        (IdentitySettings, {"provider": "aws", "client_id": "a"}, "client_id is not a setting of aws"),
        (IdentitySettings, {"provider": "entra", "client_secret": SECRET}, "go together"),
        (IdentitySettings, {"provider": "entra", "authority": "http://127.0.0.1"}, "must start with https"),
    ],
)
def test_settings_that_cannot_work_are_refused(section, written, said):
    with pytest.raises(ValidationError, match=said):
        section.model_validate(written)
