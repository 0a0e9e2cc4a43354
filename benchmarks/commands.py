"""Wall time of each command, as a whole process, on 30 days of history at the usual size and at ten times that.

python -m benchmarks.commands
The endpoint and the judge are scripted and answer at once, so the time is ours.
"""

import asyncio
import json
import statistics
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from monitor.domain.metrics import DEFAULT_METRICS, JUDGED_METRICS
from tests.support.rig import case, open_rig, right

WITHOUT_MODELS = [metric for metric in DEFAULT_METRICS if metric not in (*JUDGED_METRICS, "sas")]
COMMANDS = [
    "--help",
    "status",
    "show latest",
    "show latest --html run.html",
    "compare 27 30",
    "export --out answers.csv",
    "dataset show cases.jsonl",
    "check",
    "drill",
    "review draw",
    "silence --for 1m",
    "gate --min-pass-rate 0.5",
    "run",
    f"score answers.jsonl --out scores.jsonl --metrics {','.join(WITHOUT_MODELS)}",
]


def timings(scale: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder), cases=300 * scale) as rig:
        rig.configure(sample_size=100 * scale, metrics=[*JUDGED_METRICS, *WITHOUT_MODELS])
        rig.day += timedelta(days=69)
        asyncio.run(rig.run(days=30))
        rows = (
            case(n)
            | {
                "generated_answer": right(n)["answer"],
                "retrieved_document_ids": [f"doc{n + k}" for k in (3, 0, 1, 2, 1)],
            }
            for n in range(5000 * scale)
        )
        Path(folder, "answers.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

        def seconds(command: str) -> float:
            started = time.monotonic()
            rig.command(*command.split())
            return time.monotonic() - started

        return [statistics.median(seconds(command) for _ in range(3 if scale == 1 else 1)) for command in COMMANDS]


if __name__ == "__main__":
    print("| Command | 300 cases, 100 a run, 5,000 to score | Ten times that |")
    for command, usual, large in zip(COMMANDS, timings(1), timings(10), strict=True):
        print(f"| `{command[:40]}` | {usual:.2f} s | {large:.2f} s |")
