"""A candidate against floors, pass rates and a baseline. It takes no lock, raises no alert and feeds no baseline."""

import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.detection.changed_system import led_by
from monitor.detection.sampling import CaseIndex, rotation
from monitor.detection.windows import FEWEST_CASES
from monitor.diagnosis.causes import diagnose
from monitor.diagnosis.lost_sources import NOT_MADE_UP_FOR, with_lost_sources
from monitor.diagnosis.symptoms import Before, broken_and_steady
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Diagnosis, Drop, Finding, Status
from monitor.domain.answers import Endpoint
from monitor.domain.cases import Case
from monitor.domain.errors import InputError
from monitor.domain.metrics import metric_named
from monitor.domain.runs import Ask, Band, Run, RunStatus, Trigger
from monitor.domain.summaries import summarised, what_went_wrong
from monitor.domain.text import Document
from monitor.gating import criteria
from monitor.gating.baseline import ProductionBaseline, SavedBaseline
from monitor.gating.behaviour import BehaviourComparison
from monitor.gating.criteria import Criterion, Outcome
from monitor.gating.regression import Difference, RegressionTest
from monitor.gating.saved import SavedRun, difference_document, not_comparable, why_not_compared
from monitor.grading.evaluator import Evaluator
from monitor.reports.documents import run_document
from monitor.run.explaining import filled
from monitor.run.follow_up import follow_up
from monitor.run.layout import ScoreLayout
from monitor.run.must_pass import check_must_pass
from monitor.store import asks as ask_store
from monitor.store import runs
from monitor.store.database import Database


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """What the command line adds to a target's floors."""

    pass_rates: Mapping[str, float]
    saved: SavedRun | None = None  # in place of production's baseline
    sample: int | None = None
    allow_regression: str | None = None
    fail_on: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Report:
    run: Run
    asks: Sequence[Ask]
    cases: Sequence[Case]  # what the differences index
    baseline: str | None  # its name, if anything was compared with it
    criteria: Sequence[Criterion]
    differences: Sequence[Difference] = ()
    before: Mapping[str, Ask]  # by case id, where there was a regression
    diagnosis: Finding | None = None
    behaviour: BehaviourComparison | None = None
    notes: Sequence[str]

    @property
    def outcome(self) -> Outcome:
        return criteria.worst(each.outcome for each in self.criteria)

    def document(self) -> Document:
        gate = {
            "outcome": self.outcome,
            "baseline": self.baseline,
            "criteria": [asdict(each) for each in self.criteria],
            "changes": {each.metric: difference_document(each, self.cases) for each in self.differences},
            "behaviour": self.behaviour and self.behaviour.document(),
            "cause": self.diagnosis and self.diagnosis.cause,
            "diagnosis": self.diagnosis and self.diagnosis.summary,
            "notes": self.notes,
        }
        return run_document(self.run) | {"gate": gate}


class Gate:
    """Call `prepare`, which asks nothing and refuses a gate that could not fail, and then `carry_out`."""

    def __init__(
        self, target: Target, options: GateOptions, evaluator: Evaluator, database: Database | None, now: datetime
    ) -> None:
        # A candidate is meant to differ from what production usually says.
        target = replace(
            target, metrics=[m for m in target.metrics if not metric_named(m, evaluator.custom).needs_history]
        )
        evaluator = evaluator.only(target.metrics)
        self.target, self._options, self._now = target, options, now
        self._evaluator, self._database = evaluator, database
        self._layout = ScoreLayout(target.cases, target.metrics, evaluator.versions, evaluator.custom)
        self._floors = {name: floor for name, floor in target.settings.floors.items() if name in target.metrics}
        self._baseline_name = options.saved.name if options.saved else "production's baseline"
        self._baseline: ProductionBaseline | SavedBaseline | None = None
        self._chosen = list(range(len(target.cases)))
        self._known: dict[str, int] = {}  # by metric, how many chosen cases have a baseline
        self._notes: list[str] = []

    async def prepare(self) -> None:
        layout, evaluator, lost = self._layout, self._evaluator, {}
        if saved := self._options.saved:
            saved.require_measured()
            self._choose({layout.index_of(ask.case) for ask in saved.asks if ask.answer})
            self._baseline = await SavedBaseline.read(saved, self.target.settings, layout, evaluator, set(self._chosen))
        else:
            if self._database:
                self._baseline = await ProductionBaseline.read(
                    self._database, self.target.settings, layout, evaluator, self._now
                )
            self._choose(set(np.flatnonzero(self._baseline.reference.known.any(0)).tolist()) if self._baseline else ())
        if baseline := self._baseline:
            self._evaluator = replace(evaluator, usual_sources=baseline.sources)
            self._notes += baseline.notes
            lost = not_comparable(baseline.run, layout, baseline.reference, self._chosen)
            counts = baseline.reference.known[:, self._chosen].sum(1).tolist()
            self._known = {metric: count for metric, count in zip(self.target.metrics, counts, strict=True) if count}
        gaps = why_not_compared(lost)
        if not self._known and not lost:
            gaps = [f"Nothing compares with {self._baseline_name}." if self._baseline else "There is no baseline."]
        if self._options.fail_on and not self._baseline:
            raise InputError(f"--fail-on needs a baseline, and {self.target.name} has none. Give --baseline.")
        if gaps and not self._floors and not self._options.pass_rates:
            lead = f"{self.target.name} has no criterion to pass"
            raise InputError(
                f"{lead}{f' besides {self._baseline_name}' if lost else ''}. {' '.join(gaps)} Set `floors`, or give "
                f"--min-pass-rate or {'another ' if self._baseline else ''}--baseline"
                f"{', or name the metrics that do compare with --metrics' if self._known else ''}."
            )
        if gaps:
            deciding = [
                name for name, given in (("floors", self._floors), ("pass rates", self._options.pass_rates)) if given
            ]
            scope = " for what is not compared" if self._known else ""
            self._notes.append(f"{' '.join(gaps)} Only {' and '.join(deciding)} decide{scope}.")
        if left_out := [metric for metric in self.target.settings.floors if metric not in self._floors]:
            self._notes.append(f"--metrics leaves these floors unchecked: {', '.join(left_out)}.")

    async def carry_out(self, endpoint: Endpoint) -> Report:
        started, target = time.monotonic(), self.target
        first = await self._evaluator.evaluate([target.cases[index] for index in self._chosen], endpoint)
        run = Run(
            target=target.name,
            trigger=Trigger.GATE,
            status=RunStatus.RUNNING,
            started_at=self._now,
            set_size=len(target.cases),
            scorer_versions=self._evaluator.versions,
        )
        run = summarised(
            run, first, target.metrics, pass_marks=target.pass_marks, min_coverage=target.settings.min_coverage
        )
        asks, differences = list(first), list[Difference]()
        if run.status is RunStatus.MEASURED and self._baseline and self._known:
            test = RegressionTest(self._baseline.reference, target.metrics, target.settings, target.cases)
            asks = await follow_up(test, first, self._layout, self._evaluator, endpoint, self._now)
            differences = [await self._unless_lost(each, asks) for each in test.differences()]
            run = self._unless_repeats_failed(run, asks, differences)
            if new := [name for name, each in run.overall.items() if each.scored and name not in self._known]:
                self._notes.append(f"Not tested for a regression: {', '.join(new)}.")
        found, behaviour, allowed = [criteria.coverage(run)], None, bool(self._options.allow_regression)
        if run.status is RunStatus.MEASURED:
            found += [
                *criteria.floors(run, first, self._floors),
                *criteria.pass_rates(run, first, self._options.pass_rates),
                *criteria.regressions(differences, self._known, target.cases, allowed=allowed),
            ]
            if any(case.must_pass for case in target.cases):
                insisted, failing = await check_must_pass(run, asks, target.cases, self._evaluator, endpoint)
                asks, found = [*asks, *insisted], [*found, criteria.must_pass(failing)]
            if self._baseline:
                behaviour = BehaviourComparison.of(await self._baseline.earlier({ask.case.id for ask in first}), first)
                found += criteria.changes(behaviour, self._options.fail_on, allowed=allowed)
        if any(each.outcome is Outcome.ALLOWED for each in found):
            run = replace(run, note=f"A regression was let through: {self._options.allow_regression}")
        fallen = [each for each in differences if each.regressed]
        ids, metrics = {ask.case.id for ask in first}, [each.metric for each in fallen]
        before = await self._baseline.answers(ids, metrics) if fallen and self._baseline else {}
        changes = behaviour.changes if behaviour else ()
        diagnosis = led_by(self._diagnosis(fallen, first, before), changes) if fallen else None
        run = replace(
            self._with_baselines(run, differences),
            extra_asks=len(asks) - len(first),
            usage=self._evaluator.spent.usage,
            duration_seconds=time.monotonic() - started,
        )
        return Report(
            run=await self._database.commit(_save, run, asks) if self._database else run,
            asks=asks,
            cases=target.cases,
            baseline=self._baseline_name if differences else None,
            criteria=found,
            differences=differences,
            before={case_id: old.ask for case_id, old in before.items()},
            diagnosis=diagnosis,
            behaviour=behaviour,
            notes=self._notes,
        )

    def _choose(self, with_baseline: Container[int | None]) -> None:
        """A sample is the same every time, spread over query types, and takes first the cases that have a baseline."""
        cases, size = self.target.cases, self._options.sample
        if size and size < len(cases):
            order = rotation(CaseIndex(cases), len(cases), 0, self._now).tolist()
            self._chosen = sorted(sorted(order, key=lambda index: index not in with_baseline)[:size])
            self._notes.append(f"This is a sample of {size} of the {len(cases)} cases.")

    async def _unless_lost(self, difference: Difference, asks: Sequence[Ask]) -> Difference:
        """Cases that were fixed do not make up for those whose documents have gone."""
        broken = [self.target.cases[index].id for index in difference.broken]
        enough = max(self.target.settings.min_drop * difference.pairs, FEWEST_CASES)
        if difference.regressed or not difference.fixed or len(broken) < enough or self._baseline is None:
            return difference
        before = await self._baseline.answers({ask.case.id for ask in asks}, [difference.metric])
        if len(with_lost_sources(*broken_and_steady(broken, asks, before), asks)) < enough:
            return difference
        self._notes += [NOT_MADE_UP_FOR] * (NOT_MADE_UP_FOR not in self._notes)
        return replace(difference, regressed=True)

    def _unless_repeats_failed(self, run: Run, asks: Sequence[Ask], differences: Sequence[Difference]) -> Run:
        """A suspicion that could not be followed up is no pass."""
        # A case that goes unscored is asked until the rounds run out, so an outage fills the last of them.
        repeats = [ask for ask in asks[run.cases :] if ask.round >= asks[-1].round - 2]
        lost = sum(ask.answer is None or bool(ask.failures) for ask in repeats)
        if lost <= len(repeats) * 2 / 3 or any(each.regressed for each in differences):
            return run
        note = f"Cases that fell could not be asked again. {what_went_wrong(repeats)}"
        return replace(run, status=RunStatus.UNMEASURED, note=note)

    def _diagnosis(self, fallen: Sequence[Difference], first: Sequence[Ask], before: Mapping[str, Before]) -> Diagnosis:
        finding = Finding(
            kind=Kind.QUALITY_DROP,
            status=Status.FIRING,
            drops=tuple(Drop(metric=each.metric, value=each.after, expected=each.before) for each in fallen),
            cases=tuple(dict.fromkeys(self.target.cases[index].id for each in fallen for index in each.broken)),
            notes=("A question counts as broken if it broke on any of these metrics.",) * (len(fallen) > 1),
        )
        return diagnose(
            finding, *broken_and_steady(finding.cases, filled(first, self._evaluator.usual_sources), before)
        )

    def _with_baselines(self, run: Run, differences: Sequence[Difference]) -> Run:
        bands = {}
        for each in differences:
            margin = (each.change.high - each.change.low) / 2
            bands[each.metric] = Band(each.before, max(each.before - margin, 0), min(each.before + margin, 1))
        summaries = (
            each if each.slice else replace(each, baseline=bands.get(each.metric), floor=self._floors.get(each.metric))
            for each in run.summaries
        )
        return replace(run, summaries=tuple(summaries))


def _save(connection: Connection, run: Run, asks: Sequence[Ask]) -> Run:
    """Begun only now, since no lock would tell anyone that a gate left running had died."""
    run_id = runs.begin(connection, run.target, run.trigger, run.started_at).id
    assert run_id is not None
    runs.finish(connection, run := replace(run, id=run_id))
    ask_store.save(connection, run.target, run_id, asks)
    return run
