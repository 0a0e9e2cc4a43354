"""`monitor.score` against `rag-monitor score`, each as a whole process, and the cost of `import monitor`.

python -m benchmarks.python_api
Only metrics that need no model are scored, so the time is ours.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.command import COMMAND
from tests.support.rig import case, right
from tests.support.traffic import write_log

METRICS = "exact_match,recall@3,mrr"
FROM_FILE = f"import monitor; monitor.score('answers.jsonl', {METRICS!r}).to_dict()"
FROM_DICTS = f"import json, monitor; monitor.score(map(json.loads, open('answers.jsonl')), {METRICS!r}).to_dict()"
WAYS = {
    "The command": [COMMAND, "score", "answers.jsonl", "--metrics", METRICS, "--json"],
    "Python, a file": [sys.executable, "-c", FROM_FILE],
    "Python, dicts": [sys.executable, "-c", FROM_DICTS],
}


def cpu_seconds(ways: dict[str, list[str]], folder: str) -> dict[str, float]:
    """Medians of five, taken in turn."""
    spent: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(5):
        for name, command in ways.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            spent[name].append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return {name: round(statistics.median(each), 3) for name, each in spent.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(cpu_seconds({code: [sys.executable, "-c", code] for code in ("pass", "import monitor")}, folder))
        for size in 100, 5_000, 50_000:
            found = {"retrieved_document_ids": [f"doc{number}" for number in range(5)]}
            rows = (case(number) | found | {"generated_answer": right(number)["answer"]} for number in range(size))
            write_log(Path(folder, "answers.jsonl"), rows)
            print(size, cpu_seconds(WAYS, folder))
