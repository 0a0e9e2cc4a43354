"""Asks of any time, laid out against today's cases and scorers."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np

from monitor.domain.cases import Case
from monitor.domain.metrics import metric_named
from monitor.domain.runs import Ask
from monitor.domain.sheets import ScoreSheet
from monitor.store.asks import AskScores, without_text


class ScoreLayout:
    """Today's cases and scorer versions, in which every score sheet is laid out."""

    def __init__(self, cases: Sequence[Case], metrics: Sequence[str], versions: Mapping[str, str]) -> None:
        self.cases = cases
        self._index = {case.id: index for index, case in enumerate(cases)}
        self.metrics = metrics
        self._versions = versions

    def sheet(self, at: datetime, versions: Mapping[str, str], rows: Iterable[AskScores]) -> ScoreSheet:
        """Lay out asks that were graded by scorers of these versions."""
        kept = [row for row in rows if row.case.id in self._index]
        cells = [list(map(self.comparable(row).get, self.metrics)) for row in kept]
        values = np.array(cells, dtype=np.float64).reshape(len(kept), len(self.metrics))
        values[:, [not self.same_scorer(metric, versions) for metric in self.metrics]] = np.nan
        return ScoreSheet(
            at=at,
            cases=np.array([self._index[row.case.id] for row in kept], dtype=np.intp),
            rounds=np.array([row.round for row in kept], dtype=np.intp),
            values=values,
            answer_hashes=np.array([row.answer_hash for row in kept], dtype=np.int64),
        )

    def sheet_of(self, asks: Sequence[Ask], at: datetime, versions: Mapping[str, str]) -> ScoreSheet:
        return self.sheet(at, versions, (without_text(0, position, ask) for position, ask in enumerate(asks)))

    def same_scorer(self, metric: str, versions: Mapping[str, str]) -> bool:
        return versions.get(metric) == self._versions.get(metric)

    def comparable(self, row: AskScores) -> Mapping[str, float | None]:
        """The ask's scores for which its case has not been edited since."""
        today = self.cases[self._index[row.case.id]]
        if row.case == today:
            return row.scores
        return {
            name: value
            for name, value in row.scores.items()
            if metric_named(name).case_fields(row.case) == metric_named(name).case_fields(today)
        }
