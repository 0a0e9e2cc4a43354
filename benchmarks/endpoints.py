"""What asking costs: CPU for a call beside a plain httpx client, opening a target, and giving up on a broken one.

The server sends 6 kB after 20 ms, over plain HTTP on loopback. The httpx client has a pool of the same size.
"""

import argparse
import asyncio
import json
import multiprocessing
import socket
import time
from collections.abc import Awaitable, Callable

import httpx

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.endpoints.client import HttpEndpoint
from monitor.endpoints.settings import EndpointSettings

SOURCES = [{"id": f"page-{number}.md", "text": "A sentence of a retrieved passage. " * 30} for number in range(5)]
REPLY = json.dumps({"answer": "A word of the answer. " * 20, "sources": SOURCES}).encode()
CHUNK = {"model": "m", "choices": [{"index": 0, "delta": {"content": " word"}, "finish_reason": None}]}
STREAM = f"data: {json.dumps(CHUNK)}\n\n".encode() * 100 + b"data: [DONE]\n\n"


def serve(listener: socket.socket) -> None:
    """Answers after 20 ms, so that every allowed call is really in flight."""

    async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                await asyncio.sleep(3600 if b" /hang " in head else 0.02)
                body = STREAM if b" /stream " in head else REPLY
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def forever() -> None:
        await (await asyncio.start_server(connection, sock=listener, backlog=512)).serve_forever()

    asyncio.run(forever())


async def ours(url: str, calls: int, **settings: object) -> int:
    async with HttpEndpoint(EndpointSettings.model_validate({"url": url, **settings})) as endpoint:
        cases = (Case(id=str(number), question=f"Question {number}?") for number in range(calls))
        return sum(isinstance(reply, Answer) for reply in await asyncio.gather(*map(endpoint.ask, cases)))


async def plain_httpx(url: str, calls: int, concurrency: int) -> int:
    slots = asyncio.Semaphore(concurrency)
    limits = httpx.Limits(max_connections=concurrency, max_keepalive_connections=concurrency)
    async with httpx.AsyncClient(limits=limits, timeout=600) as client:

        async def ask(number: int) -> bool:
            async with slots:
                return "answer" in (await client.post(url, json={"question": f"Question {number}?"})).json()

        return sum(await asyncio.gather(*map(ask, range(calls))))


async def open_targets(url: str, count: int) -> int:
    return sum(await asyncio.gather(*(ours(url, 1) for _ in range(count))))


async def measure(label: str, calls: int, work: Callable[[int], Awaitable[int]]) -> None:
    cpu, wall = time.process_time(), time.monotonic()
    answered = await work(calls)
    cpu, wall = time.process_time() - cpu, time.monotonic() - wall
    print(f"{label:42} {answered:6}/{calls:<6} {cpu / calls * 1000:7.2f} ms CPU a call {wall:7.1f} s", flush=True)


async def report(url: str, dead_url: str, calls: int) -> None:
    await measure("200 targets, one question each", 200, lambda n: open_targets(url, n))
    await measure("ours, 64 in flight", calls, lambda n: ours(url, n, concurrency=64))
    await measure("one httpx client, 64 in flight", min(calls, 2000), lambda n: plain_httpx(url, n, 64))
    await measure("ours, 8 in flight", 1000, lambda n: ours(url, n, concurrency=8))
    await measure("one httpx client, 8 in flight", 1000, lambda n: plain_httpx(url, n, 8))
    chat = {"preset": "openai-chat", "stream": "sse", "concurrency": 64}
    await measure("ours, streams of 100 frames, 64 in flight", 500, lambda n: ours(url + "/stream", n, **chat))
    await measure("a dead endpoint", 100, lambda n: ours(dead_url, n))
    await measure("a hanging endpoint, timeout 2 s", 100, lambda n: ours(url + "/hang", n, timeout_seconds=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20_000)
    calls = parser.parse_args().calls
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = multiprocessing.Process(target=serve, args=(listener,), daemon=True)
        server.start()
        try:
            url, dead_url = (f"http://127.0.0.1:{end.getsockname()[1]}" for end in (listener, deaf))
            asyncio.run(report(url, dead_url, calls))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
