"""What a run found, the incident that follows from it, and the message that tells people."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal, Protocol

from monitor.domain.alert_kinds import Kind, Severity
from monitor.domain.cases import Slice
from monitor.domain.text import Document, counted, day, listed, moment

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
    TOOLS = "tools"
    CONVERSATION = "conversation"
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
    trace_id: str | None = None
    trace_url: str | None = None
    record_id: int | None = None  # set for a user's question, which retention takes out again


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
    lesser_causes: tuple[Cause, ...] = ()  # those that explain a part of it, and are in the notes
    examples: tuple[Example, ...] = ()
    notes: tuple[str, ...] = ()  # further evidence, a sentence each

    @property
    def subject(self) -> Subject:
        return self.kind, self.topic

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(drop.metric for drop in self.drops))

    @property
    def is_about_scores(self) -> bool:
        return self.kind in (Kind.QUALITY_DROP, Kind.BELOW_FLOOR, Kind.TRAFFIC_DROP) and bool(self.drops)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """A finding with its cause, and which of its notes tell of a further fault."""

    finding: Finding
    on_retrieval: str = ""
    on_cut_answers: str = ""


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
class News:
    """What has changed about an open incident since people last heard of it."""

    metrics: tuple[str, ...] = ()  # that are down too
    cause: Cause | None = None
    larger: bool = False
    first_seen: datetime

    @property
    def is_worse(self) -> bool:
        return self.larger or bool(self.metrics)

    @property
    def document(self) -> Document:
        first_seen = self.first_seen.isoformat()
        return {"metrics": list(self.metrics), "cause": self.cause, "larger": self.larger, "first_seen": first_seen}

    def __str__(self) -> str:
        parts = ["It is clearly worse."] * self.larger
        if self.metrics:
            parts.append(f"{listed(self.metrics, 'and')} {'are' if self.metrics[1:] else 'is'} down too.")
        if self.cause:
            parts.append(f"The likely cause is now: {self.cause.replace('_', ' ')}.")
        return " ".join([*parts, f"First seen {moment(self.first_seen)}."])


@dataclass(frozen=True, slots=True, kw_only=True)
class Heard:
    """What the messages about an incident have said so far."""

    losses: Mapping[str, float] = field(default_factory=dict)  # by family of metrics, as a share of the baseline
    causes: tuple[Cause, ...] = ()


class Milestone(StrEnum):
    OPENED = "opened"
    ANNOUNCED = "announced"  # later than it opened: after a silence, or when its target came back
    WORSENED = "worsened"
    WORST = "worst"  # worse than any message said, but not by enough for another
    RESOLVED = "resolved"
    ACCEPTED = "accepted"
    WITHDRAWN = "withdrawn"
    REOPENED = "reopened"  # its acceptance was undone


@dataclass(frozen=True, slots=True, kw_only=True)
class TimelineEntry:
    at: datetime
    milestone: Milestone
    run_id: int | None = None
    finding: Finding | None = None  # the trouble as it stood then
    news: News | None = None
    note: str = ""  # why it ended, or was reopened
    by: str = ""  # the name that a person gave
    silenced: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    id: str
    target: str
    finding: Finding  # the latest that fired
    opened_at: datetime
    since: datetime  # anchors the frozen baseline
    run_id: int | None = None  # the run behind `finding`
    seen_at: datetime | None = None  # when that run began
    timeline: tuple[TimelineEntry, ...] = ()  # oldest first
    heard: Heard = Heard()
    announced_at: datetime | None = None  # None while a silence has kept it from people, or once withdrawn
    announced_magnitude: float = 0.0
    closed_at: datetime | None = None
    accepted: bool = False
    withdrawn: bool = False  # no longer watched; that of a removed target stays unclosed, in case it returns
    closing_note: str = ""
    owner: str | None = None  # of one about a configuration as a whole; any other goes with its target

    @property
    def is_untold(self) -> bool:
        """Open, and kept from people by a silence."""
        return self.state == "open" and self.announced_at is None

    @property
    def state(self) -> Literal["open", "resolved", "accepted", "withdrawn"]:
        if self.withdrawn:
            return "withdrawn"
        return "accepted" if self.accepted else "resolved" if self.closed_at else "open"

    @property
    def findings(self) -> tuple[Finding, ...]:
        return *(entry.finding for entry in self.timeline if entry.finding), self.finding

    @property
    def worst(self) -> TimelineEntry | None:
        """Of equals, the one with more metrics down, and then the first."""

        def size(entry: TimelineEntry) -> tuple[float, int]:
            return (entry.finding.magnitude, len(entry.finding.metrics)) if entry.finding else (0, 0)

        return max((entry for entry in self.timeline if entry.finding), key=size, default=None)

    @property
    def headline(self) -> str:
        """A finding speaks of its own day, so an incident that has been mended is told afresh."""
        if self.state != "resolved":
            return self.finding.summary
        worst = self.worst
        finding = worst.finding if worst and worst.finding else self.finding
        if finding.kind is Kind.TRAFFIC_DROP:
            return finding.summary  # which is in the past tense, with its date
        if not finding.is_about_scores:
            return f"On {day(worst.at if worst else self.seen_at or self.opened_at)}: {finding.summary}"
        drop, against = finding.drops[0], "floor" if finding.kind is Kind.BELOW_FLOOR else "baseline"
        when = f"At its worst, on {day(worst.at)}" if worst else "When last confirmed"
        where = f" for {drop.slice}" if drop.slice else ""
        failed = f", and {counted(len(finding.cases), 'question')} failed" if finding.cases else ""
        known = finding.cause and finding.cause is not Cause.UNKNOWN
        cause = f" Likely cause: {finding.cause}.".replace("_", " ") if known else ""
        level = f"{drop.value:.2f} against a {against} of {drop.expected:.2f}"
        return f"{when}, {drop.metric}{where} was {level}{failed}.{cause}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """What a channel renders. Every string may quote untrusted text."""

    key: str  # the same on every attempt to send this message
    incident_id: str  # the same on every message about one incident
    page_key: str = ""  # the same for each incident on one subject, so that a restored database can end a lost one
    target: str
    severity: Severity
    event: Event
    finding: Finding  # for a closing event: the incident's kind, with the summary and figures of the recovery
    opened_at: datetime
    at: datetime
    link: str | None = None
    news: News | None = None  # why a `worsened` message is sent
    is_test: bool = False  # a drill or test alert: must be clearly marked as one

    @property
    def page(self) -> str:
        """What a pager knows it by. The first release had no `page_key`."""
        return self.page_key or self.incident_id


class DeliveryError(Exception):
    """A channel did not take a message. The text holds no secret."""

    def __init__(self, reason: str, *, retryable: bool, retry_after_seconds: float | None = None) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.retry_after_seconds = retry_after_seconds


class Channel(Protocol):
    async def send(self, message: Message) -> None:
        """Make one attempt, within a deadline. Raises DeliveryError; the outbox does the retrying."""
