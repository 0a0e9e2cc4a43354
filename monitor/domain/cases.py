"""A question of the eval set, with what a good answer to it looks like."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from monitor.domain.tools import ToolCall

GENERATED = "generated"  # the tag of a case that a model wrote


class Turn(NamedTuple):
    role: str
    content: str


class Slice(NamedTuple):
    """The cases that share a query type, difficulty, tag or place in a conversation; or a part of real traffic."""

    dimension: Literal["query_type", "difficulty", "tag", "topic", "user_group", "version", "turn"]
    name: str

    def __str__(self) -> str:
        return f"{self.dimension}={self.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    id: str
    question: str
    reference_answer: str | None = None
    acceptable_answer_variants: tuple[str, ...] = ()
    relevant_document_ids: tuple[str, ...] = ()
    failure_indicators: tuple[str, ...] = ()
    should_decline: bool = False
    query_type: str | None = None
    difficulty: str | None = None
    tags: tuple[str, ...] = ()
    annotator_notes: str | None = None
    created_at: date | None = None
    last_verified: date | None = None
    history: tuple[Turn, ...] = ()
    must_pass: bool = False
    expected_tools: tuple[ToolCall, ...] = ()
    quotations: tuple[str, ...] = ()  # the sentences of its documents that prove the reference
    # Of a turn of a live conversation, counted from 1. Its history ends with the earlier questions, without answers.
    conversation: str | None = None
    turn: int | None = None

    @property
    def references(self) -> tuple[str, ...]:
        """The reference answer and its variants."""
        return tuple(filter(None, (self.reference_answer, *self.acceptable_answer_variants)))

    @property
    def unverified(self) -> bool:
        """Whether a model wrote it and no person has confirmed it since."""
        return GENERATED in self.tags and self.last_verified is None

    @property
    def slices(self) -> tuple[Slice, ...]:
        by_type = [Slice("query_type", self.query_type)] if self.query_type else []
        by_difficulty = [Slice("difficulty", self.difficulty)] if self.difficulty else []
        by_turn = [Slice("turn", "first" if self.turn == 1 else "follow_up")] if self.turn else []
        return (*by_type, *by_difficulty, *by_turn, *(Slice("tag", tag) for tag in dict.fromkeys(self.tags)))
