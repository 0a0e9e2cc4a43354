"""The cost of judging the workload, for each tool in turn."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.peers import environments, workload
from benchmarks.standin_judge import standin_judge
from tests.support.command import COMMAND

OURS, PEERS = "rag-monitor", ("haystack", "ragas", "deepeval", "promptfoo")
METRICS = ("correctness", "faithfulness", "context_relevance")
MODEL, CONCURRENCY, SECONDS_A_CALL = "gpt-4o-mini", 16, 0.5


class Cost(NamedTuple):
    calls_a_case: float
    characters_a_case: float
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def command_of(tool: str, folder: Path, url: str) -> list[str]:
    """Each reads cases.jsonl, and writes a line with `scores` for each case to scores.jsonl."""
    if tool == OURS:
        judge = {"model": MODEL, "base_url": url, "api_key": "stand-in", "concurrency": CONCURRENCY}
        (folder / "monitor.yaml").write_text(json.dumps({"judge": judge}))
        options = ["--config", "monitor.yaml", "--metrics", ",".join(METRICS), "--out", "scores.jsonl"]
        return [COMMAND, "score", "cases.jsonl", *options]
    python = sys.executable if tool == "promptfoo" else environments.program(tool)
    return [python, environments.driver(f"{tool}_judging"), MODEL, str(CONCURRENCY)]


def cost_of(tool: str, cases: int) -> Cost:
    """In a new folder, so that no stored verdict is reused."""
    script = None if tool == OURS else "benchmarks.peers.replies:reply_to"
    with tempfile.TemporaryDirectory() as name, standin_judge(SECONDS_A_CALL, script) as url:
        folder = Path(name)
        (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, workload.rows(cases))))
        variables = environments.variables(tool, folder) | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "stand-in"}
        if tool == OURS:
            variables["PYTHONPATH"] = str(environments.HERE.parents[1])
        command, started = command_of(tool, folder, url), time.monotonic()
        with (folder / "output").open("w") as output:
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        wall, counts = time.monotonic() - started, httpx.get(url, trust_env=False).json()
        if status or _scores_in(folder / "scores.jsonl") != cases * len(METRICS):
            sys.exit(f"{tool} did not score every case:\n{(folder / 'output').read_text()[-3000:]}")
    a_case = counts["calls"] / cases, counts["characters"] / cases
    return Cost(*a_case, wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _scores_in(path: Path) -> int:
    scores = (score for line in path.read_text().splitlines() for score in json.loads(line)["scores"].values())
    return sum(score is not None and math.isfinite(score) for score in scores)


def compare(peers: Sequence[str], cases: int, repeat: int) -> None:
    runs: dict[str, list[Cost]] = {tool: [] for tool in (OURS, *peers)}
    for tool in runs:
        cost_of(tool, 1)  # which compiles what the tool imports
    for _ in range(repeat):
        for tool, costs in runs.items():
            costs.append(cost_of(tool, cases))
            print(tool, costs[-1], file=sys.stderr)

    print(f"| | {' | '.join(runs)} | Best peer over ours |\n{'|---' * (len(runs) + 2)}|")
    for index, figure in enumerate(Cost._fields):
        ours, *theirs = medians = [statistics.median(cost[index] for cost in costs) for costs in runs.values()]
        cells = [f"{median:,.2f}" if figure.endswith("seconds") else f"{median:,.0f}" for median in medians]
        print(f"| {figure.replace('_', ' ')} | {' | '.join(cells)} | {min(theirs) / ours:.2f} |")
