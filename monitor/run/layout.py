"""Asks of any time, laid out against today's cases and scorers."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.metrics import metric_named
from monitor.domain.runs import Ask, Run
from monitor.domain.sheets import ScoreSheet
from monitor.store.asks import AskScores, without_text
from monitor.store.regrades import Regrades


class RunScores(NamedTuple):
    run: Run
    rows: Sequence[AskScores]


@dataclass(frozen=True)
class ScoreLayout:
    """A score counts if it meets today's standard: today's scorer gave it, against what the case says today."""

    cases: Sequence[Case]
    metrics: Sequence[str]
    versions: Mapping[str, str]
    custom: Collection[str] = ()  # the team's own metrics
    regrades: Regrades = field(default_factory=dict)

    def index_of(self, case: Case) -> int | None:
        """A case is its question. The id, and then the reference, only tell apart those that ask the same."""
        index = self._by_id.get(case.id)
        if index is not None and _asks(self.cases[index]) == _asks(case):
            return index
        return self._by_question.get((*_asks(case), case.references), self._by_question.get(_asks(case)))

    def standard(self, metric: str, index: int) -> str:
        fields = metric_named(metric, self.custom).case_fields(self.cases[index])
        return digest({"metric": metric, "version": self.versions.get(metric)} | fields)

    def is_edited(self, row: AskScores, metric: str, index: int) -> bool:
        fields = metric_named(metric, self.custom).case_fields
        return row.case != self.cases[index] and fields(row.case) != fields(self.cases[index])

    def scores(
        self, row: AskScores, versions: Mapping[str, str], *, with_edited: bool = True
    ) -> dict[str, float | None]:
        """By today's standard, for an ask that scorers of these versions graded. A metric that is left out is stale."""
        if (index := self.index_of(row.case)) is None:
            return {}
        scores, as_it_was = {}, row.case == self.cases[index]
        for metric in self.metrics:
            edited = not as_it_was and self.is_edited(row, metric, index)
            if not edited and metric in versions and versions[metric] == self.versions.get(metric):
                scores[metric] = row.scores.get(metric)
            elif row.run_id in self._regraded_runs and (with_edited or not edited):
                key = row.run_id, row.position, self.standard(metric, index)
                scores |= {metric: self.regrades[key]} if key in self.regrades else {}
        return scores

    def sheet(
        self, at: datetime, versions: Mapping[str, str], rows: Iterable[AskScores], superseded: Container[int] = ()
    ) -> ScoreSheet:
        """For the `superseded` cases, what was graded again because of an edit is left out."""
        kept = [(index, row) for row in rows if (index := self.index_of(row.case)) is not None]
        same_scorers = all(
            metric in versions and versions[metric] == self.versions.get(metric) for metric in self.metrics
        )
        scores = (
            row.scores
            if same_scorers and row.case == self.cases[index]  # as nearly all of a long history is
            else self.scores(row, versions, with_edited=index not in superseded)
            for index, row in kept
        )
        cells = [list(map(each.get, self.metrics)) for each in scores]
        return ScoreSheet(
            at=at,
            cases=np.array([index for index, _ in kept], dtype=np.intp),
            rounds=np.array([row.round for _, row in kept], dtype=np.intp),
            values=np.array(cells, dtype=np.float64).reshape(len(kept), len(self.metrics)),
            answer_hashes=np.array([row.answer_hash for _, row in kept], dtype=np.int64),
        )

    def sheet_of(self, asks: Sequence[Ask], at: datetime, versions: Mapping[str, str]) -> ScoreSheet:
        return self.sheet(at, versions, (without_text(0, position, ask) for position, ask in enumerate(asks)))

    @cached_property
    def _by_id(self) -> dict[str, int]:
        return {case.id: index for index, case in enumerate(self.cases)}

    @cached_property
    def _by_question(self) -> dict[tuple[object, ...], int]:
        return {
            key: index
            for index, case in enumerate(self.cases)
            for key in (_asks(case), (*_asks(case), case.references))
        }

    @cached_property
    def _regraded_runs(self) -> set[int]:
        return {run_id for run_id, _, _ in self.regrades}


def _asks(case: Case) -> tuple[object, ...]:
    return case.question, case.history
