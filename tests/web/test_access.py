import socket

import httpx
import pytest

from monitor.config.settings import ServerSettings
from monitor.store import targets
from tests.support.http import wait_for
from tests.web.site import HTML

TOKEN = "a-long-random-token"
SILENCE = "/api/targets/support/silence"


def configured(site, **server):
    site.monitor.config = site.monitor.config.model_copy(update={"server": ServerSettings(**server)})
    return site


def every_route(client):
    paths = client.app.openapi()["paths"]
    api = [(method, path) for path, methods in paths.items() for method in methods]
    pages = ["/", "/api", "/api/openapi.json", "/runs/1", "/targets/support", "/review/1", "/anything-added-later"]
    return api + [("get", path) for path in pages] + [("post", "/review/1"), ("post", "/targets/support/runs")]


@pytest.mark.parametrize(("server", "status"), [({"token": TOKEN}, 401), ({"host": "0.0.0.0"}, 403)])
def test_only_the_probes_are_open_to_a_stranger(site, server, status):
    client = configured(site, **server).client()

    assert {client.request(method, path).status_code for method, path in every_route(client)} == {status}
    assert {client.get(path).status_code for path in ("/metrics", "/healthz", "/readyz")} == {200}


def test_a_bearer_token_opens_the_api_under_any_name_and_a_wrong_one_does_not(site):
    client = configured(site, token=TOKEN, host="0.0.0.0").client("http://rag-monitor.example:9464")

    assert client.get("/api/targets", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    for wrong in f"Bearer {TOKEN}x", "Bearer", TOKEN, "Bearer é".encode():
        assert client.get("/api/targets", headers={"Authorization": wrong}).status_code == 401


def test_signing_in_returns_to_the_link_and_lasts_until_the_token_changes(site):
    client = configured(site, token=TOKEN).client(headers=HTML)
    assert 'name="to" value="/runs/1?show=failing"' in client.get("/runs/1?show=failing").text
    assert client.post("/sign-in", data={"token": "guess"}).status_code == 401

    arrived = client.post("/sign-in", data={"token": TOKEN, "to": "/runs/1?show=failing"})

    assert str(arrived.url).endswith("/runs/1?show=failing")
    cookie = arrived.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie + arrived.text
    configured(site, token="another")
    assert client.get("/").url.path == "/sign-in"


def test_signing_out_ends_the_session(site):
    client = configured(site, token=TOKEN).client(headers=HTML)
    assert "Sign out" in client.post("/sign-in", data={"token": TOKEN}).text
    client.post("/sign-out")
    assert client.get("/").url.path == "/sign-in"


@pytest.mark.parametrize("to", ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example"])
def test_signing_in_never_leads_to_another_site(site, to):
    client = configured(site, token=TOKEN).client(follow_redirects=False)
    assert client.post("/sign-in", data={"token": TOKEN, "to": to}).headers["location"] == "/"


def test_without_a_token_only_our_own_names_are_served(site):
    client = configured(site, public_url="https://Monitor.example", proxy_signs_in=True).client()
    status = lambda host: client.get("/api/targets", headers={"Host": host}).status_code  # noqa: E731

    assert {status(host) for host in ("localhost", "127.0.0.1:1", "[::1]:9464", "monitor.example")} == {200}
    assert {status(host) for host in ("other.example", "localhost.other.example", "127.0.0.1.example", "")} == {403}


@pytest.mark.parametrize("token", [None, TOKEN])
@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
    ],
)
def test_another_site_cannot_act_through_the_browser(site, token, headers):
    client = configured(site, token=token).client()
    client.post("/sign-in", data={"token": TOKEN})

    assert client.post("/targets/support/silence", data={"hours": 1}, headers=headers).status_code == 403
    assert client.post(SILENCE, json={"hours": 1}, headers=headers).status_code == 403
    assert site.query(targets.silences, site.started_at) == {}
    assert client.post(SILENCE, json={"hours": 1}, headers={"Origin": "http://localhost:9464"}).status_code == 200


def test_a_large_body_is_refused_whether_or_not_it_says_its_length(client):
    json = {"Content-Type": "application/json"}
    assert client.post(SILENCE, content=b" " * 300_000, headers=json).status_code == 413
    assert client.post(SILENCE, content=iter([b" " * 100_000] * 3), headers=json).status_code == 413


def test_pages_allow_no_outside_source_and_no_framing(client):
    for path in "/", "/missing":
        policy = client.get(path, headers=HTML).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


PUBLIC = "https://monitor.example"
THROUGH_A_PROXY = [
    {"X-Forwarded-For": "192.0.2.7"},
    {"X-Forwarded-Host": "monitor.example"},
    {"X-Real-IP": "192.0.2.7"},
    {"Forwarded": "for=192.0.2.7"},
    {"Via": "1.1 Caddy"},
    {"Host": "Monitor.example"},
]


def test_without_a_token_a_proxy_is_refused_unless_it_signs_people_in(site):
    client = configured(site, public_url=PUBLIC).client()
    for headers in *THROUGH_A_PROXY, {"X-Forwarded-Proto": "https"}:
        configured(site, public_url=PUBLIC)
        for path in "/", "/api/targets", "/metrics":
            refused = client.get(path, headers=headers)
            assert refused.status_code == 403 and "server.token" in refused.text
        assert client.post(SILENCE, json={"hours": 1}, headers=headers).status_code == 403
        assert client.get("/healthz", headers=headers).status_code == client.get("/api/targets").status_code == 200

        configured(site, public_url=PUBLIC, proxy_signs_in=True)
        assert {client.get(path, headers=headers).status_code for path in ("/api/targets", "/metrics")} == {200}


def test_a_scrape_needs_the_token_through_a_proxy_but_not_through_a_service_mesh(site):
    client = configured(site, token=TOKEN, host="0.0.0.0", public_url=PUBLIC).client()
    status = lambda headers: client.get("/metrics", headers=headers).status_code  # noqa: E731

    assert {status(headers) for headers in THROUGH_A_PROXY} == {401}
    assert {status(headers | {"Authorization": f"Bearer {TOKEN}"}) for headers in THROUGH_A_PROXY} == {200}
    assert status({"X-Forwarded-Proto": "http", "X-Request-Id": "1", "Host": "pod.example:9464"}) == 200
    assert status({"Host": "monitor.example:9464"}) == 200
    assert {status({"Authorization": f"Bearer another-jobs-{number}"}) for number in range(15)} == {200}
    configured(site, token=TOKEN, host="0.0.0.0", public_url="http://monitor.example")
    assert status({"Host": "monitor.example"}) == 200


def test_a_public_address_without_a_token_is_warned_of_and_the_monitoring_goes_on(rig):
    rig.config["server"]["public_url"] = PUBLIC
    rig.save()
    assert "server.proxy_signs_in" in rig.command("check").stdout

    with rig.serve() as daemon, socket.create_connection(("127.0.0.1", rig.config["server"]["port"])) as plain_nginx:
        plain_nginx.sendall(b"GET /api/targets HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 403 " in plain_nginx.recv(100)
        assert httpx.get(f"{rig.url}/api/targets", headers=THROUGH_A_PROXY[0]).status_code == 403
        wait_for(lambda: rig.sample("runs_total", status="measured"))
        assert "server.proxy_signs_in" in daemon.output()


def test_a_public_address_that_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="must be an http or https address"):
        ServerSettings(public_url="https://[monitor.example")
