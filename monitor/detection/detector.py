"""Detecting a drop in one run: what to ask, when to ask more, and what to conclude."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from monitor.detection.baseline import detectable_drops, healthy_runs, predict
from monitor.detection.clustering import design_effect
from monitor.detection.evidence import DropEvidence
from monitor.detection.floors import Floors
from monitor.detection.net_effect import ruled_out
from monitor.detection.noise import GRADUAL_WEIGHT_FLOOR, LONGEST_STREAK, WEIGHT_FLOOR, Churn
from monitor.detection.sampling import CaseIndex, Indexes, rotation
from monitor.detection.score_matrix import Flags, RecentMatrix, ScoreMatrix
from monitor.detection.settings import DetectionSettings
from monitor.detection.state import DetectorState, history_start, in_force, open_incident
from monitor.detection.verdict import DropVerdict
from monitor.detection.windows import FEWEST_CASES, WEEK, WindowTest, plan
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Finding, Incident, Status
from monitor.domain.cases import Case, Slice
from monitor.domain.metrics import CORRECTNESS
from monitor.domain.runs import Band
from monitor.domain.sheets import History, ScoreSheet, joined

CACHE_CONTROLS = 12  # sound cases asked twice, to see whether the endpoint gives a new draw at all
BAND_ERRORS = 2
BREAK_SOUGHT = 0.05  # the size worth extra asks to find on the day; half of it for correctness, which matters most

Review = Callable[[Finding, Incident], Finding]  # may hold back a finding that would end the incident


@dataclass(frozen=True, slots=True, kw_only=True)
class Conclusion:
    findings: tuple[Finding, ...]
    baselines: Mapping[tuple[str, Slice | None], Band]  # for the cases scored in round 0
    detectable_drops: Mapping[str, float]
    paired: Mapping[str, int]  # by metric, how many cases were held against a baseline
    ruled_out: Mapping[
        str, tuple[float, float]
    ]  # by metric: the net drop, and the largest that the run leaves possible
    state: dict[str, Any]
    offset: Finding | None  # what would have fired, had cases that rose not made up for those that fell
    broken: Finding | None = None  # the cases that asking again showed to be broken, however likely that is by luck
    # The scores cannot tell these two, so they are filled in from the answers' sources.
    has_lost_documents: bool = False
    in_doubt: tuple[str, ...] = ()  # metrics that keep their baseline, since documents may have been lost


def panel_due(
    settings: DetectionSettings, cases: CaseIndex, former_ids: Mapping[int, str], state: DetectorState, now: datetime
) -> Indexes:
    """A run begins with the first `sample_size` of these."""
    return rotation(cases.under_ids(former_ids), settings.sample_size, state.cursor, now)


class DropDetector:
    """Alternate `next_asks` and `record` until there is nothing to ask, then `conclude`."""

    def __init__(
        self,
        *,
        settings: DetectionSettings,
        cases: Sequence[Case],
        metrics: Sequence[str],
        history: History,
        state: Mapping[str, Any],
        open_incidents: Sequence[Incident],
        accepted_at: datetime | None,
        runs_per_day: float,
        now: datetime,
        former_ids: Mapping[int, str] = MappingProxyType({}),
        floors: Mapping[str, float] | None = None,
        thorough: bool = False,
    ) -> None:
        """`former_ids` are those of renamed cases, by index. `floors` are in force in place of the configured ones.

        A `thorough` run asks the whole panel even with no suspicion, as when the system behaves differently.
        """
        self._thorough = thorough
        self._settings, self._metrics, self._runs_per_day, self._now = settings, list(metrics), runs_per_day, now
        self._state = DetectorState.model_validate(state)
        self._start = history_start(settings, state, open_incidents, now)
        self._floors_in_force = settings.floors if floors is None else floors
        self._incident = open_incident(open_incidents, Kind.QUALITY_DROP)
        self._floor_incident = open_incident(open_incidents, Kind.BELOW_FLOOR)
        self._cases = cases if isinstance(cases, CaseIndex) else CaseIndex(cases)
        # From here on a case goes by its index on the panel, in the order due.
        self._panel = panel_due(settings, self._cases, former_ids, self._state, now)
        self._panel_indexes = self._cases.panel_indexes(self._panel)
        self._groups, self._members = self._cases.groups(self._panel, FEWEST_CASES)
        conversations = self._cases.conversations
        self._design_effect = 1 if conversations is None else design_effect(conversations[self._panel], self._members)
        self._subset = min(settings.sample_size, len(self._panel))
        self._sizes_sought = np.array([BREAK_SOUGHT / (2 if name == CORRECTNESS else 1) for name in metrics])

        healthy = healthy_runs(history, self._state, open_incidents, accepted_at)
        self._past = ScoreMatrix.of(healthy, self._panel_indexes, len(metrics), follow_ups=False)
        self._churn = [self._state.churn.get(name, Churn()) for name in metrics]
        self._plan = plan(
            self._past, self._churn, settings.baseline_days, frozen=bool(self._incident or settings.fixed_drop)
        )
        self._history = history[1 - WEEK :]
        self._earlier = self._lay_out(in_force(history, self._state, accepted_at)[1 - WEEK :])

        self._asked = np.zeros(len(self._panel), dtype=np.intp)
        self._sheets: list[ScoreSheet] = []
        self._recent = self._earlier
        self._tests: list[WindowTest] = []
        self._checked_cache = False

    def next_asks(self) -> list[int]:
        """Indexes into the cases: first the day's subset, then follow-ups, then none."""
        if not self._sheets:
            panel_indexes = np.arange(self._subset)
        else:
            room = self._subset + self._settings.extra_asks_allowed - self._asked.sum()
            panel_indexes = self._follow_ups(room)[:room] if room > 0 else np.arange(0)
        asks: list[int] = self._panel[panel_indexes].tolist()
        return asks

    def record(self, sheet: ScoreSheet) -> None:
        self._sheets.append(sheet)
        self._asked[self._panel_indexes[sheet.cases]] += 1
        self._today = self._lay_out([replace(joined(self._sheets), at=self._now)])
        self._recent = self._earlier + self._today
        bar = self._state.near_misses.bar(self._settings.false_alarms_per_year)
        # Cases that rose do not make up for lost sources, so they cannot end such an incident either.
        net = not (self._incident and self._incident.finding.cause is Cause.RETRIEVAL)
        self._tests = []
        latest = {runs: self._recent[-runs:] for _, runs, _ in self._plan}
        for window, runs, baseline in self._plan:
            floor = GRADUAL_WEIGHT_FLOOR if window.gradual else WEIGHT_FLOOR
            evidence = DropEvidence(
                baseline, latest[runs], self._members, design_effect=self._design_effect, weight_floor=floor
            )
            today = self._tests[0] if self._tests else None
            self._tests.append(
                WindowTest(
                    window,
                    evidence,
                    self._metrics,
                    self._settings,
                    self._runs_per_day,
                    bar,
                    self._state.reshuffled_at,
                    today,
                    net,
                )
            )

    def conclude(self, *, measured: bool = True, review: Review | None = None) -> Conclusion:
        findings, state = self.decide(measured=measured, review=review)
        sizes = detectable_drops(self._tests[0], len(self._panel)) if self._tests else np.zeros(0)
        pairs = self._tests[0].evidence.cases[:, 0] if self._tests else np.zeros(0)
        return Conclusion(
            findings=findings,
            baselines=self._bands(),
            detectable_drops={m: float(size) for m, size in zip(self._metrics, sizes, strict=False) if size > 0},
            paired={m: int(count) for m, count in zip(self._metrics, pairs, strict=False)},
            ruled_out=self._ruled_out(),
            state=state,
            offset=self._offset(),
            broken=self._broken(),
        )

    def _ruled_out(self) -> dict[str, tuple[float, float]]:
        if not self._tests:
            return {}
        evidence = self._tests[0].evidence
        figures = zip(self._metrics, evidence.drop[:, 0].tolist(), ruled_out(evidence).tolist(), strict=True)
        return {metric: (drop, bound) for metric, drop, bound in figures if not np.isnan(bound)}

    def _offset(self) -> Finding | None:
        if (
            self._incident
            or self._settings.fixed_drop
            or not any((test.fallen != test.firing).any() for test in self._tests)
        ):
            return None
        return self._verdict().on_healthy([replace(test, net=False) for test in self._tests], self._past)

    def _broken(self) -> Finding | None:
        if self._incident or self._settings.fixed_drop or not self._tests:
            return None
        return self._verdict().on_broken_cases(self._tests[0])

    def _verdict(self) -> DropVerdict:
        return DropVerdict(self._metrics, self._groups, self._members, self._ids, self._removed(self._incident))

    @cached_property
    def _ids(self) -> list[str]:
        ids: list[str] = self._cases.ids[self._panel].tolist()
        return ids

    def decide(
        self, *, measured: bool = True, review: Review | None = None
    ) -> tuple[tuple[Finding, ...], dict[str, Any]]:
        """The findings and the state alone, which is all that a simulation needs."""
        verdict = self._verdict()
        today = self._tests[0] if self._tests else None
        good_runs = 1
        if self._settings.fixed_drop:
            findings = [verdict.by_fixed_rule(self._first_round(), self._settings.fixed_drop, self._incident)]
        elif self._incident:
            finding, good_runs = verdict.on_incident(today, self._recent, self._incident)
            findings = [finding]
        else:
            findings = [verdict.on_healthy(self._tests, self._past)]
        if floors := self._floors():
            findings.append(floors.finding(self._ids, self._removed(self._floor_incident)))
        for at, incident in enumerate((self._incident, self._floor_incident)[: len(findings)]):
            if incident and findings[at].status is Status.FIRING:
                findings[at] = replace(findings[at], onset=incident.since)
            elif findings[at].status.closes and not measured:
                # What was graded can prove a drop, but not that the rest is well.
                findings[at] = replace(findings[at], status=Status.UNKNOWN, summary="", drops=())
            elif incident and review:
                findings[at] = review(findings[at], incident)
        return tuple(findings), self._next_state(findings, good_runs, measured).model_dump(
            mode="json", exclude_none=True
        )

    def _next_state(self, findings: Sequence[Finding], good_runs: int, measured: bool) -> DetectorState:
        state = self._state
        cursor = (state.cursor + self._subset / max(len(self._panel), 1)) % 1
        if not measured:
            return state.model_copy(update={"cursor": cursor})
        periods = [period for period in state.bad_periods if period[1] > self._start]
        # However long a pause lasts, it takes up only one baseline's worth of the history that is read.
        if state.last_run and (paused := state.last_run + timedelta(days=self._settings.baseline_days)) < self._now:
            periods.append((paused, self._now))
        if self._incident and findings[0].status.closes:
            periods.append((self._incident.since, self._recent.times[-good_runs]))
        met_since = self._now if self._floor_incident and findings[1].status.closes else state.floors_met_since
        near_misses, churn = state.near_misses, state.churn
        if self._tests and not self._incident:
            near = any(test.is_near_miss for test in self._tests)
            near_misses = near_misses.after_run(near=near, runs_per_day=self._runs_per_day)
            lately = self._tests[0].evidence.baseline.noise.churn_lately
            churn = {
                name: old.after_run(new, days=1 / self._runs_per_day, history_days=2 * self._settings.baseline_days)
                for name, old, new in zip(self._metrics, self._churn, lately, strict=True)
            }
        return DetectorState(
            churn=churn,
            near_misses=near_misses,
            cursor=cursor,
            last_run=self._now,
            bad_periods=tuple(periods),
            floors_met_since=met_since,
            reshuffled_at=self._now if self._is_reshuffled() else state.reshuffled_at,
        )

    def _is_reshuffled(self) -> bool:
        return any(test.fallen.any() and (test.fallen & test.offset & test.rose).any() for test in self._tests)

    def _removed(self, incident: Incident | None) -> int:
        return len(set(incident.finding.cases).difference(case.id for case in self._cases)) if incident else 0

    def _follow_ups(self, room: int) -> Indexes:
        unasked = np.flatnonzero(self._asked == 0)
        tests = [] if self._settings.fixed_drop else self._tests
        # Repeats may not crowd out the rest of the panel.
        spare = max(room - len(unasked), self._settings.extra_asks_allowed // 3 - np.maximum(self._asked - 1, 0).sum())
        if len(repeats := self._repeats(self._unconfirmed(tests), spare)):
            return repeats
        if len(unasked) and (
            (tests and (self._incident or self._thorough)) or ((floors := self._floors()) and floors.suspicious)
        ):
            return unasked
        if not tests:
            return unasked[:0]
        today = tests[0].evidence
        known = today.baseline.matrix.sums.count[:, unasked] > 0
        comparable = np.minimum(known.sum(1), today.recent.scored[0].sum(1))
        if len(unasked) == len(self._panel) - self._subset and (thin := today.cases[:, 0] < comparable / 2).any():
            # Most of the subset has no history for some metric, as on a second run, so ask cases that have one.
            return unasked[np.flatnonzero(known[thin].any(0))[: self._subset]]
        suspicious, breaking = any(test.suspicious for test in tests), tests[0].may_have_broken(self._sizes_sought)
        if not suspicious and not breaking.any():
            return unasked[:0]
        # A few broken cases are followed up among those that could show a break.
        telling = known if suspicious else np.isfinite(today.baseline.needed[breaking][:, unasked])
        if telling.any():
            # Half a subset more at a time settles most suspicions.
            step = None if any(test.fallen.any() for test in tests) else (self._subset + 1) // 2
            return unasked[telling.any(0)][:step]
        if not self._checked_cache and any(test.evidence.echoed.any() for test in tests):
            self._checked_cache = True
            return np.flatnonzero(self._asked == 1)[:CACHE_CONTROLS]
        # Before falls can page, the cases that rose get the same hearing.
        fallen = np.any([test.fallen.any(1) for test in tests], 0)
        weighed = [test.evidence for test in tests if fallen.any() and (test is tests[0] or test.fallen.any())]
        return self._repeats([evidence.mirrored.unconfirmed[fallen] for evidence in weighed], spare)

    def _unconfirmed(self, tests: Sequence[WindowTest]) -> list[Flags]:
        """Cases that have fallen but not often enough to rule out luck, less first falls that are too few to matter."""
        if not tests:
            return []
        worth = tests[0].worth_repeating(self._sizes_sought)[:, None] | bool(self._incident)
        return [test.evidence.unconfirmed & (worth | (test.evidence.streak > 1)) for test in tests]

    def _repeats(self, unconfirmed: Sequence[Flags], spare: int) -> Indexes:
        """Which of these cases to ask again: those begun first, and no more new ones than can be finished."""
        wanted = np.zeros(len(self._panel), dtype=bool)
        for cases in unconfirmed:
            wanted |= cases.any(0)
        begun = np.flatnonzero(wanted & (self._asked > 1) & (self._asked <= LONGEST_STREAK))
        fresh = np.flatnonzero(wanted & (self._asked == 1))[: max(spare - len(begun), 0) // 2]
        return np.concatenate([begun, fresh])[: max(spare, 0)]

    def _lay_out(self, sheets: History) -> RecentMatrix:
        return RecentMatrix.of_all_asks(sheets, self._panel_indexes, len(self._metrics))

    def _first_round(self) -> WindowTest | None:
        if not self._tests:
            return None
        return replace(
            self._tests[0], evidence=replace(self._tests[0].evidence, recent=self._lay_out(self._sheets[:1]))
        )

    def _floors(self) -> Floors | None:
        if not self._settings.floors and not self._floor_incident:
            return None
        since = self._state.floors_met_since
        recent = self._lay_out([sheet for sheet in self._history if since is None or sheet.at >= since]) + self._today
        wobble = self._plan[0][2].noise.wobble[:, 0] if self._plan else np.zeros(len(self._metrics))
        past = self._plan[0][2].matrix if self._plan else self._past
        return Floors(
            self._settings,
            self._floors_in_force,
            self._metrics,
            recent,
            past,
            wobble,
            self._floor_incident,
            self._runs_per_day,
        )

    def _bands(self) -> dict[tuple[str, Slice | None], Band]:
        if (first := self._first_round()) is None:
            return {}
        groups, members = self._cases.groups(self._panel, 1)
        expected, error = predict(first.evidence.baseline, first.evidence.recent.scored[0], members)
        low, high = (np.clip(expected + side * BAND_ERRORS * error, 0, 1) for side in (-1, 1))
        return {
            (self._metrics[row], groups[group]): Band(*(float(edge[row, group]) for edge in (expected, low, high)))
            for row, group in np.argwhere(~np.isnan(expected))
        }
