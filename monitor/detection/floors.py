"""Whether a metric stands under its floor. Opening an alert takes proof; closing it, a level back at the floor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from monitor.detection.baseline import ask_variance
from monitor.detection.noise import sure_part
from monitor.detection.score_matrix import Flags, Floats, ScoreMatrix, ratio
from monitor.detection.settings import DetectionSettings
from monitor.detection.windows import COVERED, RECOVERY_RUNS, ROUNDING
from monitor.detection.wording import edited_away, others
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Incident, Status

FLOORS_SHARE = 0.3  # of the budget; spent only by a target that sits right on its floor


@dataclass(frozen=True)
class Floors:
    """Arrays are by metric."""

    settings: DetectionSettings
    in_force: Mapping[str, float]  # the configured floors, on the scale of today's judge
    metrics: Sequence[str]
    recent: ScoreMatrix  # the latest runs since the floors were last met, ending with this one
    past: ScoreMatrix  # healthy runs, to learn the noise from
    wobble: Floats
    incident: Incident | None
    runs_per_day: float

    @cached_property
    def _floors(self) -> Floats:
        return np.array([self.in_force.get(metric, np.nan) for metric in self.metrics])

    @cached_property
    def _today(self) -> tuple[Floats, Floats]:
        return self._shortfall(self.recent[-1:])

    @cached_property
    def _lately(self) -> tuple[Floats, Floats]:
        return self._shortfall(self.recent)

    def _shortfall(self, runs: ScoreMatrix) -> tuple[Floats, Floats]:
        """How far the panel's mean is under the floor, NaN if unscored, and the standard error of that."""
        sums = runs.sums
        known = sums.count > 0
        cases = known.sum(1)
        level = ratio(sums.mean.sum(1), cases)
        before = self.past.sums if (self.past.sums.count > 1).any() else self.recent.sums
        noise = ratio((ask_variance(before) * known / np.maximum(sums.count, 1)).sum(1), cases)
        unasked = 1 - (runs.scored.any((0, 1)) | (runs.hashes != 0).any(0)).mean()
        between = ratio(((sums.mean - level[:, None]) ** 2 * known).sum(1), cases)
        variance = ratio(noise + between * unasked, cases) + self.wobble * runs.day_share * (noise > 0)
        return np.where(cases > 0, self._floors - level, np.nan), np.sqrt(variance)

    @cached_property
    def _firing(self) -> Flags:
        chance = FLOORS_SHARE * self.settings.false_alarms_per_year / (365 * self.runs_per_day)
        proof = -float(ndtri(min(chance / max(len(self.settings.floors), 1), 0.1)))
        if not len(self.past):
            proof = 1  # the spread between cases stands in for the noise, and overstates it
        (today, today_error), (lately, lately_error) = self._today, self._lately
        return (today > proof * today_error + ROUNDING) | (
            (today > ROUNDING) & (lately > proof * lately_error + ROUNDING)
        )

    @property
    def suspicious(self) -> bool:
        (today, error), (lately, _) = self._today, self._lately
        return self.incident is not None or bool(((today > error + ROUNDING) & (lately > -error) | self._firing).any())

    def finding(self, ids: Sequence[str], removed: int) -> Finding:
        """`ids` names the panel's cases. `removed` counts those of the open incident that have left the eval set."""
        (today, error), (lately, _) = self._today, self._lately
        firing = sorted(np.flatnonzero(self._firing).tolist(), key=lambda row: -today[row])
        if firing:
            drops = self._drops(firing)
            scores = self.recent.scores[-1, firing[0]]
            text = f"{drops[0].metric} is {drops[0].value:.3f}, under its floor of {drops[0].expected:g}"
            return Finding(
                kind=Kind.BELOW_FLOOR,
                status=Status.FIRING,
                summary=text + others([drop.metric for drop in drops[1:]], "under a floor too") + ".",
                drops=drops,
                cases=tuple(
                    ids[index] for index in np.argsort(scores, kind="stable") if scores[index] < drops[0].expected
                ),
                magnitude=float(np.clip(sure_part(today, error, ongoing=bool(self.incident))[firing].max(), 0, 1)),
            )
        alerted = {drop.metric: drop.expected for drop in self.incident.finding.drops} if self.incident else {}
        watched = [
            row for row, metric in enumerate(self.metrics) if metric in alerted and metric in self.settings.floors
        ]
        if alerted and not watched:
            summary = "The floor was removed. The score was not seen back at it."
            return Finding(kind=Kind.BELOW_FLOOR, status=Status.UNWATCHED, summary=summary)
        settled = self._shortfall(self.recent[-RECOVERY_RUNS:])[0] if watched else lately
        met = (today + 2 * error <= ROUNDING) | ((settled <= ROUNDING) & ~np.isnan(today))
        if not met[watched].all():
            return Finding(kind=Kind.BELOW_FLOOR, status=Status.UNKNOWN, summary="Not yet back at the floor.")
        for drop in self._drops(watched):
            if max(self.settings.floors[drop.metric], drop.value) < alerted[drop.metric]:
                summary = f"The floor of {drop.metric} was lowered to {drop.expected:g}. It is at {drop.value:.3f}."
                return Finding(kind=Kind.BELOW_FLOOR, status=Status.UNWATCHED, summary=summary)
        if self.incident and removed > (1 - COVERED) * (failing := len(self.incident.finding.cases)):
            return Finding(kind=Kind.BELOW_FLOOR, status=Status.UNWATCHED, summary=edited_away(removed, failing))
        summary = "Every metric is back at its floor or above." if alerted else "No metric is clearly under its floor."
        return Finding(kind=Kind.BELOW_FLOOR, status=Status.OK, summary=summary, drops=self._drops(watched))

    def _drops(self, rows: Sequence[int]) -> tuple[Drop, ...]:
        levels = self._floors - self._today[0]
        return tuple(
            Drop(metric=self.metrics[row], value=float(levels[row]), expected=float(self._floors[row])) for row in rows
        )
