"""The local judge against people's labels, and its cost.

python -m benchmarks.local_judge DATA PEERS [--only correctness,speed]
"""

import argparse
import asyncio
import os
import random
import time
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

from benchmarks.labelled import item, rows, workload
from benchmarks.sas import WITHOUT_BFLOAT16, cpu_seconds
from monitor.domain.answers import Item
from monitor.domain.grades import Failed, Score, Tally
from monitor.domain.metrics import DEFAULT_PASS_MARK, JUDGED_METRICS
from monitor.scorers.local.judge import LocalJudge
from monitor.scorers.local.settings import LocalJudgeSettings
from monitor.scorers.local.worker import ModelWorker

SETTINGS = LocalJudgeSettings()
AXES = ("correctness", "faithfulness", "context_relevance")


async def scores(worker: ModelWorker, metric: str, items: Sequence[Item]) -> np.ndarray:
    """NaN where the judge skipped."""
    grades = [own[metric] for own in await LocalJudge(SETTINGS, worker, [metric]).score(items, Tally())]
    if failures := [grade for grade in grades if isinstance(grade, Failed)]:
        raise SystemExit(failures[0].reason)
    return np.array([grade.value if isinstance(grade, Score) else np.nan for grade in grades])


def report(name: str, labels: Sequence[float], values: np.ndarray) -> None:
    scored = ~np.isnan(values)
    good, values = np.array(labels, bool)[scored], values[scored]
    passed = values >= DEFAULT_PASS_MARK

    def figures(chosen: np.ndarray) -> tuple[float, float]:
        right = good[chosen]
        return (passed[chosen][right].mean() + 1 - passed[chosen][~right].mean()) / 2, roc_auc_score(
            right, values[chosen]
        )

    balanced, auroc = figures(np.arange(len(good)))
    resampled = [figures(chosen) for chosen in np.random.default_rng(0).integers(len(good), size=(500, len(good)))]
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    print(
        f"{name}: balanced accuracy {balanced:.1%} ({low[0]:.1%} to {high[0]:.1%}), "
        f"AUROC {auroc:.3f} ({low[1]:.3f} to {high[1]:.3f}); passes {passed[good].mean():.1%} of {good.sum()} good, "
        f"fails {1 - passed[~good].mean():.1%} of {(~good).sum()} bad; {(~scored).sum()} skipped",
        flush=True,
    )


async def against_labels(worker: ModelWorker, data: Path, metric: str, name: str) -> None:
    labelled = rows(data, f"{metric}/{name}")
    report(name, [row["labels"][metric] for row in labelled], await scores(worker, metric, [*map(item, labelled)]))


async def correctness(worker: ModelWorker, data: Path, _: Path) -> None:
    await against_labels(worker, data, "correctness", "evouna_nq_test")


async def faithfulness(worker: ModelWorker, data: Path, _: Path) -> None:
    for name in ("ragtruth_qa_test", "q2_short_replies"):
        await against_labels(worker, data, "faithfulness", name)


async def declining(worker: ModelWorker, data: Path, _: Path) -> None:
    replies = rows(data, "decline/mtrag_un")
    answered = await scores(worker, "no_false_decline", [*map(item, replies)])
    report("mtrag_un (good: answers, bad: refusals)", [not row["should_decline"] for row in replies], answered)


async def long_references(worker: ModelWorker, data: Path, _: Path) -> None:
    """Every fourth pair: the answers are long, and each takes about a second."""
    pairs = rows(data, "correctness/ragchecker_pairs")[::4]
    first, second = [
        await scores(
            worker,
            "correctness",
            [
                item(row, reference_answer=" ".join(np.ravel(row["reference"])), generated_answer=row[key])
                for row in pairs
            ],
        )
        for key in ("answer_1", "answer_2")
    ]
    labels = np.array([row["overall_label"] for row in pairs])
    ours, people = np.nan_to_num(second - first), labels.mean(axis=1)
    both, each = (ours != 0) & (people != 0), (labels != 0).all(axis=1)
    print(
        f"ragchecker_pairs: prefers one answer in {both.sum()} of the {(people != 0).sum()} pairs where people do, "
        f"the same one in {(ours * people > 0)[both].mean():.1%} (the two people: "
        f"{(labels.prod(axis=1) > 0)[each].mean():.1%}); Spearman {spearmanr(ours, people).statistic:.2f}; "
        f"scores of 0, 0.5 and 1: {[int((np.r_[first, second] == value).sum()) for value in (0, 0.5, 1)]}"
    )


async def languages(worker: ModelWorker, data: Path, _: Path) -> None:
    """A right answer is the passage's sentence that holds the reference; a swapped one is another passage's."""
    from monitor.scorers.local.child.text import sentences

    for name in ("xquad_de", "xquad_zh"):
        passages = {row["id"]: row["text"] for row in rows(data, f"{name}/corpus")}
        cases = []
        for row in rows(data, f"{name}/cases")[::8]:
            passage = passages[row["relevant_document_ids"][0]]
            if holding := [sentence for sentence in sentences(passage) if row["reference_answer"] in sentence]:
                cases.append(row | {"generated_answer": holding[0], "contexts": [passage]})
        # Two cases on is another passage, mostly of the same article.
        others = cases[2:] + cases[:2]
        swapped = [
            item(row, generated_answer=other["generated_answer"]) for row, other in zip(cases, others, strict=True)
        ]
        for metric in ("correctness", "faithfulness"):
            values = await scores(worker, metric, [*map(item, cases), *swapped])
            report(f"{name} {metric}", [1] * len(cases) + [0] * len(cases), values)


async def relevance(worker: ModelWorker, data: Path, _: Path) -> None:
    """A question's own passage, against the best that keyword search finds once that passage is lost."""
    corpus = rows(data, "squad2/corpus")
    cases = random.Random(0).sample([row for row in rows(data, "squad2/cases") if not row["should_decline"]][::2], 200)
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    matrix = vectorizer.fit_transform(row["text"] for row in corpus)
    own, lost = [], []
    for case in cases:
        ranked = [
            corpus[place]
            for place in np.argsort(-(matrix @ vectorizer.transform([case["question"]]).T).toarray()[:, 0])
        ]
        for items, wanted in ((own, True), (lost, False)):
            text = next(row["text"] for row in ranked if (row["id"] in case["relevant_document_ids"]) == wanted)
            items.append(item(case, generated_answer="", contexts=[text]))
    report("squad2 relevance", [1] * len(own) + [0] * len(lost), await scores(worker, "context_relevance", own + lost))


async def processor(worker: ModelWorker, data: Path, _: Path) -> None:
    """The same answers with this processor's instructions, and held to AVX2 and so to float32."""
    sets = {
        "correctness": [*map(item, rows(data, "correctness/evouna_nq_fit")[::48])],
        "faithfulness": [*map(item, rows(data, "faithfulness/ragtruth_qa_fit")[::20])],
    }
    sets["context_relevance"] = sets["faithfulness"]
    here = {metric: await scores(worker, metric, items) for metric, items in sets.items()}
    with mock.patch.dict(os.environ, WITHOUT_BFLOAT16):
        async with ModelWorker() as older:
            for metric, items in sets.items():
                there = await scores(older, metric, items)
                flips = ((there >= DEFAULT_PASS_MARK) != (here[metric] >= DEFAULT_PASS_MARK)).sum()
                shift = np.nanmean(there - here[metric])
                print(f"{metric} on AVX2: the mean moves by {shift:+.4f}; {flips} of {len(items)} verdicts change")


def peak_bytes(pid: int | None) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


async def speed(_worker: ModelWorker, _data: Path, peers: Path) -> None:
    """From a cold start, and again with the models loaded. Then the same rulings from the libraries' own float32."""
    items = workload(peers)
    async with ModelWorker() as worker:
        for state in ("cold", "loaded"):
            wall, cpu = time.perf_counter(), cpu_seconds(worker)
            grades = await LocalJudge(SETTINGS, worker, JUDGED_METRICS).score(items, Tally())
            wall, cpu = time.perf_counter() - wall, cpu_seconds(worker) - cpu
            memory = (peak_bytes(worker.pid) + psutil.Process().memory_info().rss) / 1e9
            print(f"{len(items)} cases, {state}: {wall:.1f} s, {cpu:.1f} CPU s, {memory:.2f} GB in both processes")
    print("passed:", {metric: sum(own[metric].value >= DEFAULT_PASS_MARK for own in grades) for metric in AXES})

    from monitor.scorers.local.child.grader import grade_item
    from monitor.scorers.local.child.models import Models

    models = Models(fast=False)
    grade_item(items[0], AXES, SETTINGS, models)
    plain_wall, plain_cpu = time.perf_counter(), time.process_time()
    for own in items:
        grade_item(own, AXES, SETTINGS, models)
    plain_wall, plain_cpu = time.perf_counter() - plain_wall, time.process_time() - plain_cpu
    print(f"plain float32, loaded: {plain_wall:.1f} s, {plain_wall / wall:.1f}x; by CPU time {plain_cpu / cpu:.1f}x")


PARTS = (speed, correctness, faithfulness, declining, long_references, languages, relevance, processor)


async def measure(data: Path, peers: Path, only: list[str]) -> None:
    async with ModelWorker() as worker:
        for part in PARTS:
            if part.__name__ in only:
                await part(worker, data, peers)


def main() -> None:
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--only", type=lambda text: text.split(","), default=names, help=", ".join(names))
    options = parser.parse_args()
    if unknown := set(options.only) - set(names):
        parser.error(f"no such part: {', '.join(unknown)}")
    asyncio.run(measure(options.data, options.peers, options.only))


if __name__ == "__main__":
    main()
