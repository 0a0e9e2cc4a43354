"""`monitor.compare`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from monitor.api.arguments import DEFAULT_CONFIG, ConfigSource, naming_arguments
from monitor.api.gating import AnyRun, saved_run
from monitor.api.stored import is_stored, opened_for
from monitor.api.tables import CASES_LISTED, Block, PassOrFail, TextTable, case_blocks
from monitor.domain.runs import Ask
from monitor.domain.text import Document
from monitor.gating import saved, wording
from monitor.gating.behaviour import checked_fail_on
from monitor.gating.criteria import Criterion, Outcome, changes, worst
from monitor.reports.cases import case_title
from monitor.reports.documents import run_document

WORSE = "regression"


@dataclass(frozen=True, kw_only=True)
class MetricChange:
    """One metric, over the `pairs` cases that both runs scored. `broken` and `fixed` hold ids."""

    pairs: int
    before: float
    after: float
    change: float
    interval: tuple[float, float]
    broken: Sequence[str]
    fixed: Sequence[str]
    verdict: Literal["same", "worse", "better", "unclear"]


@dataclass(frozen=True, repr=False)
class CompareResult(PassOrFail):
    comparison: saved.RunComparison
    fail_on: Sequence[str] = ()

    @property
    def criteria(self) -> list[Criterion]:
        """One for each name in `fail_on`."""
        found = list(
            changes(self.comparison.behaviour, [name for name in self.fail_on if name != WORSE], allowed=False)
        )
        return [self._regression(), *found] if WORSE in self.fail_on else found

    def _regression(self) -> Criterion:
        if worse := [each.metric for each in self.comparison.differences if each.regressed]:
            return Criterion("regression", None, Outcome.FAILED, f"Worse beyond luck: {', '.join(worse)}.")
        if apart := self.comparison.scored_otherwise:
            summary = f"Another judge or model scored {', '.join(apart)}, so a drop there would not show."
            return Criterion("regression", None, Outcome.UNMEASURED, summary)
        return Criterion("regression", None, Outcome.PASSED, "No metric is worse beyond luck.")

    @property
    def outcome(self) -> Outcome:
        return worst([Outcome.PASSED, *(each.outcome for each in self.criteria)])

    @property
    def passed(self) -> bool:
        """Nothing in `fail_on` failed or went unmeasured."""
        return not self.outcome.exit_status

    @property
    def changes(self) -> dict[str, MetricChange]:
        keys = MetricChange.__annotations__
        documents = self.to_dict()["changes"]
        return {metric: MetricChange(**{key: each[key] for key in keys}) for metric, each in documents.items()}

    def to_dict(self) -> Document:
        """What `compare --json` prints."""
        found = self.comparison
        by_metric = {
            each.metric: saved.difference_document(each, found.cases) | {"verdict": wording.verdict(each)}
            for each in found.differences
        }
        sides = [run_document(side.run) for side in (found.before, found.after)]
        return {
            "runs": sides,
            "changes": by_metric,
            "behaviour": found.behaviour.document(),
            "criteria": [asdict(each) for each in self.criteria],
            "notes": found.notes,
        }

    def changed_cases(self, how: Literal["broken", "fixed"]) -> list[tuple[Ask, Ask, list[str]]]:
        """Each with its two asks and the metrics on which it changed."""
        found, metrics = self.comparison, dict[str, list[str]]()
        for each in found.differences:
            for index in each.broken if how == "broken" else each.fixed:
                metrics.setdefault(found.cases[index].id, []).append(each.metric)
        old, new = found.before.first_asks, found.after.first_asks
        return [(old[case_id], new[case_id], names) for case_id, names in metrics.items()]

    def _blocks(self) -> Iterator[Block]:
        rows = [
            [*wording.change_cells(each), wording.verdict(each)]
            for each in wording.telling(self.comparison.differences)
        ]
        yield TextTable((*wording.CHANGE_COLUMNS, "Verdict"), rows)
        yield from wording.behaviour_lines(self.comparison.behaviour)
        yield from (f"{each.outcome}: {each.summary}" for each in self.criteria)
        yield from self.comparison.notes
        for how in "broken", "fixed":
            cases = self.changed_cases(how)
            yield f"Cases {how}: {len(cases):,}"
            listed = [(case_title(case[1]), wording.case_lines(*case)) for case in cases[:CASES_LISTED]]
            yield from case_blocks(listed, len(cases))


def compare(
    before: AnyRun,
    after: AnyRun,
    *,
    config: ConfigSource = DEFAULT_CONFIG,
    target: str | None = None,
    fail_on: Iterable[str] | None = None,
) -> CompareResult:
    """Pair the cases of two runs: results of `score` or `gate`, ids, "latest", or files from `gate --out`."""
    with naming_arguments(), opened_for([before, after], config) as (loaded, database):
        fail_on = checked_fail_on(fail_on, WORSE)
        sides = [saved_run(each, target, loaded, database) for each in (before, after)]
        if database and is_stored(before):
            with database.read() as connection:
                sides[0] = saved.filled_in(connection, *sides)
        return CompareResult(saved.compare(*sides), fail_on)
