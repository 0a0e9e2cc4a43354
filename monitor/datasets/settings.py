"""A target's `columns`: which column of its file holds which of our fields."""

from typing import Annotated, Literal, get_args

from pydantic import StringConstraints

FieldName = Literal[
    "id",
    "question",
    "reference_answer",
    "acceptable_answer_variants",
    "relevant_document_ids",
    "failure_indicators",
    "should_decline",
    "answerable",
    "must_pass",
    "query_type",
    "difficulty",
    "tags",
    "quotations",
    "annotator_notes",
    "created_at",
    "last_verified",
    "history",
    "turns",
    "expected_tools",
    "generated_answer",
    "contexts",
    "retrieved_document_ids",
    "tool_calls",
    "labels",
]
FIELDS: tuple[FieldName, ...] = get_args(FieldName)

TrafficField = Literal[
    "id",
    "question",
    "history",
    "generated_answer",
    "contexts",
    "retrieved_document_ids",
    "time",
    "user_group",
    "feedback",
    "asked_again",
    "version",
    "model",
    "session",
    "trace_id",
]
TRAFFIC_FIELDS: tuple[TrafficField, ...] = get_args(TrafficField)

# Our field -> the file's column, or a dotted path such as `inputs.text`. Null leaves the field unread.
_Column = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None
Columns = dict[FieldName, _Column]
TrafficColumns = dict[TrafficField, _Column]
