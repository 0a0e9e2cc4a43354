"""How often the gate's regression test fails a candidate in simulated worlds, and how long the commands take.

python -m benchmarks.gate main | others | speed

A break of 5 takes 5 points from correctness by breaking random cases. Each candidate is compared with a 30-day
baseline, and with one run saved a week earlier. `speed` gates 2,000 cases, with an endpoint and a judge on loopback
that answer at once.
"""

import argparse
import copy
import resource
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.worlds import MAIN, OTHERS, Fault, System, World
from monitor.detection.sampling import Indexes, rotation
from monitor.detection.settings import DetectionSettings
from monitor.domain.sheets import ScoreSheet
from monitor.gating.regression import Reference, RegressionTest

SETTINGS = DetectionSettings()
HEALTHY_DAYS = 45
SAVED_RUN_AGE = 7  # days
BASELINES = ("30 days", "saved run")
CANDIDATES = {
    "Unchanged": None,
    "Break of 5": Fault("break", 5),
    "Break of 10": Fault("break", 10),
    "Reshuffle": Fault("reshuffle", 20),
}


def ask(system: System, cases: Indexes, now: datetime) -> ScoreSheet:
    values, hashes = system.answer(cases)
    return ScoreSheet(at=now, cases=cases, rounds=np.zeros_like(cases), values=values, answer_hashes=hashes)


def references(system: System) -> tuple[dict[str, Reference], datetime]:
    """Live through the healthy days, asking what the daemon's first rounds would, and stop on the candidate's day."""
    count, history, cursor, saved = len(system.cases), [], 0.0, None
    for now in system.days(10 * HEALTHY_DAYS):
        if len(gone := system.replaced):
            history = [without(sheet, gone) for sheet in history]
            saved = saved and without(saved, gone)
        if system.day > HEALTHY_DAYS and saved:
            break
        panel = rotation(system.cases, SETTINGS.sample_size, cursor, now)
        history.append(ask(system, panel[: SETTINGS.sample_size], now))
        cursor = (cursor + len(history[-1].cases) / len(panel)) % 1
        if saved is None and system.day > HEALTHY_DAYS - SAVED_RUN_AGE:
            saved = ask(system, np.arange(count), now)
    both = Reference.of_history(history, count, SETTINGS, {}), Reference.of_run(saved, count)
    return dict(zip(BASELINES, both, strict=True)), now


def without(sheet: ScoreSheet, cases: Indexes) -> ScoreSheet:
    return replace(sheet, values=np.where(np.isin(sheet.cases, cases)[:, None], np.nan, sheet.values))


def gate(system: System, reference: Reference, now: datetime) -> tuple[bool, int]:
    """Whether the candidate fails, and how many asks that took."""
    trial, cases, asks = RegressionTest(reference, system.metrics, SETTINGS), list(range(len(system.cases))), 0
    while cases:
        trial.record(ask(system, np.array(cases), now))
        asks += len(cases)
        cases = trial.next_asks()
    return any(difference.regressed for difference in trial.differences()), asks


def candidate(system: System, fault: Fault | None) -> System:
    changed = copy.copy(system)
    changed.harm, changed.chances = system.harm.copy(), system.chances.copy()
    if fault:
        changed.inject(fault)
        changed._begin_day()  # a cache would hold the answers from before the fault
    return changed


def measure(world: World, trials: int, seed: int, candidates: dict[str, Fault | None]) -> list[str]:
    """A table row for each baseline. Each trial is a new system."""
    outcomes = defaultdict(list)
    for trial in range(trials):
        system = System(world, (seed, 2, trial))
        baselines, now = references(system)
        for name, fault in candidates.items():
            changed = candidate(system, fault)
            for baseline, reference in baselines.items():
                outcomes[baseline, name].append(gate(changed, reference, now))
    means = {key: np.mean(found, axis=0) for key, found in outcomes.items()}
    return [
        " | ".join([baseline, *(f"{means[baseline, name][0]:.1%}" for name in candidates)])
        + f" | {means[baseline, 'Unchanged'][1] / world.cases:.2f}"
        for baseline in BASELINES
    ]


def speed(cases: int) -> None:
    """The installed commands, with an endpoint and a judge on loopback that answer at once."""
    from tests.support.rig import open_rig

    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder), cases=cases) as rig:

        def timed(command: str, expect: int = 0) -> None:
            before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            rig.command(*command.split(), expect=expect)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"| `{command}` | {cpu:.1f} s CPU | {time.perf_counter() - started:.1f} s |", flush=True)

        timed("gate --min-pass-rate 0.9 --out a.json")
        rig.lose_documents(cases // 20)
        timed("gate --baseline a.json --out b.json --junit b.xml --markdown b.md", expect=1)
        timed("compare 1 2")
        timed("compare a.json b.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["main", "others", "speed"])
    parser.add_argument("--trials", type=int)
    parser.add_argument("--seed", type=int, default=2028, help="lower seeds were used in tuning")
    parser.add_argument("--cases", type=int, default=2000, help="for speed")
    options = parser.parse_args()
    if options.what == "speed":
        speed(options.cases)
        return
    worlds, trials = ({"Main": MAIN}, 1000) if options.what == "main" else (OTHERS, 150)
    candidates = CANDIDATES | ({"Blur of 5": Fault("blur", 5)} if options.what == "main" else {})
    print(f"| World | Baseline | {' | '.join(candidates)} | Asks a case, unchanged |")
    for name, world in worlds.items():
        for row in measure(world, options.trials or trials, options.seed, candidates):
            print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
