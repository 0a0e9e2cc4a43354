"""How well a judge's grades agree with people's labels.

Intervals come from the Bayesian bootstrap (Rubin, 1981) with Jeffreys' prior: half an imagined case in each cell of the
confusion table. The plain bootstrap would call ten agreements out of ten a certainty.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.domain.grades import Failed, Grade, Score
from monitor.domain.metrics import DEFAULT_PASS_MARK
from monitor.domain.runs import Band

Floats = NDArray[np.float64]

# Fixed, so that trying another pass mark for the judge does not change what people said.
LABEL_PASS_MARK = DEFAULT_PASS_MARK
_DRAWS = 2000


class Figures(NamedTuple):
    """Each with its 95% interval. All but `agreement` are None unless people both passed and failed some answers."""

    agreement: Band | None = None
    kappa: Band | None = None
    balanced_accuracy: Band | None = None
    auroc: Band | None = None


class Verdicts(NamedTuple):
    """One judge's grades on one metric by case, and the mark at which they pass."""

    grades: Mapping[str, Grade]
    pass_mark: float


class Disagreement(NamedTuple):
    case_id: str
    label: float
    score: float
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    scored: int
    skipped: int
    failed: int
    pass_mark: float
    figures: Figures
    false_passes: int  # the judge passed what people failed
    false_failures: int
    best_pass_mark: float | None
    best_balanced_accuracy: float | None  # flattering, since the mark was chosen on these same cases
    disagreements: tuple[Disagreement, ...]  # widest first


class JudgeComparison(NamedTuple):
    cases: int  # scored by both judges
    difference: Figures  # the second judge's minus the first's


def calibrate(labels: Mapping[str, float], verdicts: Verdicts) -> Calibration:
    """Hold one metric's grades against its labels. A labelled case with no score is counted, and enters no figure."""
    scored = {case: grade for case in labels if isinstance(grade := verdicts.grades.get(case), Score)}
    failed = sum(isinstance(verdicts.grades.get(case), Failed) for case in labels)
    disagreements = [
        Disagreement(case, labels[case], grade.value, grade.reason)
        for case, grade in scored.items()
        if (labels[case] >= LABEL_PASS_MARK) != (grade.value >= verdicts.pass_mark)
    ]
    false_passes = sum(each.label < LABEL_PASS_MARK for each in disagreements)
    table = _table(labels, [verdicts])
    best_mark, best_accuracy = _best_pass_mark(table, verdicts.pass_mark)
    return Calibration(
        scored=len(scored),
        skipped=len(labels) - len(scored) - failed,
        failed=failed,
        pass_mark=verdicts.pass_mark,
        figures=_estimate(table, [verdicts.pass_mark], signs=[1]),
        false_passes=false_passes,
        false_failures=len(disagreements) - false_passes,
        best_pass_mark=best_mark,
        best_balanced_accuracy=best_accuracy,
        disagreements=tuple(sorted(disagreements, key=lambda each: -abs(each.label - each.score))),
    )


def compare(labels: Mapping[str, float], first: Verdicts, second: Verdicts) -> JudgeComparison:
    """Paired on the cases that both judges scored, so that neither gains by failing on the hard ones."""
    table = _table(labels, [first, second])
    return JudgeComparison(len(table), _estimate(table, [first.pass_mark, second.pass_mark], signs=[-1, 1]))


def _table(labels: Mapping[str, float], judges: Sequence[Verdicts]) -> Floats:
    """A row for each case that every judge scored: 1 if people passed it, then each judge's score."""
    rows = []
    for case, label in labels.items():
        scores = [grade.value for judge in judges if isinstance(grade := judge.grades.get(case), Score)]
        if len(scores) == len(judges):
            rows.append([label >= LABEL_PASS_MARK, *scores])
    return np.array(rows, dtype=np.float64).reshape(-1, 1 + len(judges))


def _estimate(table: Floats, marks: Sequence[float], signs: Sequence[int]) -> Figures:
    """The signed sum of the judges' figures."""
    if not len(table):
        return Figures()
    seen, counts = np.unique(table, axis=0, return_counts=True)
    imagined = np.array(list(product([0.0, 1.0], *[[-1.0, 2.0]] * len(marks))))  # scores below and above any real one
    rows = np.vstack([seen, imagined])
    levels = [np.unique(scores, return_inverse=True) for scores in rows.T[1:]]

    def figures(weights: Floats) -> Floats:
        good = weights * rows[:, 0]
        total = np.zeros(len(Figures._fields))
        for (values, level), mark, sign in zip(levels, marks, signs, strict=True):
            cut = int(np.searchsorted(values, mark))
            good_at, bad_at = (np.bincount(level, side).astype(np.float64) for side in (good, weights - good))
            total += sign * _figures(good_at, bad_at, cut)
        return total

    random = np.random.default_rng(0)
    shape = np.concatenate([counts, np.full(len(imagined), 2 / len(imagined))])
    with np.errstate(invalid="ignore"):
        values = figures(np.concatenate([counts, np.zeros(len(imagined))]))
        draws = [figures(random.standard_gamma(shape)) for _ in range(_DRAWS)]
    lows, highs = np.nanquantile(draws, [0.025, 0.975], axis=0)
    bands = [
        Band(float(v), float(min(v, low)), float(max(v, high)))
        for v, low, high in zip(values, lows, highs, strict=True)
    ]
    return Figures(*bands) if 0 < table[:, 0].sum() < len(table) else Figures(agreement=bands[0])


def _figures(good: Floats, bad: Floats, cut: int) -> Floats:
    """From the weight of good and bad answers at each score, lowest first. Scores from index `cut` up pass."""
    true_pass, false_fail, false_pass, true_fail = good[cut:].sum(), good[:cut].sum(), bad[cut:].sum(), bad[:cut].sum()
    goods, bads = true_pass + false_fail, true_fail + false_pass
    agreement = (true_pass + true_fail) / (goods + bads)
    chance = (goods * (true_pass + false_pass) + bads * (true_fail + false_fail)) / (goods + bads) ** 2
    balanced_accuracy = (true_pass / goods + true_fail / bads) / 2
    auroc = (good * (bad.cumsum() - bad / 2)).sum() / (goods * bads)
    return np.array([agreement, (agreement - chance) / (1 - chance), balanced_accuracy, auroc])


def _best_pass_mark(table: Floats, current: float) -> tuple[float | None, float | None]:
    """The mark with the best balanced accuracy, and that accuracy. Of equals, the nearest to the current one."""
    good, bad = (np.sort(table[table[:, 0] == passed, 1]) for passed in (1, 0))
    if not (len(good) and len(bad)):
        return None, None
    values = np.unique(table[:, 1])
    marks = np.append(((values[:-1] + values[1:]) / 2).round(3), current)  # as it will be typed into a configuration
    accuracy = (1 - np.searchsorted(good, marks) / len(good) + np.searchsorted(bad, marks) / len(bad)) / 2
    best = np.lexsort((np.abs(marks - current), -accuracy.round(12)))[0]
    return float(marks[best]), float(accuracy[best])
