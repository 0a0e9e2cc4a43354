"""False alarms and catches where conversations go wrong as a whole: `python -m benchmarks.derailing`.

On a healthy day each turn fails alone one time in twenty, and one conversation in ten derails: from a random turn on,
every answer is wrong. The fault breaks two follow-ups in five for good. No model is used.

The correlation between turns in `detection/clustering.py` was chosen from two values on these same trials.
"""

import argparse
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from monitor.detection.sampling import CaseIndex, Indexes
from monitor.detection.score_matrix import Floats
from monitor.detection.settings import DetectionSettings
from monitor.detection.simulation import Answerer, Simulation
from monitor.domain.alerts import Event
from monitor.domain.cases import Case

START = datetime(2026, 1, 1, 6, tzinfo=UTC)


def answerer(count: int, turns: int, chance: np.random.Generator, broken: NDArray[np.bool_] | None = None) -> Answerer:
    def answer(asked: Indexes) -> tuple[Floats, NDArray[np.int64]]:
        derails_at = np.where(chance.random(count) < 0.1, chance.integers(turns, size=count), turns)
        right = (asked % turns < derails_at[asked // turns]) & (chance.random(len(asked)) > 0.05)
        right &= True if broken is None else ~broken[asked]
        return right[:, None].astype(float), chance.integers(1, 2**62, len(asked))

    return answer


def measure(count: int, turns: int, targets: int, days: int, seed: int, *, known: bool) -> tuple[int, int]:
    """The false alarms, and the faults caught on their first day. Unless `known`, turns pass for separate cases."""
    names = [(f"c{at // turns}", at % turns + 1) for at in range(count * turns)]
    cases = CaseIndex([Case(id=f"{c}-{n}", question="?", conversation=c, turn=n) for c, n in names])
    cases.conversations = cases.conversations if known else None
    false_alarms = caught = 0
    for target in range(targets):
        chance = np.random.default_rng([seed, target])
        watched = Simulation(settings=DetectionSettings(), cases=cases, metrics=["correctness"])
        for day in range(days):
            told = watched.run(START + timedelta(days=day), answerer(count, turns, chance))
            false_alarms += sum(event is Event.OPENED for event, _ in told)
        broken = (np.arange(len(cases)) % turns > 0) & (chance.random(len(cases)) < 0.4)
        told = replace(watched, open_incidents=()).run(
            START + timedelta(days=days), answerer(count, turns, chance, broken)
        )
        caught += any(event is Event.OPENED for event, _ in told)
    return false_alarms, caught


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, default=20)
    parser.add_argument("--days", type=int, default=55)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Conversations | Turns | Taken as | False alarms a year | Caught on the day |\n|--:|--:|---|--:|--:|")
    for count, turns in (10, 8), (30, 3):
        for known in False, True:
            alarms, caught = measure(count, turns, options.targets, options.days, options.seed, known=known)
            rate, taken = (
                alarms * 365 / (options.targets * options.days),
                "conversations" if known else "separate cases",
            )
            print(f"| {count} | {turns} | {taken} | {rate:.1f} | {caught} of {options.targets} |", flush=True)
