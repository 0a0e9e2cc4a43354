"""`monitor.gate`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monitor.api import arguments
from monitor.api.arguments import ColumnNames, ConfigSource, FilePath, PassRates, Rows, System
from monitor.api.blocking import blocking
from monitor.api.runs import MetricResult, RunResult
from monitor.api.stored import RunName, find_saved, is_stored
from monitor.api.tables import CASES_LISTED, Block, PassOrFail, RowList, TextTable, case_blocks
from monitor.config.load import load_target
from monitor.config.settings import Config
from monitor.config.targets import Target, TargetSettings
from monitor.datasets.load import load_eval_set
from monitor.datasets.write import atomic_write
from monitor.domain.errors import InputError
from monitor.domain.text import Document
from monitor.gating import wording
from monitor.gating.behaviour import checked_fail_on
from monitor.gating.candidate import GateOptions, Report
from monitor.gating.criteria import Outcome, worst
from monitor.gating.running import run_gates, with_judge_model
from monitor.gating.saved import SavedRun, results_document, results_file
from monitor.grading.evaluator import Progress, no_progress
from monitor.reports.cases import case_title
from monitor.review.editing import with_edits
from monitor.store.database import Database


@dataclass(frozen=True, repr=False)
class GateResult(PassOrFail):
    reports: Sequence[Report]  # one for each target
    withheld_credentials: bool = False  # from a candidate on another origin, which then answered nothing

    @property
    def outcome(self) -> Outcome:
        return worst(each.outcome for each in self.reports)

    @property
    def passed(self) -> bool:
        return not self.outcome.exit_status

    @property
    def runs(self) -> dict[str, RunResult]:
        """By target."""
        return {each.run.target: RunResult(each.run, each.asks) for each in self.reports}

    @property
    def metrics(self) -> dict[str, MetricResult]:
        return self.run_of(None).metrics

    @property
    def rows(self) -> RowList:
        return self.run_of(None).rows

    def run_of(self, target: str | None) -> RunResult:
        runs = self.runs
        if len(runs) > 1 and target not in runs:
            raise InputError(f"This gate has several targets, so choose one: {', '.join(runs)}.")
        return runs.get(target or "", next(iter(runs.values())))

    def to_dict(self) -> Document:
        """What `gate --json` prints."""
        return {"runs": [each.document() for each in self.reports]}

    def to_json(self) -> str:
        """What `gate --out` writes: the raw results, which can be a later gate's baseline."""
        return results_file([each.document() | results_document(each.run, each.asks) for each in self.reports])

    def save(self, path: FilePath) -> None:
        with atomic_write(Path(path)) as file:
            file.write(self.to_json())

    def _blocks(self) -> Iterator[Block]:
        for report in self.reports:
            yield f"{wording.headline(report)}."
            yield from (f"{each.outcome}: {each.summary}" for each in wording.worth_a_line(report))
            yield from wording.explanations(report)
            if report.differences:
                yield TextTable(
                    wording.CHANGE_COLUMNS, [wording.change_cells(each) for each in wording.telling(report.differences)]
                )
            elif report.run.graded:
                yield RunResult(report.run, report.asks).metrics_table()
            blamed = wording.blamed(report, report.criteria)
            listed = [(case_title(case[1]), wording.case_lines(*case)) for case in blamed[:CASES_LISTED]]
            yield from case_blocks(listed, len(blamed))
        if self.withheld_credentials:
            yield "The candidate is on another origin, so it got no credentials. keep_credentials=True sends them."


AnyRun = RunName | RunResult | GateResult


async def gate_async(
    system: System | None = None,
    cases: Rows | None = None,
    *,
    metrics: Iterable[str] | None = None,
    floors: Mapping[str, float] | None = None,
    min_pass_rate: PassRates | None = None,
    baseline: AnyRun | None = None,
    sample: int | None = None,
    allow_regression: str | None = None,
    fail_on: Iterable[str] | None = None,
    columns: ColumnNames | None = None,
    endpoint: Mapping[str, Any] | None = None,
    keep_credentials: bool = False,
    config: ConfigSource | None = None,
    target: str | None = None,
    judge_model: str | None = None,
    database: bool = True,
    progress: Progress = no_progress,
) -> GateResult:
    """Ask `system`, a URL or a function, the `cases`, and hold it to floors, pass rates and a baseline.

    What is left out is taken from the configured target, and the baseline is then production's.
    Raises InputError for bad input. A gate that could not be measured is returned, and has not `passed`.
    """
    with arguments.naming_arguments():
        if allow_regression is not None and not allow_regression.strip():
            raise InputError("--allow-regression needs a reason.")
        if sample is not None and sample < 1:
            raise InputError("--sample must be at least 1.")
        fail_on = checked_fail_on(fail_on)
        needs_target = system is None or cases is None or target is not None
        source = arguments.DEFAULT_CONFIG if needs_target and config is None else config
        loaded = Config() if source is None else arguments.read_config(source, database=database)
        loaded = with_judge_model(loaded, judge_model)
        configured: Sequence[TargetSettings | None] = [None]
        if needs_target or loaded.targets:
            of_one = system is not None or cases is not None or is_stored(baseline)
            configured = [loaded.select_one(target)] if of_one else loaded.select_probed(target)
        stored = database and arguments.has_database(source)
        with closing(loaded.open_database()) if stored else nullcontext() as opened:
            plans = []
            for settings in configured:
                settings = arguments.target_for(system, settings, endpoint, keep_credentials=keep_credentials)
                assert settings is not None
                candidate = _candidate(loaded, settings, cases, columns, metrics, floors or {})
                if opened and cases is None:
                    candidate = await opened.fetch(with_edits, candidate)
                options = GateOptions(
                    pass_rates=arguments.pass_rates(min_pass_rate, candidate.metrics, candidate.pass_marks),
                    saved=None if baseline is None else saved_run(baseline, candidate.name, loaded, opened),
                    sample=sample,
                    allow_regression=allow_regression,
                    fail_on=fail_on,
                )
                plans.append((candidate, options))
            reports = await run_gates(loaded, opened, plans, progress)
    withheld = False
    if isinstance(system, str) and configured[0] and not reports[0].run.answered:
        trusted = arguments.target_for(system, configured[0], endpoint, keep_credentials=True)
        withheld = trusted is not None and trusted.endpoint != plans[0][0].settings.endpoint
    return GateResult(reports, withheld)


gate = blocking(gate_async)


def saved_run(run: AnyRun, target: str | None, config: Config, database: Database | None) -> SavedRun:
    found = run.run_of(target) if isinstance(run, GateResult) else run
    if isinstance(found, RunResult):
        return SavedRun(f"run {found.run.id}" if found.run.id else "the given run", found.run, found.asks)
    return find_saved(found, target, config, database)


def _candidate(
    config: Config,
    settings: TargetSettings,
    cases: Rows | None,
    columns: ColumnNames | None,
    metrics: Iterable[str] | None,
    floors: Mapping[str, float],
) -> Target:
    config.require_known_metrics(floors, "floors", quoting=True)
    arguments.require_shares(floors, "The floor")
    settings = settings.model_copy(update={"floors": {**settings.floors, **floors}})
    read = () if cases is None else load_eval_set(cases, arguments.checked_columns(columns)).cases
    target = load_target(config, settings, read)
    target = replace(target, metrics=arguments.chosen_metrics(metrics, config) or target.metrics)
    if unscored := [metric for metric in floors if metric not in target.metrics]:
        raise InputError(f"floors: {unscored[0]} has a floor but is not in `metrics`.")
    return target
