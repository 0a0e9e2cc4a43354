"""The fault drill: whatever happens to the daemon, no finished run and no alert is lost, and no run is half saved."""

import json
import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import pytest

from monitor.config.load import load_config
from monitor.store import asks, incidents, outbox, runs
from tests.support.command import COMMAND
from tests.support.http import Response, free_port, http_server, wait_for
from tests.support.programs import answers, missing, server_process
from tests.support.rig import open_rig, right

pytestmark = pytest.mark.verify

KILLS = 100
FINISHED = ("measured", "unmeasured")


def down(_number):
    return Response("down", 404)


def stored(rig, query, *arguments):
    with closing(load_config(rig.config_file).open_database()) as database, database.read() as connection:
        return query(connection, *arguments)


def request_run(rig):
    return httpx.post(f"{rig.url}/api/targets/support/runs").raise_for_status().json()["id"]


def finished(rig, run_id):
    response = httpx.get(f"{rig.url}/api/runs/{run_id}")
    return response.is_success and response.json()["status"] in FINISHED


def run_to_the_end(rig):
    run_id = request_run(rig)
    wait_for(lambda: finished(rig, run_id), seconds=180)
    return run_id


def audit(rig, seen_finished=()):
    """Call with the daemon up and every channel back. Returns the runs, and how often each message arrived."""
    wait_for(lambda: not stored(rig, outbox.backlog), seconds=180)
    arrived = Counter((each.json["incident"], each.json["event"], each.json["key"]) for each in rig.webhook.requests)
    events = Counter((incident_id, event) for incident_id, event, _ in arrived)
    assert set(events.values()) <= {1}, "a repeated message keeps its key"

    def whole(connection):
        every = [run for target in rig.config["targets"] for run in runs.recent(connection, target["name"])]
        for run in every:
            made = asks.of_run(connection, run.id)
            assert run.status in (*FINISHED, "interrupted")
            assert len(made) == run.cases + run.extra_asks
            assert sum(each.has_text for each in made if each.ask.round == 0) == run.answered
            assert bool(made) == (run.status in FINISHED)
        told = {(alert.incident_id, alert.state) for run in every for alert in run.alerts if alert.state != "ongoing"}
        known = incidents.recent(connection)
        expected = {(each.id, "opened") for each in known} | {(each.id, "resolved") for each in known if each.closed_at}
        assert told == expected == events.keys()
        assert set(seen_finished) <= {run.id for run in every if run.status in FINISHED}
        return every

    return stored(rig, whole), arrived


def test_sigkill_at_random_moments(rig_on_each_database):
    rig, draw, seen = rig_on_each_database, random.Random(1), []

    def keep_busy():
        """Every run opens or closes an incident, so that kills also land on saving and sending."""
        with suppress(httpx.TransportError):
            while True:
                rig.reply = down if len(seen) % 2 else right
                seen.append(run_to_the_end(rig))

    for _ in range(KILLS):
        with rig.serve() as daemon:
            (busy := threading.Thread(target=keep_busy)).start()
            time.sleep(draw.uniform(0, 2.5))
            daemon.kill()
            busy.join()
    with rig.serve():
        run_to_the_end(rig)
        every, arrived = audit(rig, seen)

    statuses = Counter(str(run.status) for run in every)
    print(f"\n{KILLS} kills: {dict(statuses)}; {len(arrived)} messages, {arrived.total() - len(arrived)} repeated")
    assert statuses["interrupted"] > KILLS / 10 and len(arrived) > KILLS / 10, "the kills must land on real work"


def test_postgresql_restarted_in_mid_run(tmp_path, postgres):
    restarting = threading.Event()
    with open_rig(tmp_path, postgres.new_database()) as rig:
        rig.reply = lambda number: restarting.wait() and (down if number < 10 else right)(number)
        with rig.serve():
            wait_for(lambda: rig.endpoint.requests)
            postgres.stop()
            try:
                restarting.set()
                wait_for(lambda: len(rig.endpoint.requests) == 40)
                assert [httpx.get(f"{rig.url}/{probe}").status_code for probe in ("healthz", "readyz")] == [200, 503]
                time.sleep(3)
            finally:
                postgres.start()
            wait_for(lambda: rig.messages, seconds=120)
            (run,), _ = audit(rig)
    assert (run.graded, len(rig.endpoint.requests)) == (30, 40), "the answers already paid for were saved"


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        missing("mounting a small tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk(tmp_path):
    full = threading.Event()
    with small_disk(tmp_path / "disk") as disk, open_rig(tmp_path, f"sqlite:///{disk}/monitor.db") as rig:
        rig.configure(metrics=["recall@3"])
        with rig.serve("--no-schedule") as daemon:
            first = run_to_the_end(rig)
            rig.reply = lambda number: full.wait() and down(number)
            request_run(rig)
            wait_for(lambda: len(rig.endpoint.requests) > 40)
            with closing(sqlite3.connect(disk / "monitor.db")) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the run would fit into the log's spare room
            with suppress(OSError):
                (disk / "filler").write_bytes(bytes(8 * 2**20))
            full.set()
            wait_for(lambda: "database or disk is full" in daemon.output(), seconds=120)
            assert rig.messages == [("monitor_failing", "opened")]
            assert [httpx.get(f"{rig.url}/{probe}").status_code for probe in ("healthz", "readyz")] == [200, 503]
            assert "is full" in rig.command("status", "--check", expect=3).stdout
            assert rig.sample("score", metric="recall@3") == 1
            (disk / "filler").unlink()
            run_to_the_end(rig)
            wait_for(lambda: ("monitor_failing", "resolved") in rig.messages)
            rig.webhook.requests[:] = [each for each in rig.webhook.requests if each.json["kind"] != "monitor_failing"]
            audit(rig, [first])
        assert stored(rig, lambda connection: connection.exec_driver_sql("PRAGMA integrity_check").scalar()) == "ok"
    assert rig.messages == [("endpoint_failing", "opened")]


def test_slack_and_smtp_down_then_back(rig, mailpit):
    taken = []
    with http_server(lambda request: Response("down", 503)) as slack:
        rig.config["alerts"] |= {"slack": {"webhook_url": slack.url}, "email": mailpit.settings}
        rig.save()
        mailpit.refuse(451)
        with rig.serve("--no-schedule"):
            for rig.reply in down, right:
                run_to_the_end(rig)
            wait_for(lambda: len(rig.messages) == 2 and len(slack.requests) > 1)
            assert rig.sample("messages_pending", channel="email") == 2
        with rig.serve("--no-schedule"):
            slack.respond = lambda request: taken.append(request.json["text"]) or "ok"
            mailpit.refuse(None)
            audit(rig)
    for subjects in taken, [mail["Subject"] for mail in mailpit.messages()]:
        assert ["RESOLVED" in subject for subject in subjects] == [False, True]


def test_the_model_worker_killed(rig):
    rig.config["sas"] = {"model": "sentence-transformers/all-MiniLM-L6-v2"}
    rig.configure(metrics=["sas"])
    with rig.serve("--no-schedule") as daemon:
        run_id = request_run(rig)
        (worker,) = wait_for(psutil.Process(daemon.pid).children)
        wait_for(lambda: any("torch" in each.path for each in worker.memory_maps()))
        worker.kill()
        wait_for(lambda: finished(rig, run_id), seconds=300)
        (run,), _ = audit(rig)
    assert (run.status, run.overall["sas"].scored) == ("measured", 40)


def test_two_replicas_racing(tmp_path, postgres):
    with open_rig(tmp_path, postgres.new_database(), cases=10) as rig:
        rig.config["targets"] = [rig.target | {"name": f"t{n}", "schedule": "* * * * *"} for n in range(10)]
        rig.save()
        rig.reply = down
        other, port = tmp_path / "other.yaml", free_port()
        other.write_text(json.dumps(rig.config | {"server": {"port": port}}))
        second = server_process([COMMAND, "serve", "--config", other], ready=answers(f"http://127.0.0.1:{port}/readyz"))
        with rig.serve(), second:
            for count, reply in (10, right), (20, down), (30, down):
                wait_for(lambda: len(rig.messages) >= count, seconds=120)  # noqa: B023
                rig.reply = reply
            time.sleep(5)  # long enough for the loser of each race to run too, if it were going to
            every, arrived = audit(rig)
    assert set(Counter((run.target, run.started_at.strftime("%H:%M")) for run in every).values()) == {1}
    assert set(arrived.values()) == {1}


@pytest.mark.parametrize(
    ("schedule", "night", "expected"),
    [
        ("30 2 * * *", datetime(2027, 3, 14, 5, 5, tzinfo=UTC), ["05:05", "07:05"]),  # 02:30 is skipped
        ("30 1 * * *", datetime(2027, 11, 7, 4, 5, tzinfo=UTC), ["04:05", "05:35"]),  # 01:30 comes twice
    ],
)
def test_a_clock_change(rig, schedule, night, expected):
    def set_clock(moment):
        (draft := rig.folder / "clock.new").write_text(str(moment.timestamp()))
        draft.replace(rig.folder / "clock")

    rig.configure(schedule=schedule, timezone="America/New_York", metrics=["recall@3"])
    set_clock(night)
    command = [sys.executable, Path(__file__).with_name("moved_clock.py"), "serve"]
    with server_process(command, ready=answers(f"{rig.url}/readyz"), cwd=rig.folder):
        wait_for(lambda: rig.sample("runs_total", status="measured"))
        for step in range(1, 9):
            set_clock(night + timedelta(minutes=30 * step))
            time.sleep(5)  # the scheduler looks at the clock every second
        every, _ = audit(rig)
    assert [f"{run.started_at:%H:%M}" for run in every] == expected
