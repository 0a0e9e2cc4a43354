"""How often the rule that a lost document pages does so for nothing, and how often it finds a loss.

python -m benchmarks.lost_documents FOLDER

Scores come from a simulated world of `benchmarks.worlds`. Each ask gets the passages and the answer that its question
had in one of a real application's runs, so retrieval wavers as it did there. Documents change as the world says: a
question whose chance is drawn anew finds its first passage rewritten, under a new id. A change of system keeps the old
baseline throughout, which gives the rule more to find than the product does.
"""

import argparse
import copy
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from benchmarks.detection import ACCEPT_AFTER, HEALTHY_DAYS, RESHUFFLE, Monitor, fork, heading, row
from benchmarks.worlds import BROKEN, System, World
from monitor.detection.sampling import CaseIndex
from monitor.diagnosis.symptoms import Before, Change, broken_and_steady
from monitor.domain.alerts import Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.runs import Ask
from monitor.domain.sheets import ScoreSheet
from monitor.run.lost_documents import by_sources

DAYS_WATCHED = 3
EQUAL_PROMPTS = ("baseline", "trimmed", "refined")


class Passage(NamedTuple):
    id: str | None
    text: str


Index = Sequence[Passage]  # what each of the real passages has become


@dataclass(frozen=True)
class Application:
    cases: list[Case]
    index: Index
    replies: dict[str, list[tuple[str, list[int]]]]  # by case id: each run's answer and passages

    @classmethod
    def read(cls, folder: Path) -> "Application":
        def rows(name: str) -> list[dict]:
            return list(map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines()))

        replies = defaultdict(list)
        for each in rows("answers"):
            if each["run"].startswith(EQUAL_PROMPTS):
                replies[each["case"]].append((each["answer"], each["passages"]))
        cases = [
            Case(id=c["id"], question=c["question"], reference_answer=c["reference_answer"]) for c in rows("cases")
        ]
        passages = sorted(rows("passages"), key=lambda each: each["n"])
        return cls(cases, [Passage(each["id"], each["text"]) for each in passages], replies)

    def first_passage(self, case: int) -> int:
        return self.replies[self.cases[case].id][0][1][0]


class Watch:
    """A target whose answers have sources."""

    def __init__(self, application: Application, cases: int, seed: tuple[int, ...]) -> None:
        self.application, self.index = application, application.index
        self.system = System(World(cases=cases), seed)
        self.system.cases = CaseIndex(
            [
                replace(real, query_type=made.query_type)
                for real, made in zip(application.cases, self.system.cases, strict=False)
            ]
        )
        self.monitor, self.indexes = Monitor(self.system), dict[datetime, Index]()

    def fork(self, seed: tuple[int, ...]) -> "Watch":
        forked = copy.copy(self)
        forked.system, forked.monitor, forked.indexes = fork(self.system), self.monitor.fork(), dict(self.indexes)
        forked.system.random = np.random.default_rng(seed)
        return forked

    def days(self, count: int) -> Iterator[str | None]:
        """For each day, what a new page came from, if one did."""
        simulation, chances = self.monitor.simulation, self.system.chances[:, 0].copy()
        for now in self.system.days(count):
            redrawn = np.flatnonzero(self.system.chances[:, 0] != chances)
            self.replace([self.application.first_passage(case) for case in redrawn])
            chances, self.indexes[now] = self.system.chances[:, 0].copy(), self.index
            if self.monitor.alerting and now - simulation.open_incidents[0].opened_at > ACCEPT_AFTER:
                simulation.accept()
            was_open = self.monitor.alerting
            detector, sheet = simulation.ask_all(now, self.system.answer)
            conclusion = detector.conclude()
            by_rule = conclusion.findings[0].status is not Status.FIRING
            if by_rule and (conclusion.offset or conclusion.broken):
                asks = [self._ask(sheet, at) for at in range(len(sheet.cases))]
                conclusion = by_sources(conclusion, asks, (), partial(self._compared, asks, now))
            simulation.keep(sheet, conclusion.findings, conclusion.state)
            yield None if was_open or not self.monitor.alerting else "rule" if by_rule else "scores"

    def replace(self, numbers: Sequence[int]) -> None:
        """Something else comes in place of these passages."""
        self.index = index = list(self.index)
        for number in numbers:
            name, other = self.system.random.integers(10**9), self.system.random.integers(len(index))
            index[number] = Passage(index[number].id and f"other-{name}", f"{index[other].text[:400]} {name}")

    def _ask(self, sheet: ScoreSheet, at: int) -> Ask:
        case, index = self.system.cases[sheet.cases[at]], self.indexes[sheet.at]
        text, passages = Random(f"{sheet.at} {at}").choice(self.application.replies[case.id])
        ids, contexts = zip(*(index[each] for each in passages), strict=True)
        answer = Answer(text=text, contexts=contexts, document_ids=ids if ids[0] else None)
        grades = dict(zip(self.system.metrics, map(Score, sheet.values[at].tolist()), strict=True))
        return Ask(case=case, reply=answer, grades=grades)

    def _compared(self, asks: Sequence[Ask], now: datetime, finding: Finding) -> tuple[list[Change], list[Change]]:
        """As `monitor.run.explaining.changes` does from the database."""
        columns, earlier = list(map(self.system.metrics.index, finding.metrics)), defaultdict(list)
        for sheet in [each for each in self.monitor.simulation.history if each.at < (finding.onset or now)][-30:]:
            for at, (case, total) in enumerate(
                zip(sheet.cases.tolist(), sheet.values[:, columns].sum(1).tolist(), strict=True)
            ):
                earlier[case].append((total, sheet.at, at, sheet))
        before = {}
        for case, own in earlier.items():
            best, when, at, sheet = max(own)
            before[self.system.cases[case].id] = Before(self._ask(sheet, at), when, None, wavered=min(own)[0] < best)
        by_score = sorted(asks, key=lambda ask: -sum(map(ask.score, finding.metrics)))
        return broken_and_steady(finding.cases, by_score, before)


def rename(watch: Watch) -> None:
    watch.index = [Passage(f"v2/{name}", text) for name, text in watch.index]


def rechunk(watch: Watch) -> None:
    """Each passage now starts in its middle, and runs on into the next."""
    following = [*watch.index[1:], watch.index[0]]
    watch.index = [
        Passage(name and f"v2/{name}", f"{text[len(text) // 2 :]} {after.text[: len(after.text) // 2]}")
        for (name, text), after in zip(watch.index, following, strict=True)
    ]


def delete_unneeded(watch: Watch) -> None:
    names = sorted({each.id for each in watch.index})
    _delete(watch, set(watch.system.random.choice(names, len(names) // 10, replace=False)))


def lose(watch: Watch) -> None:
    """Documents go, the most needed first, until three questions and 3% of all have broken."""
    first = [watch.index[watch.application.first_passage(case)].id for case in range(len(watch.system.cases))]
    passing = [name for name, chance in zip(first, watch.system.chances[:, 0], strict=True) if chance > 0.9]
    gone: set[str | None] = set()
    for name, _ in Counter(passing).most_common():
        if sum(each in gone for each in passing) < max(3, 0.03 * len(first)):
            gone.add(name)
    _delete(watch, gone)
    watch.system.harm[[name in gone for name in first]] = BROKEN


def _delete(watch: Watch, names: set[str | None]) -> None:
    watch.replace([number for number, each in enumerate(watch.index) if each.id in names])


def reshuffle(watch: Watch) -> None:
    watch.system.inject(RESHUFFLE)


def hide_ids(watch: Watch) -> None:
    """For the whole of its history."""

    def hidden(index: Index) -> Index:
        return [Passage(None, each.text) for each in index]

    watch.index, watch.indexes = hidden(watch.index), {at: hidden(each) for at, each in watch.indexes.items()}


CHANGES: dict[str, Sequence[Callable[[Watch], None]]] = {
    "Every id renamed": [rename],
    "A tenth of the documents deleted; their questions still pass": [delete_unneeded],
    "Reshuffle": [reshuffle],
    "Reshuffle, and every id renamed": [reshuffle, rename],
    "Reshuffle, and that tenth deleted": [reshuffle, delete_unneeded],
    "Reshuffle, and new chunks with new ids": [reshuffle, rechunk],
    "Reshuffle, and new chunks with no ids": [hide_ids, reshuffle, rechunk],
    "Needed documents lost": [lose],
    "Reshuffle, and needed documents lost": [reshuffle, lose],
}


def measure(application: Application, cases: int, years: int, trials: int, seed: int) -> None:
    pages: Counter[str | None] = Counter()
    for year in range(years):
        pages.update(Watch(application, cases, (seed, 0, year)).days(365))
    print(
        f"\n{cases} cases, {years} healthy years: {pages['rule']} pages by the rule, {pages['scores']} by the scores\n"
    )
    histories = (2, HEALTHY_DAYS)
    found: dict[tuple[str, int], Counter[str | None]] = defaultdict(Counter)
    for trial in range(trials):
        watch = Watch(application, cases, (seed, 1, trial))
        for days in histories:
            list(watch.days(days - watch.system.day))
            for name, steps in () if watch.monitor.alerting else CHANGES.items():
                changed = watch.fork((seed, 2, trial, days))
                for step in steps:
                    step(changed)
                found[name, days][next(filter(None, changed.days(DAYS_WATCHED)), None)] += 1
    heading(
        f"Pages within {DAYS_WATCHED} days, by the rule + the scores", *(f"After {days} runs" for days in histories)
    )
    for name in CHANGES:
        counts = [found[name, days] for days in histories]
        row(name, *(f"{each['rule']} + {each['scores']} of {each.total()}" for each in counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with cases, answers and passages, as JSON Lines")
    parser.add_argument("--cases", type=int, nargs="+", default=[200, 50])
    parser.add_argument("--years", type=int, default=10)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=9000)
    options = parser.parse_args()
    for cases in options.cases:
        measure(Application.read(options.folder), cases, options.years, options.trials, options.seed)


if __name__ == "__main__":
    main()
