"""What a run found, the incident that follows from it, and the message that tells people."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal, Protocol

from monitor.domain.alert_kinds import Kind, Severity
from monitor.domain.cases import Slice

# Stands in for a target's name in an alert about the configuration as a whole.
CONFIGURATION = "(configuration)"
CASES_NAMED = 100  # in a finding that is not about scores
LONGEST_SILENCE = timedelta(days=90)


Subject = tuple[Kind, str]  # a kind and a topic; a target has at most one open incident on each


class Cause(StrEnum):
    RETRIEVAL = "retrieval"
    GENERATION = "generation"
    REFUSALS = "refusals"
    SOURCES_CHANGED = "sources_changed"
    JUDGE = "judge"
    UNKNOWN = "unknown"


class Status(StrEnum):
    OK = "ok"
    UNKNOWN = "unknown"  # neither opens nor closes an incident
    FIRING = "firing"
    UNWATCHED = "unwatched"  # what was wrong has been taken out of the configuration

    @property
    def closes(self) -> bool:
        return self in (Status.OK, Status.UNWATCHED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Drop:
    """A metric that stands below its baseline (or, for `below_floor`, its floor), overall or in one slice."""

    metric: str
    slice: Slice | None = None
    value: float
    expected: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """A case that broke. All of its text is untrusted."""

    case_id: str
    question: str
    reference: str | None = None
    before: str | None = None
    after: str
    reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One run's verdict on one kind of trouble."""

    kind: Kind
    topic: str = ""  # tells apart incidents of one kind that open and close on their own
    status: Status
    summary: str = ""  # one plain sentence; the alert opens with it
    drops: tuple[Drop, ...] = ()  # the most telling first
    cases: tuple[str, ...] = ()  # ids, worst first
    magnitude: float = 0.0  # 0 to 1: the size of the trouble that we are sure of
    onset: datetime | None = None  # the likely first bad run
    cause: Cause | None = None
    examples: tuple[Example, ...] = ()
    notes: tuple[str, ...] = ()  # further evidence, a sentence each

    @property
    def subject(self) -> Subject:
        return self.kind, self.topic

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(drop.metric for drop in self.drops))


class Event(StrEnum):
    OPENED = "opened"
    REMINDER = "reminder"
    WORSENED = "worsened"
    RESOLVED = "resolved"
    ACCEPTED = "accepted"
    WITHDRAWN = "withdrawn"  # it is no longer watched, which is no recovery

    @property
    def closes(self) -> bool:
        return self in (Event.RESOLVED, Event.ACCEPTED, Event.WITHDRAWN)


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    id: str
    target: str
    finding: Finding  # the latest that fired
    opened_at: datetime
    since: datetime  # anchors the frozen baseline
    run_id: int | None = None  # the run behind `finding`
    announced_at: datetime | None = None  # None while a silence has kept it from people, or once withdrawn
    announced_magnitude: float = 0.0
    closed_at: datetime | None = None
    accepted: bool = False
    withdrawn: bool = False  # no longer watched; that of a removed target stays unclosed, in case it returns
    closing_note: str = ""

    @property
    def state(self) -> Literal["open", "resolved", "accepted", "withdrawn"]:
        if self.withdrawn:
            return "withdrawn"
        return "accepted" if self.accepted else "resolved" if self.closed_at else "open"


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """What a channel renders. Every string may quote untrusted text."""

    key: str  # the same on every attempt to send this message
    incident_id: str  # the same on every message about one incident
    target: str
    severity: Severity
    event: Event
    finding: Finding  # for a closing event: the incident's kind, with the summary and figures of the recovery
    opened_at: datetime
    at: datetime
    link: str | None = None
    is_test: bool = False  # a drill or test alert: must be clearly marked as one


class DeliveryError(Exception):
    """A channel did not take a message. The text holds no secret."""

    def __init__(self, reason: str, *, retryable: bool, retry_after_seconds: float | None = None) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.retry_after_seconds = retry_after_seconds


class Channel(Protocol):
    async def send(self, message: Message) -> None:
        """Make one attempt, within a deadline. Raises DeliveryError; the outbox does the retrying."""
