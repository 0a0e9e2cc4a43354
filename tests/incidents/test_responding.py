"""Silences, choosing what to accept, and pages that must end."""

import asyncio
import shlex
import shutil
import sys
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from monitor.config.load import load_config
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.store import incidents, outbox
from monitor.store.targets import Silence, set_silence
from tests.daemon.test_serving import FAR_OFF
from tests.incidents.test_ownership import OPENED, RESOLVED, page, released, report  # noqa: F401
from tests.support.http import Response, http_server, wait_for
from tests.support.programs import answers, server_process
from tests.support.rig import right
from tests.support.services import alertmanager_server


def silence(**length):
    return Silence(datetime.now(UTC) + timedelta(**length), "maintenance")


@pytest.mark.parametrize("kind", [Kind.COVERAGE_DROP, Kind.QUALITY_DROP])
async def test_of_two_alike_accept_guesses_at_neither_and_each_alert_names_its_own(rig, kind):
    findings = [Finding(kind=kind, topic=each, status=Status.FIRING, summary=each) for each in ("sources", "traffic")]
    async with rig.monitor() as monitor:
        await monitor.database.commit(monitor.announcer.report, "support", findings, now=datetime.now(UTC))
        await monitor.deliver_now()

    choices = rig.command("accept", "--kind", kind, expect=2).stderr
    for request in list(rig.webhook.requests):
        details = request.json["details"]
        advised = details[details.index("rag-monitor accept") :].splitlines()[0]
        assert advised in choices
        assert advised in rig.command("status").stdout
        (accepted,) = rig.json(*shlex.split(advised)[1:])["accepted"]
        assert accepted["id"] == request.json["incident"]
        assert "not open" in rig.command(*shlex.split(advised)[1:], expect=2).stderr


def test_lifting_a_silence_announces_what_it_held_and_until_then_status_says_that_nobody_knows(rig_on_each_database):
    rig = rig_on_each_database
    rig.command("silence", "--for", "2h")
    rig.reply = lambda number: Response("gone", 404)
    rig.command("run", expect=3)
    assert "Nobody has been told" in rig.command("status").stdout
    assert rig.messages == []

    rig.command("silence", "--end")
    rig.command("silence", "--end")

    assert rig.messages == [OPENED]
    assert "found during a silence" in rig.webhook.requests[0].json["details"]
    assert "Nobody has been told" not in rig.command("status").stdout


@pytest.mark.parametrize("ending", ["lifted", "expired"])
async def test_the_pages_say_that_nobody_was_told_and_the_daemon_tells_when_the_silence_ends(rig, ending):
    async with rig.monitor() as monitor:
        await monitor.database.commit(set_silence, "support", silence(hours=2))
        await report(monitor, Status.FIRING)
        (incident,) = await monitor.database.fetch(incidents.still_open)

        def pages_say_so():
            paths = "/", "/targets/support", f"/incidents/{incident.id}"
            return {"nobody was told" in httpx.get(rig.url + path).text.lower() for path in paths}

        with rig.serve("--no-schedule"):
            assert pages_say_so() == {True}
            if ending == "lifted":
                httpx.delete(f"{rig.url}/api/targets/support/silence").raise_for_status()  # noqa: ASYNC210
            else:
                await monitor.database.commit(set_silence, "support", silence(seconds=1))
            wait_for(lambda: rig.messages)
            assert pages_say_so() == {False}
    assert rig.messages == [OPENED]


@pytest.mark.parametrize(("ending", "mended"), [("expired", True), ("expired", False), ("command", True)])
async def test_the_daemon_runs_again_when_a_silence_ends_and_announces_only_what_still_holds(rig, ending, mended):
    rig.configure(metrics=["recall@3"], review_size=0, schedule=FAR_OFF)
    await rig.run(days=4)
    rig.lose_documents(10)
    async with rig.monitor() as monitor:
        await monitor.database.commit(set_silence, "support", silence(hours=2))
        rig.command("run")
        assert await monitor.database.fetch(incidents.still_open)
        if mended:
            rig.mend()
        if ending == "expired":  # while the daemon was down
            await monitor.database.commit(set_silence, "support", silence(seconds=0))
        with rig.serve():
            if ending == "command":
                rig.command("silence", "--end")
            wait_for(lambda: rig.sample("runs_total", status="measured") == 6)
            wait_for(lambda: mended or rig.messages)
            assert rig.sample("alert_open", kind="quality_drop") == (not mended)
        await monitor.deliver_now()
    assert [each for each in rig.messages if each[0] == "quality_drop"] == [("quality_drop", "opened")] * (not mended)
    assert not (mended and rig.messages)
    assert not any("has not been checked" in request.json["details"] for request in rig.webhook.requests)


async def test_a_run_that_outlasts_the_silence_pages_nobody_about_the_maintenance(rig):
    rig.configure(metrics=["recall@3"], review_size=0, schedule=FAR_OFF)
    over = threading.Event()
    rig.reply = lambda number: over.wait() and (right(number) if rig.sample("last_run_id") else Response("", 404))
    async with rig.monitor() as monitor:
        await monitor.database.commit(set_silence, "support", silence(hours=2))
        with rig.serve():
            wait_for(lambda: rig.endpoint.requests)
            await monitor.database.commit(set_silence, "support", silence(seconds=0))
            await asyncio.sleep(3)
            over.set()
            wait_for(lambda: rig.sample("runs_total", status="measured") == 1)
            assert rig.sample("runs_total", status="unmeasured") == 1
    assert rig.messages == []


async def test_what_a_silence_held_is_announced_though_the_run_after_it_hangs(rig):
    hurried = "from monitor.daemon import serving as s; s._RECHECK_SECONDS = 1; import monitor.cli.main as m; m.main()"
    rig.configure(metrics=["recall@3"], review_size=0, schedule=FAR_OFF)
    rig.reply, over = lambda number: Response("gone", 404), threading.Event()
    async with rig.monitor() as monitor:
        await monitor.database.commit(set_silence, "support", silence(hours=2))
        rig.command("run", expect=3)
        await monitor.database.commit(set_silence, "support", silence(seconds=0))
    rig.reply = lambda number: over.wait(40) and right(number)
    with server_process([sys.executable, "-c", hurried, "serve"], ready=answers(f"{rig.url}/readyz"), cwd=rig.folder):
        wait_for(lambda: rig.messages, seconds=15)
        over.set()
        wait_for(lambda: len(rig.messages) == 2)
    assert rig.messages == [("endpoint_failing", "opened"), ("endpoint_failing", "resolved")]


@pytest.mark.parametrize(("schedule", "days_apart"), [("@monthly", 1), ("@daily", 30)])
async def test_an_alert_in_alertmanager_outlasts_a_month_between_runs(rig, schedule, days_apart):
    rig.configure(metrics=["recall@3"], schedule=schedule)
    rig.day = datetime.now(UTC) - timedelta(days=2 * days_apart)
    await rig.run(every=timedelta(days=days_apart))
    rig.reply = lambda number: Response("gone", 404)
    with alertmanager_server() as alertmanager:
        rig.config["alerts"] = {"alertmanager": {"url": alertmanager.url, "kinds": "endpoint_failing"}}
        rig.save()
        rig.command("run", expect=3)
        (alert,) = alertmanager.alerts()
    assert timedelta(days=55) < datetime.fromisoformat(alert["endsAt"]) - datetime.now(UTC) < timedelta(days=63)


async def test_a_silence_holds_a_queued_message_until_it_ends(rig_on_each_database):
    rig = rig_on_each_database
    with http_server() as alertmanager:
        rig.config["alerts"]["alertmanager"] = {"url": alertmanager.url}
        rig.save()
        await page(rig, delivered=False)
        rig.command("silence", "--for", "2h")
        async with rig.monitor() as monitor:
            await monitor.deliver_now()
            await monitor.keep_alerts_alive()
        assert (rig.messages, alertmanager.requests) == ([], [])
        assert "held by the silence for webhook" in rig.command("status").stdout

        rig.command("silence", "--end")
    assert rig.messages == [OPENED]


async def test_a_held_message_is_dropped_if_its_incident_ends_first(rig):
    await page(rig, delivered=False)
    async with rig.monitor() as monitor:
        await monitor.database.commit(set_silence, "support", silence(hours=2))
        await report(monitor, Status.OK)
        await monitor.deliver_now()
        await monitor.database.commit(set_silence, "support", None)
        await monitor.deliver_now()
        assert await monitor.database.fetch(outbox.backlog) == []
    assert rig.messages == [RESOLVED]


class Pager:
    """Keeps pages as PagerDuty does: by routing key and dedup key."""

    def __init__(self):
        self.open, self.triggers = {}, 0

    def __call__(self, request):
        key = request.json["routing_key"], request.json["dedup_key"]
        if request.json["event_action"] == "trigger":
            self.open[key] = request.json["payload"]["custom_details"]["details"]
            self.triggers += 1
        else:
            self.open.pop(key, None)
        return Response("", 202)


@pytest.fixture
def pager():
    with http_server(pager := Pager()) as server:
        pager.url = server.url
        yield pager


def use_key(rig, pager, *keys):
    rig.config["alerts"]["pagerduty"] = [{"routing_key": key * 32, "url": pager.url} for key in keys]
    rig.save()


async def test_a_key_rotated_under_a_running_process_leaves_no_page_open(rig_on_each_database, pager):
    rig = rig_on_each_database
    use_key(rig, pager, "a")
    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING)
        await monitor.deliver_now()
        use_key(rig, pager, "b")
        monitor.claim(edited := load_config(rig.config_file))
        monitor.config = edited
        await monitor.deliver_now()
        assert len(pager.open) == 2
        await report(monitor, Status.OK)
        await monitor.deliver_now()
    assert pager.open == {}


async def test_a_key_rotated_at_a_restart_pages_once_more_and_says_to_resolve_the_old_page(rig_on_each_database, pager):
    rig = rig_on_each_database
    use_key(rig, pager, "a")
    await page(rig)
    use_key(rig, pager, "b")
    await page(rig)
    await page(rig)
    (new,) = (details for (key, _), details in pager.open.items() if key.startswith("b"))
    assert "resolve that one by hand" in new
    assert (pager.triggers, rig.messages) == (2, [OPENED])


async def test_a_queue_follows_its_channel_when_a_second_one_renames_it(rig_on_each_database, pager):
    rig = rig_on_each_database
    use_key(rig, pager, "a")
    await page(rig, delivered=False)
    use_key(rig, pager, "a", "b")
    await page(rig)
    assert [key[0] for key, _ in pager.open] == ["a"]


@pytest.mark.parametrize("mended_first", [False, True])
async def test_a_page_that_a_restored_backup_never_knew_is_resolved(rig, pager, mended_first):
    use_key(rig, pager, "a")
    await rig.run()
    shutil.copy(rig.folder / "monitor.db", rig.folder / "backup.db")
    rig.reply = lambda number: Response("gone", 404)
    await rig.run()
    shutil.copy(rig.folder / "backup.db", rig.folder / "monitor.db")

    if mended_first:
        rig.command("restored")
    else:
        await rig.run()
    assert len(pager.open) == 1
    rig.mend()
    await rig.run()

    assert pager.open == {}
    assert rig.messages == ([OPENED] if mended_first else [OPENED, OPENED, RESOLVED])


async def test_the_next_page_on_a_subject_waits_for_the_end_of_the_last(rig, pager):
    use_key(rig, pager, "a")
    await page(rig)
    async with rig.monitor() as monitor:
        await report(monitor, Status.OK)
        (ending,) = await monitor.database.fetch(outbox.pending, monitor.scope, "pagerduty")
        later = datetime.now(UTC) + timedelta(minutes=1)
        await monitor.database.commit(outbox.record_attempt, ending.id, outbox.State.PENDING, later, "503")
        await report(monitor, Status.FIRING)
        await monitor.drain("pagerduty")
        await monitor.deliver_now()
    assert (len(pager.open), pager.triggers) == (1, 2)


async def test_a_page_of_the_first_release_is_resolved_by_the_key_that_opened_it(released, pager):  # noqa: F811
    rig = released
    use_key(rig, pager, "a")
    async with rig.monitor() as monitor:
        (incident,) = (i for i in await monitor.database.fetch(incidents.still_open) if i.finding.drops)
        pager.open["a" * 32, f"rag-monitor-{incident.id}"] = "sent before the upgrade"
        await monitor.database.commit(monitor.announcer.accept, incident.id, now=datetime.now(UTC))
        await monitor.deliver_now()
    assert pager.open == {}
