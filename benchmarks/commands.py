"""CPU seconds of each command and Python function, as a whole process, on a target with 30 days of history.

    python -m benchmarks.commands              # 300 cases and labels, 100 a run, 5,000 to score, 10,000 queries
    python -m benchmarks.commands --scale 10   # ten times that

The endpoint and the judge are scripted and answer at once, so the time is ours. With `--long`, each answer cites five
passages and is reworded whenever it is asked.
"""

import argparse
import asyncio
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from monitor.demo.corpus import HANDBOOK, read_corpus
from monitor.domain.metrics import DEFAULT_METRICS, JUDGED_METRICS
from monitor.domain.review import Label
from monitor.review import sample
from monitor.store import reviews
from tests.support.rig import Rig, case, lost, open_rig, right
from tests.support.traffic import record, write_log

WITHOUT_MODELS = [metric for metric in DEFAULT_METRICS if metric not in (*JUDGED_METRICS, "sas")]
# In this order, as some prepare for those after them.
COMMANDS = [
    "--help",
    "gate --help",
    "schema",
    "init {url} --dataset cases.jsonl --config new.yaml",
    "status",
    "show latest",
    "show latest --html run.html",
    "compare {earlier} {last}",
    "export --out answers.csv",
    "report --days 100 --html report.html",
    "dataset show cases.jsonl",
    "dataset edits",
    "claim",
    "database copy sqlite:///copy.db",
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
    "monitor.history('metrics')",
    "monitor.history('answers')",
    "monitor.load_run().rows",
    "monitor.compare({earlier}, {last}).to_dict()",
    "monitor.gate(lambda question: question, 'cases.jsonl', metrics=['exact_match'], floors=dict(exact_match=0))",
]
ONCE_BROKEN = ["run", "accept", "restored"]
ON_TRAFFIC = ["traffic import log.jsonl", "traffic check", "traffic report", "dataset sample"]
PASSAGES = [passage.text for passage in read_corpus(HANDBOOK)]
chance = random.Random(0)


def lengthened(reply: dict, number: int) -> dict:
    found = random.Random(number).sample(range(len(PASSAGES)), 4)
    sources = [*reply["sources"], *({"id": f"page{each}", "text": PASSAGES[each]} for each in found)]
    cited = [f"{line.rstrip('.')} [{source['id']}]." for source in sources[1:] for line in source["text"].split(". ")]
    return {"answer": " ".join([reply["answer"], *chance.sample(cited, len(cited) * 2 // 3)]), "sources": sources}


def script_replies(rig: Rig, *, long: bool, broken: int = 0) -> None:
    def reply(number: int) -> dict:
        short = (lost if number < broken else right)(number)
        return lengthened(short, number) if long else short

    rig.reply = reply


async def with_history_and_labels(rig: Rig, scale: int, days: int = 30) -> None:
    rig.configure(sample_size=100 * scale, metrics=[*JUDGED_METRICS, *WITHOUT_MODELS])
    rig.day += timedelta(days=99 - days)
    await rig.run(days=days)
    async with rig.monitor() as monitor:
        with monitor.database.write() as connection:
            sample.draw(connection, "support", rig.day, size=300 * scale, suspicious=0)
            for number, item in enumerate(reviews.waiting(connection, "support")):
                reviews.set_label(connection, item, Label(correct="yes" if number % 9 else "no"), rig.day)


def write_inputs(rig: Rig, scale: int) -> None:
    answers = (
        case(n)
        | {
            "generated_answer": rig.reply(n)["answer"],
            "retrieved_document_ids": [f"doc{n + k}" for k in (3, 0, 1, 2, 1)],
        }
        for n in range(5000 * scale)
    )
    write_log(rig.folder / "answers.jsonl", answers)
    asked = (
        record(n, at=rig.day - timedelta(minutes=n / scale), feedback=("up", "down", None)[n % 3])
        | {"question": case(n % (3000 * scale))["question"]}
        for n in range(10_000 * scale)
    )
    write_log(rig.folder / "log.jsonl", asked)


def cpu_seconds(rig: Rig, command: str) -> float:
    for made in "new.yaml", "revised.csv", "copy.db":
        (rig.folder / made).unlink(missing_ok=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    if command.startswith("monitor."):
        subprocess.run([sys.executable, "-c", f"import monitor; {command}"], cwd=rig.folder, check=True)
    else:
        rig.command(*command.split(), timeout=3600)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def timings(rig: Rig, options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    script_replies(rig, long=options.long)
    asyncio.run(with_history_and_labels(rig, options.scale, options.days))
    write_inputs(rig, options.scale)
    for command in COMMANDS:
        filled = command.format(url=rig.endpoint.url, earlier=options.days - 3, last=options.days)
        yield command, statistics.median(cpu_seconds(rig, filled) for _ in range(options.repeat))
    script_replies(rig, long=options.long, broken=30 * options.scale)
    yield from ((f"{command} (a tenth broken)", cpu_seconds(rig, command)) for command in ONCE_BROKEN)
    yield from ((command, cpu_seconds(rig, command)) for command in ON_TRAFFIC)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in ("--scale", 1), ("--days", 30), ("--repeat", 3):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--long", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder), cases=300 * options.scale) as rig:
        for command, seconds in timings(rig, options):
            print(f"{seconds:6.2f} s  {command[:60]}", flush=True)


if __name__ == "__main__":
    main()
