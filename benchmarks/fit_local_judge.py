"""Fit the networks that weigh the local judge's signals, and write `child/weights.json`.

python -m benchmarks.fit_local_judge DATA [--cache FILE]
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.disk_cache import CachedModels, DiskCache
from benchmarks.judge_sets import JudgeSets, Sets
from benchmarks.labelled import Row, item
from benchmarks.monotone_network import fit
from monitor.scorers.local.child import fitted
from monitor.scorers.local.child.answer_relevance import AnswerFeatures, answer_features
from monitor.scorers.local.child.conflicts import ConflictFeatures
from monitor.scorers.local.child.context_relevance import PassageFeatures, passage_features
from monitor.scorers.local.child.correctness import likeliest
from monitor.scorers.local.child.faithfulness import ClaimFeatures, overall
from monitor.scorers.local.child.grader import ItemGrader
from monitor.scorers.local.child.long_reference import CoverageFeatures, coverage, facts_of, find_conflict, unanswered
from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.short_reference import PhraseFeatures, other_value, phrase_features
from monitor.scorers.local.child.text import words

# The features that can only lower a score, and those that may do either. The rest can only raise it.
DIRECTIONS = {
    PhraseFeatures: ("contradiction part_missing other_name other_polarity offered off_topic", "foreign"),
    CoverageFeatures: (
        "main_contradiction figures_missing names_missing items_missing all_values_missing off_topic",
        "reference_length reference_sentences",
    ),
    ConflictFeatures: (" ".join(ConflictFeatures._fields), ""),
    ClaimFeatures: (
        "contradiction new_share new_words new_in_answer new_figure misplaced_figure new_name other_polarity",
        "length",
    ),
    PassageFeatures: ("", "question_length follow_up"),
    AnswerFeatures: ("", "length question_length follow_up"),
}
# How much a set's good rows count, and its bad ones, where that is not 1 and 1.
WEIGHTS = {
    PhraseFeatures: {
        "EVOUNA": (5, 5),
        "written, short references": (2, 2),
        "written, near misses": (1, 1.5),
        "XQuAD de": (0.5, 0.3),
        "XQuAD zh": (0.5, 0.3),
    },
    ConflictFeatures: {
        "MTRAG, LLM answers": (4, 0),
        "MTRAG, a person's answer": (3, 0),
        "another figure": (0, 2),
        "written, long references": (1, 0.3),
    },
    CoverageFeatures: {
        "MTRAG, LLM answers": (5, 4),
        "MTRAG, a person's answer": (3, 2.5),
        "real runs": (1.5, 0.5),
        "EVOUNA, a long answer as the reference": (1.5, 1),
        "SQuAD, terse answers": (1.5, 0.3),
        "written, long references": (4, 4),
        "written, synonyms": (1.2, 1.2),
        "another figure": (0, 0.2),
        "another name": (0, 0.3),
        "a negation": (0, 0.2),
        "the main point left out": (0, 5),
    },
    ClaimFeatures: {
        "RAGTruth": (6, 2),
        "MTRAG": (2, 0.1),
        "RAGTruth, one spoiled sentence": (0, 0.4),
        "RAGTruth, spoiled": (0, 0.4),
        "written, a misplaced value": (0, 0.8),
        "written, tables": (0.8, 0.2),
    },
    PassageFeatures: {"MTRAG follow-ups": (6, 1.5), "SQuAD": (1.5, 2.5), "written": (2, 1)},
    AnswerFeatures: {"terse answers": (2.5, 0.2), "written": (2, 0.7), "MTRAG": (1.5, 1), "nonsense": (0, 2)},
}
OVERALL_WEIGHTS = {"RAGTruth": (2, 2), "MTRAG": (1.8, 0.3), "RAGTruth, one sentence": (1.3, 1.5), "written": (0.7, 0.7)}
PENALTY = {
    PhraseFeatures: 2e-4,
    CoverageFeatures: 8e-4,
    ConflictFeatures: 2e-4,
    ClaimFeatures: 3e-4,
    PassageFeatures: 5e-4,
    AnswerFeatures: 2e-4,
}


class Example(NamedTuple):
    features: Any
    good: bool
    source: str
    row: Row


Reader = Callable[[ItemGrader, Row], Iterator[tuple[Any, bool]]]


def correctness(grader: ItemGrader, row: Row) -> Iterator[tuple[Any, bool]]:
    answer = grader.answer_text()
    reference = likeliest(answer, grader.references)[0]
    if facts := facts_of(reference):
        # Each network learns from the faults that are its own to find.
        if row["good"] or row.get("conflicts"):
            yield find_conflict(answer, facts)[0], row["good"]
        one_detail = row.get("conflicts") and "unspoiled" in row and len(grader.parsed.claims) > 1
        if row["good"] or not (one_detail or unanswered(answer, facts)):
            yield coverage(answer, facts).features, row["good"]
    elif not other_value(answer, phrase := " ".join(statements(reference)) or reference).given:
        yield phrase_features(answer, phrase), row["good"]


def claims(grader: ItemGrader, row: Row) -> Iterator[tuple[Any, bool]]:
    """A claim is unsupported if it and a span that people marked are mostly the same words.

    Where a bad answer has no spans, its new claim with the most new words takes the blame, and the rest go unused.
    """
    found = {claim: own for claim, own in grader.claim_checker().features(grader.parsed.claims).items() if own}
    if row["good"] or row.get("unsupported_spans"):
        spans = [set(words(row["generated_answer"][start:end])) for start, end in row.get("unsupported_spans") or ()]
        for claim, features in found.items():
            own = set(words(claim))
            yield features, not any(len(own & span) > 0.8 * min(len(own), len(span)) for span in spans)
    elif changed := [own for claim, own in found.items() if claim not in statements(row.get("unspoiled", ""))]:
        yield max(changed, key=lambda features: features.new_words), False


def examples(sets: Sets, read: Reader, models: CachedModels) -> list[Example]:
    return [
        Example(features, good, source, row)
        for source, own in sets.items()
        for row in own
        for features, good in read(ItemGrader(item(row), models), row)
    ]


def passages(grader: ItemGrader, row: Row) -> Iterator[tuple[Any, bool]]:
    yield passage_features(grader.question, grader.passages, grader.models)[0], row["good"]


def answers(grader: ItemGrader, row: Row) -> Iterator[tuple[Any, bool]]:
    if grader.parsed.claims:
        yield answer_features(grader.question, grader.parsed.claims, grader.models), row["good"]


PARTS = {
    "phrases": (correctness, PhraseFeatures),
    "prose": (correctness, CoverageFeatures, ConflictFeatures),
    "faithfulness": (claims, ClaimFeatures),
    "context_relevance": (passages, PassageFeatures),
    "answer_relevance": (answers, AnswerFeatures),
}


def network(own: Sequence[Example]) -> dict[str, Any]:
    """Each set counts by its weight, however many rows it has, and its good rows as much as its bad."""
    kind = type(own[0].features)
    counts = Counter((example.source, example.good) for example in own)
    weight = np.array(
        [WEIGHTS[kind].get(each.source, (1, 1))[not each.good] / counts[each.source, each.good] for each in own]
    )
    lowering, free = (set(names.split()) for names in DIRECTIONS[kind])
    signs = [-1 if name in lowering else 0 if name in free else 1 for name in kind._fields]
    return fit([each.features for each in own], np.array([each.good for each in own]), weight, signs, PENALTY[kind])


def overall_parameters(sets: Sets, models: CachedModels) -> dict[str, float]:
    """How the supports of an answer's claims add up to its score: whatever tells good answers from bad ones best."""
    by_source = defaultdict(list)
    for source in OVERALL_WEIGHTS:
        for row in sets[source]:
            grader = ItemGrader(item(row), models)
            if found := grader.claim_checker().features(grader.parsed.claims).values():
                by_source[source].append((row["good"], [fitted.chance(own) if own else 1 for own in found]))

    def accuracy(parameters: dict[str, float]) -> float:
        """Softened, so that one answer on the line does not decide."""
        total = 0.0
        for source, weight in OVERALL_WEIGHTS.items():
            good = np.array([label for label, _ in by_source[source]])
            passes = expit(
                30 * (np.array([overall(each, **parameters) for _, each in by_source[source]]) - fitted.PASS_MARK)
            )
            total += weight[0] * passes[good].mean() - weight[1] * passes[~good].mean()
        return total

    grid = product(np.arange(0.3, 1.01, 0.1).round(1).tolist(), np.geomspace(0.1, 2, 40).round(3).tolist())
    return max(({"length_power": power, "strictness": strictness} for power, strictness in grid), key=accuracy)


def write(weights: dict[str, Any]) -> None:
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(own)}" for name, own in weights.items())
    fitted.WEIGHTS_FILE.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
    fitted.weights.cache_clear()


def fit_all(sets: JudgeSets, models: CachedModels) -> None:
    networks = {}
    for part, (read, *kinds) in PARTS.items():
        found = examples(getattr(sets, part)(), read, models)
        networks |= {kind.__name__: network([own for own in found if isinstance(own.features, kind)]) for kind in kinds}
    write(networks)
    write(networks | {"overall": overall_parameters(sets.faithfulness(), models)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, help="a file that keeps the models' outputs for the next run")
    options = parser.parse_args()
    fit_all(JudgeSets(options.data, held_out=False), CachedModels(DiskCache(options.cache)))


if __name__ == "__main__":
    main()
