"""The sentences that findings open with, and their parts."""

from collections.abc import Sequence

from monitor.domain.alerts import Drop
from monitor.domain.text import counted, shown_change


def others(metrics: Sequence[str], state: str) -> str:
    if not metrics:
        return ""
    return f"; {metrics[0]} is {state}" if len(metrics) == 1 else f"; {len(metrics)} other metrics are {state}"


def subject(drop: Drop) -> str:
    return f"{drop.metric} for {drop.slice}" if drop.slice else drop.metric


def fell(drops: Sequence[Drop], *, gradual: bool = False) -> str:
    first = drops[0]
    rest = list(dict.fromkeys(drop.metric for drop in drops if drop.metric != first.metric))
    verb = "has slid" if gradual else "fell"
    points = counted(round(-100 * shown_change(first.value, first.expected)), "point")
    return (
        f"{subject(first)} {verb} {points}, from {first.expected:.2f} to {first.value:.2f}{others(rest, 'down too')}."
    )


def recovered(drops: Sequence[Drop]) -> str:
    return f"{subject(drops[0])} is back at {drops[0].value:.2f}, against a baseline of {drops[0].expected:.2f}."


def edited_away(gone: int, broken: int) -> str:
    return f"{gone} of the {broken} failing questions were removed, or edited and still fail, so no recovery was seen."
