"""False `traffic_drop` incidents and catches in simulated traffic, by the product's own code with default settings.

python -m benchmarks.traffic_drop [--years 5] [--trials 100] [--seed 0] [WORLD ...]
"""

import argparse
import time
from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from benchmarks.traffic_worlds import FIRST_PERIOD, JUDGED, SIGNALS, WORLDS, Traffic, TrafficFault, TrafficWorld
from monitor.config.traffic import TrafficSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Incident
from monitor.domain.cases import Slice
from monitor.domain.traffic import PERIODS_A_DAY, period_of, start_of
from monitor.incidents.lifecycle import advance, close
from monitor.traffic import falls
from monitor.traffic.baseline import Part
from monitor.traffic.shortfalls import Shortfalls

DAY, HEALTHY_DAYS = PERIODS_A_DAY, 45
ACCEPT_AFTER = timedelta(days=7)  # a false incident left open would hide the next one
DECLINES, FAITHFULNESS = TrafficFault("not_declined", 10), TrafficFault("faithfulness", 10)
ONE_TOPIC = TrafficFault("not_declined", 40, topic=3)
NAMES = {Part(kind, code): Slice(kind, str(code)) for kind in ("topic", "user_group", "version") for code in range(20)}
_DAYS_READ = 70


class TrafficWatcher:
    """Checks as the daemon does: at the end of each period, and with the judge once a day, at 06:00."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.settings = traffic, TrafficSettings()
        self.incidents: list[Incident] = []
        self.scored = 0
        self._measured: dict[str, Shortfalls | None] = {}

    @property
    def open(self) -> Incident | None:
        return next((each for each in self.incidents if not each.closed_at), None)

    def fill(self, until: int) -> None:
        """The daily samples of a history that is not checked."""
        for end in range(1, until + 1, DAY):
            self.traffic.grade(end - DAY, end, self.settings.sample_size)
        self._measure(SIGNALS | JUDGED, until)

    def check(self, end: int) -> None:
        now = start_of(FIRST_PERIOD + end)
        self._measure(SIGNALS, end)
        if end % DAY == 1:
            self.scored += self.traffic.grade(end - DAY, end, self.settings.sample_size)
            self._measure(JUDGED, end)
            for size in falls.follow_up_sizes(self.settings.sample_size, self.settings.extra_scores_allowed):
                if not (since := falls.suspected_since(self._measured, JUDGED, self.open, self.settings)):
                    break
                self.scored += self.traffic.grade(period_of(since) - FIRST_PERIOD, end, size)
                self._measure(JUDGED, end)
        finding = falls.decide(self._measured, JUDGED, NAMES, self.open, self.settings).finding
        for step in advance("t", filter(None, [self.open]), [finding], now=now, remind_after=ACCEPT_AFTER):
            incident = step.incident
            if not incident.closed_at and now - incident.opened_at >= ACCEPT_AFTER:
                incident = close(
                    incident, Finding(kind=Kind.TRAFFIC_DROP, status=finding.status), now, accepted=True
                ).incident
            self.incidents = [*(each for each in self.incidents if each.id != incident.id), incident]
            if step.event:
                self._measure(JUDGED, end)

    def _measure(self, metrics: dict[str, float], end: int) -> None:
        for metric in metrics:
            counts = self.traffic.counts(metric, end - _DAYS_READ * DAY, end)
            self._measured[metric] = falls.measure(metric, counts, self.incidents, self._measured, JUDGED)


def healthy_year(world: TrafficWorld, seed: int, days: int = 365) -> tuple[int, float]:
    """False incidents, and answers judged a day. It begins with no history."""
    watcher = TrafficWatcher(Traffic(world, days, seed))
    for end in range(1, days * DAY + 1):
        watcher.check(end)
    return len(watcher.incidents), watcher.scored / days


def after_fault(
    world: TrafficWorld,
    fault: TrafficFault,
    seed: int,
    days: int,
    *,
    at_midnight: bool = False,
    lasting: int | None = None,
) -> Iterator[TrafficWatcher]:
    """The watcher after each check. The fault begins on any day of the week, and lasts so many periods."""
    traffic = Traffic(world, HEALTHY_DAYS + 8 + days, seed)
    start = (HEALTHY_DAYS + seed % 7) * DAY + (0 if at_midnight else int(traffic.random.integers(DAY)))
    traffic.spoil(fault, start, lasting and start + lasting)
    watcher = TrafficWatcher(traffic)
    watcher.fill(start)
    for end in range(start + 1, start + days * DAY + 1):
        watcher.check(end)
        yield watcher


def is_caught(world: TrafficWorld, fault: TrafficFault, seed: int, days: int, *, at_midnight: bool = False) -> bool:
    wanted = None if fault.topic is None else Slice("topic", str(fault.topic + 1))
    return any(
        drop.metric == fault.metric and wanted in (None, drop.slice)
        for watcher in after_fault(world, fault, seed, days, at_midnight=at_midnight)
        for drop in (watcher.open.finding.drops if watcher.open else ())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help="the start of each world's name")
    for name, default in ("--years", 5), ("--trials", 100), ("--seed", 0):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    print("| World | False incidents | Judged a day | Declines | Faithfulness | One topic |")
    print("|---" * 6 + "|")
    for name, world in WORLDS.items():
        if name.startswith(tuple(options.worlds or [""])):
            years = np.array([healthy_year(world, options.seed + year) for year in range(options.years)]).reshape(-1, 2)
            seeds = range(options.seed, options.seed + options.trials)
            caught = [
                f"{np.mean([is_caught(world, fault, seed, days, at_midnight=days == 1) for seed in seeds]):.0%}"
                for fault, days in ((DECLINES, 1), (FAITHFULNESS, 3), (ONE_TOPIC, 2))
            ]
            false = f"{years[:, 0].sum():.0f} in {options.years} years"
            print("|", " | ".join([name, false, f"{years[:, 1].mean():.0f}", *caught]), "|", flush=True)
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
