"""SAS beside Haystack's SASEvaluator: the same model and texts, taking turns, each with its model already loaded.

    python -m benchmarks.peers install haystack
    python -m benchmarks.sas [DATA] [--without-bfloat16] [--repeat 3]

Both sides use our torch, and the model must have been downloaded. DATA adds real answers, from EVOUNA.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.judge_speed import Stored
from benchmarks.labelled import item, rows
from benchmarks.peers import environments, workload
from monitor.domain.answers import Item
from monitor.domain.grades import Score, Tally
from monitor.scorers.local.sas import SasScorer
from monitor.scorers.local.settings import SasSettings
from monitor.scorers.local.worker import ModelWorker

WITHOUT_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}


class Timing(NamedTuple):
    scores: list[float]
    wall: float
    cpu: float


def cpu_seconds(worker: ModelWorker) -> float:
    return time.process_time() + (sum(psutil.Process(worker.pid).cpu_times()[:2]) if worker.pid else 0)


async def ours(scorer: SasScorer, worker: ModelWorker, items: list[Item]) -> Timing:
    """An answer beyond the window gets NaN: Haystack ignores its end, so the two are not meant to agree."""
    wall, cpu = time.perf_counter(), cpu_seconds(worker)
    grades = [own["sas"] for own in await scorer.score(items, Tally())]
    wall, cpu = time.perf_counter() - wall, cpu_seconds(worker) - cpu
    if broken := [grade for grade in grades if not isinstance(grade, Score)]:
        sys.exit(broken[0].reason)
    return Timing([np.nan if "window" in grade.reason else grade.value for grade in grades], wall, cpu)


def theirs(haystack: subprocess.Popen[str], items: list[Item]) -> Timing:
    texts = [[case.reference_answer for case, _ in items], [answer.text for _, answer in items]]
    print(json.dumps(texts), file=haystack.stdin, flush=True)
    return Timing(*json.loads(haystack.stdout.readline()))


async def compare(sets: dict[str, list[Item]], haystack: subprocess.Popen[str], repeat: int) -> None:
    async with ModelWorker(idle_seconds=600) as worker:
        warm_up = next(iter(sets.values()))[:4]
        await ours(SasScorer(SasSettings(), worker), worker, warm_up)
        theirs(haystack, warm_up)
        for name, items in sets.items():
            turns = []
            for _ in range(repeat):
                scorer = SasScorer(SasSettings(), worker, Stored())
                turns.append([theirs(haystack, items), *[await ours(scorer, worker, items) for _ in range(2)]])
            peer, new, daily = (min(own, key=lambda timing: timing.wall) for own in zip(*turns, strict=True))
            gap = np.nanmax(np.abs(np.array(new.scores) - np.clip(peer.scores, 0, 1)))
            print(f"{name}: Haystack {peer.wall:.2f} s, {peer.cpu:.2f} CPU s; largest difference in score {gap:.4f}")
            for label, own in (("new text", new), ("stored references", daily)):
                print(
                    f"  {label}: {own.wall:.2f} s, {peer.wall / own.wall:.1f}x; by CPU time {peer.cpu / own.cpu:.1f}x"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--without-bfloat16", action="store_true", help="hold our side to AVX2")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    environments.leave_the_network()
    sets = {"peers' workload": [item(row) for row in workload.rows()]}
    if options.data:
        # One answer to a question, from each system in turn, so that no reference is embedded once and used twice.
        evouna = [
            row for row in rows(options.data, "correctness/evouna_nq_test")[::6] if row["generated_answer"].strip()
        ]
        sets["EVOUNA"] = [item(row, acceptable_answer_variants=()) for row in evouna[:100]]
    command = [sys.executable, environments.driver("haystack_sas"), SasSettings().model]
    [packages] = Path(environments.program("haystack")).parents[1].glob("lib/*/site-packages")
    offline = environments.NO_TELEMETRY | {"PYTHONPATH": str(packages)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | offline, text=True, **pipes) as haystack:
        if options.without_bfloat16:
            os.environ.update(WITHOUT_BFLOAT16)
        asyncio.run(compare(sets, haystack, options.repeat))


if __name__ == "__main__":
    main()
