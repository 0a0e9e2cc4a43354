"""A judge that takes a fixed time and passes everything, to measure what judging costs and not how well it is done.

`python -m benchmarks.standin_judge SECONDS [MODULE:FUNCTION]` prints its base URL and serves until stopped. GET gives
its counts. The function writes the replies for another tool than ours.
"""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

Script = Callable[[dict[str, Any], str], str]  # from a request and its prompt to the reply

_RULING = {"reason": "The answer was held against the given texts, and they agree on each point.", "verdict": "yes"}


@contextmanager
def standin_judge(seconds: float, script: str | None = None) -> Iterator[str]:
    """Run it in a process of its own, and yield its base URL."""
    command = [sys.executable, "-m", __name__, str(seconds), *([script] if script else [])]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def _rulings(request: dict[str, Any], _prompt: str) -> str:
    axes = request["response_format"]["json_schema"]["schema"]["properties"]
    return json.dumps(dict.fromkeys(axes, _RULING) | {"declined": _RULING | {"verdict": "no"}})


def _completion(request: dict[str, Any], script: Script, counts: Counter[str]) -> dict[str, object]:
    texts = (message["content"] for message in request["messages"])
    prompt = "".join(text if isinstance(text, str) else "".join(part["text"] for part in text) for text in texts)
    spec = request.get("response_format", {}).get("json_schema")
    characters = len(prompt) + (len(json.dumps(spec)) if spec else 0)
    counts.update(calls=1, characters=characters)
    content = script(request, prompt)
    usage = {"prompt_tokens": characters // 4, "completion_tokens": len(content) // 4}
    return {
        "model": request["model"],
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


async def _serve(seconds: float, script: Script) -> None:
    counts: Counter[str] = Counter()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                reply: object = counts
                if length := re.search(rb"content-length: *(\d+)", head, re.IGNORECASE):
                    reply = _completion(json.loads(await reader.readexactly(int(length[1]))), script, counts)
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
    asyncio.run(_serve(float(sys.argv[1]), resolve_name(sys.argv[2]) if sys.argv[2:] else _rulings))
