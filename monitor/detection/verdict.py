"""From the evidence to a finding: what fell, where and since when, or whether it has recovered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from monitor.detection import wording
from monitor.detection.evidence import DropEvidence
from monitor.detection.noise import steadiness, sure_part
from monitor.detection.score_matrix import Flags, Floats, RecentMatrix, ScoreMatrix, ratio
from monitor.detection.windows import COVERED, FEWEST_CASES, RECOVERY_RUNS, ROUNDING, WindowTest
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Finding, Incident, Status
from monitor.domain.cases import Slice
from monitor.domain.metrics import CORRECTNESS, DEFAULT_PASS_MARK

Cell = tuple[int, int]  # metric and group

WORST_SLICES = 3
STILL_DOWN = 0.005  # it takes less evidence to keep an incident open than to open one,
STILL_LARGE = 0.75  # and a smaller share of `min_drop`
RECOVERY_CHURN_DAYS = 10  # or a drop left long enough would pass for churn


def quality(status: Status, summary: str, drops: Sequence[Drop] = ()) -> Finding:
    return Finding(kind=Kind.QUALITY_DROP, status=status, summary=summary, drops=tuple(drops))


_UNWATCHED = quality(Status.UNWATCHED, "What had dropped is no longer measured, and was not seen to recover.")


@dataclass(frozen=True)
class DropVerdict:
    metrics: Sequence[str]
    groups: Sequence[Slice | None]
    members: Floats
    ids: Sequence[str]  # of the panel's cases
    removed: int  # how many of the open incident's cases have left the eval set

    def on_healthy(self, tests: Sequence[WindowTest], past: ScoreMatrix) -> Finding:
        """When no incident is open. The first test is that of this run alone."""
        firing = [test for test in tests if test.firing.any()]
        if firing:
            # A mean over several runs understates a fall that is still going on, so quote this run if it suffices.
            latest = replace(firing[0], evidence=replace(firing[0].evidence, recent=tests[0].evidence.recent))
            shown = latest if latest.firing.any() else firing[0]
            finding = self._describe(shown, shown.firing, ongoing=False)
            sudden = [test for test in firing if not test.window.gradual]
            return replace(finding, onset=_onset((sudden or firing)[-1], past))
        if not tests or not tests[0].evidence.paired.any():
            return quality(Status.UNKNOWN, "There is no baseline to compare with yet.")
        return quality(Status.OK, "Every metric is within its usual range.")

    def on_broken_cases(self, today: WindowTest) -> Finding | None:
        """What would fire if evidence other than the scores ruled out luck."""
        if not (cells := _several_broken(today, today.evidence.broken, today.settings.min_drop)).any():
            return None
        indexes = np.flatnonzero(today.evidence.broken[cells.any(1)].any(0)).tolist()
        return replace(self._describe(today, cells, ongoing=False), cases=tuple(self.ids[index] for index in indexes))

    def on_incident(self, today: WindowTest | None, recent: RecentMatrix, incident: Incident) -> tuple[Finding, int]:
        """The finding and, for a recovery, the number of latest runs that showed it."""
        finding, good_runs = self._course(today, recent, incident)
        return self._unless_edited_away(finding, today, incident), good_runs

    def _unless_edited_away(self, finding: Finding, today: WindowTest | None, incident: Incident) -> Finding:
        """The mean also comes back when the broken cases are edited or removed, which is no recovery."""
        if finding.status is not Status.OK:
            return finding
        asked, gone = np.isin(self.ids, incident.finding.cases), self.removed
        row = self.metrics.index(finding.drops[0].metric)
        if today and (known := today.evidence.baseline.matrix.sums.count[row] > 0).any():
            # One whose reference was corrected has no baseline, but is seen to pass.
            gone += (asked & ~known & ~(today.evidence.recent.latest[row] >= DEFAULT_PASS_MARK)).sum()
        if gone <= (1 - COVERED) * (asked.sum() + self.removed):
            return finding
        return quality(Status.UNWATCHED, wording.edited_away(gone, len(incident.finding.cases)))

    def _course(self, today: WindowTest | None, recent: RecentMatrix, incident: Incident) -> tuple[Finding, int]:
        if today and today.firing.any():
            return self._describe(today, today.firing, ongoing=True), 0
        watched = [
            (self.metrics.index(drop.metric), self.groups.index(drop.slice))
            for drop in incident.finding.drops
            if drop.metric in self.metrics and drop.slice in self.groups
        ]
        if not watched:
            return _UNWATCHED, 1
        if today is None or not today.evidence.cases[watched[0]]:
            return self._without_baseline(recent, incident), RECOVERY_RUNS
        mask = np.zeros(today.evidence.cases.shape, dtype=bool)
        mask[tuple(np.transpose(watched))] = True
        now, lately = (
            replace(today, evidence=replace(today.evidence, recent=runs, longest_gap=RECOVERY_CHURN_DAYS))
            for runs in (recent[-1:], recent[-RECOVERY_RUNS:])
        )
        down, was_down = mask & _still_down(now), mask & _still_down(lately)
        if down.any() and (down & was_down).any():
            return self._describe(now, down, ongoing=True), 0
        evidence = now.evidence
        if incident.finding.cause is Cause.RETRIEVAL:
            # The sources may have proved what the scores cannot, so a lack of proof in the scores is no recovery.
            still_broken = evidence.broken & np.isin(self.ids, incident.finding.cases)
            if (cells := mask & _several_broken(now, still_broken, STILL_LARGE * now.settings.min_drop)).any():
                return self._describe(now, cells, ongoing=True), 0
        at_once = not down.any() and self._plainly_back(now, incident) and self._covers(evidence, watched, incident)
        runs_since = sum(at > incident.opened_at for at in recent.times)
        in_time = (
            runs_since >= RECOVERY_RUNS and not was_down.any() and self._covers(lately.evidence, watched, incident)
        )
        if at_once or in_time:
            # The lesser slices change from run to run, and are too small to show a recovery.
            shown = [cell for cell in watched if cell == watched[0] or cell[1] == 0]
            drops = [self._drop(evidence, cell) for cell in shown if evidence.cases[cell]]
            return quality(Status.OK, wording.recovered(drops), drops), 1 if at_once else RECOVERY_RUNS
        if down.any() or not self._covers(evidence, watched, incident):
            return quality(Status.UNKNOWN, "This run shows neither the drop nor a recovery clearly."), 0
        return quality(Status.UNKNOWN, f"This run no longer shows the drop. {RECOVERY_RUNS} such runs resolve it."), 0

    def _plainly_back(self, now: WindowTest, incident: Incident) -> bool:
        """Whether this run rules out the drop: on every metric, or beyond doubt on one and clearly on the first."""
        sizes = {
            (self.metrics.index(drop.metric), self.groups.index(drop.slice)): drop.expected - drop.value
            for drop in incident.finding.drops
            if drop.metric in self.metrics and drop.slice in self.groups
        }
        drop, error = (each[tuple(np.transpose(list(sizes)))] for each in (now.evidence.drop, now.evidence.drop_error))
        size, too_small = np.array(list(sizes.values())), STILL_LARGE * now.settings.min_drop + ROUNDING
        decisive = (drop + 3 * error <= size / 2) & (drop <= too_small)
        return bool((drop + 2 * error <= too_small).all() or (decisive.any() and drop[0] + 2 * error[0] < size[0]))

    def by_fixed_rule(self, today: WindowTest | None, size: float, incident: Incident | None) -> Finding:
        if today is None or not today.evidence.paired.any():
            return quality(Status.UNKNOWN, "There is no baseline to compare with yet.")
        evidence = today.evidence
        firing = (evidence.drop >= size - ROUNDING) & (np.arange(len(self.groups)) == 0)
        if firing.any():
            return self._describe(today, firing, ongoing=incident is not None)
        if incident is None:
            return quality(Status.OK, f"No metric is {size:g} or more under its baseline.")
        rows = [row for row, name in enumerate(self.metrics) if any(d.metric == name for d in incident.finding.drops)]
        if not rows:
            return _UNWATCHED
        if not evidence.cases[rows, 0].all():
            return quality(Status.UNKNOWN, "What had dropped could not be compared with its baseline.")
        drops = [self._drop(evidence, (row, 0)) for row in rows]
        return self._unless_edited_away(quality(Status.OK, wording.recovered(drops), drops), today, incident)

    def _covers(self, evidence: DropEvidence, watched: Sequence[Cell], incident: Incident) -> bool:
        """Whether most of what had dropped was scored again. Broken cases that go unanswered have not recovered."""
        known = evidence.baseline.matrix.sums.count > 0
        broken = known[watched[0][0]] & np.isin(self.ids, incident.finding.cases)
        expected = known @ self.members
        return bool(
            all(evidence.cases[cell] >= COVERED * expected[cell] for cell in watched)
            and evidence.paired[watched[0][0], broken].sum() >= COVERED * broken.sum()
        )

    def _without_baseline(self, recent: RecentMatrix, incident: Incident) -> Finding:
        """The frozen baseline has aged out or no longer compares, which leaves the level that the incident recorded."""
        drop = next(d for d in incident.finding.drops if d.metric in self.metrics and d.slice in self.groups)
        runs = recent[-RECOVERY_RUNS:]
        row, inside = self.metrics.index(drop.metric), self.members[:, self.groups.index(drop.slice)] > 0
        scored = runs.scored[:, row, inside].any(1)
        if not scored.any():
            return quality(Status.UNKNOWN, f"{wording.subject(drop)} has not been seen back at {drop.expected:.2f}.")
        level = float(np.nanmean(runs.scores[:, row, inside]))
        # A kinder judge lifts the level too, but not the questions that broke.
        broken = runs.scores[:, row, np.isin(self.ids, incident.finding.cases)]
        still_broken = np.nansum(broken) < level / 2 * np.isfinite(broken).sum()
        if (
            scored.sum() == RECOVERY_RUNS
            and drop.expected - level < (drop.expected - drop.value) / 3
            and not still_broken
        ):
            drops = [replace(drop, value=level)]
            return quality(Status.OK, wording.recovered(drops), drops)
        summary = (
            f"{wording.subject(drop)} has lately been {level:.2f}, with no baseline left to compare case by case. "
            f"It resolves when the broken questions pass and {RECOVERY_RUNS} runs are near {drop.expected:.2f}. If "
            "another judge has put that out of reach, use `rag-monitor accept`."
        )
        return quality(Status.UNKNOWN, summary)

    def _describe(self, test: WindowTest, firing: Flags, *, ongoing: bool) -> Finding:
        evidence = test.evidence
        share = ratio(evidence.cases, evidence.cases[:, :1])
        size = (test.size * share * firing).max(1)
        rows = np.flatnonzero(firing.any(1)).tolist()
        rows.sort(key=lambda row: (self.metrics[row] != CORRECTNESS, -size[row]))
        lead = rows[0]
        by_chance = 1 + np.lexsort((-evidence.drop[lead, 1:], test.chance[lead, 1:]))
        worst = [(lead, group) for group in by_chance if share[lead, group] < 1][:WORST_SLICES]
        cells = [(row, 0 if firing[row, 0] else int(np.argmax(test.surprise[row] * firing[row]))) for row in rows]
        if worst and _confined(test, worst[0]):
            cells.insert(0, worst[0])
        cells[1:] = sorted(cells[1:], key=lambda cell: cell[1] > 0)
        cells += [cell for cell in worst if test.chance[cell] < 0.05 and evidence.drop[cell] > evidence.drop[lead, 0]]
        # Where lucky first asks hide the drop, it is sized by the broken cases.
        hidden = (test.size - evidence.drop) * firing * (evidence.drop < test.settings.min_drop)
        drops = tuple(self._drop(evidence, cell, hidden[cell]) for cell in dict.fromkeys(cells))
        sure = (sure_part(evidence.drop, evidence.drop_error, ongoing=ongoing) * share * firing).max()
        return replace(
            quality(Status.FIRING, wording.fell(drops, gradual=test.window.gradual), drops),
            cases=self._broken_cases(evidence, cells[0]),
            magnitude=float(np.clip(sure, 0, 1)),
        )

    def _drop(self, evidence: DropEvidence, cell: Cell, hidden: float = 0) -> Drop:
        expected = float(evidence.mean(evidence.baseline.matrix.sums.mean)[cell])
        value = float(evidence.mean(evidence.recent.sums.mean)[cell] - hidden)
        return Drop(metric=self.metrics[cell[0]], slice=self.groups[cell[1]], value=max(value, 0), expected=expected)

    def _broken_cases(self, evidence: DropEvidence, cell: Cell) -> tuple[str, ...]:
        """Cases that are further under their baseline than their own noise explains, on every ask of this run."""
        row, before = cell[0], evidence.baseline.matrix.sums
        inside = evidence.paired[row] & (evidence.members[:, cell[1]] > 0)
        margin = np.maximum(1.5 * np.sqrt(before.variance[row]), 0.01)
        loss = before.mean[row] - evidence.recent.best[-1, row]
        if not (inside & (loss > margin)).any():
            loss, margin = evidence.losses[row], np.zeros_like(margin)
        order = np.lexsort((-loss, ~evidence.broken[row]))
        return tuple(self.ids[index] for index in order if inside[index] and loss[index] > margin[index])


def _still_down(test: WindowTest) -> Flags:
    """Rises end an incident only by making good the loss, and not merely by putting it in doubt."""
    size = STILL_LARGE * test.settings.min_drop
    made_good = (test.evidence.drop <= np.where(test.offset, size / 2, ROUNDING)) & test.net
    down: Flags = (test.chance < STILL_DOWN) & test.at_least(size) & ~made_good
    return down


def _several_broken(test: WindowTest, broken: Flags, size: float) -> Flags:
    several: Flags = (broken @ test.evidence.members >= FEWEST_CASES) & test.at_least(size)
    return several


def _confined(test: WindowTest, cell: Cell) -> bool:
    """Whether a slice tells more than the whole does, and the cases outside it show nothing."""
    row, group = cell
    evidence = test.evidence
    best_of = test.chance.shape[-1]  # some slice holds more than its share by luck
    if test.chance[cell] * best_of > test.chance[row, 0] or evidence.cases[cell] > 0.7 * evidence.cases[row, 0]:
        return False
    outside = replace(test, evidence=replace(evidence, members=1 - evidence.members[:, [group]]))
    return bool(outside.chance[row, 0] > STILL_DOWN)


def _onset(test: WindowTest, past: ScoreMatrix) -> datetime:
    """The run from which the scores are nearer their new level than their old one: Page's change point."""
    evidence = test.evidence
    row, group = np.unravel_index(np.argmax(test.surprise * test.firing), test.firing.shape)
    before, recent = evidence.baseline.matrix, evidence.recent
    between = (past.days > before.days[-1]) & (past.days < recent.days[0])
    scores = np.concatenate([past.scores[between, row], recent.scores[:, row]])
    weights = (steadiness(before.sums) * before.sums.mean)[row] * evidence.members[:, group]
    lost = np.nansum((before.sums.mean[row] - scores) * weights, axis=1)
    seen = ~np.isnan(scores) @ weights
    lost_since, seen_since = lost[::-1].cumsum()[::-1], seen[::-1].cumsum()[::-1]
    if test.window.gradual:  # it began well before it was halfway
        fit = lost_since - 0.2 * seen_since * ratio(lost_since, seen_since)[-len(recent)]
    else:
        fit = ratio(lost_since, np.sqrt(seen_since))
    onset: datetime = np.concatenate([past.times[between], recent.times])[np.argmax(fit)]
    return onset
