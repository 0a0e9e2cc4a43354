"""What each case's history predicts, and how small a drop it could reveal."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from scipy.special import ndtri

from monitor.detection.evidence import Baseline, repeat_odds, tail
from monitor.detection.score_matrix import Flags, Floats, ScoreSums, ratio
from monitor.detection.state import DetectorState, in_force, open_incident, thinned
from monitor.detection.windows import FEWEST_CASES, WindowTest
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Incident
from monitor.domain.sheets import History, ScoreSheet

LIKELY = 0.84  # standard errors of margin for four chances in five


def healthy_runs(
    history: History, state: DetectorState, open_incidents: Sequence[Incident], accepted_at: datetime | None
) -> list[ScoreSheet]:
    """The runs that a baseline may draw on. An open incident freezes them at its start."""
    incident = open_incident(open_incidents, Kind.QUALITY_DROP)
    return thinned([s for s in in_force(history, state, accepted_at) if incident is None or s.at < incident.since])


def ask_variance(sums: ScoreSums) -> Floats:
    """Each case's noise. One seen only once gets its metric's average, or failing that the spread between cases."""
    freedom = np.maximum(sums.count - 1, 0).sum(1, keepdims=True)
    pooled = ratio(sums.scatter.sum(1, keepdims=True), freedom)
    return np.where(sums.count > 1, sums.variance, np.where(freedom > 0, pooled, _between_cases(sums)))


def _between_cases(sums: ScoreSums) -> Floats:
    known = (sums.count > 0).sum(1, keepdims=True)
    level = ratio(sums.mean.sum(1, keepdims=True), known)
    return ratio(((sums.mean - level) ** 2 * (sums.count > 0)).sum(1, keepdims=True), known)


def predict(baseline: Baseline, scored: Flags, members: Floats) -> tuple[Floats, Floats]:
    """By metric and group: the expected mean of the scored cases, NaN without history, and its standard error."""
    sums = baseline.matrix.sums
    known = sums.count > 0
    # A case with no history is expected to score like the others of its group.
    level = ratio(sums.mean @ members, known @ members)
    cases, strangers = scored @ members, (scored & ~known) @ members
    expected = ratio((sums.mean * scored) @ members + strangers * level, cases)
    noise = ask_variance(sums)
    variance = (noise * (1 + 1 / np.maximum(sums.count, 1)) * (scored & known)) @ members
    variance += strangers * (1 + ratio(strangers, known @ members)) * _between_cases(sums)
    error = np.sqrt(ratio(variance, cases**2) + baseline.noise.wobble * noise.any(1, keepdims=True))
    return np.where((cases > 0) & (known @ members > 0), expected, np.nan), error


def detectable_drops(test: WindowTest, panel: int) -> Floats:
    """By metric: the smallest sudden break that a run would likely catch, or NaN. `drill` finds it by trial."""
    settings, baseline = test.settings, test.evidence.baseline
    sums = baseline.matrix.sums
    reach = min(1.0, (settings.sample_size + settings.extra_asks_allowed) / panel)
    known = (sums.count > 0).sum(1)
    level, depth = ratio(sums.mean.sum(1), known), np.maximum(ratio(sums.count.sum(1), known), 1)
    budget = np.maximum(test.budget[:, 0], 1e-12)
    noise = ratio((ask_variance(sums) * (sums.count > 0)).sum(1), known)
    error = np.sqrt(ratio(noise * (1 + 1 / depth), known * reach) + baseline.noise.wobble[:, 0] * (1 + 1 / depth))
    if settings.fixed_drop:
        return np.where(known > 0, settings.fixed_drop + LIKELY * error, np.nan)
    by_shift = (LIKELY - ndtri(np.minimum(budget, 0.5))) * error

    steady = baseline.steady.sum(1) * reach
    fell_once = ((baseline.matrix.scores <= baseline.mark).sum(0) == 1).sum(1) * reach
    counts = np.arange(1.0, 200)[:, None]
    cached = test.evidence.cached_share if settings.extra_asks_allowed else 1.0
    usual = (fell_once + noise * known * (depth < 2) + counts) * repeat_odds(depth, cached) / (depth + 1)
    if cached:
        usual = np.minimum(usual, steady * test.evidence.changeable[:, 0])  # as in `Evidence.break_odds`
    usual += steady * baseline.noise.churn[:, 0] * max(1, panel / settings.sample_size / test.runs_per_day)
    needed = np.maximum((tail(counts - usual, usual, usual) > budget).sum(0) + 1, FEWEST_CASES)
    by_breaks = ratio(needed + LIKELY * np.sqrt(needed), steady) * level
    smallest = np.maximum(
        np.minimum(by_shift, by_breaks), np.maximum(settings.min_drop, ratio(FEWEST_CASES * level, known))
    )
    return np.where((known > 0) & (smallest <= level), smallest, np.nan)
