"""One pass over cases: what was asked, and what it adds up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause
from monitor.domain.answers import Answer, Reply, Unanswered, UsualSources
from monitor.domain.cases import Case, Slice
from monitor.domain.grades import Failed, Grades, Score, Usage
from monitor.domain.metrics import CORRECTNESS, EXACT_MATCH, NO_FALSE_DECLINE, Role, metric_named

_INVISIBLE = 0.005  # at two decimal places
_NEXT_TO_NONE = 0.05
_MISHAPS = (NO_FALSE_DECLINE, "no_failure_indicator")
_TELLING_CASES = 3  # a slice with fewer swings from 1 to 0 on any day
_WEIGHTS = {Role.RIGHTNESS: 100, Role.SUPPORT: 10}


@dataclass(frozen=True, slots=True, kw_only=True)
class Ask:
    """One question put once. Round 0 is the day's subset; later rounds follow up a suspicion."""

    case: Case
    reply: Reply
    grades: Grades = field(default_factory=dict)
    round: int = 0

    @property
    def answer(self) -> Answer | None:
        return self.reply if isinstance(self.reply, Answer) else None

    @property
    def why_unanswered(self) -> str | None:
        return self.reply.reason if isinstance(self.reply, Unanswered) else None

    @property
    def failures(self) -> dict[str, Failed]:
        return {metric: grade for metric, grade in self.grades.items() if isinstance(grade, Failed)}

    def missed(self, pass_marks: Mapping[str, float]) -> list[str]:
        """The metrics on which it scored under the mark."""
        return [name for name, mark in pass_marks.items() if (value := self.score(name)) is not None and value < mark]

    def shortfall(self, pass_marks: Mapping[str, float]) -> float:
        """0 for a case with nothing wrong; otherwise a rank, in which a wrong answer counts for most."""
        missed = self.missed(pass_marks)
        unmeasured = self.answer is None or bool(self.failures)
        return (
            sum(_WEIGHTS.get(metric_named(name).role, 1) * (1 - (self.score(name) or 0)) for name in missed)
            + 5 * unmeasured
        )

    def score(self, metric: str) -> float | None:
        grade = self.grades.get(metric)
        return grade.value if isinstance(grade, Score) else None


@dataclass(frozen=True, slots=True)
class Band:
    """A figure and the range around it."""

    value: float
    low: float
    high: float


def is_idle(metric: str, levels: Sequence[float]) -> bool:
    """Whether at these levels it tells nothing: a wording that next to no answer has, or a mishap that none has."""
    role = metric_named(metric).role
    if role is Role.WORDING:
        return all(level < _NEXT_TO_NONE for level in levels)
    return (role is Role.FORM or metric in _MISHAPS) and all(level > 1 - _INVISIBLE for level in levels)


@dataclass(frozen=True, slots=True, kw_only=True)
class MetricSummary:
    """One metric over the first asks of a run, or of one slice of it."""

    metric: str
    slice: Slice | None = None
    mean: Band | None = None  # with its 95% interval
    sample_mean: float | None = None  # that of the first asks, where `mean` is an alert's figure instead
    median: float | None = None
    pass_mark: float | None = None
    pass_rate: float | None = None
    baseline: Band | None = None  # what these cases' history predicts, with the range of a healthy day
    floor: float | None = None  # in force
    configured_floor: float | None = None  # only where a harsher judge has lowered the one in force
    floor_scale: float = 1  # this judge's scores over those of the judge that the floor was set for
    detectable_drop: float | None = None  # the smallest sudden drop likely to be caught on its first day
    scored: int = 0
    skipped: int = 0
    failed: int = 0

    @property
    def says_nothing(self) -> bool:
        levels = [band.value for band in (self.mean, self.baseline) if band]
        return not (self.floor or self.failed or self.is_low) and is_idle(self.metric, levels)

    @property
    def is_low(self) -> bool:
        """Under its floor, or visibly under the range of an ordinary run. One low run alone raises no alert."""
        if self.slice and self.scored < _TELLING_CASES:
            return False
        usual = self.baseline.low - _INVISIBLE if self.baseline else 0
        return self.mean is not None and self.mean.value < max(self.floor or 0, usual) - 1e-9


@dataclass(frozen=True, slots=True, kw_only=True)
class Latency:
    median: float
    p95: float


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    MANUAL = "manual"
    API = "api"
    CANARY = "canary"
    BACKDATED = "rehearsal"  # recorded at a time of the user's choosing
    GATE = "gate"
    SCORE = "score"


# Only these feed baselines and alerts.
MONITORING = (Trigger.SCHEDULE, Trigger.MANUAL, Trigger.API, Trigger.CANARY, Trigger.BACKDATED)


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    MEASURED = "measured"
    UNMEASURED = "unmeasured"  # too few cases were answered and graded
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunAlert:
    """An incident as one run left it."""

    incident_id: str
    kind: Kind
    state: Literal["opened", "ongoing", "resolved"]
    summary: str
    metrics: tuple[str, ...] = ()
    cause: Cause | None = None
    cases: tuple[str, ...] = ()
    withdrawn: bool = False

    @property
    def shown_state(self) -> str:
        """Programs read every ending as `resolved`. People must not take a withdrawal for a recovery."""
        return "withdrawn" if self.withdrawn else self.state


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: int | None = None
    target: str
    trigger: Trigger
    status: RunStatus
    started_at: datetime
    duration_seconds: float = 0.0
    cases: int = 0
    answered: int = 0
    graded: int = 0  # answered, with no failed grade
    with_passages: int = 0
    with_document_ids: int = 0
    from_traces: tuple[str, ...] = ()  # the fields of `Answer` that came more often from traces than in replies
    with_citations: int = 0
    with_tool_calls: int = 0
    extra_asks: int = 0
    set_size: int = 0
    eval_set_hash: str = ""  # differs once the eval set is edited
    stale_cases: int = 0
    summaries: tuple[MetricSummary, ...] = ()
    scorer_versions: Mapping[str, str] = field(default_factory=dict)
    in_doubt: bool = False  # its judge had drifted, or its baseline could not be graded again
    plainly_broken: bool = False
    usual_sources: UsualSources = field(default_factory=UsualSources)
    latency: Latency | None = None
    first_token: Latency | None = None
    # The means of the first answers that show them. The tokens and cost are the system's, and `usage` is the judge's.
    words: float | None = None
    passages: float | None = None
    tokens: float | None = None
    completion_tokens: float | None = None
    cost: float | None = None
    usage: Usage = Usage()
    system_version: str | None = None
    alerts: tuple[RunAlert, ...] = ()
    notices: tuple[str, ...] = ()  # what has changed in the monitoring itself since the last measured run
    note: str | None = None  # why it did not measure, or why a regression was let through

    @property
    def coverage(self) -> float:
        return self.graded / self.cases if self.cases else 0.0

    @property
    def finished_at(self) -> datetime:
        return self.started_at + timedelta(seconds=self.duration_seconds)

    @property
    def distinct_metrics(self) -> list[str]:
        """Among those that were scored."""
        return distinct([metric for metric, summary in self.overall.items() if summary.scored])

    @property
    def headline_metrics(self) -> list[str]:
        """Those of them that inform, or that have a floor. Correctness leads, and then whatever is low."""
        overall, scored = self.overall, self.distinct_metrics
        floored = [name for name, each in overall.items() if each.scored and each.floor and name not in scored]
        telling = [name for name in (*scored, *floored) if not overall[name].says_nothing] or scored
        return sorted(telling, key=lambda name: (name != CORRECTNESS, not overall[name].is_low))

    @property
    def pass_marks(self) -> dict[str, float]:
        """The marks by which a case is said to fall short."""
        return self.pass_marks_among(self.distinct_metrics)

    def pass_marks_among(self, metrics: list[str]) -> dict[str, float]:
        """Few right answers are worded like their reference or have every document at rank 1: those count alone."""
        marks = {name: mark for name in distinct(metrics) if (mark := self.overall[name].pass_mark) is not None}
        return {
            name: mark
            for name, mark in marks.items()
            if metric_named(name).role is not Role.WORDING or CORRECTNESS not in marks
        }

    @property
    def overall(self) -> dict[str, MetricSummary]:
        return {summary.metric: summary for summary in self.summaries if summary.slice is None}


def distinct(metrics: Sequence[str]) -> list[str]:
    """The deepest recall stands for all the retrieval metrics."""
    recalls = sorted((name for name in metrics if name.startswith("recall@")), key=lambda name: (len(name), name))
    chosen = [
        name for name in metrics if not recalls or metric_named(name).role is not Role.RANKING or name == recalls[-1]
    ]
    return sorted(chosen, key=EXACT_MATCH.__eq__)
