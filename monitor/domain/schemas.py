"""What the shapes of JSON documents are made of. A shape is a TypedDict, which mypy holds its function to."""

from typing import Annotated, Any, NotRequired

from pydantic import Field, GetPydanticSchema, WithJsonSchema
from typing_extensions import TypedDict

Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
Date = Annotated[str, WithJsonSchema({"type": "string", "format": "date"})]

# What a document calls each field of an answer that can be cut.
PART_NAMES = {
    "text": "answer",
    "contexts": "contexts",
    "document_ids": "retrieved_document_ids",
    "tool_calls": "tool_calls",
}


def about(description: str) -> Any:
    """Unlike a docstring under the field, it is inherited."""
    return Field(description=description)


def fields_of(dataclass: type) -> GetPydanticSchema:
    """For a document that `asdict` made."""
    return GetPydanticSchema(lambda _document, schema_of: schema_of(dataclass))


class Shape(TypedDict):
    """Pydantic reads the standard library's TypedDict only from Python 3.12."""


class TurnDocument(Shape):
    """An earlier message of a conversation."""

    role: str
    content: str


class ToolCallDocument(Shape):
    """A call of a tool."""

    name: str
    arguments: Annotated[Any, about("A JSON value, or the text as sent if that was not JSON.")]
    result: NotRequired[str | None]


class CaseDocument(Shape):
    """A case of the eval set."""

    id: str
    question: str
    reference_answer: str | None
    acceptable_answer_variants: list[str]
    relevant_document_ids: list[str]
    failure_indicators: Annotated[list[str], about("Phrases that a good answer does not contain.")]
    should_decline: bool
    query_type: str | None
    difficulty: str | None
    tags: list[str]
    annotator_notes: str | None
    created_at: Date | None
    last_verified: Annotated[Date | None, about("When a person last confirmed the reference.")]
    history: list[TurnDocument]
    must_pass: Annotated[bool, about("Whether this case alone raises an alert when it fails.")]
    expected_tools: list[ToolCallDocument]
    quotations: Annotated[list[str], about("The sentences of its documents that prove the reference.")]
    conversation: NotRequired[Annotated[str, about("The id of the conversation that it is a turn of.")]]
    turn: NotRequired[Annotated[int, about("Its place in that conversation, from 1.")]]
