"""The cost of judging 100 cases, beside other tools on the same cases and an equally slow judge.

    python -m benchmarks.peers FOLDER [--peers haystack,ragas,deepeval,promptfoo] [--repeat 3]

FOLDER holds the peers' harness: `workload.py` with the cases, each peer installed under `envs/`, and `run.sh`, which
runs one peer without a network and prints its figures as JSON.
"""

import argparse
import compileall
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import httpx

import monitor
from benchmarks.standin_judge import standin_judge

METRICS = ("correctness", "faithfulness", "context_relevance")
CONCURRENCY, SECONDS_A_CALL = 16, 0.5


class Cost(NamedTuple):
    calls_a_case: float
    characters_a_case: float
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def our_cost(cases: list[dict[str, Any]]) -> Cost:
    """The whole command, from a new database, so that no stored verdict is reused."""
    names = {"reference": "reference_answer", "answer": "generated_answer"}
    rows = [json.dumps({names.get(key, key): value for key, value in case.items()}) for case in cases]
    with tempfile.TemporaryDirectory() as folder, standin_judge(SECONDS_A_CALL) as url:
        judge = {"model": "stand-in", "base_url": url, "api_key": "stand-in", "concurrency": CONCURRENCY}
        Path(folder, "monitor.yaml").write_text(json.dumps({"judge": judge}))
        Path(folder, "cases.jsonl").write_text("\n".join(rows))
        command = [str(Path(sys.executable).with_name("rag-monitor")), "score", "cases.jsonl"]
        command += ["--config", "monitor.yaml", "--metrics", ",".join(METRICS), "--json"]
        start = time.monotonic()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
        counts = httpx.get(url, trust_env=False).json()
    if status or any(json.loads(output)["runs"][0]["metrics"][name]["scored"] != len(cases) for name in METRICS):
        sys.exit(f"rag-monitor did not score every case: {output.decode()}")
    a_case = counts["calls"] / len(cases), counts["characters"] / len(cases)
    return Cost(*a_case, wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def peer_cost(folder: Path, peer: str, cases: int) -> Cost:
    command = [str(folder / "run.sh"), peer, f"c{CONCURRENCY}", "--cases", str(cases), "--latency", str(SECONDS_A_CALL)]
    result = json.loads(subprocess.check_output(command))
    if not result["scores"] or not result["chat"]:
        sys.exit(f"{peer} gave no scores; see its log under {folder / 'runs'}")
    return Cost(result["chat"] / cases, result["chars_per_case"], result["wall"], result["cpu"], result["rss_mb"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", default="haystack,ragas,deepeval,promptfoo", help="empty for none")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each tool, taken in turn; the median is shown")
    options = parser.parse_args()
    folder = options.folder.resolve()
    cases = runpy.run_path(str(folder / "workload.py"))["load"]()
    peers = [peer for peer in options.peers.split(",") if peer]

    # As pip did for the peers, and does for any install but an editable one.
    compileall.compile_dir(monitor.__path__[0], quiet=1)
    runs: dict[str, list[Cost]] = {tool: [] for tool in ("rag-monitor", *peers)}
    for _ in range(options.repeat):
        for tool, costs in runs.items():
            costs.append(peer_cost(folder, tool, len(cases)) if tool in peers else our_cost(cases))
            print(tool, costs[-1], file=sys.stderr)

    print(f"| | {' | '.join(runs)} | Best peer over ours |\n{'|---' * (len(runs) + 2)}|")
    for index, figure in enumerate(Cost._fields):
        ours, *theirs = medians = [statistics.median(cost[index] for cost in costs) for costs in runs.values()]
        cells = [f"{median:,.2f}" if figure.endswith("seconds") else f"{median:,.0f}" for median in medians]
        ratio = f"{min(theirs) / ours:.2f}" if theirs else "-"
        print(f"| {figure.replace('_', ' ')} | {' | '.join(cells)} | {ratio} |")


if __name__ == "__main__":
    main()
