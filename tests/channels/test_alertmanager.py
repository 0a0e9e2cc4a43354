from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.alert_kinds import Severity
from monitor.domain.alerts import DeliveryError, Event
from tests.channels.messages import HOSTILE, filled_with, message, opened, recovery, send
from tests.support.http import free_port, http_server, wait_for
from tests.support.services import alertmanager_server


@pytest.fixture
def alertmanager():
    with alertmanager_server() as server:
        yield server


def time_left(alert):
    return datetime.fromisoformat(alert["endsAt"]) - datetime.now(UTC)


async def test_an_incident_reaches_a_receiver_as_one_alert_and_one_recovery():
    with http_server() as receiver, alertmanager_server(webhook_url=receiver.url) as alertmanager:
        settings = {"url": f"{alertmanager.url}/", "labels": {"team": "search"}}
        await send(message(), message({"drops": ()}, event=Event.WORSENED), alertmanager=settings)
        (alert,) = alertmanager.alerts()
        wait_for(lambda: receiver.requests)
        await send(recovery(), alertmanager=settings)
        wait_for(lambda: receiver.requests[1:])
        assert alertmanager.alerts() == []
    assert [request.json["status"] for request in receiver.requests] == ["firing", "resolved"]
    assert alert["labels"] == {
        "alertname": "RagMonitorQualityDrop",
        "rag_target": "support",
        "kind": "quality_drop",
        "severity": "critical",
        "incident": "5f2c9a7be1d0",
        "team": "search",
    }


async def test_without_a_daemon_an_alert_outlasts_the_gap_to_the_next_weekly_run(alertmanager):
    await send(message(), alertmanager={"url": alertmanager.url})
    assert time_left(alertmanager.alerts()[0]) > timedelta(days=7)


async def test_open_incidents_come_back_after_alertmanager_restarts(caplog):
    port = free_port()
    live = opened(alertmanager={"url": f"http://127.0.0.1:{port}", "targets": "support"})
    incidents = [message(), message(target="sales", incident_id="other")]
    await live.keep_alive(incidents)
    assert "connection refused" in caplog.text
    with alertmanager_server(port=port) as alertmanager:
        await live.keep_alive(incidents)
        assert [alert["labels"]["rag_target"] for alert in alertmanager.alerts()] == ["support"]


async def test_a_stale_list_of_incidents_does_not_undo_a_recovery(alertmanager):
    live = opened(alertmanager={"url": alertmanager.url})
    await live.keep_alive([message()])
    await live.channels["alertmanager"].send(recovery())
    await live.keep_alive([message()])
    assert alertmanager.alerts() == []


async def test_a_withdrawn_alert_ends_and_is_kept_alive_again_if_it_returns(alertmanager):
    live = opened(alertmanager={"url": alertmanager.url})
    await live.channels["alertmanager"].send(message())
    await live.channels["alertmanager"].send(message(event=Event.WITHDRAWN))
    assert alertmanager.alerts() == []
    await live.keep_alive([message(at=message().at + timedelta(hours=1))])
    assert len(alertmanager.alerts()) == 1


async def test_an_alert_ends_when_its_severity_changes_or_another_process_closes_it(alertmanager):
    live = opened(alertmanager={"url": alertmanager.url})
    await live.keep_alive([message()])
    await live.keep_alive([message(severity=Severity.WARNING)])
    assert [alert["labels"]["severity"] for alert in alertmanager.alerts()] == ["warning"]
    await live.keep_alive([])
    assert alertmanager.alerts() == []


async def test_a_rehearsal_is_marked_and_ends_by_itself(alertmanager):
    await send(message(is_test=True), alertmanager={"url": alertmanager.url})
    (alert,) = alertmanager.alerts()
    assert alert["labels"]["alertname"] == "RagMonitorRehearsal"
    assert time_left(alert) <= timedelta(minutes=2)


async def test_hostile_text_is_taken_and_holds_no_markup_for_receivers(alertmanager):
    await send(filled_with(f"{HOSTILE}\ud800" * 100, 12), alertmanager={"url": alertmanager.url})
    annotations = alertmanager.alerts()[0]["annotations"]
    assert "!channel" in annotations["description"]
    assert "<" not in annotations["summary"] + annotations["description"]


async def test_a_probe_finds_a_wrong_path_and_raises_no_alert(alertmanager):
    both = [{"name": "right", "url": alertmanager.url}, {"name": "wrong", "url": f"{alertmanager.url}/x"}]
    live = opened(alertmanager=both)
    assert await live.probe("alertmanager:right")
    with pytest.raises(DeliveryError, match="404"):
        await live.probe("alertmanager:wrong")
    assert alertmanager.alerts() == []
