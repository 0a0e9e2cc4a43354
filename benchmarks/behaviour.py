"""Recorded runs replayed as a live endpoint: what pages, what is only called a change, and what the message opens with.

python -m benchmarks.behaviour DATA --cache FILE [--cases 60] [--pool 80] [--trials 5] [--no-models]
DATA holds real_runs/, long_answers/ and faithfulness/. Each trial draws its cases from the same pool, whose answers are
graded once and kept in the cache. So trials overlap, unless the pool is much the larger.
"""

import argparse
import asyncio
import json
import os
import random
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

from benchmarks import replays
from benchmarks.replays import Recording, System
from monitor.config.load import load_config, load_target
from monitor.domain.alert_kinds import Kind, Severity
from monitor.domain.metrics import HAS_CITATION, METRICS, Role
from monitor.domain.runs import RunAlert, Trigger
from monitor.grading.judges import Judges
from monitor.run.monitor import Monitor
from monitor.run.steps import run_target
from tests.support.http import http_server

HEALTHY_DAYS, DAYS_WATCHED = 4, 3
START = datetime.now(UTC) - timedelta(days=30)


class Replay:
    """One target, whose endpoint gives each case's recorded answers in turn."""

    def __init__(self, folder: Path, judges: Judges) -> None:
        self.folder, self.judges = folder, judges
        self.runs: list[Recording] = []
        self.asked: Counter[str] = Counter()

    def answer(self, request):
        case = request.json["id"]
        self.asked[case] += 1
        return self.runs[(self.asked[case] - 1) % len(self.runs)][case]

    def set_up(self, url: str, cases: list[dict], metrics: list[str] | None) -> None:
        usage = {"prompt_tokens": "usage.read", "completion_tokens": "usage.written"}
        endpoint = {"url": url, "body": {"id": "{{case_id}}", "messages": "{{messages}}"}, "usage": usage}
        target = {"name": "replay", "dataset": "cases.jsonl", "endpoint": endpoint, "metrics": metrics}
        (self.folder / "cases.jsonl").write_text("".join(json.dumps(each) + "\n" for each in cases))
        (self.folder / "monitor.yaml").write_text(json.dumps({"database": "sqlite:///now.db", "targets": [target]}))
        (self.folder / "now.db").unlink(missing_ok=True)

    async def days(self, runs: list[Recording], first: int, count: int) -> list[RunAlert]:
        """The alerts that opened. Each day starts with another of the runs."""
        config, opened = load_config(self.folder / "monitor.yaml"), []
        with closing(config.open_database()) as database:
            monitor = Monitor(config, database, self.judges)
            for day in range(count):
                self.runs, self.asked = runs[day % len(runs) :] + runs[: day % len(runs)], Counter()
                target, at = load_target(config, config.targets[0]), START + timedelta(days=first + day)
                run = await run_target(monitor, target, Trigger.BACKDATED, as_of=at)
                opened += [each for each in run.alerts if each.state == "opened" and each.kind is not Kind.REVIEW_DUE]
        return opened

    async def history(self, runs: list[Recording]) -> list[RunAlert]:
        opened = await self.days(runs, 0, HEALTHY_DAYS)
        shutil.copy(self.folder / "now.db", self.folder / "healthy.db")
        return opened

    async def then(self, runs: list[Recording], days: int = 1) -> list[RunAlert]:
        shutil.copy(self.folder / "healthy.db", self.folder / "now.db")
        return await self.days(runs, HEALTHY_DAYS, days)


def pages(alerts: list[RunAlert]) -> bool:
    return any(each.kind.traits.severity is Severity.CRITICAL for each in alerts)


async def outcomes(replay: Replay, system: System, prompt: str, data: Path):
    """Each scenario's row in the table, what was replayed, whether it went as it should, and the alerts."""
    runs = system.prompts[prompt]
    # Its last run is kept back, so that the history has never seen it.
    alerts = await replay.history(runs[:-1] or runs) + await replay.then(runs[::-1], DAYS_WATCHED)
    yield "one prompt: no message", prompt, not alerts, alerts
    for other in system.equal:
        if other != prompt:
            alerts = await replay.then(system.prompts[other], DAYS_WATCHED)
            kinds = [each.kind for each in alerts]
            yield "an equal one: system_changed alone", f"{prompt} to {other}", kinds == [Kind.SYSTEM_CHANGED], alerts
    for other in system.bad:
        alerts = await replay.then(system.prompts[other])
        yield "a bad prompt: a page that day", f"{prompt} to {other}", pages(alerts), alerts
    for name, fault in replays.faults(data, runs[0]).items() if prompt == system.equal[0] else ():
        if system.cites or not fault.needs_citations:
            faulty = {case: fault.apply(sent, random.Random(case)) for case, sent in runs[0].items()}
            alerts = await replay.then([faulty])
            named = any(re.search(fault.named_by, each.summary.split(". ")[0]) for each in alerts)
            yield f"{name}: named that day", prompt, named, alerts


def eval_sets(options: argparse.Namespace):
    for trial, source in product(range(options.trials), options.sources):
        system = getattr(replays, source)(options.data)
        pool = random.Random(0).sample(system.cases, len(system.cases))[: options.pool]
        cases = random.Random(trial).sample(pool, min(options.cases, len(pool)))
        for mode in options.modes:
            yield source, mode, system, cases if mode == "references" else questions(cases)


async def main(options: argparse.Namespace) -> None:
    table = defaultdict(list)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "cache.yaml").write_text(json.dumps({"database": f"sqlite:///{options.cache.resolve()}"}))
        cache = stack.enter_context(closing(load_config(folder / "cache.yaml").open_database()))
        replay = Replay(folder, await stack.enter_async_context(Judges(cache)))
        server = stack.enter_context(http_server(replay.answer))
        for source, mode, system, cases in eval_sets(options):
            for prompt in system.equal[: options.histories]:
                replay.set_up(server.url, cases, without_models(system) if options.no_models else None)
                async for row, what, passed, alerts in outcomes(replay, system, prompt, options.data):
                    table[row, source, mode].append((passed, pages(alerts)))
                    said = " | ".join(f"{each.kind} {list(each.metrics)} {each.summary}" for each in alerts)
                    print("ok" if passed else "MISS", source, mode, row, what, said, sep="; ", flush=True)
    print("\n| Scenario | Data | Eval set | As it should | Paged |\n|---|---|---|---|---|")
    for key, results in sorted(table.items()):
        passed, paged = map(sum, zip(*results, strict=True))
        print("|", " | ".join(key), f"| {passed} of {len(results)} | {paged} |")
    print(f"\n{sum(os.times()[:4]):.0f} CPU seconds")


def without_models(system: System) -> list[str]:
    """A metric that is listed is always scored, and the defaults leave has_citation to systems that cite."""
    return [name for name, row in METRICS.items() if row.role is Role.FORM and (system.cites or name != HAS_CITATION)]


def questions(cases: list[dict]) -> list[dict]:
    return [{key: each[key] for key in ("id", "question", "history") if key in each} for each in cases]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--pool", type=int, default=80)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--sources", nargs="+", default=["real_runs", "long_answers"])
    parser.add_argument("--modes", nargs="+", default=["references", "questions"])
    parser.add_argument("--histories", type=int, help="how many of the equal prompts to start from; all if left out")
    parser.add_argument("--no-models", action="store_true", help="score only the metrics of form")
    asyncio.run(main(parser.parse_args()))
