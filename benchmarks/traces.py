"""How fast the daemon takes spans, what it holds in memory meanwhile, and how long a scrape then takes.

    python -m benchmarks.traces --spans 100000 [--json | --gzip] [--database URL]
    python -m benchmarks.traces --spans 10000 --phoenix VENV/bin/phoenix

The rate is spans over the server's CPU seconds, from the first request until every trace has been stored. So it is
what one core can do, and other work on the machine changes it little. PostgreSQL's own time is not in it.
"""

import argparse
import gzip
import os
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
import yaml

from benchmarks.spans import SPANS_A_REQUEST, SPANS_A_TRACE, as_json, requests
from tests.support.command import COMMAND
from tests.support.http import free_port, wait_for
from tests.support.programs import answers, server_process

SENDERS = 4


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


def measure(url: str, pid: int, options: argparse.Namespace, is_stored: Callable[[], bool], scraped: str) -> None:
    server, done, scrapes = psutil.Process(pid), Event(), list[float]()
    with httpx.Client(base_url=url, trust_env=False, timeout=300) as client, ThreadPoolExecutor() as thread:

        def scrape() -> None:
            while not done.wait(2):
                scrapes.append(client.get(scraped).raise_for_status().elapsed.total_seconds())

        idle = client.get(scraped).elapsed.total_seconds()
        scraping, used, started = thread.submit(scrape), sum(server.cpu_times()[:2]), time.monotonic()
        try:
            memory, refusals = send(client, options, server)
            wait_for(lambda: time.sleep(1) or is_stored(), seconds=3000)
        finally:
            done.set()
        seconds, wall = sum(server.cpu_times()[:2]) - used, time.monotonic() - started
        scraping.result()
    print(f"{options.spans / seconds:,.0f} spans a second: {seconds:.1f} CPU s, and {wall:.0f} s on the clock")
    fifths = [max(memory[len(memory) * n // 5 : len(memory) * (n + 1) // 5]) for n in range(5)]
    print(f"Peak memory in each fifth: {', '.join(f'{each:.0f}' for each in fifths)} MB. Refused: {refusals}")
    print(f"GET {scraped}: {idle:.3f} s idle; meanwhile median {median(scrapes):.3f} s, longest {max(scrapes):.3f} s")


def ours(folder: Path, url: str, options: argparse.Namespace) -> None:
    target = {"name": "support", "metrics": ["has_citation"], "traffic": {"watch_coverage": False}}
    config = {"database": options.database, "server": {"port": httpx.URL(url).port}, "targets": [target]}
    (folder / "monitor.yaml").write_text(yaml.safe_dump(config))

    def is_stored() -> bool:
        report = httpx.get(f"{url}/api/targets/support/traffic", trust_env=False, timeout=60).json()
        return report["traces"]["outcomes"].get("recorded", 0) >= options.spans // SPANS_A_TRACE

    with server_process([COMMAND, "serve"], ready=answers(f"{url}/readyz"), cwd=folder) as daemon:
        measure(url, daemon.pid, options, is_stored, "/metrics")


def phoenix(folder: Path, url: str, options: argparse.Namespace) -> None:
    settings = {"HOST": "127.0.0.1", "PORT": httpx.URL(url).port, "GRPC_PORT": free_port(), "WORKING_DIR": folder}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    environment = {"PATH": os.defpath, "HOME": str(folder)} | {f"PHOENIX_{k}": str(v) for k, v in settings.items()}

    def is_stored() -> bool:
        with closing(sqlite3.connect(folder / "phoenix.db", timeout=60)) as database:
            return database.execute("SELECT count(*) FROM spans").fetchone()[0] >= options.spans

    with server_process(
        [options.phoenix, "serve"], ready=answers(f"{url}/healthz"), seconds=300, env=environment
    ) as peer:
        measure(url, peer.pid, options, is_stored, "/healthz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--other-language", action="store_true", help="text whose language takes a model to tell")
    parser.add_argument("--database", default="sqlite:///monitor.db")
    parser.add_argument(
        "--phoenix",
        help="its command, in an environment that has arize-phoenix. It opens a gRPC port on every interface",
    )
    options = parser.parse_args()
    options.spans -= options.spans % SPANS_A_REQUEST
    with tempfile.TemporaryDirectory() as folder:
        (phoenix if options.phoenix else ours)(Path(folder), f"http://127.0.0.1:{free_port()}", options)
        print(f"On disk: {sum(each.stat().st_size for each in Path(folder).glob('*.db')) / 2**20:.0f} MB")


if __name__ == "__main__":
    main()
