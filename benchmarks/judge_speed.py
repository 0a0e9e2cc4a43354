"""What the local judge and SAS cost on real answers: a first day, and the next, when the answers are reworded.

    python -m benchmarks.judge_speed DATA [--cases 100]

For an earlier release, run this file with `python -P`, and that release's checkout as PYTHONPATH.
"""

import argparse
import asyncio
import inspect
import json
import time
from collections.abc import Collection, Mapping
from pathlib import Path

import psutil

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Failed, Tally
from monitor.domain.metrics import JUDGED_METRICS
from monitor.scorers.local.judge import LocalJudge
from monitor.scorers.local.sas import SasScorer
from monitor.scorers.local.settings import LocalJudgeSettings, SasSettings
from monitor.scorers.local.worker import ModelWorker


class Stored(dict[str, bytes]):
    def recall(self, keys: Collection[str]) -> dict[str, bytes]:
        return {key: self[key] for key in keys if key in self}

    def remember(self, values: Mapping[str, bytes]) -> None:
        self.update(values)


def answers(data: Path, run: str, count: int) -> list[Item]:
    cases, passages, replies = (
        [json.loads(line) for line in (data / f"real_runs/{name}.jsonl").read_text(encoding="utf-8").splitlines()]
        for name in ("cases", "passages", "answers")
    )
    texts = {row["n"]: row["text"] for row in passages}
    given = {row["case"]: row for row in replies if row["run"] == run}
    return [
        Item(
            Case(**case),
            Answer(text=given[case["id"]]["answer"], contexts=tuple(texts[n] for n in given[case["id"]]["passages"])),
        )
        for case in cases[:: len(cases) // count][:count]
    ]


def peak_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


async def measure(data: Path, count: int) -> None:
    stored, judged = Stored(), set()
    for day, run in enumerate(("baseline_1", "baseline_2"), 1):
        # The very same answer has a stored verdict.
        items = [item for item in answers(data, run, count) if item not in judged]
        judged.update(items)
        async with ModelWorker() as worker:
            cache = [stored] if "cache" in inspect.signature(LocalJudge).parameters else []
            scorers = (
                LocalJudge(LocalJudgeSettings(), worker, JUDGED_METRICS, *cache),
                SasScorer(SasSettings(), worker, stored),
            )
            started = time.perf_counter()
            for scorer in scorers:
                grades = [grade for own in await scorer.score(items, Tally()) for grade in own.values()]
                if failures := [grade for grade in grades if isinstance(grade, Failed)]:
                    raise SystemExit(failures[0].reason)
            wall, cpu = time.perf_counter() - started, sum(psutil.Process(worker.pid).cpu_times()[:2])
            peak = peak_bytes(worker.pid)
        print(f"Day {day}, {len(items)} new answers: {wall:.0f} s, {cpu:.0f} CPU s, {peak / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=100, choices=range(1, 201), metavar="1 to 200")
    options = parser.parse_args()
    asyncio.run(measure(options.data, options.cases))


if __name__ == "__main__":
    main()
