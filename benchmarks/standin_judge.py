"""A judge that takes a fixed time and passes everything, to measure what judging costs and not how well it is done.

`python -m benchmarks.standin_judge SECONDS` prints its base URL and serves until stopped. GET gives its counts.
"""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_RULING = {"reason": "The answer was held against the given texts, and they agree on each point.", "verdict": "yes"}


@contextmanager
def standin_judge(seconds: float) -> Iterator[str]:
    """Run it in a process of its own, and yield its base URL."""
    with subprocess.Popen([sys.executable, __file__, str(seconds)], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def _completion(request: dict[str, Any], counts: Counter[str]) -> dict[str, object]:
    spec = request["response_format"]["json_schema"]
    # Counted as the peers' stand-in counts: every message, and the schema as json.dumps writes it.
    characters = sum(len(message["content"]) for message in request["messages"]) + len(json.dumps(spec))
    counts.update(calls=1, characters=characters)
    rulings = dict.fromkeys(spec["schema"]["properties"], _RULING) | {"declined": _RULING | {"verdict": "no"}}
    content = json.dumps(rulings)
    return {
        "choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": content}}],
        "usage": {"prompt_tokens": characters // 4, "completion_tokens": len(content) // 4},
    }


async def _serve(seconds: float) -> None:
    counts: Counter[str] = Counter()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                reply: object = counts
                if length := re.search(rb"content-length: *(\d+)", head, re.IGNORECASE):
                    reply = _completion(json.loads(await reader.readexactly(int(length[1]))), counts)
                    await asyncio.sleep(seconds)
                body = json.dumps(reply).encode()
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                    % (len(body), body)
                )
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
