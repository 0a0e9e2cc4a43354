import itertools
import ssl
from base64 import b64decode
from urllib.parse import parse_qs

import pytest
import trustme

from tests.endpoints.asking import ANSWER, GOOD, ask, ask_all, numbered
from tests.support.http import Response, as_if_remote, free_port, http_server


def oauth(server, **more):
    return {"token_url": server.url + "/token", "client_id": "me", "client_secret": "hunter two", **more}


def issuing(**more):
    numbers = itertools.count(1)
    return lambda request: {"access_token": f"token-{next(numbers)}", **more}


def login_in(header):
    return b64decode(header.removeprefix("Basic ")).decode()


async def test_a_login_in_the_url_becomes_a_header():
    with http_server(lambda request: GOOD) as server:
        await ask(server.url.replace("//", "//me:p%40ss@"))
    assert login_in(server.requests[0].headers["Authorization"]) == "me:p@ss"
    assert "@" not in server.requests[0].headers["Host"]


async def test_one_token_serves_a_whole_run():
    with http_server(issuing(expires_in=3600)) as login, http_server(lambda request: GOOD) as server:
        await ask_all(server.url, numbered(20), oauth=oauth(login, scope="rag.read"), headers={"X-Key": "k"})

    [request] = login.requests
    assert parse_qs(request.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["rag.read"]}
    assert login_in(request.headers["Authorization"]) == "me:hunter%20two"
    assert "X-Key" not in request.headers
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer token-1"] * 20


async def test_an_expired_token_is_replaced():
    with http_server(issuing(expires_in="0")) as login, http_server(lambda request: GOOD) as server:
        await ask_all(server.url, numbered(2), oauth=oauth(login, send_in="body"), concurrency=1)

    assert parse_qs(login.requests[0].body.decode())["client_secret"] == ["hunter two"]
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer token-1", "Bearer token-2"]


async def test_a_revoked_token_is_replaced_once_for_everyone():
    def respond(request):
        return Response("", 401) if request.headers["Authorization"] == "Bearer token-1" else GOOD

    with http_server(issuing()) as login, http_server(respond) as server:
        answers = await ask_all(server.url, numbered(20), oauth=oauth(login))

    assert {answer.text for answer in answers} == {ANSWER}
    assert len(login.requests) == 2


async def test_a_wrong_secret_is_tried_once_and_not_quoted():
    refusal = Response({"error": "invalid_client", "error_description": "Wrong secret hunter two"}, 401)
    with http_server(lambda request: refusal) as login, http_server() as server:
        [reply] = set(await ask_all(server.url, numbered(30), oauth=oauth(login)))

    assert reply.reason.startswith('The token server gave no token (HTTP 401), saying "Wrong secret …"')
    assert (len(login.requests), server.requests) == (1, [])


async def test_a_dead_token_server_is_not_blamed_on_the_endpoint():
    with http_server() as server:
        settings = oauth(server, token_url=f"http://127.0.0.1:{free_port()}")
        assert "connect to the token server" in (await ask(server.url, oauth=settings, retries=0)).reason


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


@pytest.fixture
def tls(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


async def test_a_private_ca_is_trusted_only_when_named_and_is_read_again_when_replaced(tls, tmp_path):
    with http_server(lambda request: GOOD, tls=tls) as server:
        assert "endpoint.ca_file" in (await ask(server.url)).reason
        assert (await ask(server.url, ca_file=tmp_path / "ca.pem")).text == ANSWER
        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
        assert "not trusted" in (await ask(server.url, ca_file=tmp_path / "ca.pem")).reason


async def test_a_client_certificate_is_presented(authority, tls, tmp_path):
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("monitor.example.com")
    client.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    client.private_key_pem.write_to_path(tmp_path / "key.pem")
    trusting = {"ca_file": tmp_path / "ca.pem", "retries": 0}

    with http_server(lambda request: GOOD, tls=tls) as server:
        assert "client_cert" in (await ask(server.url, **trusting)).reason
        answer = await ask(server.url, client_cert=tmp_path / "cert.pem", client_key=tmp_path / "key.pem", **trusting)
    assert answer.text == ANSWER


async def test_a_missing_or_broken_certificate_file_is_a_reason(tmp_path):
    (tmp_path / "broken.pem").write_text("not a certificate")
    with http_server() as server:
        assert "gone.pem cannot be read" in (await ask(server.url, ca_file=tmp_path / "gone.pem")).reason
        assert "PEM" in (await ask(server.url, client_cert=tmp_path / "broken.pem")).reason


async def test_a_proxy_is_taken_from_the_settings_or_the_environment(monkeypatch):
    with http_server(lambda request: {"answer": "proxied"}) as proxy, http_server(lambda request: GOOD) as server:
        assert (await ask(server.url + "/ask", proxy=proxy.url.replace("//", "//me:pass@"))).text == "proxied"
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert (await ask(as_if_remote(server.url))).text == "proxied"
        assert (await ask(server.url)).text == ANSWER
        monkeypatch.setenv("no_proxy", "127.1")
        assert (await ask(as_if_remote(server.url))).text == ANSWER

    assert proxy.requests[0].path == server.url + "/ask"
    assert login_in(proxy.requests[0].headers["Proxy-Authorization"]) == "me:pass"


async def test_a_secret_in_the_path_is_not_quoted_back():
    with http_server(lambda request: Response({"error": f"No hook at {request.path}"}, 404)) as server:
        reason = (await ask(server.url + "/hooks/correct-horse-battery/ask")).reason
    assert "No hook" in reason
    assert "horse" not in reason
