"""False alarms and catches in simulated worlds, through the product's own code with default settings.

python -m benchmarks.detection main | others | incidents | speed
"""

import argparse
import copy
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from benchmarks.worlds import MAIN, OTHERS, QUERY_TYPES, Fault, System, World
from monitor.detection.settings import DetectionSettings
from monitor.detection.simulation import Simulation
from monitor.domain.alerts import Event, Finding
from monitor.domain.cases import Slice

HEALTHY_DAYS = 45  # before a fault
ACCEPT_AFTER = timedelta(days=7)  # a false incident left open would hide the next one
BREAK_SMALL, BREAK_5, BREAK_10 = Fault("break", 2.5), Fault("break", 5), Fault("break", 10)
BLUR, CREEP, SLICE, RESHUFFLE = Fault("blur", 5), Fault("creep", 10), Fault("slice", 4), Fault("reshuffle", 20)
DAYS_WATCHED = {BREAK_SMALL: 1, BREAK_5: 3, BREAK_10: 1, BLUR: 7, CREEP: 30, SLICE: 3, RESHUFFLE: 7}
REPEATS = 4  # of a short fault after each healthy spell, which costs more to simulate than the fault does
ROWS = [
    ("Break of 2.5: caught that day", BREAK_SMALL, 1, "80%"),
    ("Break of 5: caught that day", BREAK_5, 1, "99%"),
    ("Break of 5: within 3 days", BREAK_5, 3, ""),
    ("Break of 10: caught that day", BREAK_10, 1, ""),
    ("Blur of 5: within 7 days", BLUR, 7, "98%"),
    ("Creep to 10: within 30 days", CREEP, 30, "94%"),
    ("Slice, break of 4: within 3 days, slice named", SLICE, 3, "99.8%"),
    ("Reshuffle: pages that day", RESHUFFLE, 1, "5% at most"),
    ("Reshuffle: pages within 7 days", RESHUFFLE, 7, ""),
]


class Monitor:
    """The product."""

    def __init__(self, system: System) -> None:
        self.simulation = Simulation(
            settings=DetectionSettings(),
            cases=system.cases,
            metrics=system.metrics,
            runs_per_day=system.world.runs_per_day,
        )
        self.asks = 0

    def fork(self) -> "Monitor":
        forked = copy.copy(self)
        forked.simulation = replace(self.simulation)
        return forked

    @property
    def alerting(self) -> bool:
        return bool(self.simulation.open_incidents)

    def run(self, system: System, now: datetime) -> bool:
        """Whether an incident opened."""
        simulation = self.simulation
        if len(system.replaced):
            simulation.history = [
                replace(sheet, values=np.where(np.isin(sheet.cases, system.replaced)[:, None], np.nan, sheet.values))
                for sheet in simulation.history
            ]
        if self.alerting and now - simulation.open_incidents[0].opened_at > ACCEPT_AFTER:
            simulation.accept()
        events = simulation.run(now, system.answer)
        self.asks += len(simulation.history[-1].cases)
        return any(event is Event.OPENED for event, _ in events)

    def caught(self, fault: Fault) -> bool:
        findings: list[Finding] = [incident.finding for incident in self.simulation.open_incidents]
        if fault.kind == "reshuffle":
            return self.alerting
        if fault.kind == "slice":
            return any(finding.drops[0].slice == Slice("query_type", QUERY_TYPES[0]) for finding in findings)
        return any(drop.metric == "correctness" for finding in findings for drop in finding.drops)


class Rule(NamedTuple):
    distance: float
    cases: int

    def __str__(self) -> str:
        return f"{self.distance} under the mean, {self.cases} asks"


class FixedRule:
    """The usual rule: the same cases each day, and an alert at a set distance under their 30-day mean."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.asks = rule, 0
        self.means: deque[np.ndarray] = deque(maxlen=30)
        self.under = np.zeros(3, dtype=bool)

    def fork(self) -> "FixedRule":
        return copy.deepcopy(self)

    @property
    def alerting(self) -> bool:
        return bool(self.under.any())

    def run(self, system: System, now: datetime) -> bool:
        means, before = system.answer(np.arange(self.rule.cases))[0].mean(0), self.alerting
        if self.means:
            self.under = np.mean(self.means, axis=0) - means > self.rule.distance
        self.means.append(means)
        self.asks += self.rule.cases
        return self.alerting and not before

    def caught(self, fault: Fault) -> bool:
        return bool(self.under[0])


def watcher(system: System, rule: Rule | None) -> Monitor | FixedRule:
    return Monitor(system) if rule is None else FixedRule(rule)


@dataclass(frozen=True)
class Healthy:
    years: int
    incidents: int
    asks_a_run: float

    def __str__(self) -> str:
        return f"{self.incidents / self.years:.2f} ({self.incidents} in {self.years} years)"


def healthy(world: World, years: int, seed: int, rule: Rule | None = None) -> Healthy:
    """Each year is a new target, watched from its first run."""
    incidents = asks = runs = 0
    for year in range(years):
        system = System(world, (seed, 0, year))
        watch = watcher(system, rule)
        for now in system.days(365):
            incidents += watch.run(system, now)
            runs += 1
        asks += watch.asks
    return Healthy(years, incidents, asks / runs)


def days_to_catch(
    world: World, watched: dict[Fault, int], trials: int, seed: int, rule: Rule | None = None, repeats: int = 1
) -> dict[Fault, np.ndarray]:
    """For each fault and trial, the day of runs on which it was caught, counting from 1; infinite if it was not."""
    found: dict[Fault, list[float]] = {fault: [] for fault in watched}
    for trial in range(trials):
        system = System(world, (seed, 1, trial))
        watch = watcher(system, rule)
        for now in system.days(HEALTHY_DAYS):
            watch.run(system, now)
        while watch.alerting:  # an alert that was already open catches nothing
            for now in system.days(1):
                watch.run(system, now)
        for fault, days in watched.items():
            for repeat in range(1 if fault in (CREEP, SLICE, BREAK_10) else repeats):
                faulty, forked = fork(system), watch.fork()
                faulty.random = np.random.default_rng((seed, 3, trial, repeat))
                faulty.inject(fault)
                found[fault].append(next(_catches(faulty, forked, fault, days), np.inf))
    return {fault: np.array(days) for fault, days in found.items()}


def _catches(system: System, watch: Monitor | FixedRule, fault: Fault, days: int) -> Iterator[float]:
    runs_a_day = system.world.runs_per_day
    for run, now in zip(range(days * runs_a_day), system.days(1000), strict=False):
        watch.run(system, now)
        if watch.caught(fault):
            yield 1 + run // runs_a_day


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def main_world(years: int, trials: int, seed: int) -> None:
    rules = (Rule(0.05, 100), Rule(0.05, 115), None)
    heading("", *(str(rule or "rag-monitor") for rule in rules), "Goal")
    if years:
        calm = [healthy(MAIN, years, seed, rule) for rule in rules]
        row("False incidents a year", *calm, "0.25 to 1")
        row("Asks on a healthy day, mean", *(f"{result.asks_a_run:.1f}" for result in calm), "115 at most")
    found = [days_to_catch(MAIN, DAYS_WATCHED, trials, seed, rule, REPEATS) for rule in rules]
    for name, fault, days, goal in ROWS if trials else ():
        shares = [f"{np.mean(result[fault] <= days):.1%}" for result in found]
        shares[2] += f" ({np.sum(found[2][fault] <= days)} of {len(found[2][fault])})"
        row(name, *(["", "", shares[2]] if fault is SLICE else shares), goal)


def other_worlds(years: int, trials: int, seed: int, only: Sequence[str]) -> None:
    heading("World", "False incidents a year", "Asks a run", "Break of 5, that day", "Break of 10, that day")
    for number, (name, world) in enumerate(OTHERS.items()):
        if only and not any(word in name for word in only):
            continue
        thrift = min(world.runs_per_day, 6)  # an hourly year takes as long as dozens of daily ones
        calm = healthy(world, max(years // thrift, 1), seed + 1 + number)
        found = days_to_catch(world, {BREAK_5: 1, BREAK_10: 1}, trials // thrift, seed + 1 + number, repeats=REPEATS)
        shares = (f"{np.sum(days <= 1)} of {len(days)}" for days in found.values())
        row(name, calm, f"{calm.asks_a_run:.0f}", *shares)


def incident_life(trials: int, seed: int) -> None:
    """Each fault lasts ten days from the day it is caught, and is then mended."""
    heading("Fault", "Caught", "No other message until mended", "Resolved within three runs", "Not reopened in a week")
    outcomes: dict[Fault, list[list[bool]]] = {fault: [] for fault in (BREAK_5, BLUR, SLICE, CREEP)}
    newcomers = 0
    for trial in range(trials):
        system = System(MAIN, (seed, 2, trial))
        watch = Monitor(system)
        for day, now in enumerate(system.days(HEALTHY_DAYS)):
            watch.run(system, now)
            if day == 0:
                newcomers += _second_run_catches(fork(system), watch.fork())
        for fault, results in outcomes.items():
            faulty, forked = fork(system), watch.fork()
            faulty.inject(fault)
            if next(_catches(faulty, forked, fault, DAYS_WATCHED[fault]), None):
                during = _told(faulty, forked, 10)
                faulty.mend()
                resolved = _told(faulty, forked, 3) == [Event.RESOLVED]
                results.append([not during, resolved, Event.OPENED not in _told(faulty, forked, 7)])
    for fault, results in outcomes.items():
        shares = (f"{share:.0%}" for share in np.mean(results, axis=0))
        row(f"{fault.kind.capitalize()} of {fault.points}", f"{len(results)} of {trials}", *shares)
    print(f"\nA break of 20 before a new target's second run: caught {newcomers} of {trials} times.")


def _second_run_catches(system: System, watch: Monitor) -> bool:
    system.inject(Fault("break", 20))
    return watch.run(system, next(system.days(1)))


def _told(system: System, watch: Monitor, days: int) -> list[Event]:
    return [event for now in system.days(days) for event, _ in watch.simulation.run(now, system.answer)]


def fork(system: System) -> System:
    return copy.deepcopy(system, {id(system.cases): system.cases})


def speed(seed: int) -> None:
    heading("Cases", "Asked a run", "Metrics", "Runs of history", "Healthy run", "Run with a break of 10")
    for sample_size, runs_per_day, days in ((100, 1, 30), (2000, 1, 30), (2000, 1, 60), (100, 24, 30)):
        system = System(World(cases=2000, correlated=True, runs_per_day=runs_per_day), seed)
        watch = Monitor(system).simulation
        watch.settings, watch.cases = DetectionSettings(sample_size=sample_size), list(system.cases)
        for now in system.days(days):
            watch.run(now, system.answer)
        seconds = []
        for _ in range(2):
            began = time.process_time()
            watch.ask_all(now + timedelta(days=1), system.answer)[0].conclude()
            seconds.append(f"{time.process_time() - began:.3f} s")
            system.inject(BREAK_10)
        row(2000, sample_size, len(system.metrics), len(watch.history), *seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["main", "others", "incidents", "speed"])
    parser.add_argument("--years", type=int, help="healthy target-years: 200 for main, 20 for each other world")
    parser.add_argument("--trials", type=int, help="healthy spells before a fault: 500 for main, 100 for other worlds")
    parser.add_argument("--seed", type=int, default=9000, help="the method was tuned on seeds under 1000")
    parser.add_argument("--only", nargs="*", default=[], help="other worlds whose names contain one of these")
    options = parser.parse_args()
    years, trials = options.years, options.trials
    if options.table == "main":
        main_world(200 if years is None else years, 500 if trials is None else trials, options.seed)
    elif options.table == "others":
        other_worlds(years or 20, trials or 100, options.seed, options.only)
    elif options.table == "incidents":
        incident_life(trials or 100, options.seed)
    else:
        speed(options.seed)


if __name__ == "__main__":
    main()
