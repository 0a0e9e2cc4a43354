"""The daemon's own trouble. Clocks and limits on file size are those of the daemon's process alone."""

import asyncio
import resource
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from monitor.daemon import watchdog
from tests.incidents.test_responding import Pager
from tests.support.http import Response, http_server, wait_for
from tests.support.programs import answers, server_process
from tests.support.services import alertmanager_server

MOVED_CLOCK = [sys.executable, Path(__file__).parents[1] / "faults/moved_clock.py"]
IMPATIENT = [
    sys.executable,
    "-c",
    "from monitor.daemon import watchdog; watchdog._PASSING_SECONDS = 1; from monitor.cli.main import main; main()",
]
NOON = datetime(2026, 3, 2, 12, 0, 10, tzinfo=UTC)


@pytest.fixture(autouse=True)
def without_a_judge(rig):
    rig.configure(metrics=["recall@3"], review_size=0)


def serve(rig, program, *arguments):
    return server_process([*program, "serve", *arguments], ready=answers(f"{rig.url}/readyz"), cwd=rig.folder)


def set_clock(rig, moment):
    (draft := rig.folder / "clock.new").write_text(str(moment.timestamp()))
    draft.replace(rig.folder / "clock")


def probes(rig):
    return [httpx.get(f"{rig.url}/{probe}").status_code for probe in ("healthz", "readyz")]


def refusing(rig):
    rig.webhook.respond = lambda request: Response("busy", 503, {"Retry-After": "600"})


def test_a_daemon_runs_after_a_run_that_was_made_a_year_ahead(rig):
    set_clock(rig, datetime.now(UTC) + timedelta(days=365))
    subprocess.run([*MOVED_CLOCK, "run"], cwd=rig.folder, check=True, capture_output=True)
    assert "dated in the future" in rig.command("status", "--check", expect=3).stdout

    with rig.serve():
        wait_for(lambda: rig.sample("runs_total", status="measured") == 2)
    assert rig.json("status", "--check")["targets"][0]["state"] == "ok"


def test_an_hours_step_back_stalls_neither_runs_nor_queued_pages(rig):
    rig.configure(schedule="*/10 * * * *")
    rig.reply = lambda number: Response("down", 404)
    refusing(rig)
    set_clock(rig, NOON)
    with serve(rig, MOVED_CLOCK) as daemon:
        wait_for(lambda: "did not accept" in daemon.output())
        taken = []
        rig.webhook.respond = lambda request: taken.append(request.json["event"]) or "ok"
        set_clock(rig, NOON - timedelta(minutes=60))
        wait_for(lambda: taken and rig.sample("runs_total", status="unmeasured") == 2)
        rig.mend()
        set_clock(rig, NOON - timedelta(minutes=50))
        wait_for(lambda: len(taken) == 2)
        assert (taken, probes(rig)) == (["opened", "resolved"], [200, 200])


async def test_a_clock_far_behind_the_history_is_reported(rig):
    await rig.run(days=2, every=timedelta(days=10))
    set_clock(rig, rig.day - timedelta(days=4000))
    with serve(rig, MOVED_CLOCK):
        wait_for(lambda: rig.messages)
        set_clock(rig, datetime.now(UTC))
        wait_for(lambda: len(rig.messages) == 2)
    assert rig.messages == [("monitor_failing", "opened"), ("monitor_failing", "resolved")]
    assert "The clock reads" in rig.webhook.requests[0].json["summary"]


def test_a_database_that_takes_no_writes_makes_it_unready_and_each_page_goes_out_once(rig):
    def allow_files_of(size):
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def fill_up(request):
        rig.webhook.respond = lambda request: "ok"
        allow_files_of(4096)
        return "ok"

    rig.config["alerts"]["webhook"]["targets"] = ["support"]
    rig.save()
    rig.reply, rig.webhook.respond = lambda number: Response("down", 404), fill_up
    with serve(rig, IMPATIENT, "--no-schedule") as daemon:
        httpx.post(f"{rig.url}/api/targets/support/runs").raise_for_status()
        wait_for(lambda: len(rig.messages) == 2)
        assert probes(rig) == [200, 503]
        assert httpx.get(f"{rig.url}/api/targets/support").json()["state"] == "monitor failing"
        time.sleep(5)  # two more rounds of delivery

        allow_files_of(resource.RLIM_INFINITY)
        wait_for(lambda: len(rig.messages) >= 3 and not rig.sample("messages_pending", channel="webhook"))
        assert probes(rig) == [200, 200]
    assert rig.messages == [
        ("endpoint_failing", "opened"),
        ("monitor_failing", "opened"),
        ("monitor_failing", "resolved"),
    ]


async def test_the_alert_ends_once_a_restarted_daemon_is_well_and_later_starts_disturb_nobody(
    rig_on_each_database, monkeypatch, tmp_path_factory
):
    rig = rig_on_each_database
    has_volume = rig.config["database"].startswith("sqlite")

    def new_pod():
        monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("pod")))
        return serve(rig, MOVED_CLOCK)

    rig.configure(metrics=["recall@3"], review_size=0)
    await rig.run(days=2, every=timedelta(days=10))
    with http_server(pager := Pager()) as pagerduty, alertmanager_server() as alertmanager:
        rig.config["alerts"]["pagerduty"] = {"routing_key": "a" * 32, "url": pagerduty.url}
        rig.config["alerts"]["alertmanager"] = {"url": alertmanager.url, "expire_after_days": 400}
        rig.save()
        set_clock(rig, rig.day - timedelta(days=200))
        with new_pod() as daemon:
            wait_for(lambda: pager.open and alertmanager.alerts() and rig.messages)
            await asyncio.sleep(0.5)
            daemon.kill()

        set_clock(rig, datetime.now(UTC))
        with new_pod():
            wait_for(lambda: not pager.open and not alertmanager.alerts())
            await asyncio.sleep(1)
        sent = len(pagerduty.requests)
        with new_pod():
            await asyncio.sleep(5)
        assert len(pagerduty.requests) - sent == (0 if has_volume else 1)
    assert [event for _, event in rig.messages] == (["opened", "resolved"] if has_volume else ["opened"])
    assert pager.triggers == 1


async def test_a_restart_that_mends_nothing_ends_nothing(rig):
    await rig.run(days=2, every=timedelta(days=10))
    set_clock(rig, rig.day - timedelta(days=4000))
    for starts in 1, 2:
        with serve(rig, MOVED_CLOCK):
            wait_for(lambda: len(rig.messages) >= starts)  # noqa: B023
    assert rig.messages == [("monitor_failing", "opened")] * 2


async def test_alertmanager_hears_nothing_of_a_sound_start_and_is_reminded_of_lasting_trouble(
    rig_on_each_database, monkeypatch
):
    rig = rig_on_each_database
    looks_first = [] if rig.config["database"].startswith("sqlite") else ["GET"]
    monkeypatch.setattr(watchdog, "_REPEAT_SECONDS", 0)
    with http_server(lambda request: []) as alertmanager:
        rig.config["alerts"]["alertmanager"] = {"url": alertmanager.url}
        rig.save()
        async with rig.monitor() as monitor:
            await (dog := watchdog.Watchdog(monitor)).check_database()
            await dog.tell([])
            dog.note("support", "Its runs keep failing.", passing=False)
            await dog.tell([])
            await dog.tell([])
    assert [request.method for request in alertmanager.requests] == [*looks_first, "POST", "POST"]
    assert rig.messages == [("monitor_failing", "opened")]


async def watch(monitor, *troubles, dog=None):
    """A new process, unless `dog` is given, that meets each of these in turn. None is no trouble."""
    await (dog := dog or watchdog.Watchdog(monitor)).check_database()
    for trouble in troubles:
        dog.note("support", trouble, passing=False)
        await dog.tell(["support"])
    return dog


async def test_a_broken_channel_does_not_make_each_start_repeat_the_recovery(rig):
    with http_server(lambda request: Response("no", 401)) as broken:
        rig.config["alerts"]["slack"] = {"webhook_url": broken.url}
        rig.save()
        async with rig.monitor() as monitor:
            for trouble in "Its runs keep failing.", None, None:
                await watch(monitor, trouble)
    assert rig.messages == [("monitor_failing", "opened"), ("monitor_failing", "resolved")]


async def test_the_alert_of_an_earlier_process_ends_though_this_one_could_not_raise_its_own(rig, monkeypatch):
    monkeypatch.setattr(watchdog, "_RETRY_SECONDS", 0)
    async with rig.monitor() as monitor:
        await watch(monitor, "Its runs keep failing.")
        rig.webhook.respond = lambda request: Response("busy", 503) if request.json["event"] == "opened" else "ok"
        await watch(monitor, "Its runs keep failing.", None)
    assert [event for _, event in rig.messages] == ["opened", "opened", "resolved"]


async def test_the_alert_ends_under_its_own_id_after_the_public_address_is_edited(rig):
    async with rig.monitor() as monitor:
        dog = await watch(monitor, "Its runs keep failing.")
        moved = monitor.config.server.model_copy(update={"public_url": "https://monitor.example"})
        monitor.config = monitor.config.model_copy(update={"server": moved})
        await watch(monitor, None, dog=dog)
    opened, resolved = (request.json for request in rig.webhook.requests)
    assert opened["incident"] == resolved["incident"]


def test_status_check_tells_an_unwatched_target_from_an_alerting_one(rig):
    rig.command("status", "--check", expect=3)
    rig.command("run", "--as-of", rig.day)
    assert "Is the daemon running?" in rig.command("status", "--check", expect=3).stdout
    assert rig.json("status")["targets"][0]["state"] == "overdue"
    rig.command("run")
    rig.command("status", "--check")
    rig.lose_documents(40)
    rig.command("run")
    rig.command("status", "--check", expect=1)


@pytest.mark.parametrize("typo", ["judge: {model: m, api_key:sk-hunter2}", "judge: {model: m, api_key: *hunter2}"])
def test_a_typo_in_a_live_edit_sends_no_secret_anywhere(rig, typo):
    with rig.serve("--no-schedule") as daemon:
        rig.config_file.write_text(typo)
        wait_for(lambda: rig.messages)
        seen = [rig.webhook.requests[0].body.decode(), httpx.get(f"{rig.url}/api/incidents").text, daemon.output()]
    assert all("line 1" in text and "hunter2" not in text for text in seen)


def test_a_rotated_token_is_taken_up_whatever_else_the_edit_does(rig):
    def opens(token):
        return httpx.get(f"{rig.url}/api/targets", headers={"Authorization": f"Bearer {token}"}).is_success

    def rotated_to(token, old):
        wait_for(lambda: not opens(old))
        return opens(token)

    rig.config["server"]["token"] = "first"
    rig.save()
    with rig.serve("--no-schedule") as daemon:
        (rig.folder / "token").write_text("second")
        rig.config |= {"server": {"token": "${file:token}", "port": 1}, "parallel_runs": 2}
        rig.save()
        assert rotated_to("second", old="first")
        assert "only at a restart" in daemon.output()

        rig.config_file.write_text("targets: [")
        (rig.folder / "token").write_text("third")
        assert rotated_to("third", old="second")

        rig.config["server"]["token"] = "fourth"
        rig.configure(sample_sise=5)
        assert rotated_to("fourth", old="third")
