"""Time every page and API call of the real daemon on a made-up history.

    python -m benchmarks.pages                               # a year, 2,000 cases
    python -m benchmarks.pages --days 3650 --cases 20000     # ten times that

Each day asks `--sample` cases, and the last run asks them all. The last two runs are damaged, and two incidents about
them are open. Each month has a labelled sample and a closed incident. There are 15 records of traffic to each case,
and a draft with a tenth as many questions as there are cases.
"""

import argparse
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil
import yaml
from sqlalchemy import Connection

from benchmarks.spans import requests
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.datasets.write import write_cases
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.metrics import DEFAULT_METRICS
from monitor.domain.review import Label, Ruling
from monitor.domain.runs import Ask, Band, Run, Trigger
from monitor.domain.summaries import summarised
from monitor.domain.traffic import DraftCase, Drawn, Query
from monitor.incidents.announce import Announcer
from monitor.review.sample import draw_if_due
from monitor.store import asks, reviews, runs, targets, traffic, traffic_copies

TARGET, TOKEN = "support", "benchmark"
chance = random.Random(0)
WORDS = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(2, 9))) for _ in range(3000)]


def text(words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words))


PASSAGES, ANSWERS, REASONS = ([text(words) for _ in range(500)] for words in (100, 60, 15))


def ask(case: Case, share_wrong: float) -> Ask:
    documents, right = chance.sample(range(len(PASSAGES)), 5), chance.random() > share_wrong
    answer = Answer(
        text=chance.choice(ANSWERS),
        contexts=tuple(PASSAGES[each] for each in documents),
        document_ids=tuple(map(str, documents)),
        latency_seconds=chance.uniform(0.5, 3),
    )
    grades = {metric: Score(float(right)) for metric in DEFAULT_METRICS}
    grades |= {metric: Score(float(right), chance.choice(REASONS)) for metric in DEFAULT_METRICS[:3]}
    return Ask(case=case, reply=answer, grades=grades | {"sas": Score(chance.uniform(0.5, 1))})


def drop(kind: Kind, made: Sequence[Ask], at: datetime) -> Finding:
    return Finding(
        kind=kind,
        status=Status.FIRING,
        summary=text(20),
        cause=Cause.RETRIEVAL,
        onset=at - timedelta(days=1),
        drops=tuple(Drop(metric=metric, value=0.7, expected=0.9) for metric in DEFAULT_METRICS[:3]),
        cases=tuple(each.case.id for each in made if not each.score("correctness")),
    )


def save_run(
    connection: Connection, announcer: Announcer, at: datetime, made: Sequence[Ask], size: int, findings: list[Finding]
) -> Run:
    targets.hold(connection, TARGET)
    run = runs.begin(connection, TARGET, Trigger.BACKDATED, at)
    run = summarised(run, made, DEFAULT_METRICS, pass_marks={}, min_coverage=0.9)
    steps = announcer.report(connection, TARGET, findings, now=at, run_id=run.id)
    run = replace(
        run,
        summaries=tuple(replace(each, baseline=Band(0.88, 0.8, 0.95)) for each in run.summaries),
        set_size=size,
        scorer_versions=dict.fromkeys(DEFAULT_METRICS, "1"),
        alerts=tuple(step.as_alert(at) for step in steps),
    )
    runs.finish(connection, run)
    asks.save(connection, TARGET, run.id or 0, made)
    return run


def save_traffic(connection: Connection, size: int, today: datetime) -> None:
    traffic.keep_for(connection, TARGET, 30)
    rulings = {metric: Ruling(score=1, reason=REASONS[0], version="1") for metric in DEFAULT_METRICS[1:3]}
    for day in range(30):
        start, each_day = today - timedelta(days=29 - day), range(size // 2)
        asked = (ask(Case(id="", question=text(12)), 0) for _ in each_day)
        times = (start - timedelta(hours=chance.uniform(0, 12)) for _ in each_day)
        queries = [
            Query(key=chance.randbytes(16).hex(), at=at, case=each.case, answer=each.answer)
            for at, each in zip(times, asked, strict=True)
        ]
        first = traffic.last_id(connection) + 1
        traffic.add(connection, TARGET, queries)
        traffic.add_grades(connection, dict.fromkeys(range(first, first + 50), (Drawn.RANDOM, rulings)))
    cases = (Case(id=f"d{n}", question=text(12), reference_answer=text(20 * (n % 2))) for n in range(size // 10))
    draft = [DraftCase(case=case, asked_at=today, times_asked=2, suggestion=text(60)) for case in cases]
    traffic_copies.replace_draft(connection, TARGET, draft)


def build(config: Config, days: int, size: int, sample: int) -> None:
    cases = [
        Case(id=f"q{n}", question=text(12), reference_answer=text(20), query_type=f"type{n % 4}", difficulty=str(n % 3))
        for n in range(size)
    ]
    write_cases(config.targets[0].dataset, cases)
    announcer, today, panel = Announcer(config.alerts, ""), datetime.now(UTC), cases[: 3 * sample]
    with closing(config.open_database()) as database:
        for days_ago in range(days, -1, -1):
            at = today - timedelta(days=days_ago)
            asked = chance.sample(panel, sample) if days_ago else cases
            made = [ask(case, 0.1 if days_ago > 1 else 0.3) for case in asked]
            findings = [Finding(kind=Kind.QUALITY_DROP, status=Status.OK)]
            if days_ago % 30 == 0:
                findings = [drop(Kind.QUALITY_DROP, made, at), *[drop(Kind.JUDGE_DRIFT, made, at)] * (days_ago == 0)]
            with database.write() as connection:
                draw_if_due(connection, save_run(connection, announcer, at, made, size, findings), announcer, 30)
                for item in reviews.waiting(connection, TARGET) if days_ago > 30 else ():
                    reviews.set_label(connection, item, Label(correct="yes", supported="yes", reference="current"), at)
                if days_ago % 7 == 0:
                    targets.add_marker(connection, TARGET, at, f"release {days_ago}")
        with database.write() as connection:
            save_traffic(connection, size, today)


def export() -> dict[str, Any]:
    body = next(requests(TARGET, corpus=100)).SerializeToString()
    return {"content": body, "headers": {"Content-Type": "application/x-protobuf"}}


def batch(size: int) -> dict[str, Any]:
    """Undated records without ids, which are new each time that they are sent."""
    records = [{"question": text(12), "answer": text(60), "contexts": chance.sample(PASSAGES, 3)} for _ in range(size)]
    return {"content": json.dumps(records)}


def calls(client: httpx.Client) -> list[tuple[str, str, dict[str, Any]]]:
    """Each with what it sends. Accepting, which can be done only once, and starting a run come last."""
    target = f"/targets/{TARGET}"
    status = client.get(f"/api{target}").json()
    run_id, case = status["last_run"]["id"], f"{target}/cases/{asks.case_key(TARGET, 'q1')}"
    still_open = {each["kind"]: f"/incidents/{each['id']}" for each in status["open_incidents"]}
    run, incident, hour = f"/runs/{run_id}", still_open["quality_drop"], {"hours": 1}
    both = [target, f"{target}/runs", f"{target}/cases", f"{target}/cases?q=abc", case, incident, run]
    selections = ["", "?sort=sas", "?slice=difficulty=1", "?q=abc", "?q=ab", "?q=e", "?q=ab&slice=difficulty=1"]
    pages = ["/", f"{target}?days=366", f"{target}?days=36500", *(run + each for each in selections[1:]), "/runs/2"]
    pages += [f"{target}/{path}" for path in ("review", "review/next", "draft", "draft/1", "edits", "new-case")]
    pages += [f"{incident}/wording"]
    pages += ["/review/1", "/sign-in", "/api", "/healthz", "/readyz", "/metrics"]
    api = ["/targets", "/incidents", "/openapi.json", *(f"{run}/cases{each}" for each in selections)]
    api += [f"{path}?limit=1000" for path in (f"{run}/cases", f"{target}/runs", f"{target}/cases", case, "/incidents")]
    api += [f"{target}/{path}" for path in ("markers", "traffic", "review/labels", "review/eval-set", "review/draft")]
    api += [f"{target}/edits", f"{target}/eval-set"]
    retired, removed = (f"{target}/cases/{asks.case_key(TARGET, each)}" for each in ("q2", "q3"))
    api.append(f"{target}/traffic/records")
    forms: dict[str, object] = {"/sign-in": {"token": TOKEN}, "/sign-out": {}, "/review/1": {"correct": "no"}}
    forms |= {f"{target}/review": {}}
    forms |= {f"{case}/review": {"run": run_id, "ask": 1}, f"{target}/draft/1": {"reference": "Yes."}}
    forms |= {case: {"reference": "So."}, f"{case}/confirm": {}, f"{retired}/retire": {}}
    forms |= {f"{incident}/wording": {"take": asks.case_key(TARGET, "q5")}}
    forms |= {f"{target}/new-case": {"question": "Why?", "reference": "So."}}
    forms |= {f"{target}/edits/undo": {"edits": "3"}, f"{target}/edits/3/redo": {}, f"{target}/review/discard": {}}
    forms |= {f"{target}/silence": hour, f"{incident}/silence": hour, f"{target}/silence/end": {}}
    return [
        ("POST", f"/api{target}/cases", {"json": {"question": "How?", "reference_answer": "So."}}),
        ("PATCH", f"/api{case}", {"json": {"must_pass": True}}),
        ("DELETE", f"/api{removed}#once", {}),
        *(("GET", path, {}) for path in [*both, *pages, *(f"/api{path}" for path in both + api)]),
        *(("POST", path, {"data": form}) for path, form in forms.items()),
        ("DELETE", f"/api{target}/edits/1", {}),
        ("POST", f"/api{target}/markers", {"json": {"label": "v2"}}),
        ("POST", f"/api{target}/silence", {"json": hour}),
        ("DELETE", f"/api{target}/silence", {}),
        ("POST", f"/api{target}/review", {}),
        *(("POST", f"/api{target}/traffic#{size}-records", batch(size)) for size in (100, 1000, 10_000)),
        *(("POST", f"{under}/v1/traces#512-spans", export()) for under in ("", "/api/public/otel")),
        ("POST", "/api/public/scores", {"json": {"traceId": "1" * 32, "name": "feedback", "value": 0}}),
        ("POST", f"{incident}/accept", {"data": {"reason": "planned"}}),
        ("POST", f"{incident}/accept/undo", {}),
        ("POST", f"/api{still_open['judge_drift']}/accept", {}),
        ("DELETE", f"/api{still_open['judge_drift']}/accept", {}),
        ("POST", f"/api{target}/runs", {}),
        ("POST", f"{target}/runs", {}),
    ]


def measure(client: httpx.Client, daemon: psutil.Process, *, quick: bool) -> None:
    print(f"Idle daemon: {daemon.memory_info().rss / 2**20:.0f} MB\n")
    print(f"{'first':>7}{'median':>8}{'CPU':>7}{'KB':>7}{'MB':>5}  (times in ms; MB is the daemon afterwards)")
    for method, path, content in calls(client):
        once = method != "GET" and path.endswith(("/accept", "/undo", "/runs", "#10000-records", "#once"))
        times, used = [], sum(daemon.cpu_times()[:2])
        for _ in range(1 if once or quick else 5):
            started = time.perf_counter()
            reply = client.request(method, path, **content)
            times.append(1000 * (time.perf_counter() - started))
            assert not reply.is_error, f"{path}: {reply.status_code}"
        cpu = 1000 * (sum(daemon.cpu_times()[:2]) - used) / len(times)
        sizes = f"{len(reply.content) / 1024:7.0f}{daemon.memory_info().rss / 2**20:5.0f}"
        print(f"{times[0]:7.0f}{median(times):8.0f}{cpu:7.0f}{sizes}  {method} {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in ("--days", 365), ("--cases", 2000), ("--sample", 100):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the history for next time")
    parser.add_argument("--quick", action="store_true", help="send each request once, not five times")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # The one run that is started asks the daemon itself, which has no such page.
        target = {"name": TARGET, "dataset": "cases.jsonl", "endpoint": {"url": f"http://127.0.0.1:{port}/ask"}}
        server, signed = {"port": port, "token": TOKEN}, {"Authorization": f"Bearer {TOKEN}"}
        (file := folder / "monitor.yaml").write_text(yaml.safe_dump({"server": server, "targets": [target]}))
        if not (folder / "monitor.db").exists():
            build(load_config(file), options.days, options.cases, options.sample)
        work = Path(scratch, "work")
        shutil.copytree(folder, work, ignore=shutil.ignore_patterns("work"))
        command = [str(Path(sys.executable).with_name("rag-monitor")), "serve", "--no-schedule"]
        with (
            subprocess.Popen(command, cwd=work, stderr=subprocess.DEVNULL) as daemon,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=signed, trust_env=False, timeout=120) as client,
        ):
            try:
                while daemon.poll() is None and not is_ready(client):
                    time.sleep(0.2)
                measure(client, psutil.Process(daemon.pid), quick=options.quick)
            finally:
                daemon.terminate()


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False


if __name__ == "__main__":
    main()
