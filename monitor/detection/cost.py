"""Whether the system's tokens or cost a question have risen."""

from collections.abc import Sequence
from math import exp, log
from statistics import median
from typing import NamedTuple

from monitor.detection.changes import COST_FACTOR
from monitor.detection.health import spread_of
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.runs import Run

_SPREADS = 4
_FEW_RUNS, _WITH_FEW_RUNS = 3, 2.0
_WHILE_OPEN = 0.6  # of the rise that opens it, on a log scale


class _Measure(NamedTuple):
    field: str
    name: str
    format: str
    factor: float


_MEASURES = (
    _Measure("tokens", "Tokens", ",.0f", COST_FACTOR),
    _Measure("cost", "Costs", ".3g", COST_FACTOR),
    # Few beside the prompt's, but dearer. Answers that are merely twice as long are a change, not a bill.
    _Measure("completion_tokens", "Completion tokens", ",.0f", 3),
)


def cost_rise(run: Run, usual_runs: Sequence[Run], *, is_open: bool) -> Finding:
    """`usual_runs` come from before any open incident of this kind, so that the baseline stays frozen."""
    risen, level, rises = [], [], [1.0]
    unreported = False  # it may be the one that rose
    for measure in _MEASURES if run.answered >= run.cases / 2 else ():
        logs = [log(value) for past in usual_runs if (value := getattr(past, measure.field))]
        if not logs or (today := getattr(run, measure.field)) is None:
            unreported |= bool(logs)
            continue
        usual = exp(median(logs))
        factor = max(measure.factor, exp(_SPREADS * spread_of(logs)), _WITH_FEW_RUNS * (len(logs) < _FEW_RUNS))
        figures = f"{today:{measure.format}} per question, against a usual {usual:{measure.format}}"
        if today >= usual * factor ** (_WHILE_OPEN if is_open else 1):
            risen.append(f"{measure.name} have risen to {today / usual:.1f} times their level: {figures}.")
            rises.append(today / usual)
        else:
            level.append(f"{measure.name} are back at {figures}.")
    if risen:
        summary, magnitude = risen[0], 1 - 1 / max(rises)
        return Finding(
            kind=Kind.COST_RISE, status=Status.FIRING, summary=summary, magnitude=magnitude, notes=tuple(risen[1:])
        )
    if unreported or not level:
        return Finding(kind=Kind.COST_RISE, status=Status.UNKNOWN)
    return Finding(kind=Kind.COST_RISE, status=Status.OK, summary=level[0])
