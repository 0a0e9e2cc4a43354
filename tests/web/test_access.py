import pytest

from monitor.config.settings import ServerSettings
from monitor.store import targets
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
    client = configured(site, public_url="https://Monitor.example").client()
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
