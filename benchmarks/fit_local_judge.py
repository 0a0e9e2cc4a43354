"""Fit the local judge's seven parameters on the `*_fit` sets, and print them for `child/fitted.py`.

python -m benchmarks.fit_local_judge DATA
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from sklearn.linear_model import LogisticRegression

from benchmarks.labelled import item, rows
from monitor.scorers.local.child.grader import ItemGrader
from monitor.scorers.local.child.models import Models
from monitor.scorers.local.child.text import is_phrase, words
from monitor.scorers.local.settings import LocalJudgeSettings

Example = tuple[Sequence[float], bool]


def agreements(data: Path, models: Models) -> Iterator[Example]:
    for row in rows(data, "correctness/evouna_nq_fit"):
        if row["generated_answer"].strip():
            grader = ItemGrader(item(row), LocalJudgeSettings(), models)
            comparison = grader.comparison()
            reference = comparison.likeliest(grader.references)[0]
            if is_phrase(reference):
                yield comparison.weigh_phrase(reference)[0], bool(row["labels"]["correctness"])


def supports(data: Path, models: Models) -> Iterator[Example]:
    """A claim counts as unsupported if it and a span that people marked are mostly the same words."""
    for row in rows(data, "faithfulness/ragtruth_qa_fit"):
        grader = ItemGrader(item(row), LocalJudgeSettings(), models)
        spans = [set(words(row["generated_answer"][start:end])) for start, end in row["unsupported_spans"]]
        for check in grader.claim_checker().check(grader.reading.claims):
            own = set(words(check.claim))
            if check.features:
                yield check.features, not any(len(own & span) > 0.8 * min(len(own), len(span)) for span in spans)


def blend(examples: Iterator[Example], class_weight: str | None) -> str:
    features, labels = zip(*examples, strict=True)
    model = LogisticRegression(C=10, class_weight=class_weight).fit(features, labels)
    return f"LogisticModel({tuple(model.coef_[0].round(2).tolist())}, {model.intercept_[0]:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, models = parser.parse_args().data, Models()
    print("AGREEMENT =", blend(agreements(data, models), "balanced"))
    print("SUPPORT =", blend(supports(data, models), None))


if __name__ == "__main__":
    main()
