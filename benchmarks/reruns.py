"""Replay real reruns of one RAG application: nothing should be raised until its configuration changes.

python -m benchmarks.reruns FOLDER    (holding scores.jsonl: group, run, question, and scores from 1 to 5)

The runs are Microsoft's ai-rag-chat-evaluator and azure-rag-2025, scored by GPT-4-class judges, and are replayed in
every order. There are at most three runs of history, and no question can be asked again.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.detection import heading, row
from benchmarks.worlds import START
from monitor.detection.settings import DetectionSettings
from monitor.detection.simulation import Simulation
from monitor.domain.alerts import Event, Finding
from monitor.domain.cases import Case

Scores = dict[str, dict[str, float | None]]  # by question and metric


def replay(runs: Sequence[Scores], sample_size: int) -> list[Finding | None]:
    """What each run opened. A recorded run holds one answer to a question, so none can be asked again."""
    questions = sorted({question for run in runs for question in run})
    metrics = sorted({metric for run in runs for scores in run.values() for metric in scores})
    simulation = Simulation(
        settings=DetectionSettings(sample_size=sample_size),
        cases=[Case(id=question, question=question) for question in questions],
        metrics=metrics,
    )
    opened = []
    for day, run in enumerate(runs):
        unused = (np.array([[run.get(q, {}).get(metric) for metric in metrics] for q in questions], float) - 1) / 4

        def answer(cases, unused=unused, day=day):
            values, unused[cases] = unused[cases], np.nan
            return values, np.where(np.isnan(values).all(1), 0, day + 1)

        events = simulation.run(START + timedelta(days=day), answer)
        opened.append(next((finding for event, finding in events if event is Event.OPENED), None))
    return opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    groups: dict[str, dict[str, Scores]] = defaultdict(lambda: defaultdict(dict))
    for line in (parser.parse_args().folder / "scores.jsonl").read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        groups[record["group"]][record["run"]].setdefault(record["question"], record["scores"])

    heading("Runs, in every order", "Sample size", "Orders", "With an alert", "Its summary")
    for sample_size in (100, 200):
        for group, runs in groups.items():
            if not group.startswith("changed_"):
                found = [next(filter(None, replay(order, sample_size)), None) for order in permutations(runs.values())]
                report(group, sample_size, found)
                continue
            before = groups[f"{group.removeprefix('changed_')}_baseline"].values()
            for name, run in runs.items():
                report(name, sample_size, [replay([*order, run], sample_size)[-1] for order in permutations(before)])


def report(name: str, sample_size: int, found: Sequence[Finding | None]) -> None:
    alerts = [finding.summary for finding in found if finding]
    row(name, sample_size, len(found), len(alerts), alerts[0] if alerts else "")


if __name__ == "__main__":
    main()
