"""A run's scores as arrays, the form in which the statistics read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreSheet:
    """A row for each ask, a column for each metric, both described by the lists the sheet was built against.

    `cases` indexes today's eval set, and the columns of `values` are today's metrics. Asks of cases that have since
    been removed are left out. A cell is NaN where there is no score that compares with today's: the ask went
    unanswered, the grade was skipped or failed, or the case or scorer has changed since.
    """

    at: datetime
    cases: NDArray[np.intp]
    rounds: NDArray[np.intp]
    values: NDArray[np.float64]
    answer_hashes: NDArray[np.int64]  # equal for equal answers with equal passages; 0 if unanswered


History = Sequence[ScoreSheet]  # oldest first


def joined(sheets: Sequence[ScoreSheet]) -> ScoreSheet:
    """The rounds of one run as one sheet."""
    return ScoreSheet(
        at=sheets[0].at,
        cases=np.concatenate([sheet.cases for sheet in sheets]),
        rounds=np.concatenate([sheet.rounds for sheet in sheets]),
        values=np.concatenate([sheet.values for sheet in sheets]),
        answer_hashes=np.concatenate([sheet.answer_hashes for sheet in sheets]),
    )
