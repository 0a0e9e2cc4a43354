"""A floor was set for the judge of its day. Under a harsher one it sinks as the scores of the same answers do."""

from collections.abc import Mapping
from statistics import fmean

from monitor.run.history import StoredHistory
from monitor.run.layout import RunScores, ScoreLayout

_ALIKE = 0.02  # an LLM grades the same answers no more alike than this


def floor_scales(floors: Mapping[str, float], past: StoredHistory) -> dict[str, float]:
    """For each floor, today's judge's scores over those of the judge it was set for."""
    scales = {}
    for metric, floor in floors.items():
        known = [each for run in past.healthy if (each := _scale(metric, floor, run, past.layout)) is not None]
        scale = fmean(known or [1])
        scales[metric] = 1 if abs(scale - 1) <= _ALIKE else scale
    return scales


def in_force(floor: float, scale: float) -> float:
    return round(floor * scale, 3) if scale < 1 else floor


def _scale(metric: str, floor: float, scored: RunScores, layout: ScoreLayout) -> float | None:
    """By one earlier run, unless the floor has been set anew since."""
    summary, versions = scored.run.overall.get(metric), scored.run.scorer_versions
    if summary is None or (summary.configured_floor or summary.floor) != floor:
        return None
    if versions.get(metric) == layout.versions[metric]:
        return summary.floor_scale
    # An edited case mixes the edit's effect with the judge's, so it serves only if no other does.
    for with_edited in False, True:
        scores = (
            (row.scores.get(metric), layout.scores(row, versions, with_edited=with_edited).get(metric))
            for row in scored.rows
        )
        pairs = [(old, new) for old, new in scores if old is not None and new is not None]
        if then := sum(old for old, _ in pairs):
            return summary.floor_scale * sum(new for _, new in pairs) / then
    return None
