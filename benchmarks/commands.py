"""Wall time of each command, as a whole process, on 30 days of history at the usual size and at ten times that.

python -m benchmarks.commands
The endpoint and the judge are scripted and answer at once, so the time is ours.
"""

import asyncio
import statistics
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from monitor.domain.metrics import DEFAULT_METRICS, JUDGED_METRICS
from monitor.domain.review import Label
from monitor.review import sample
from monitor.store import reviews
from tests.support.rig import Rig, case, open_rig, right
from tests.support.traffic import record, write_log

WITHOUT_MODELS = [metric for metric in DEFAULT_METRICS if metric not in (*JUDGED_METRICS, "sas")]
# In this order, as some prepare for those after them.
COMMANDS = [
    "--help",
    "schema",
    "init {url} --dataset cases.jsonl --config new.yaml",
    "status",
    "show latest",
    "show latest --html run.html",
    "compare 27 30",
    "export --out answers.csv",
    "dataset show cases.jsonl",
    "check",
    "drill",
    "review draw",
    "review labels --out labels.jsonl",
    "review eval-set --out revised.csv",
    "calibrate labels.jsonl --config monitor.yaml",
    "silence --end",
    "gate --min-pass-rate 0.5",
    "run",
    f"score answers.jsonl --out scores.jsonl --metrics {','.join(WITHOUT_MODELS)}",
]
ONCE_BROKEN = ["run", "accept"]
ON_TRAFFIC = ["traffic import log.jsonl", "traffic check", "traffic report", "dataset sample"]


async def with_history_and_labels(rig: Rig, scale: int) -> None:
    rig.configure(sample_size=100 * scale, metrics=[*JUDGED_METRICS, *WITHOUT_MODELS])
    rig.day += timedelta(days=69)
    await rig.run(days=30)
    async with rig.monitor() as monitor:
        with monitor.database.write() as connection:
            sample.draw(connection, "support", rig.day, size=300 * scale, suspicious=0)
            for number, item in enumerate(reviews.waiting(connection, "support")):
                reviews.set_label(connection, item, Label(correct="yes" if number % 9 else "no"), rig.day)


def write_inputs(rig: Rig, scale: int) -> None:
    answers = (
        case(n)
        | {"generated_answer": right(n)["answer"], "retrieved_document_ids": [f"doc{n + k}" for k in (3, 0, 1, 2, 1)]}
        for n in range(5000 * scale)
    )
    write_log(rig.folder / "answers.jsonl", answers)
    asked = (
        record(n, at=rig.day - timedelta(minutes=n / scale), feedback=("up", "down", None)[n % 3])
        | {"question": case(n % (3000 * scale))["question"]}
        for n in range(10_000 * scale)
    )
    write_log(rig.folder / "log.jsonl", asked)


def timings(scale: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder), cases=300 * scale) as rig:
        asyncio.run(with_history_and_labels(rig, scale))
        write_inputs(rig, scale)

        def seconds(command: str) -> float:
            for made in "new.yaml", "revised.csv":
                (rig.folder / made).unlink(missing_ok=True)
            started = time.monotonic()
            rig.command(*command.format(url=rig.endpoint.url).split())
            return time.monotonic() - started

        found = {command: statistics.median(seconds(command) for _ in range(3)) for command in COMMANDS}
        rig.lose_documents(30 * scale)
        found |= {f"{command} (a tenth broken)": seconds(command) for command in ONCE_BROKEN}
        return found | {command: seconds(command) for command in ON_TRAFFIC}


if __name__ == "__main__":
    usual, large = timings(1), timings(10)
    print("| Command | 300 cases and labels, 100 a run, 5,000 to score, 10,000 queries | Ten times that |")
    for command in usual:
        print(f"| `{command[:40]}` | {usual[command]:.2f} s | {large[command]:.2f} s |")
