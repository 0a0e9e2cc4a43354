"""Whether the local judge's verdicts depend on the processor: with its own instructions, and held to AVX2 and float32.

python -m benchmarks.judge_precision DATA [--answers 40]
"""

import argparse
import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.judge_sets import sample
from benchmarks.labelled import item, rows
from benchmarks.sas import WITHOUT_BFLOAT16
from monitor.domain.answers import Item
from monitor.domain.grades import Score, Tally
from monitor.domain.metrics import DEFAULT_PASS_MARK, JUDGED_METRICS
from monitor.scorers.local.judge import LocalJudge
from monitor.scorers.local.settings import LocalJudgeSettings
from monitor.scorers.local.worker import ModelWorker


async def scores(items: Sequence[Item]) -> np.ndarray:
    """Every metric's for every answer, and NaN where there is none."""
    async with ModelWorker() as worker:
        graded = await LocalJudge(LocalJudgeSettings(), worker, JUDGED_METRICS).score(items, Tally())
    grades = (own[metric] for own in graded for metric in JUDGED_METRICS)
    return np.array([grade.value if isinstance(grade, Score) else np.nan for grade in grades])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--answers", type=int, default=40)
    options = parser.parse_args()
    items = [item(row) for row in sample(rows(options.data, "long_answers/mtrag_rated"), options.answers)]
    here = asyncio.run(scores(items))
    os.environ.update(WITHOUT_BFLOAT16)
    there = asyncio.run(scores(items))
    changed = ((here >= DEFAULT_PASS_MARK) != (there >= DEFAULT_PASS_MARK)).sum()
    shift = np.nanmean(there - here)
    print(f"{changed} of {np.isfinite(here).sum()} verdicts change, and the mean score moves by {shift:+.4f}")


if __name__ == "__main__":
    main()
