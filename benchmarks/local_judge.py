"""The local judge on held-out rows, beside word overlap and an earlier release.

    python -m benchmarks.local_judge DATA [--released CHECKOUT] [--cache FILE] [--only prose,faithfulness] [--most 100]

Word overlap gets the threshold that is best for it on the fitting rows of the same metric.

"Passed" is the share of good answers, and then of bad ones, at the pass mark of 0.7. Accuracy is balanced. Answers
that declined or made no claim are left out. The changed figures, names, negations and main points come from
`spoiling.py`, which also made fitting rows from other questions. Removing a main point does not always spoil an
answer: a model that saw no labels found that 15 of those 45 still answer the question.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.disk_cache import CachedModels, DiskCache
from benchmarks.judge_sets import JudgeSets, sample
from benchmarks.labelled import Row, item
from monitor.domain.grades import Failed, Score
from monitor.domain.metrics import DEFAULT_PASS_MARK
from monitor.scorers.judged import settled_grades
from monitor.scorers.local.child.grader import ItemGrader

METRIC_OF_PART = {
    "prose": "correctness",
    "faithfulness": "faithfulness",
    "context_relevance": "context_relevance",
    "phrases": "correctness",
    "answer_relevance": "answer_relevance",
    "declining": "no_false_decline",
}
Scoring = Callable[[str, Sequence[Row]], Iterator[float]]


def ours(metric: str, rows: Sequence[Row], models: CachedModels) -> Iterator[float]:
    """NaN where the judge skipped."""
    for own in map(item, rows):
        grade = settled_grades([metric], own).get(metric) or ItemGrader(own, models).grade(metric)
        if isinstance(grade, Failed):
            sys.exit(grade.reason)
        yield grade.value if isinstance(grade, Score) else np.nan


def overlap(metric: str, rows: Sequence[Row]) -> Iterator[float]:
    def share(wanted: str, found: str) -> float:
        own, other = (set(re.findall(r"\w+", text.lower())) - ENGLISH_STOP_WORDS for text in (wanted, found))
        return len(own & other) / max(len(own), 1)

    for case, answer in map(item, rows):
        passages = " ".join(answer.contexts or ())
        if metric == "correctness":
            yield max(share(reference, answer.text) for reference in case.references)
        elif metric == "faithfulness":
            yield share(answer.text, passages)
        else:
            yield share(case.question, passages if metric == "context_relevance" else answer.text)


class ReleasedJudge(ExitStack):
    """The judge of another checkout, in a process that starts when the cache first lacks a score."""

    def __init__(self, checkout: Path, cache: DiskCache) -> None:
        super().__init__()
        self._checkout, self._cache = checkout, cache
        self._process: subprocess.Popen[str] | None = None

    def scores(self, metric: str, rows: Sequence[Row]) -> Iterator[float]:
        for case, answer in map(item, rows):
            line = json.dumps([metric, case.question, case.history, case.references, answer.text, answer.contexts])
            key = f"released {hashlib.sha256(line.encode()).hexdigest()}"
            if key not in self._cache:
                self._cache[key] = self._ask(line).encode()
            yield np.nan if (value := json.loads(self._cache[key])) is None else value

    def _ask(self, line: str) -> str:
        if self._process is None:
            command = [sys.executable, "-P", str(Path(__file__).with_name("released_judge.py"))]
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            environment = os.environ | {"PYTHONPATH": str(self._checkout)}
            self._process = self.enter_context(subprocess.Popen(command, env=environment, **options))
        print(line, file=self._process.stdin, flush=True)
        return self._process.stdout.readline() or sys.exit("The released judge stopped.")


def report(judge: str, rows: Sequence[Row], scores: Iterator[float], pass_mark: float = DEFAULT_PASS_MARK) -> None:
    values = np.fromiter(scores, float)
    scored = ~np.isnan(values)
    good, values = np.array([row["good"] for row in rows])[scored], values[scored]
    passed = values >= pass_mark
    sides = {name: passed[side] for name, side in (("good", good), ("bad", ~good)) if side.any()}
    line = ", ".join(f"{own.mean():.0%} of {len(own)} {name}" for name, own in sides.items())
    if len(sides) == 2:
        accuracy = (sides["good"].mean() + 1 - sides["bad"].mean()) / 2
        margin = 1.96 * np.sqrt(sum(own.var() / len(own) for own in sides.values())) / 2
        line += f"; accuracy {100 * accuracy:.1f} ± {100 * margin:.1f}, AUROC {roc_auc_score(good, values):.2f}"
    print(f"  {judge:<12} passes {line}; {(~scored).sum()} skipped", flush=True)


def report_preferences(judge: str, pairs: Sequence[tuple[Row, Row, bool]], score: Scoring) -> None:
    firsts, seconds, second_is_better = zip(*pairs, strict=True)
    first, second = (np.fromiter(score("correctness", own), float) for own in (firsts, seconds))
    lead = np.nan_to_num(second - first) * np.where(second_is_better, 1, -1)
    print(f"  {judge:<12} agrees on {(lead > 0).sum()}, disagrees on {(lead < 0).sum()}, ties {(lead == 0).sum()}")


def best_threshold(metric: str, rows: Sequence[Row]) -> float:
    bad, good, thresholds = roc_curve([row["good"] for row in rows], list(overlap(metric, rows)))
    return thresholds[np.argmax(good - bad)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--released", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--cache", type=Path, help="a file that keeps the models' outputs for the next run")
    parser.add_argument("--only", default=",".join([*METRIC_OF_PART, "preferences"]), help="%(default)s")
    parser.add_argument("--sets", default="", help="only the sets whose names match this pattern")
    parser.add_argument("--most", type=int, default=10_000, help="rows of each set, drawn at random")
    options = parser.parse_args()
    cache = DiskCache(options.cache)
    models, held_out, fitting = CachedModels(cache), *(JudgeSets(options.data, held_out=own) for own in (True, False))
    with ReleasedJudge(options.released, cache) as released:
        for part in options.only.split(","):
            if part == "preferences":
                pairs = sample(held_out.preferences(), options.most)
                print("correctness: RAGChecker, the answer that people prefer")
                report_preferences("local judge", pairs, partial(ours, models=models))
                report_preferences("word overlap", pairs, overlap)
                if options.released:
                    report_preferences("released", pairs, released.scores)
                continue
            metric = METRIC_OF_PART[part]
            # Spoiled answers share nearly all their words with right ones, and would only blur the threshold.
            plain = [row for own in getattr(fitting, part)().values() for row in own if "unspoiled" not in row]
            for name, own in getattr(held_out, part)().items():
                if re.search(options.sets, name):
                    rows = sample(own, options.most)
                    rows += [
                        row | {"generated_answer": row["unspoiled"], "good": True} for row in rows if "unspoiled" in row
                    ]
                    print(f"{metric}: {name}")
                    report("local judge", rows, ours(metric, rows, models))
                    if plain:
                        report("word overlap", rows, overlap(metric, rows), best_threshold(metric, plain))
                    if options.released and part != "answer_relevance":
                        report("released", rows, released.scores(metric, rows))


if __name__ == "__main__":
    main()
