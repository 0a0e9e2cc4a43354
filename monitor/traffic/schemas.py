"""The shapes of traffic's records and its report in JSON. The API publishes them, and `--json` prints the same."""

from collections.abc import Sequence
from typing import Annotated, Literal

from monitor.domain.alert_kinds import Kind
from monitor.domain.runs import Band
from monitor.domain.schemas import Shape, Time, ToolCallDocument, TurnDocument, about, fields_of
from monitor.domain.text import Document
from monitor.domain.traffic import GroupScore, Prediction, Topic, Watched
from monitor.traffic.trace_summary import TraceSummary


class RecordDocument(Shape):
    """A user's question and its answer, from a log or a trace, after masking."""

    time: Time
    question: str
    history: list[TurnDocument]
    answer: str | None
    contexts: Annotated[Sequence[str] | None, about("The retrieved passages. Null if they were not recorded.")]
    retrieved_document_ids: Sequence[str] | None
    tool_calls: list[ToolCallDocument] | None
    model: str | None
    version: Annotated[str | None, about("Of the system that answered.")]
    prompt_tokens: int | None
    completion_tokens: int | None
    finish_reason: str | None
    latency_seconds: float | None
    session: str | None
    user_group: str | None
    feedback: Literal["up", "down"] | None
    asked_again: bool | None
    trace_id: str | None
    cut: Annotated[list[str], about("The fields that hold only their start. A smaller `limit` may give them whole.")]


class TrafficAlert(Shape):
    """An open incident about traffic."""

    incident: Annotated[str, about("Its id.")]
    kind: Kind
    summary: str


class TrafficDocument(Shape):
    """What the last check of a target's traffic found."""

    target: str
    records: Annotated[int, about("Those that are stored.")]
    recent_records: Annotated[int, about("Those of the last 7 days, stored or only counted.")]
    traces: Annotated[Document, fields_of(TraceSummary)]
    alerts: list[TrafficAlert]
    checked_at: Time | None
    uncovered: Annotated[
        Annotated[Document, fields_of(Band)] | None,
        about("The share of questions with no similar case in the eval set."),
    ]
    usual_uncovered: float | None
    topics: Annotated[list[Annotated[Document, fields_of(Topic)]], about("What those questions are about.")]
    scores: Annotated[list[Annotated[Document, fields_of(GroupScore)]], about("Of the sample, by user group.")]
    predictions: Annotated[
        list[Annotated[Document, fields_of(Prediction)]], about("How well low scores predict users' feedback.")
    ]
    problems: Annotated[Sequence[str], about("What the check could not measure, and why.")]
    watched: list[Annotated[Document, fields_of(Watched)]]
