"""What a RAG system said to a question, or why it said nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from monitor.domain.cases import Case
from monitor.domain.tools import ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """`contexts` and `document_ids` are None where the system does not expose them, empty where it found none."""

    text: str
    contexts: tuple[str, ...] | None = None
    document_ids: tuple[str, ...] | None = None
    latency_seconds: float | None = None
    first_token_seconds: float | None = None
    system_version: str | None = None
    titles: tuple[str, ...] | None = None  # of the documents, in the order of their ids
    removed: tuple[str, ...] | None = None  # what `endpoint.remove` took out of the text, such as citation marks
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None
    trace_id: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    earlier_answers: tuple[str, ...] | None = None  # the starts of those that came before it in a live conversation
    from_trace: tuple[str, ...] | None = None  # the fields that its trace gave, where the reply did not
    cut: tuple[str, ...] = ()  # the fields of which this holds only the start; nothing may be scored on them

    @property
    def tokens(self) -> int | None:
        counts = [count for count in (self.prompt_tokens, self.completion_tokens) if count is not None]
        return sum(counts) if counts else None

    @property
    def grounds(self) -> tuple[str, ...] | None:
        """What it may rest on: its passages, and then what its tools returned."""
        results = (call.result for call in self.tool_calls or () if call.result and not call.result.isspace())
        new = tuple(result for result in dict.fromkeys(results) if result not in (self.contexts or ()))
        return (*(self.contexts or ()), *new) if new else self.contexts

    @property
    def title_by_id(self) -> dict[str, str]:
        return dict(zip(self.document_ids or (), self.titles or (), strict=False))


@dataclass(frozen=True, slots=True)
class Unanswered:
    reason: str


Reply = Answer | Unanswered


class Item(NamedTuple):
    """What a scorer grades."""

    case: Case
    answer: Answer


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """A row of a file: a case, perhaps with a recorded answer and people's verdicts on it."""

    case: Case
    answer: Answer | None = None
    retrieval: Answer | None = None  # with no text, where a row has what was retrieved but no answer
    labels: Mapping[str, float] = field(default_factory=dict)


class Endpoint(Protocol):
    async def ask(self, case: Case) -> Reply:
        """Never raises for a fault of the service. Bounds its own concurrency, so callers may ask all at once."""

    def conversation(self) -> "Endpoint":
        """For the turns of one conversation, asked one after another. One that keeps no session returns itself."""


@dataclass(frozen=True, slots=True)
class UsualSources:
    """What a system usually sends with an answer. If it then leaves that out, it has found none."""

    passages: bool = False
    document_ids: bool = False
    citations: bool | None = None  # None where there is no history to tell
    tool_calls: bool = False  # at all: one that leaves them out of other answers has called none there

    def filled(self, answer: Answer) -> Answer:
        if self.passages and answer.contexts is None:
            answer = replace(answer, contexts=())
        if self.document_ids and answer.document_ids is None:
            answer = replace(answer, document_ids=())
        if self.tool_calls and answer.tool_calls is None:
            answer = replace(answer, tool_calls=())
        return answer
