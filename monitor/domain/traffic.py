"""What users really asked, and what is made of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import Literal, NamedTuple

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.runs import Band

TRAFFIC_TOPIC = "traffic"  # of the coverage_drop incident
ALL_USERS = "all"
RECENT_DAYS = 7
GRACE_DAYS = 7  # for which retention spares the records of an old log
# Scores are summed, and checked, by quarters of the UTC day.
PERIODS_A_DAY = 4
PERIOD = timedelta(days=1) / PERIODS_A_DAY
# In place of a topic's number: the records that were not looked at, and those that fit no topic.
UNSORTED, MISCELLANEOUS = 0, 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Signal = Literal["thumbs_down", "asked_again"]


def period_of(at: datetime) -> int:
    return (at - _EPOCH) // PERIOD


def start_of(period: int) -> datetime:
    return _EPOCH + period * PERIOD


def question_key(question: str) -> str:
    """Equal for questions that differ only in case, spacing or their closing marks."""
    return digest(" ".join(question.casefold().split()).rstrip("?!. \uff1f\uff01\u3002"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    """One question from a user, out of a log or a trace."""

    key: str  # equal only for the same event sent twice
    at: datetime
    undated: bool = False  # its row gave no time, so `at` is when it was read. This is not stored.
    is_known_by_time: bool = False  # its row gave a time of day and no id. This is not stored either.
    case: Case
    answer: Answer | None = None
    user_group: str | None = None
    thumbs_down: bool | None = None  # False for thumbs up
    asked_again: bool | None = None
    version: str | None = None  # of the system that answered
    model: str | None = None
    session: str | None = None
    trace_id: str | None = None


class Drawn(StrEnum):
    """Why a record was scored. Only those drawn at random say how the traffic does as a whole."""

    RANDOM = "random"
    FOLLOW_UP = "follow_up"  # at random too, but only on some days
    USER_GROUP = "user_group"
    THUMBS_DOWN = "thumbs_down"
    ASKED_AGAIN = "asked_again"


class TrafficRow(NamedTuple):
    """A stored record without its text."""

    id: int
    at: datetime
    user_group: str | None
    thumbs_down: bool | None
    asked_again: bool | None
    version: str | None = None
    trace_id: str | None = None
    topic: int | None = None


class Graded(NamedTuple):
    record: TrafficRow
    drawn: Drawn
    scores: Mapping[str, float]


class Day(NamedTuple):
    """One UTC day's records, how many of them were compared with the eval set, and how many had no near neighbour."""

    records: int
    compared: int
    uncovered: int
    self_covered: int = 0  # asked only once, and covered only by a case that was then made of it


@dataclass(frozen=True, slots=True, kw_only=True)
class Topic:
    words: tuple[str, ...]
    examples: tuple[str, ...]
    share: float  # of all the traffic, not of its uncovered part
    earlier_share: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupScore:
    metric: str
    user_group: str
    mean: Band
    scored: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """`auroc` is the chance that an answer with the signal scored lower than one without: 0.5 is a coin toss."""

    metric: str
    signal: Signal
    with_signal: int
    without_signal: int
    auroc: Band


@dataclass(frozen=True, slots=True, kw_only=True)
class Watched:
    """A signal over the last day of traffic, or a judged metric over the last week, and what was expected of it."""

    metric: str
    value: float
    expected: float
    records: int


@dataclass(frozen=True, slots=True, kw_only=True)
class TrafficReport:
    """What the last daily check found, and what the next one needs."""

    checked_at: datetime | None = None
    uncovered: Band | None = None
    usual_uncovered: float | None = None
    topics: tuple[Topic, ...] = ()
    topics_since: datetime | None = None  # the oldest record that they quote
    scores: tuple[GroupScore, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    problems: tuple[str, ...] = ()
    watched: tuple[Watched, ...] = ()
    watched_at: datetime | None = None
    judged_versions: Mapping[str, str] = field(default_factory=dict)  # of the metrics that the sample was scored on
    sorted_up_to: int = 0  # the newest id when records were last given topics
    languages_up_to: int = 0  # and when their languages were last told
    days: Mapping[date, Day] = field(default_factory=dict)
    days_basis: str = ""  # the questions, model and similarity that `days` were measured with
    offered: tuple[int, datetime] | None = None  # the newest id and the time up to which records had their chance
    quotes: Mapping[str, datetime] = field(default_factory=dict)  # notes in alerts, and the oldest record in each


@dataclass(frozen=True, slots=True, kw_only=True)
class DraftCase:
    """A question drawn for the eval set. `case` has a reference only once a person has given it one."""

    id: int | None = None
    case: Case
    asked_at: datetime
    times_asked: int
    suggestion: str | None  # what production answered
    left_out: bool = False

    @property
    def is_done(self) -> bool:
        return not self.left_out and (bool(self.case.references) or self.case.should_decline)

    @property
    def is_waiting(self) -> bool:
        return not (self.left_out or self.is_done)
