import asyncio
import threading
from datetime import UTC, datetime, timedelta

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.store import outbox
from tests.support.http import Response, http_server, wait_for

NOW = datetime.now(UTC)


async def report(monitor, *statuses, kind=Kind.ENDPOINT_FAILING):
    for hour, status in enumerate(statuses):
        finding = Finding(kind=kind, status=status, summary="Something happened.")
        await monitor.database.commit(monitor.announcer.report, "support", [finding], now=NOW + timedelta(hours=hour))


async def test_messages_outlive_a_channel_outage_and_a_restart_and_keep_their_order(rig_on_each_database):
    rig = rig_on_each_database
    rig.webhook.respond = lambda request: Response("down", 503)
    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING, Status.OK)
        await monitor.drain("webhook")
    rig.webhook.respond = lambda request: "ok"

    async with rig.monitor() as monitor:
        await monitor.deliver_now()
        await monitor.deliver_now()

    assert [event for _, event in rig.messages] == ["opened", "opened", "resolved"]
    assert rig.webhook.requests[0].json["key"] == rig.webhook.requests[1].json["key"]


async def test_a_refused_message_holds_up_no_other_incident_and_is_reported(rig):
    rig.webhook.respond = lambda request: Response("", 400 if request.json["kind"] == "endpoint_failing" else 200)
    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING)
        await report(monitor, Status.FIRING, kind=Kind.JUDGE_FAILING)
        await monitor.deliver_now()
        (waiting,) = await monitor.database.fetch(outbox.backlog)

    assert ("judge_failing", "opened") in rig.messages
    assert waiting.messages == 1
    assert "400" in waiting.last_error


async def test_a_hanging_channel_holds_up_no_other(rig):
    release = threading.Event()
    with http_server(lambda request: release.wait() and "ok") as slack:
        rig.config["alerts"]["slack"] = {"webhook_url": slack.url}
        rig.save()
        async with rig.monitor() as monitor:
            await report(monitor, Status.FIRING, Status.OK)
            sending = asyncio.create_task(monitor.deliver_now())
            await asyncio.to_thread(wait_for, lambda: len(rig.messages) == 2, seconds=15)
            assert not sending.done()
            release.set()
            await sending
    assert len(slack.requests) == 2


async def test_two_processes_send_a_message_once(rig_on_each_database):
    rig = rig_on_each_database
    async with rig.monitor() as one, rig.monitor() as other:
        await report(one, Status.FIRING, Status.OK)
        await asyncio.gather(*(monitor.drain("webhook") for monitor in (one, other) * 4))

    assert [event for _, event in rig.messages] == ["opened", "resolved"]


async def test_a_channel_that_heard_of_an_incident_hears_of_its_end_whatever_its_filters_now_say(rig):
    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING)
    rig.config["alerts"]["webhook"]["kinds"] = ["review_due"]
    rig.save()
    async with rig.monitor() as monitor:
        await report(monitor, Status.OK)
        await monitor.deliver_now()

    assert [event for _, event in rig.messages] == ["opened", "resolved"]


async def test_what_cannot_be_marked_as_sent_is_not_sent_again_and_holds_up_nothing(rig):
    def execute(connection, statement):
        connection.exec_driver_sql(statement)

    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING)
        await report(monitor, Status.FIRING, kind=Kind.JUDGE_FAILING)
        refusal = "CREATE TRIGGER no_room BEFORE UPDATE ON outbox BEGIN SELECT RAISE(ABORT, 'no room'); END"
        await monitor.database.commit(execute, refusal)
        for _ in range(3):
            await monitor.drain("webhook")
        assert rig.messages == [("endpoint_failing", "opened"), ("judge_failing", "opened")]

        await monitor.database.commit(execute, "DROP TRIGGER no_room")
        await monitor.drain("webhook")
        assert (await monitor.database.fetch(outbox.backlog), len(rig.messages)) == ([], 2)
