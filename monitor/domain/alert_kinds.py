"""The table of alert kinds. A new kind is a row here, and a function that gives a `Finding` of it."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Self


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Traits:
    title: str
    severity: Severity = Severity.WARNING  # unless configured
    acceptable: bool = False  # outages and the team's own limits have no level to get used to
    checkable: bool = False  # `rag-monitor check` can find what to mend
    chore: bool = False  # nothing is wrong, so the target is not called alerting
    least_reminder_gap: timedelta = timedelta(0)
    told_once: bool = False  # it is news and not trouble, so neither a reminder nor an ending follows


class Kind(StrEnum):
    traits: Traits

    def __new__(cls, name: str, traits: Traits | None = None) -> Self:
        assert traits, "only a look-up by name leaves them out"
        kind = str.__new__(cls, name)
        kind._value_, kind.traits = name, traits
        return kind

    QUALITY_DROP = "quality_drop", Traits("Quality drop", Severity.CRITICAL, acceptable=True)
    BELOW_FLOOR = "below_floor", Traits("Score below its floor", Severity.CRITICAL)
    CASE_FAILING = "case_failing", Traits("Must-pass case failing", Severity.CRITICAL)
    ENDPOINT_FAILING = "endpoint_failing", Traits("Endpoint failing", Severity.CRITICAL, checkable=True)
    ENDPOINT_SLOW = "endpoint_slow", Traits("Endpoint slow", acceptable=True)
    JUDGE_FAILING = "judge_failing", Traits("Judge failing", checkable=True)
    JUDGE_DRIFT = "judge_drift", Traits("Judge drift", acceptable=True)
    CONFIG_INVALID = "config_invalid", Traits("Invalid configuration or eval set", checkable=True)
    MONITOR_FAILING = "monitor_failing", Traits("The monitor cannot work", Severity.CRITICAL)
    BUDGET_EXHAUSTED = "budget_exhausted", Traits("Judge budget used up")
    COVERAGE_DROP = "coverage_drop", Traits("Fewer cases scored", acceptable=True, checkable=True)
    TRAFFIC_DROP = "traffic_drop", Traits("Real answers are worse", acceptable=True)
    COST_RISE = "cost_rise", Traits("Cost rose", acceptable=True)
    SYSTEM_CHANGED = "system_changed", Traits("System changed", Severity.INFO, chore=True, told_once=True)
    REVIEW_DUE = (
        "review_due",
        Traits("Cases due for review", Severity.INFO, chore=True, least_reminder_gap=timedelta(days=30)),
    )


# In the order that `accept` tries them. A drifted judge puts the other figures in doubt, so it comes early.
ACCEPTABLE = tuple(
    sorted(
        (kind for kind in Kind if kind.traits.acceptable),
        key=lambda kind: (kind is not Kind.QUALITY_DROP, kind is not Kind.JUDGE_DRIFT),
    )
)
