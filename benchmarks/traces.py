"""How fast the daemon takes spans, what it holds in memory meanwhile, and how long a scrape and a run then take.

    python -m benchmarks.traces --spans 100000 [--json] [--gzip] [--other-language] [--with-runs] [--database URL]
    python -m benchmarks.traces --spans 10000 --phoenix   # after `python -m benchmarks.peers install phoenix`

The rate is spans over the server's CPU seconds, from the first request until every trace has been stored. So it is
what one core can do. PostgreSQL's own time is not in it, nor is that of the later checks, which give a sample of the
records their topics, languages and scores. `--with-runs` times a scrape and a run every 15 seconds meanwhile. Their CPU
then counts as the intake's, so the rate falls the longer a busy machine takes.
"""

import argparse
import gzip
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median
from threading import Event

import httpx
import psutil

from benchmarks.peers import environments
from benchmarks.spans import SPANS_A_REQUEST, SPANS_A_TRACE, as_json, requests
from tests.support.http import free_port, wait_for
from tests.support.programs import answers, server_process
from tests.support.rig import open_rig

SENDERS = 4
_PAUSE_SECONDS = 15


def send(client: httpx.Client, options: argparse.Namespace, server: psutil.Process) -> tuple[list[float], int]:
    """Gives the server's memory after each request, in MB, and how often it asked a sender to come back."""
    headers = {"Content-Type": "application/json" if options.json else "application/x-protobuf"}
    headers |= {"Content-Encoding": "gzip"} if options.gzip else {}
    memory, refusals = list[float](), list[int]()

    def post(body: bytes) -> None:
        while (reply := client.post("/v1/traces", content=body, headers=headers)).status_code in (429, 503):
            refusals.append(reply.status_code)
            time.sleep(1)
        reply.raise_for_status()
        memory.append(server.memory_info().rss / 2**20)

    def bodies() -> Iterator[bytes]:
        for request in islice(
            requests("support", english=not options.other_language), options.spans // SPANS_A_REQUEST
        ):
            body = as_json(request) if options.json else request.SerializeToString()
            yield gzip.compress(body, 1) if options.gzip else body

    with ThreadPoolExecutor(SENDERS) as senders:
        under_way = []
        for body in bodies():
            under_way.append(senders.submit(post, body))
            if len(under_way) > SENDERS:
                under_way.pop(0).result()
        for each in under_way:
            each.result()
    return memory, len(refusals)


def measure(
    url: str,
    pid: int,
    options: argparse.Namespace,
    is_stored: Callable[[], bool],
    others: dict[str, Callable[[], object]],
) -> None:
    """`others` is the server's other work, which is timed while it is idle and again and again under the load."""
    server, done, taken = psutil.Process(pid), Event(), {name: list[float]() for name in others}

    def time_others() -> None:
        for name, work in others.items():
            started = time.monotonic()
            work()
            taken[name].append(time.monotonic() - started)

    def keep_timing() -> None:
        while not done.wait(_PAUSE_SECONDS):
            time_others()

    time_others()
    with httpx.Client(base_url=url, trust_env=False, timeout=300) as client, ThreadPoolExecutor() as thread:
        timing, used, started = thread.submit(keep_timing), sum(server.cpu_times()[:2]), time.monotonic()
        try:
            memory, refusals = send(client, options, server)
            wait_for(lambda: time.sleep(1) or is_stored(), seconds=3000)
        finally:
            done.set()
        seconds, wall = sum(server.cpu_times()[:2]) - used, time.monotonic() - started
        timing.result()
    print(f"{options.spans / seconds:,.0f} spans a second: {seconds:.1f} CPU s, and {wall:.0f} s on the clock")
    fifths = [max(memory[len(memory) * n // 5 : len(memory) * (n + 1) // 5]) for n in range(5)]
    print(f"Peak memory in each fifth: {', '.join(f'{each:.0f}' for each in fifths)} MB. Refused: {refusals}")
    for name, (idle, *busy) in taken.items():
        if busy:
            print(f"{name}: {idle:.2f} s idle; under load, median {median(busy):.2f} s and longest {max(busy):.2f} s")


def ours(folder: Path, options: argparse.Namespace) -> None:
    with open_rig(folder, options.database) as rig, httpx.Client(base_url=rig.url, trust_env=False, timeout=300) as api:
        rig.configure(traffic={"watch_coverage": False})

        def is_stored() -> bool:
            outcomes = api.get("/api/targets/support/traffic").json()["traces"]["outcomes"]
            return outcomes.get("recorded", 0) >= options.spans // SPANS_A_TRACE

        def run() -> None:
            address = api.post("/api/targets/support/runs").headers["Location"]
            wait_for(lambda: time.sleep(0.2) or api.get(address).json()["status"] == "measured", seconds=300)

        with rig.serve("--no-schedule") as daemon:
            others = {"A scrape": lambda: api.get("/metrics").raise_for_status(), "A run of 40 cases": run}
            measure(rig.url, daemon.pid, options, is_stored, others if options.with_runs else {})


def phoenix(folder: Path, options: argparse.Namespace) -> None:
    url = f"http://127.0.0.1:{free_port()}"
    settings = {"HOST": "127.0.0.1", "PORT": httpx.URL(url).port, "GRPC_PORT": free_port(), "WORKING_DIR": folder}
    environment = environments.variables("phoenix", folder) | {f"PHOENIX_{k}": str(v) for k, v in settings.items()}

    def is_stored() -> bool:
        with closing(sqlite3.connect(folder / "phoenix.db", timeout=60)) as database:
            return database.execute("SELECT count(*) FROM spans").fetchone()[0] >= options.spans

    with server_process(
        [environments.program("phoenix", "phoenix"), "serve"],
        ready=answers(f"{url}/healthz"),
        seconds=900,
        env=environment,
    ) as peer:
        measure(url, peer.pid, options, is_stored, {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--other-language", action="store_true", help="text whose language takes a model to tell")
    parser.add_argument("--with-runs", action="store_true", help="also time scrapes and runs under the load")
    parser.add_argument("--database", default="sqlite:///monitor.db")
    parser.add_argument("--phoenix", action="store_true", help="measure Phoenix in our place")
    options = parser.parse_args()
    if options.phoenix:
        environments.leave_the_network()
    options.spans -= options.spans % SPANS_A_REQUEST
    with tempfile.TemporaryDirectory() as folder:
        (phoenix if options.phoenix else ours)(Path(folder), options)
        print(f"On disk: {sum(each.stat().st_size for each in Path(folder).glob('*.db')) / 2**20:.0f} MB")


if __name__ == "__main__":
    main()
