"""MTRAG's conversations asked live, and a service that forgets them: `python -m benchmarks.conversations FILE`.

FILE has a row for each turn and system, with `conversation`, `turn`, `system`, `question`, `reference_answer`,
`generated_answer` and `contexts`. The service keeps sessions. For each it picks a system, whose recorded answers it
gives. When it cannot tell which turn it is at, it searches all the passages for the bare question, and gives the
answer of the turn whose passage comes first, which is often the right one.
"""

import argparse
import asyncio
import json
import random
import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.causes import TODAY, monitor_in
from monitor.config.load import load_target
from monitor.config.settings import Config
from monitor.demo.corpus import Passage
from monitor.demo.search import Index, terms
from monitor.demo.story import backdated_run
from monitor.domain.alert_kinds import Kind
from monitor.grading.judges import Judges
from monitor.store.database import Database
from tests.support.http import Request, http_server

METRICS = ["correctness", "faithfulness"]
FAULTS = ("none", "forgets", "forgets half of its sessions", "loses the passages of three conversations")


class ReplayService:
    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self.conversations: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.answers = {(row["conversation"], row["turn"], row["system"]): row["generated_answer"] for row in rows}
        self.systems = sorted({row["system"] for row in rows} - {"reference"})
        for row in sorted((row for row in rows if row["system"] == "reference"), key=lambda row: row["turn"]):
            self.conversations[row["conversation"]].append(row)
        self.turns = {f"{name}/{row['turn']}": row for name, turns in self.conversations.items() for row in turns}
        self.index = Index([Passage(id=key, text=text) for key, row in self.turns.items() for text in row["contexts"]])
        self.by_opening = {turns[0]["question"].strip(): name for name, turns in self.conversations.items()}
        self.sessions: list[list[str]] = []
        self.begin_day("none", "")

    def begin_day(self, fault: str, seed: str) -> None:
        self.fault, self.seed, self.opened = fault, seed, Counter[str]()
        self.lost = random.Random(seed).sample(sorted(self.conversations), 3) if fault.startswith("loses") else []
        self.draws: dict[int, tuple[str, bool]] = {}

    def __call__(self, request: Request) -> dict[str, Any]:
        question, session = request.json["question"], request.json.get("session")
        if session is None:
            self.sessions.append(asked := [])
            session = next(at for at in reversed(range(len(self.sessions))) if self.sessions[at] is asked)
            self.opened[question] += 1
            chance = random.Random(f"{self.seed} {question} {self.opened[question]}")
            share = {FAULTS[1]: 1, FAULTS[2]: 0.5}.get(self.fault, 0)
            self.draws[session] = chance.choice(self.systems), chance.random() < share
        (asked := self.sessions[session]).append(question)
        (system, forgets), name = self.draws[session], self.by_opening[asked[0]]
        row = self.conversations[name][len(asked) - 1]
        if name in self.lost or (forgets and len(asked) > 1):
            gone = [key for key, each in self.turns.items() if each["conversation"] in self.lost]
            if not (found := self.index.search(terms(question), 1, without=gone)):
                return {"answer": "I could not find anything about that.", "sources": [], "session": session}
            row = self.turns[found[0].id]
        answer = self.answers[row["conversation"], row["turn"], system]
        return {"answer": answer, "sources": [{"text": text} for text in row["contexts"]], "session": session}


def eval_set(service: ReplayService) -> str:
    def turn(row: dict[str, Any]) -> dict[str, Any]:
        declines = row["answerability"] == "unanswerable"
        return {"question": row["question"], "reference_answer": row["reference_answer"], "should_decline": declines}

    rows = ({"id": name[:8], "turns": list(map(turn, turns))} for name, turns in service.conversations.items())
    return "".join(json.dumps(row) + "\n" for row in rows)


async def measure(options: argparse.Namespace, service: ReplayService, url: str, judges: Judges, folder: Path) -> None:
    (folder / "cases.jsonl").write_text(eval_set(service))
    endpoint = {"url": url, "body": {"question": "{{question}}", "session": "{{session_id}}"}, "session_id": "session"}
    settings = {"name": "mtrag", "dataset": folder / "cases.jsonl", "metrics": METRICS, "judge_anchors": 0}
    config = Config.model_validate({"targets": [settings | {"endpoint": endpoint | {"document_ids": None}}]})
    target, history = load_target(config, config.targets[0]), folder / "history"
    history.mkdir()
    with monitor_in(history, config, judges) as monitor:
        runs = []
        for day in range(-options.days, 0):
            service.begin_day("none", f"{options.seed} {day}")
            runs.append(await backdated_run(monitor, target, TODAY + timedelta(days=day)))
    scored, asked = sum(run.cases + run.extra_asks for run in runs), sum(map(len, service.sessions))
    alerts = [alert.summary for run in runs for alert in run.alerts if alert.state == "opened"]
    print(f"{len(target.cases)} turns. {options.days} healthy days scored {scored} in {asked} requests: {alerts=}")
    print("| Fault | Days | Drop on the day | Cause |\n|---|--:|--:|---|")
    for fault in options.fault or FAULTS:
        causes = Counter[str]()
        for trial in range(options.trials):
            service.begin_day(fault, f"{options.seed} {fault} {trial}")
            shutil.rmtree(copy := folder / "trial", ignore_errors=True)
            with monitor_in(shutil.copytree(history, copy), config, judges) as monitor:
                run = await backdated_run(monitor, target, TODAY)
            causes.update(str(alert.cause) for alert in run.alerts if alert.kind is Kind.QUALITY_DROP)
            if options.verbose:
                print(f"  {fault}: {[(str(alert.kind), alert.summary) for alert in run.alerts]}", flush=True)
        named = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
        print(f"| {fault} | {options.trials} | {causes.total()} | {named} |", flush=True)


async def main(options: argparse.Namespace) -> None:
    service = ReplayService([json.loads(line) for line in options.file.read_text().splitlines()])
    with tempfile.TemporaryDirectory() as scratch, http_server(service) as server:
        verdicts = options.verdicts or Path(scratch, "verdicts.db")
        with closing(Database(f"sqlite:///{verdicts.absolute()}")) as database:
            async with Judges(database) as judges:
                await measure(options, service, server.url, judges, Path(scratch))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--days", type=int, default=14, help="of healthy history")
    parser.add_argument("--trials", type=int, default=6, help="for each fault, each the day after that history")
    parser.add_argument("--fault", action="append", choices=FAULTS, help="by default each")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verdicts", type=Path, help="a SQLite file that keeps the judge's verdicts for the next time")
    parser.add_argument("--verbose", action="store_true", help="print each alert's opening sentence")
    asyncio.run(main(parser.parse_args()))
