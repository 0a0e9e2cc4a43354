"""Sampling, noticing and speed on query logs made from SQuAD: `python -m benchmarks.traffic {quality,speed} FOLDER`.

FOLDER holds `cases.jsonl` and `corpus.jsonl`, in which a document id starts with its article, as in `Normans#3`.

The published figures are for 800 questions on 16 articles, where the nth article is asked about 1/n as often as the
first. They cover 20 seeds that were not used in tuning, though `min_similarity` was chosen on the same questions.
`speed` uses records of three passages each, with every question distinct, on SQLite.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from monitor.config.traffic import TrafficSettings
from monitor.domain.alerts import Status
from monitor.domain.cases import Case
from monitor.domain.traffic import Day, Query, TrafficReport
from monitor.scorers.local.worker import ModelWorker
from monitor.store import traffic
from monitor.store.database import Database
from monitor.traffic import coverage_rise
from monitor.traffic.coverage import watch
from monitor.traffic.draft import draw
from monitor.traffic.embeddings import Embeddings, shortened
from monitor.traffic.topics import nearest

SETTINGS = TrafficSettings()
NOW = datetime(2026, 3, 31, 23, tzinfo=UTC)
DAYS, A_DAY, SIZE = 20, 500, 200


def rows_of(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


class Bank:
    """The questions that have an article, each embedded once."""

    def __init__(self, folder: Path) -> None:
        self.cases = [each for each in rows_of(folder / "cases.jsonl") if each.get("relevant_document_ids")]
        self.questions = [each["question"].strip() for each in self.cases]
        self.articles = np.array([each["relevant_document_ids"][0].partition("#")[0] for each in self.cases])
        self.index = {shortened(text): row for row, text in enumerate(self.questions)}

    async def load(self) -> None:
        async with ModelWorker() as worker:
            self.vectors = await worker.embed([shortened(text) for text in self.questions], SETTINGS.embedding_model)

    async def embed(self, texts, _model):
        return self.vectors[[self.index[text] for text in texts]]

    def skewed(self, articles, chance, within: float = 0) -> np.ndarray:
        """The nth article is asked about 1/n as often as the first. `within` skews its questions likewise."""
        shares = np.zeros(len(self.questions))
        for rank, article in enumerate(articles, 1):
            own = chance.permutation(np.flatnonzero(self.articles == article))
            weights = np.arange(1.0, len(own) + 1) ** -within
            shares[own] = weights / weights.sum() / rank
        return shares / shares.sum()

    def uncovered(self, chosen) -> np.ndarray:
        return nearest(self.vectors, self.vectors[chosen]) < SETTINGS.min_similarity

    def log_day(self, database: Database, shares, chance, at: datetime) -> np.ndarray:
        return self.log(database, chance.choice(len(shares), A_DAY, p=shares), chance, at)

    def log(self, database: Database, asked, chance, at: datetime) -> np.ndarray:
        queries = [Query(key=chance.bytes(8).hex(), at=at, case=Case(id="", question=self.questions[i])) for i in asked]
        with database.write() as connection:
            traffic.add(connection, "t", queries)
        return asked

    async def log_and_draw(self, database: Database, shares, chance):
        days = [self.log_day(database, shares, chance, NOW - timedelta(days=1 + day)) for day in range(DAYS)]
        embeddings = Embeddings(database, "t", "bank", self.embed)
        draft = await draw(embeddings, SIZE, near=SETTINGS.min_similarity, extend=(), now=NOW)
        return np.concatenate(days), [self.index[shortened(each.case.question)] for each in draft.cases]


async def sampling(bank: Bank, database: Database, chance, within: float, unseen: float) -> list[float]:
    """`unseen` is the part of the questions that the log never has, though later traffic does."""
    shares = bank.skewed(chance.permutation(np.unique(bank.articles)), chance, within)
    logged = shares * (chance.random(len(shares)) >= unseen)
    log, chosen = await bank.log_and_draw(database, logged / logged.sum(), chance)
    random = list(dict.fromkeys(chance.permutation(log)))[:SIZE]
    ours, theirs = (shares @ bank.uncovered(each) for each in (chosen, random))
    return [ours, theirs, ours / theirs, *(set(bank.articles[each]) == set(bank.articles) for each in (chosen, random))]


async def noticing(bank: Bank, database: Database, chance) -> list[float]:
    articles = chance.permutation(np.unique(bank.articles))
    usual, new = bank.skewed(articles[2:], chance), sum(bank.skewed([each], chance) for each in articles[:2]) / 2
    _, chosen = await bank.log_and_draw(database, usual, chance)
    bank.log_day(database, 0.8 * usual + 0.2 * new, chance, NOW)
    cases = [Case(id="", question=bank.questions[each]) for each in chosen]
    _, finding = await watch(Embeddings(database, "t", "bank", bank.embed), SETTINGS, cases, TrafficReport(), NOW)
    quoted = {bank.articles[row] for text, row in bank.index.items() if any(text[:200] in n for n in finding.notes)}
    named = len(quoted & set(articles[:2]))
    # Against a random eval set, which leaves more uncovered and so more noise.
    share = usual @ bank.uncovered(chance.choice(len(usual), SIZE, replace=False, p=usual))
    return [finding.status is Status.FIRING, named >= 1, named == 2, *(notices(share, n, chance) for n in (50, 1000))]


async def adopting(bank: Bank, database: Database, chance, drawn_from: float) -> list[float]:
    """No question is ever repeated and nothing changes, but the eval set was drawn from the first part."""
    embeddings, order = Embeddings(database, "t", "bank", bank.embed), chance.permutation(len(bank.questions))
    first, second = np.split(order, [int(len(order) * drawn_from)])
    bank.log(database, first, chance, NOW - timedelta(days=1))
    draft = await draw(embeddings, SIZE, near=SETTINGS.min_similarity, extend=(), now=NOW - timedelta(days=1))
    bank.log(database, second, chance, NOW)
    report, finding = await watch(embeddings, SETTINGS, [each.case for each in draft.cases], TrafficReport(), NOW)
    today = report.days[NOW.date()]
    return [finding.status is Status.FIRING, draft.uncovered, report.usual_uncovered, today.uncovered / today.compared]


def notices(share: float, a_day: int, chance) -> int:
    days, opened, since = {}, 0, None
    for today in (NOW.date() + timedelta(days=day) for day in range(100)):
        days[today] = Day(a_day, a_day, int(chance.binomial(a_day, share)))
        rise = coverage_rise.clearest_rise(days, today, open_since=since)
        status = coverage_rise.status(rise, SETTINGS.min_rise, is_open=since is not None)
        opened += status is Status.FIRING and since is None
        since = (since or rise.since) if status is Status.FIRING else since if status is Status.UNKNOWN else None
    return opened


async def quality(bank: Bank, seeds: range) -> None:
    async def trials(trial, *arguments) -> np.ndarray:
        results = []
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder, closing(Database("sqlite:///t.db", Path(folder))) as database:
                results.append(await trial(bank, database, np.random.default_rng(seed), *arguments))
        return np.array(results, float)

    await bank.load()
    for name, within, unseen in ("even", 0, 0), ("skewed", 1, 0), ("even, half never logged", 0, 0.5):
        ours, theirs, ratio, whole, random_whole = (await trials(sampling, within, unseen)).T
        print(
            f"Questions of an article {name}: uncovered {ours.mean():.1%}, random {theirs.mean():.1%}, worst ratio "
            f"{ratio.max():.2f}; every article in {whole.sum():.0f} of {len(seeds)}, random {random_whole.sum():.0f}"
        )
    false, drawn_from, usual, later = (await trials(adopting, 0.6)).T
    print(
        f"A set drawn from questions never repeated: {false.sum():.0f} false notices; uncovered "
        f"{drawn_from.mean():.1%} at the draw, {usual.mean():.1%} taken as usual, {later.mean():.1%} the next day"
    )
    noticed, one, both, quiet, busy = (await trials(noticing)).T
    print(f"Two new articles: noticed {noticed.sum():.0f}, one named {one.sum():.0f}, both {both.sum():.0f}")
    print(f"Most notices in 100 unchanged days: {quiet.max():.0f} at 50 records a day, {busy.max():.0f} at 1,000")


def write_log(bank: Bank, folder: Path, path: Path, count: int) -> None:
    """Every question and answer is distinct, and one question in ten holds an address and a phone number."""
    chance, passages = np.random.default_rng(count), [each["text"] for each in rows_of(folder / "corpus.jsonl")]
    asked = chance.choice(len(bank.cases), count, p=bank.skewed(np.unique(bank.articles), chance))
    with path.open("w") as file:
        for number, row in enumerate(asked):
            contact = f" I am user{number}@example.com, +1 415 555 {number % 10_000:04}" * (number % 10 == 0)
            record = {
                "question": f"{bank.questions[row]} (ticket {number}){contact}",
                "answer": f"{bank.cases[row]['reference_answer']}. {passages[number % len(passages)][:200]} ({number})",
                "contexts": [passages[each] for each in chance.integers(len(passages), size=3)],
                "time": (datetime.now(UTC) - timedelta(seconds=number * 2e6 / count)).isoformat(),
                "user_group": f"plan {number % 4}",
                "feedback": ("up", "down", None, None)[number % 4],
            }
            file.write(json.dumps(record) + "\n")


def timed(folder: Path, *arguments: str) -> str:
    started = time.monotonic()
    command = [str(Path(sys.executable).with_name("rag-monitor")), *arguments]
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.monotonic() - started:.1f} s ({cpu:.1f} s of CPU), peak {usage.ru_maxrss / 1024:.0f} MB"


def speed(bank: Bank, data: Path) -> None:
    target = {"name": "t", "dataset": str(data.absolute() / "cases.jsonl"), "endpoint": {"url": "http://127.0.0.1:9"}}
    for count in 10_000, 100_000:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "monitor.yaml").write_text(json.dumps({"targets": [target | {"metrics": ["mrr"]}]}))
            write_log(bank, data, log := folder / "log.jsonl", count)
            print(
                f"Import {count:,} ({log.stat().st_size / 1e6:.0f} MB):", timed(folder, "traffic", "import", log.name)
            )
            if count == 100_000:
                print("Sample:", timed(folder, "dataset", "sample", "--size", str(SIZE), "--out", "draft.csv"))
                print("First coverage check:", timed(folder, "traffic", "check"))
                print("A later one:", timed(folder, "traffic", "check"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    if options.what == "speed":
        speed(Bank(options.folder), options.folder)
    else:
        asyncio.run(quality(Bank(options.folder), range(options.first_seed, options.first_seed + options.seeds)))
