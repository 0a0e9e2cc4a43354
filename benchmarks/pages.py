"""Time every page and API call of the real daemon on a made-up history.

    python -m benchmarks.pages                               # a year, 2,000 cases
    python -m benchmarks.pages --days 3650 --cases 20000     # ten times that

Each day asks `--sample` cases, and the last run asks them all. The last two runs are damaged, and their incident is
open. Each month has a labelled sample.
"""

import argparse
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

import httpx
import psutil
import yaml
from sqlalchemy import Connection

from monitor.analysis.review import Label
from monitor.analysis.summaries import summarised
from monitor.config import Config, load_config
from monitor.datasets.write import write_cases
from monitor.domain.alerts import Cause, Drop, Finding, Kind, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.metrics import DEFAULT_METRICS
from monitor.domain.runs import Ask, Band, Run, Trigger
from monitor.pipeline import review
from monitor.pipeline.announce import Announcer
from monitor.store import asks, reviews, runs, targets

TARGET, REPEATS = "support", 5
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


def save_run(connection: Connection, at: datetime, made: Sequence[Ask], set_size: int) -> Run:
    targets.hold(connection, TARGET)
    run = runs.begin(connection, TARGET, Trigger.REHEARSAL, at)
    run = summarised(run, made, DEFAULT_METRICS, pass_marks={}, min_coverage=0.9)
    summaries = tuple(replace(each, baseline=Band(0.88, 0.8, 0.95)) for each in run.summaries)
    run = replace(run, summaries=summaries, set_size=set_size, scorer_versions=dict.fromkeys(DEFAULT_METRICS, "1"))
    runs.finish(connection, run)
    asks.save(connection, TARGET, run.id or 0, made)
    return run


def build(config: Config, days: int, size: int, sample: int) -> None:
    cases = [
        Case(id=f"q{n}", question=text(12), reference_answer=text(20), query_type=f"type{n % 4}", difficulty=str(n % 3))
        for n in range(size)
    ]
    write_cases(config.targets[0].dataset, cases)
    announcer, today, panel = Announcer(config.alerts, ""), datetime.now(UTC), cases[: 3 * sample]
    with closing(config.open_database()) as database, database.write() as connection:
        for days_ago in range(days, -1, -1):
            at = today - timedelta(days=days_ago)
            made = [
                ask(case, 0.1 if days_ago > 1 else 0.3)
                for case in (chance.sample(panel, sample) if days_ago else cases)
            ]
            run = review.draw_if_due(connection, save_run(connection, at, made, size), announcer, 30)
            for item in reviews.waiting(connection, TARGET) if days_ago > 30 else ():
                reviews.set_label(connection, item, Label(correct="yes", supported="yes", reference="current"), at)
            if days_ago % 7 == 0:
                targets.add_marker(connection, TARGET, at, f"release {days_ago}")
        drop = Finding(
            kind=Kind.QUALITY_DROP,
            status=Status.FIRING,
            summary=text(20),
            cause=Cause.RETRIEVAL,
            onset=today - timedelta(days=1),
            drops=tuple(Drop(metric=metric, value=0.7, expected=0.9) for metric in DEFAULT_METRICS[:3]),
            cases=tuple(each.case.id for each in made if not each.score("correctness")),
        )
        announcer.report(connection, TARGET, [drop], now=today, run_id=run.id)


def calls(client: httpx.Client) -> list[tuple[str, str, dict[str, object]]]:
    """Each with what it sends. Starting a run and accepting, which can be done only once, come last."""
    target = f"/targets/{TARGET}"
    status = client.get(f"/api{target}").json()
    run, case = f"/runs/{status['last_run']['id']}", f"{target}/cases/{asks.case_key(TARGET, 'q1')}"
    incident = next(f"/incidents/{each['id']}" for each in status["open_incidents"] if each["kind"] == "quality_drop")
    both = [target, f"{target}/runs", f"{target}/cases", f"{target}/cases?q=abc", case, run, incident]
    pages = ["/", f"{target}?days=366", f"{run}?sort=sas&page=2", f"{run}?slice=difficulty=1", f"{run}?q=abc"]
    pages += [f"{target}/review", "/review/1", "/api", "/metrics"]
    api = ["/targets", "/incidents", f"{run}/cases", f"{run}/cases?q=abc", f"{target}/markers", "/openapi.json"]
    api += [f"{target}/review/labels", f"{target}/review/eval-set"]
    return [
        *(("GET", path, {}) for path in [*both, *pages, *(f"/api{path}" for path in both + api)]),
        ("POST", "/review/1", {"data": {"correct": "no"}}),
        ("POST", f"/api{target}/markers", {"json": {"label": "v2"}}),
        ("POST", f"/api{target}/silence", {"json": {"hours": 1}}),
        ("POST", f"/api{target}/review", {}),
        ("POST", f"/api{incident}/accept", {}),
        ("POST", f"/api{target}/runs", {}),
    ]


def measure(client: httpx.Client, daemon: psutil.Process) -> None:
    print(f"Idle daemon: {daemon.memory_info().rss / 2**20:.0f} MB\n")
    print(f"{'first':>7}{'median':>8}{'CPU':>7}{'KB':>7}  (times in ms)")
    for method, path, content in calls(client):
        once = method == "POST" and path.endswith(("/accept", "/runs"))
        times, used = [], sum(daemon.cpu_times()[:2])
        for _ in range(1 if once else REPEATS):
            started = time.perf_counter()
            reply = client.request(method, path, **content)
            times.append(1000 * (time.perf_counter() - started))
            assert not reply.is_error, f"{path}: {reply.status_code}"
        cpu = 1000 * (sum(daemon.cpu_times()[:2]) - used) / len(times)
        print(f"{times[0]:7.0f}{median(times):8.0f}{cpu:7.0f}{len(reply.content) / 1024:7.0f}  {method} {path}")
        if path == "/metrics":
            print(f"{'':31}(after the pages: {daemon.memory_info().rss / 2**20:.0f} MB)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in ("--days", 365), ("--cases", 2000), ("--sample", 100):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the history for next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # The one run that is started asks the daemon itself, which has no such page.
        target = {"name": TARGET, "dataset": "cases.jsonl", "endpoint": {"url": f"http://127.0.0.1:{port}/ask"}}
        (file := folder / "monitor.yaml").write_text(yaml.safe_dump({"server": {"port": port}, "targets": [target]}))
        if not (folder / "monitor.db").exists():
            build(load_config(file), options.days, options.cases, options.sample)
        work = Path(scratch, "work")
        shutil.copytree(folder, work, ignore=shutil.ignore_patterns("work"))
        command = [Path(sys.executable).with_name("rag-monitor"), "serve", "--no-schedule"]
        with (
            subprocess.Popen(command, cwd=work, stderr=subprocess.DEVNULL) as daemon,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client,
        ):
            try:
                while daemon.poll() is None and not is_ready(client):
                    time.sleep(0.2)
                measure(client, psutil.Process(daemon.pid))
            finally:
                daemon.terminate()


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False


if __name__ == "__main__":
    main()
