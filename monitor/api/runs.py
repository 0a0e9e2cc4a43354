"""A run with its answers, as the Python API returns it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from monitor.api.tables import CASES_LISTED, Block, PassOrFail, RowList, TextTable, case_blocks
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.summaries import pass_rates_missed
from monitor.domain.text import Document
from monitor.reports.cases import case_title, fell_short, shortfall_lines
from monitor.reports.documents import ask_document, metric_document, run_document, with_score_columns


@dataclass(frozen=True, kw_only=True)
class MetricResult:
    """`value` is the mean, or None if no case was scored."""

    value: float | None
    interval: tuple[float, float] | None
    pass_rate: float | None
    baseline: float | None
    scored: int
    skipped: int
    failed: int


@dataclass(frozen=True, repr=False)
class RunResult(PassOrFail):
    run: Run
    asks: Sequence[Ask]
    min_pass_rates: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def metrics(self) -> dict[str, MetricResult]:
        documents: dict[str, Document] = {
            name: dict(metric_document(summary)) for name, summary in self.run.overall.items()
        }
        keys = MetricResult.__annotations__
        return {name: MetricResult(**{key: each[key] for key in keys}) for name, each in documents.items()}

    @cached_property
    def rows(self) -> RowList:
        """One for each ask, in order, with a column `score.METRIC` for each metric."""
        return RowList(with_score_columns(ask_document(ask), self.run.overall) for ask in self.asks)

    @property
    def unmeasured(self) -> list[str]:
        """Why the scores, or a required pass rate, cannot be relied on."""
        note = [] if self.run.status is RunStatus.MEASURED else [f"Not measured. {self.run.note}"]
        return note + pass_rates_missed(self.run, self.min_pass_rates)[1]

    @property
    def problems(self) -> list[str]:
        return self.unmeasured or pass_rates_missed(self.run, self.min_pass_rates)[0]

    @property
    def passed(self) -> bool:
        """Enough cases were answered and graded, and every `min_pass_rate` was reached."""
        return not self.problems

    def to_dict(self) -> Document:
        """As `--json` prints a run."""
        return dict(run_document(self.run))

    def metrics_table(self) -> TextTable:
        rows = [
            [
                name,
                each.value,
                each.interval and "{:.3f} to {:.3f}".format(*each.interval),
                None if each.pass_rate is None else f"{each.pass_rate:.0%}",
                each.scored,
                each.failed,
            ]
            for name, each in self.metrics.items()
            if each.scored or each.failed
        ]
        return TextTable(("Metric", "Mean", "95% interval", "Pass rate", "Scored", "Failed"), rows)

    def _blocks(self) -> Iterator[Block]:
        run = self.run
        yield from self.problems
        yield f"{run.cases:,} cases, {run.answered:,} answered, {run.graded:,} graded"
        yield self.metrics_table()
        if failing := fell_short(run, [ask for ask in self.asks if ask.round == 0]):
            yield f"Cases that fell short: {len(failing):,}"
            listed = [(case_title(ask), shortfall_lines(ask, run.pass_marks)) for ask in failing[:CASES_LISTED]]
            yield from case_blocks(listed, len(failing))
