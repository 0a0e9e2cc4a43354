"""One daemon with many targets: how long a round takes, a scrape after a year, and memory over many runs.

python -m benchmarks.fleet [round] [scrape] [memory] [--targets 200] [--database URL]

Each target has 100 cases, an LLM judge and the retrieval metrics. In a round, the endpoint and the judge each take
0.5 s and allow 64 calls at once.
"""

import argparse
import asyncio
import json
import multiprocessing
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx
import psutil
from sqlalchemy import insert, select

from benchmarks.standin_judge import standin_judge
from monitor.config.load import load_config
from monitor.domain.metrics import DEFAULT_METRICS
from monitor.store import runs, tables
from tests.support.command import COMMAND, rag_monitor
from tests.support.http import free_port
from tests.support.programs import answers, server_process

CASES, IN_FLIGHT, SECONDS = 100, 64, 0.5
METRICS = [metric for metric in DEFAULT_METRICS if metric != "sas"]
PASSAGE = "A refund reaches the card that paid within thirty days of the request. " * 9


def serve_answers(listener: socket.socket, seconds: float) -> None:
    """A RAG service that works on 64 questions at once. No two answers are alike, so no verdict is reused."""

    async def forever() -> None:
        room = asyncio.Semaphore(IN_FLIGHT)

        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                    await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                    async with room:
                        await asyncio.sleep(seconds)
                    sources = [{"id": f"doc{rank}", "text": PASSAGE} for rank in range(4)]
                    body = json.dumps({"answer": f"It takes thirty days ({uuid4()}).", "sources": sources}).encode()
                    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            writer.close()

        await (await asyncio.start_server(converse, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(forever())


@contextmanager
def fleet(targets: int, seconds: float, database: str) -> Iterator[tuple[Path, str]]:
    """Yields the configuration file and the address at which its daemon would serve."""
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        service = multiprocessing.Process(target=serve_answers, args=(listener, seconds), daemon=True)
        service.start()
        cases = (
            {
                "question": f"When is refund {number} paid?",
                "reference_answer": "30 days",
                "relevant_document_ids": [f"doc{number % 5}"],
                "query_type": f"type{number % 4}",
                "difficulty": f"level{number % 3}",
            }
            for number in range(CASES)
        )
        Path(name, "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        endpoint = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/ask"}
        target = {"dataset": "cases.jsonl", "metrics": METRICS, "endpoint": endpoint}
        with standin_judge(seconds) as judge:
            config = {
                "database": database,
                "server": {"port": (port := free_port())},
                "judge": {"model": "stand-in", "base_url": judge, "concurrency": IN_FLIGHT},
                "targets": [{"name": f"target{number}", **target} for number in range(targets)],
            }
            (file := Path(name, "monitor.yaml")).write_text(json.dumps(config))
            yield file, f"http://127.0.0.1:{port}"
        service.terminate()


def daemon(file: Path, url: str, *options: str) -> Any:
    return server_process([COMMAND, "serve", "--config", file, *options], ready=answers(f"{url}/readyz"))


def wait_for_runs(process: Any, count: int) -> None:
    while (finished := process.output().count("Finished: measured")) < count:
        assert process.poll() is None and "unmeasured" not in process.output(), f"stopped after {finished} runs"
        time.sleep(0.25)


def one_round(targets: int, database: str) -> None:
    with fleet(targets, SECONDS, database) as (file, url):
        started = time.monotonic()
        with daemon(file, url) as process:
            wait_for_runs(process, targets)
            wall, cpu = time.monotonic() - started, sum(psutil.Process(process.pid).cpu_times()[:2])
            peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
    allowed = targets * CASES * SECONDS / IN_FLIGHT
    print(
        f"round: {wall:.0f} s, {wall / allowed:.2f} times the {allowed:.0f} s allowed; {cpu:.0f} CPU s; {peak:.0f} MB"
    )


def scrape(targets: int, database: str) -> None:
    """Two real runs of each target, the second copied back over a year without the answers, which no scrape reads."""
    with fleet(targets, 0, database) as (file, url):
        rag_monitor("run", "--config", file, "--as-of", datetime.now(UTC) - timedelta(days=1), timeout=3600)
        rag_monitor("run", "--config", file, timeout=3600)
        with closing(load_config(file).open_database()) as opened, opened.write() as connection:
            for run in runs.latest(connection).values():
                row = dict(connection.execute(select(tables.runs).where(tables.runs.c.id == run.id)).mappings().one())
                del row["id"]
                year = [row | {"started_at": run.started_at - timedelta(days=day)} for day in range(2, 366)]
                connection.execute(insert(tables.runs), year)
        with daemon(file, url, "--no-schedule"), httpx.Client(timeout=60) as client:
            time.sleep(5)
            replies = [client.get(f"{url}/metrics").raise_for_status() for _ in range(10)]
        started = time.monotonic()
        rag_monitor("status", "--config", file)
        status = time.monotonic() - started
    seconds, series = [reply.elapsed.total_seconds() for reply in replies], replies[0].text.count("\nrag_monitor_")
    print(f"scrape: first {seconds[0]:.2f} s, median {statistics.median(seconds):.2f} s, {series:,} series")
    print(f"status: {status:.2f} s")


def memory(database: str, targets: int = 50, rounds: int = 20) -> None:
    with (
        fleet(targets, 0, database) as (file, url),
        daemon(file, url, "--no-schedule") as process,
        httpx.Client(timeout=60) as client,
    ):
        for done in range(1, rounds + 1):
            for number in range(targets):
                client.post(f"{url}/api/targets/target{number}/runs").raise_for_status()
            wait_for_runs(process, done * targets)
            client.get(f"{url}/metrics").raise_for_status()
            megabytes = psutil.Process(process.pid).memory_info().rss / 1e6
            print(f"memory: {megabytes:.0f} MB after {done * targets} runs", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["round", "scrape", "memory"])
    parser.add_argument("--targets", type=int, default=200)
    parser.add_argument("--database", default="sqlite:///monitor.db", help="an empty one, so one part at a time")
    options = parser.parse_args()
    if "round" in options.parts:
        one_round(options.targets, options.database)
    if "scrape" in options.parts:
        scrape(options.targets, options.database)
    if "memory" in options.parts:
        memory(options.database)


if __name__ == "__main__":
    main()
