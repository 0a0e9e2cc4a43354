"""What writing an eval set costs.

    python -m benchmarks.peers install ragas
    python -m benchmarks.generation calls FOLDER   # beside Ragas, on one scripted server
    python -m benchmarks.generation memory         # on 1,000 and 10,000 documents

FOLDER holds Markdown or text files.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.peers import environments
from monitor.demo.corpus import HANDBOOK, read_corpus
from tests.support.command import COMMAND
from tests.support.http import Response, http_server
from tests.support.judge import completion
from tests.support.writer import scripted_writing


def for_ragas(prompt: str) -> dict[str, Any]:
    """A usable reply at the first attempt, by the schema that the prompt ends its instructions with."""
    given = json.JSONDecoder().raw_decode(prompt.rpartition("\ninput: ")[2])[0]
    text = given.get("text", "")
    names = [name for name, _ in Counter(re.findall(r"(?<=[a-z] )[A-Z][a-z]{3,}", text)).most_common(10)]
    replies = {
        "Headlines": {"headlines": re.findall(r"^#+ .*", text, re.M)[: given.get("max_num")]},
        "StringIO": {"text": text[:600]},
        "QuestionPotentialOutput": {"score": 5},
        "ThemesAndConcepts": {"output": names},
        "NEROutput": {"entities": names},
        "Persona": {"name": f"Reader of {text[:20]}", "role_description": "Looks things up."},
        "PersonaThemesMapping": {"mapping": {each["name"]: given["themes"] for each in given.get("personas", ())}},
        "ConceptCombinations": {"combinations": [each[:2] for each in given.get("lists_of_concepts", ()) if each]},
        "GeneratedQueryAnswer": {"query": "What does it say?", "answer": "This."},
    }
    return next(reply for title, reply in replies.items() if f'"title": "{title}", "type": "object"}}' in prompt)


@contextmanager
def counting_server() -> Iterator[tuple[str, list[int]]]:
    """Its URL, and the characters of each call: messages and schema."""
    calls: list[int] = []

    def respond(request: Any) -> Response:
        body = request.json
        prompt = "".join(message["content"] for message in body["messages"])
        calls.append(len(prompt) + len(json.dumps(body.get("response_format", ""))))
        if len(body["messages"]) == 2:
            return Response(scripted_writing(request))
        # Ragas starts a new event loop for each stage, and fails on a connection that is left from the last.
        return Response(completion(json.dumps(for_ragas(prompt))), headers={"Connection": "close"})

    with http_server(respond) as server:
        yield f"{server.url}/v1", calls


def ours(documents: Path, size: int, url: str) -> tuple[int, float, float]:
    """The cases written, CPU seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        judge = {"model": "stand-in", "base_url": url, "api_key": "stand-in"}
        Path(folder, "monitor.yaml").write_text(json.dumps({"judge": judge}))
        command = [COMMAND, "dataset", "generate", str(documents.resolve()), "--size", str(size)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        cases = len(Path(folder, "eval.jsonl").read_text().splitlines())
    return cases, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare_calls(documents: Path, size: int) -> None:
    def ragas(url: str) -> int:
        command = [environments.program("ragas"), environments.driver("ragas_generator"), documents, str(size), url]
        with tempfile.TemporaryDirectory() as home:
            return int(subprocess.check_output(command, env=environments.variables("ragas", Path(home))))

    print("| | Cases | Calls a case | Characters a case |\n|---|---|---|---|")
    for name, write in {"rag-monitor": lambda url: ours(documents, size, url)[0], "Ragas": ragas}.items():
        with counting_server() as (url, calls):
            cases = write(url)
        print(f"| {name} | {cases} | {len(calls) / cases:.2f} | {sum(calls) / cases:,.0f} |")


def measure_memory(size: int) -> None:
    texts, chance = [passage.text for passage in read_corpus(HANDBOOK)], random.Random(0)
    print("| Documents | CPU seconds | Peak MB |\n|---|---|---|")
    for count in 1_000, 10_000:
        with tempfile.TemporaryDirectory() as folder, counting_server() as (url, _):
            for number in range(count):
                parts = (f"## Part {part}\n\nModel {number} part {part}: {chance.choice(texts)}" for part in range(3))
                Path(folder, f"{number}.md").write_text("\n\n".join(parts))
            _, seconds, megabytes = ours(Path(folder), size, url)
        print(f"| {count:,} | {seconds:.1f} | {megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["calls", "memory"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=100)
    options = parser.parse_args()
    if options.what == "memory":
        measure_memory(options.size)
    elif options.folder:
        environments.leave_the_network()
        compare_calls(options.folder, options.size)
    else:
        parser.error("calls needs FOLDER")


if __name__ == "__main__":
    main()
