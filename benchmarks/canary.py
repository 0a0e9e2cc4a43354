"""How soon the canary finds a fault and how often it starts a run for nothing, through the product's own checks.

python -m benchmarks.canary simulated | real FOLDER
"""

import argparse
import asyncio
import copy
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.detection import Monitor, fork, heading, row
from benchmarks.worlds import BROKEN, System, World
from monitor.config.canary import CanarySettings
from monitor.detection.canary import CanaryCheck, ReplyChange, difference, steady_streaks
from monitor.detection.score_matrix import ScoreMatrix
from monitor.domain.answers import Answer
from monitor.domain.canary import CanaryState
from monitor.domain.cases import Case

SETTINGS, STEP = CanarySettings(), timedelta(minutes=15)
DAYS_BEFORE, FAULTS_A_DAY = 30, 2
_CASE = Case(id="q", question="How long do refunds take?", reference_answer="30 days")


@cache
def _seen(*, passed: bool) -> ReplyChange | None:
    """A simulated answer that fails has another figure. `real` shows how well real changes are seen."""
    said = Answer(text=f"They are paid within {30 if passed else 14} days.")
    return difference(_CASE, [Answer(text="Refunds are paid within 30 days.")], said)


class Watch:
    """A target with a canary."""

    def __init__(self, system: System) -> None:
        self.system, self.monitor, self.state = system, Monitor(system), CanaryState()

    def run(self, now: datetime) -> bool:
        paged, self.last_run = self.monitor.run(self.system, now), now
        history = [replace(sheet, values=sheet.values[:, :1]) for sheet in self.monitor.simulation.history]
        scores = ScoreMatrix.of(history, np.arange(len(self.system.cases)), 1, follow_ups=True)
        self.streaks = {str(index): streak for index, streak in steady_streaks(scores).items()}
        return paged

    async def check(self, now: datetime) -> bool:
        """Whether it starts a run."""

        async def look(keys: Sequence[str]) -> list[ReplyChange | None]:
            return [_seen(passed=bool(score)) for score in self.system.answer(np.array(keys, dtype=np.intp))[0][:, 0]]

        check = CanaryCheck(
            streaks=self.streaks,
            size=SETTINGS.size,
            max_runs_per_day=SETTINGS.max_runs_per_day,
            last_run=self.last_run,
            now=now,
        )
        self.state, reason = await check.run(self.state, look)
        return reason is not None

    async def pages_within_an_hour(self, now: datetime, seed: tuple[int, ...]) -> bool:
        """In a copy, where a fifth of the cases break just after `now`."""
        watch = copy.copy(self)
        watch.system, watch.monitor = fork(self.system), self.monitor.fork()
        watch.system.random = random = np.random.default_rng(seed)
        watch.system.harm[random.permutation(len(watch.system.cases))[::5]] = BROKEN
        for step in range(1, 5):
            if await watch.check(now + step * STEP) and watch.run(now + step * STEP):
                return True
        return False


async def simulated(targets: int, seed: int) -> None:
    heading("Cases", "Days of history", "Extra runs in a healthy week", "A fifth broken: paged within an hour")
    for cases, days_before in (300, DAYS_BEFORE), (100, DAYS_BEFORE), (30, DAYS_BEFORE), (300, 1):
        extra, paged = 0, []
        for target in range(targets):
            watch = Watch(System(World(cases=cases), (seed, target)))
            for day, now in enumerate(watch.system.days(days_before + 7)):
                watch.run(now)
                for step in range(1, 96 if day >= days_before else 0):
                    if not watch.monitor.alerting and await watch.check(now + step * STEP):
                        extra += 1
                        watch.run(now + step * STEP)
                    if step % (90 // FAULTS_A_DAY) == 0 and not watch.monitor.alerting:
                        paged.append(await watch.pages_within_an_hour(now + step * STEP, (seed, target, day, step)))
        row(
            cases,
            days_before,
            f"{extra / targets:.2f} ({extra} in {targets})",
            f"{np.mean(paged):.1%} ({sum(paged)} of {len(paged)})",
        )


def real(folder: Path) -> None:
    """Replies of one real application, each held against earlier runs."""

    def rows(name: str) -> list[dict]:
        return list(map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines()))

    ids = {each["n"]: each["id"] for each in rows("passages")}
    runs = defaultdict(dict)
    for each in rows("answers"):
        runs[each["run"]][each["case"]] = Answer(
            text=each["answer"], document_ids=tuple(map(ids.get, each["passages"]))
        )
    cases = [Case(id=c["id"], question=c["question"], reference_answer=c["reference_answer"]) for c in rows("cases")]
    heading("Asked", "Held against", "Cases whose reply differs on each")
    trimmed, baseline = (
        [name for name in sorted(runs) if name.startswith(prompt)] for prompt in ("trimmed", "baseline")
    )
    unchanged = [(trimmed[cut:], trimmed[:cut]) for cut in (1, 2, 3)] + [(baseline[2:], baseline[:2])]
    for asked, earlier in *unchanged, *(([bad], baseline) for bad in ("weak_prompt", "ignore_sources", "pig_latin")):
        found = [
            all(difference(case, [runs[run][case.id] for run in earlier], runs[name][case.id]) for name in asked)
            for case in cases
        ]
        row(", ".join(asked), ", ".join(earlier), f"{sum(found)} of {len(found)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["simulated", "real"])
    parser.add_argument("folder", type=Path, nargs="?", help="with cases, answers and passages, as JSON Lines")
    parser.add_argument("--targets", type=int, default=15, help="each is watched for a week")
    parser.add_argument("--seed", type=int, default=9000)
    options = parser.parse_args()
    if options.table == "real":
        real(options.folder)
    else:
        asyncio.run(simulated(options.targets, options.seed))


if __name__ == "__main__":
    main()
