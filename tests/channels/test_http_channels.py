import logging
import ssl
import threading
import traceback

import pytest
import trustme
from pydantic import SecretStr

from monitor.channels.opening import make_test_alert
from monitor.channels.transport import HttpDestination
from monitor.domain.alerts import DeliveryError
from tests.channels.messages import OPENED_AT, message, opened, recovery, send
from tests.support.http import Response, as_if_remote, free_port, http_server

SECTIONS = {
    "slack": lambda url: {"webhook_url": f"{url}/SECRET"},
    "teams": lambda url: {"webhook_url": f"{url}/flow?sig=SECRET"},
    "pagerduty": lambda url: {"url": url, "routing_key": "SECRET"},
    "alertmanager": lambda url: {"url": url.replace("//", "//user:SECRET@")},
    "webhook": lambda url: {"url": f"{url}/SECRET", "headers": {"Authorization": "Bearer SECRET"}},
}


@pytest.fixture
def server():
    with http_server() as running:
        yield running


async def failure(channel, url, alert=None):
    with pytest.raises(DeliveryError) as caught:
        await send(alert or message(), **{channel: SECTIONS[channel](url)})
    return caught.value


@pytest.mark.parametrize("channel", SECTIONS)
async def test_no_secret_reaches_an_error_or_a_log(channel, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.respond = lambda request: Response(f"no such thing as {request.path} or SECRET", status=404)
    errors = [await failure(channel, server.url), await failure(channel, f"http://127.0.0.1:{free_port()}")]
    assert "404" in str(errors[0])
    assert "connection refused" in str(errors[1])
    assert [error.retryable for error in errors] == [False, True]
    assert "SECRET" not in caplog.text + "".join(line for error in errors for line in traceback.format_exception(error))


@pytest.mark.parametrize(
    ("status", "header", "retryable", "wait"),
    [
        (429, "30", True, 30),
        (429, "9" * 400, True, 3600),
        (429, "Fri, 01 Jan 2100 00:00:00 GMT", True, 3600),
        (503, "soon", True, None),
        (410, "", False, None),
    ],
)
async def test_passing_failures_are_told_from_lasting_ones(server, status, header, retryable, wait):
    server.respond = lambda request: Response(status=status, headers={"Retry-After": header})
    error = await failure("slack", server.url)
    assert (error.retryable, error.retry_after_seconds) == (retryable, wait)


async def test_the_environments_proxy_is_used_except_for_this_machine(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    with http_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for url in server.url, as_if_remote(server.url):
            await send(message(), webhook={"url": url})
    assert (len(server.requests), len(proxy.requests)) == (1, 1)

    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "ftp://me:SECRET@"))
    error = await failure("slack", as_if_remote(server.url))
    assert "HTTP_PROXY" in str(error)
    assert "SECRET" not in str(error)


async def test_a_redirect_is_neither_followed_nor_taken_for_delivery(server):
    server.respond = lambda request: Response(status=307, headers={"Location": f"{server.url}/elsewhere"})
    assert "redirects are not followed" in str(await failure("webhook", server.url))
    assert len(server.requests) == 1


async def test_a_service_that_hangs_is_given_up_on(server):
    released = threading.Event()
    server.respond = lambda request: released.wait() and "ok"
    with pytest.raises(DeliveryError, match="no answer in time"):
        await HttpDestination("Slack", SecretStr(server.url), deadline_seconds=0.1).post({})
    released.set()


async def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with http_server(tls=tls) as server:
        assert "set ca_file" in str(await failure("webhook", server.url))
        await send(message(), webhook={"url": server.url, "ca_file": tmp_path / "ca.pem"})
    assert len(server.requests) == 1


async def test_a_webhook_gets_the_alert_as_data_with_its_headers(server):
    await send(message(), webhook=SECTIONS["webhook"](server.url))
    (request,) = server.requests
    assert request.headers["Authorization"] == "Bearer SECRET"
    assert request.headers["Content-Type"] == "application/json"
    assert [request.json[key] for key in ("kind", "event", "cause")] == ["quality_drop", "opened", "retrieval"]
    assert request.json["drops"][0] == {"metric": "correctness", "slice": None, "value": 0.74, "expected": 0.83}


async def test_a_recovery_resolves_the_page_that_its_incident_opened(server):
    await send(message(), recovery(), pagerduty=SECTIONS["pagerduty"](server.url))
    trigger, resolve = (request.json for request in server.requests)
    assert (trigger["event_action"], trigger["payload"]["severity"]) == ("trigger", "critical")
    assert resolve == {"event_action": "resolve", "routing_key": "SECRET", "dedup_key": trigger["dedup_key"]}


async def test_a_rehearsal_closes_its_own_page_and_no_real_one(server):
    await send(message(), message(is_test=True), pagerduty=SECTIONS["pagerduty"](server.url))
    real, trigger, resolve = (request.json for request in server.requests)
    assert trigger["payload"]["summary"].startswith("[REHEARSAL")
    assert resolve["event_action"] == "resolve"
    assert resolve["dedup_key"] == trigger["dedup_key"] != real["dedup_key"]


async def test_a_rehearsal_that_may_have_paged_is_closed_through_a_passing_outage(server):
    statuses = iter([504, 503, 202])
    server.respond = lambda request: Response(status=next(statuses))
    await failure("pagerduty", server.url, make_test_alert("support", OPENED_AT))
    assert [request.json["event_action"] for request in server.requests] == ["trigger", "resolve", "resolve"]


async def test_a_failed_heartbeat_is_logged_and_stops_nothing(server, caplog):
    server.respond = lambda request: Response(status=500)
    live = opened(heartbeat_url=f"{server.url}/SECRET")
    await live.heartbeat()
    assert [(request.method, request.path) for request in server.requests] == [("GET", "/SECRET")]
    assert "heartbeat service answered 500" in caplog.text
    assert "SECRET" not in caplog.text


async def test_a_channel_that_cannot_be_tried_quietly_is_sent_nothing(server):
    live = opened(slack={"webhook_url": server.url})
    assert await live.probe("slack") is False
    assert server.requests == []
