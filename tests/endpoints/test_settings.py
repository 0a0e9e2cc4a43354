import subprocess
import sys

import pytest
from pydantic import ValidationError

from monitor.domain.errors import InputError
from monitor.endpoints.settings import EndpointSettings

URL = "https://rag.example.com/ask"
OAUTH = {"token_url": "https://login.example.com/token", "client_id": "me", "client_secret": "hunter2"}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"answer": "choices[0"}, r"answer\n.*not valid JMESPath"),
        ({"answer": ""}, r"answer\n.*not valid JMESPath"),
        ({"answer": "(" * 900 + "a" + ")" * 900}, r"answer\n.*not valid JMESPath"),
        ({"contexts": "texts(sources)"}, r"contexts\n.*unknown function"),
        ({"version": "join(a)"}, r"version\n.*takes 2"),
        ({"body": {"input": {"q": "{{ query }}"}}}, r"body\n.*unknown placeholder; use \{\{question"),
        ({"headers": {"X-Id": "{{uuid}}"}}, r"headers\n.*unknown placeholder"),
        ({"headers": {"X-Key": "hunter2\nHost: other"}}, r"headers.X-Key\n.*one line"),
        ({"body": {"q": "{question}"}}, "no question is sent"),
        ({"url": "rag.example.com/ask?key=hunter2"}, r"url\n.*http://"),
        ({"url": "https://me:hunter2@rag.example.com:port"}, r"url\n.*http://"),
        ({"url": "https://{{question}}.example.com"}, r"url\n.*http://"),
        ({"preset": "difi"}, r"preset\n.*'dify'"),
        ({"preset": "ragflow", "url": "https://rag.example.com/api/v1/chat/completions"}, "chat_id"),
        ({"remove": "("}, r"remove\n.*regular expression"),
        ({"method": "get", "body": "{{question}}"}, "mapping"),
        ({"client_key": "key.pem"}, "needs client_cert"),
        ({"end_marker": "[DONE]"}, "need stream"),
        ({"oauth": OAUTH, "headers": {"authorization": "hunter2"}}, "remove one"),
    ],
)
def test_a_mistake_is_named_without_quoting_a_secret(written, expected):
    with pytest.raises(ValidationError, match=expected) as error:
        EndpointSettings.model_validate({"url": URL} | written)
    assert "hunter2" not in str(error.value)


def test_secrets_are_not_displayed():
    settings = EndpointSettings(
        url="https://me:hunter2@rag.example.com:8443/hunter2/ask?key=hunter2#hunter2",
        headers={"X-Key": "hunter2"},
        body={"q": "{{question}}", "key": "hunter2"},
        oauth=OAUTH,
        proxy="http://me:hunter2@proxy.example.com",
    )
    assert settings.safe_url == "https://rag.example.com:8443"
    assert "hunter2" not in repr(settings)


def test_any_field_of_a_preset_can_be_overridden():
    body = {"inputs": {"tier": "gold"}, "auto_generate_name": None}
    settings = EndpointSettings(url=URL, preset="dify", body=body, contexts=None, answer="text")

    assert settings.body == {
        "conversation_id": "{{session_id}}",
        "query": "{{question}}",
        "inputs": {"tier": "gold"},
        "user": "rag-monitor",
        "response_mode": "blocking",
    }
    assert (settings.answer, settings.contexts) == ("text", None)
    assert EndpointSettings(url=URL, preset="dify").body["inputs"] == {}


def test_a_body_that_asks_its_own_way_replaces_the_presets_question():
    assert EndpointSettings(url=URL, preset="hayhooks", body={"q": "{{question}}"}).body == {"q": "{{question}}"}


@pytest.mark.parametrize(
    ("candidate", "asked", "kept"),
    [
        ("https://RAG.example.com:443/v2/ask", False, True),
        ("https://rag.example.com:8443/ask", False, False),
        ("http://rag.example.com/ask", False, False),
        ("https://rag.example.com@staging.example.com/ask", False, False),
        ("https://staging.example.com/ask", True, True),
    ],
)
def test_a_candidate_on_another_origin_gets_credentials_only_if_asked(candidate, asked, kept):
    production = EndpointSettings(
        url=URL,
        headers={"X-Key": "k"},
        oauth=OAUTH,
        client_cert="c.pem",
        client_key="k.pem",
        ca_file="ca.pem",
        answer="a",
    )
    aimed = production.aimed_at(candidate, keep_credentials=asked)

    assert {bool(part) for part in (aimed.headers, aimed.oauth, aimed.client_cert, aimed.client_key)} == {kept}
    assert (aimed.url.get_secret_value(), aimed.answer, aimed.ca_file) == (candidate, "a", production.ca_file)


def test_a_key_in_the_body_stays_with_production_too():
    production = EndpointSettings(url=URL, body={"q": "{{question}}", "auth": {"api_key": "hunter2"}, "top_k": 3})
    aimed = production.aimed_at("https://staging.example.com/ask", keep_credentials=False)
    assert aimed.body == {"q": "{{question}}", "top_k": 3}


@pytest.mark.parametrize("candidate", ["staging:8000", URL, URL + "?q={{query}}"])
def test_a_candidate_that_could_not_be_asked_is_refused(candidate):
    with pytest.raises(InputError, match="candidate's URL"):
        EndpointSettings(url=URL + "?q={{question}}").aimed_at(candidate, keep_credentials=False)


def test_reading_settings_does_not_import_the_http_client():
    code = "import sys, monitor.endpoints.settings, monitor.cli.main; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
