"""Whether the system's tokens or cost a question have risen."""

from collections.abc import Collection, Sequence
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
    read_from: tuple[str, ...]  # keys of `endpoint.usage`


_MEASURES = (
    _Measure("tokens", "Tokens", ",.0f", COST_FACTOR, ("prompt_tokens", "completion_tokens")),
    _Measure("cost", "Costs", ".3g", COST_FACTOR, ("cost",)),
    # Few beside the prompt's, but dearer. Answers that are merely twice as long are a change, not a bill.
    _Measure("completion_tokens", "Completion tokens", ",.0f", 3, ("completion_tokens",)),
)


def cost_rise(run: Run, usual_runs: Sequence[Run], *, is_open: bool, mapped: Collection[str]) -> Finding:
    """`usual_runs` come from before any open incident of this kind, so that the baseline stays frozen.

    `mapped` are the keys that `endpoint.usage` has.
    """
    risen, level, rises = [], [], [1.0]
    unreported = []  # it may be the one that rose
    for measure in _MEASURES if run.answered >= run.cases / 2 else ():
        logs = [log(value) for past in usual_runs if (value := getattr(past, measure.field))]
        if not logs or (today := getattr(run, measure.field)) is None:
            unreported += [measure] * bool(logs)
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
    if is_open and unreported and not any(key in mapped for measure in unreported for key in measure.read_from):
        summary = f"`endpoint.usage` no longer maps {unreported[0].name.lower()}, so no recovery was seen."
        return Finding(kind=Kind.COST_RISE, status=Status.UNWATCHED, summary=summary)
    if unreported or not level:
        return Finding(kind=Kind.COST_RISE, status=Status.UNKNOWN)
    return Finding(kind=Kind.COST_RISE, status=Status.OK, summary=level[0])
