"""One pass over cases: what was asked, and what it adds up to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from monitor.domain.answers import Answer, Reply
from monitor.domain.cases import Case, Slice
from monitor.domain.grades import Grades, Score, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Ask:
    """One question put once. Round 0 is the day's subset; later rounds follow up a suspicion and enter no mean."""

    case: Case
    reply: Reply
    grades: Grades = field(default_factory=dict)
    round: int = 0

    @property
    def answer(self) -> Answer | None:
        return self.reply if isinstance(self.reply, Answer) else None

    def score(self, metric: str) -> float | None:
        grade = self.grades.get(metric)
        return grade.value if isinstance(grade, Score) else None


@dataclass(frozen=True, slots=True)
class Band:
    """A figure and the range around it."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class MetricSummary:
    """One metric over the first asks of a run, or of one slice of it."""

    metric: str
    slice: Slice | None = None
    mean: Band | None = None  # with its 95% interval
    median: float | None = None
    pass_mark: float | None = None
    pass_rate: float | None = None
    baseline: Band | None = None  # what these cases' history predicts, with the range of a healthy day
    floor: float | None = None
    detectable_drop: float | None = None  # the smallest sudden drop likely to be caught on its first day
    scored: int = 0
    skipped: int = 0
    failed: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Latency:
    median: float
    p95: float


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    MANUAL = "manual"
    REHEARSAL = "rehearsal"  # recorded at a time of the user's choosing
    GATE = "gate"
    SCORE = "score"
    TRAFFIC = "traffic"


# Only these feed baselines and alerts.
MONITORING = (Trigger.SCHEDULE, Trigger.MANUAL, Trigger.REHEARSAL)


class RunStatus(StrEnum):
    RUNNING = "running"
    MEASURED = "measured"
    UNMEASURED = "unmeasured"  # too few cases were answered and graded
    INTERRUPTED = "interrupted"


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
    extra_asks: int = 0
    summaries: tuple[MetricSummary, ...] = ()
    scorer_versions: Mapping[str, str] = field(default_factory=dict)
    latency: Latency | None = None
    first_token: Latency | None = None
    usage: Usage = Usage()
    system_version: str | None = None
    note: str | None = None  # why it did not measure, or why a regression was let through

    @property
    def coverage(self) -> float:
        return self.graded / self.cases if self.cases else 0.0

    @property
    def overall(self) -> dict[str, MetricSummary]:
        return {summary.metric: summary for summary in self.summaries if summary.slice is None}
