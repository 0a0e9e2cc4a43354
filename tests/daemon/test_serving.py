import json
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import httpx
import psutil

from tests.support.command import COMMAND
from tests.support.http import Response, free_port, wait_for
from tests.support.programs import answers, program, server_process
from tests.support.rig import case, right
from tests.support.services import prometheus_server

FAR_OFF = f"0 0 1 {(datetime.now(UTC).month + 5) % 12 + 1} *"


def measured_runs(rig):
    return rig.sample("runs_total", status="measured")


def test_a_new_target_runs_at_once_and_a_restart_neither_repeats_nor_loses_it(rig):
    rig.configure(schedule=FAR_OFF)
    with rig.serve() as daemon:
        wait_for(lambda: measured_runs(rig))
        process = psutil.Process(daemon.pid)
        assert process.memory_info().rss < 200e6
        assert not any("torch" in each.path for each in process.memory_maps())
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(30) == 0
        logs = [json.loads(line) for line in daemon.output().splitlines()]
    assert any(line.get("run_id") == 1 and line["target"] == "support" for line in logs)

    with rig.serve() as daemon:
        assert rig.sample("score", metric="correctness") == 1
        rig.config["retention_days"] = 400
        rig.save()
        wait_for(lambda: "Reloaded the configuration" in daemon.output())
        assert (measured_runs(rig), len(rig.endpoint.requests)) == (1, 40)


def test_two_replicas_make_up_days_of_downtime_with_one_run(rig_on_each_database):
    rig = rig_on_each_database
    rig.configure(schedule=f"0 {(datetime.now(UTC).hour + 12) % 24} * * *")
    rig.command("run", "--as-of", (datetime.now(UTC) - timedelta(days=5)).isoformat())
    other = rig.folder / "other.yaml"
    other.write_text(json.dumps(rig.config | {"server": {"port": (port := free_port())}}))
    both_up = threading.Event()
    rig.reply = lambda number: both_up.wait() and Response("down", 404)

    with (
        rig.serve(),
        server_process([COMMAND, "serve", "--config", other], ready=answers(f"http://127.0.0.1:{port}/readyz")),
    ):
        both_up.set()
        wait_for(lambda: rig.messages)
        assert rig.sample("runs_total", status="unmeasured") == 1
        assert rig.sample("score", metric="correctness") == 1, "the last measured score stays"
        assert httpx.get(f"{rig.url}/healthz").status_code == 200
    assert rig.messages == [("endpoint_failing", "opened")]


def test_a_run_cut_short_by_sigterm_is_made_again_at_the_next_start(rig):
    stopped = threading.Event()
    rig.reply = lambda number: stopped.wait() and right(number)
    with rig.serve() as daemon:
        wait_for(lambda: rig.endpoint.requests)
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(30) == 0
        assert "Traceback" not in daemon.output()
    stopped.set()

    with rig.serve():
        wait_for(lambda: measured_runs(rig))
        assert rig.sample("runs_total", status="interrupted") == 1


def test_edits_are_taken_up_and_a_broken_one_keeps_the_last_good_and_alerts(rig):
    def cases_in_a_new_run():
        before = measured_runs(rig)
        httpx.post(f"{rig.url}/api/targets/support/runs").raise_for_status()
        wait_for(lambda: measured_runs(rig) > before)
        return rig.sample("eval_cases")

    with rig.serve("--no-schedule"):
        rig.dataset.write_text('{"id": "no question"}\n')
        rig.config_file.write_text("targets: [")
        wait_for(lambda: len(rig.messages) == 2)
        assert rig.sample("alert_open", kind="config_invalid") == 1
        assert rig.endpoint.requests == []
        assert cases_in_a_new_run() == 40

        rig.write_cases(map(case, range(12)))
        rig.configure(floors={"correctness": 0.5})
        wait_for(lambda: len(rig.messages) == 4)
        assert rig.sample("floor", metric="correctness") == 0.5
        assert cases_in_a_new_run() == 12
    assert [event for _, event in rig.messages] == ["opened", "opened", "resolved", "resolved"]


async def test_a_removed_target_has_its_alert_withdrawn_and_alerts_again_if_it_returns_broken(rig):
    await rig.run(days=4)
    rig.lose_documents(10)
    await rig.run()

    with rig.serve("--no-schedule"):
        rig.configure(name="other")
        wait_for(lambda: len(rig.messages) == 2)
        assert httpx.get(f"{rig.url}/api/incidents?state=open").json() == {"incidents": []}  # noqa: ASYNC210
    assert "not seen to recover" in rig.webhook.requests[-1].json["summary"]

    rig.configure(name="support")
    await rig.run()
    assert [event for _, event in rig.messages] == ["opened", "withdrawn", "opened"]


async def test_a_real_prometheus_scrapes_scores_baselines_and_alerts(rig):
    await rig.run(days=4)
    rig.lose_documents(10)
    await rig.run()

    with rig.serve("--no-schedule"), prometheus_server(scrape=[rig.url.removeprefix("http://")]) as prometheus:
        body = httpx.get(f"{rig.url}/metrics").content  # noqa: ASYNC210
        lint = subprocess.run([program("promtool"), "check", "metrics"], input=body, capture_output=True)  # noqa: ASYNC221

        def value(query):
            return float(wait_for(lambda: prometheus.query(query))[0]["value"][1])

        assert value('rag_monitor_score{rag_target="support",metric="correctness"}') == 0.75
        assert value('rag_monitor_baseline{metric="correctness"}') > 0.95
        assert value('rag_monitor_slice_score{metric="recall@3",slice="policy"}') == 0.75
        assert value('rag_monitor_alert_open{kind="quality_drop"}') == 1
        assert value("rag_monitor_judge_calls_total") == len(rig.judge.calls)
        assert abs(value("rag_monitor_last_success_timestamp_seconds") - rig.day.timestamp()) < 600
    assert (lint.returncode, lint.stderr) == (0, b"")
    assert b"locker" not in body


def test_the_daemon_does_not_start_with_nothing_it_can_watch(rig):
    rig.dataset.write_text("{not json\n")
    assert "cases.jsonl" in rig.command("serve", expect=2).stderr
