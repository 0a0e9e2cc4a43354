"""A span -> a step: the little of it that a record may need, masked. Steps are what waits in the database."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from monitor.datasets.traffic import MAX_QUESTION_CHARACTERS
from monitor.domain.cases import Turn
from monitor.domain.text import storable
from monitor.domain.tools import ToolCall, tool_calls_in
from monitor.domain.traces import is_probe, probe_span_id
from monitor.traces import shapes
from monitor.traces.conventions import SpanContent, SpanRole
from monitor.traces.labels import LabelReader
from monitor.traces.otlp import Span

_MAX_TOKENS = 10**9


@dataclass(slots=True)
class TraceStep:
    id: str
    parent: str = ""
    role: SpanRole = SpanRole.PLAIN
    start: int = 0
    end: int = 0
    is_entry: bool = False
    failed: bool = False
    question: str | None = None
    history: tuple[Turn, ...] = ()
    answer: str | None = None
    passages: tuple[str, ...] | None = None
    document_ids: tuple[str, ...] | None = None
    titles: tuple[str, ...] | None = None
    calls: tuple[ToolCall, ...] = ()
    model: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    finish_reason: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


STEPS = TypeAdapter(list[TraceStep])


def steps_of(spans: Sequence[Span], labels: LabelReader) -> list[TraceStep]:
    """Of one trace's spans, as many as came together. What an enclosing one already says is not read again."""
    steps, known = list[TraceStep](), dict[str, str]()
    # By span: whether it or one around it has the question, and the answer.
    covered: dict[str, tuple[bool, bool]] = {}
    for span in _outermost_first(spans):
        reading = SpanContent(span)
        is_entry = span.is_entry or (is_probe(span.trace_id) and span.parent == probe_span_id(span.trace_id))
        step = TraceStep(span.id, span.parent, reading.role, span.start, span.end, is_entry, span.failed)
        has_question, has_answer = covered.get(span.parent, (False, False))
        with suppress(RecursionError):  # one span that is nested beyond reading must not lose its whole request
            _read(step, reading, span, question=not has_question, answer=not has_answer)
        covered[span.id] = (
            has_question or (step.question is not None and step.role is SpanRole.CHAIN),
            has_answer or (step.answer is not None and step.role is SpanRole.CHAIN),
        )
        said = labels.labels(span.attributes)
        if span.parent not in covered:
            said = labels.labels(span.resource) | said
        step.labels = {name: value for name, value in said.items() if name not in known or name == "feedback"}
        known |= said
        steps.append(step)
    return steps


def _outermost_first(spans: Sequence[Span]) -> Iterator[Span]:
    by_id = {span.id: span for span in spans}
    children: dict[str, list[Span]] = {}
    for span in by_id.values():
        children.setdefault(span.parent if span.parent in by_id else "", []).append(span)
    queue = children.pop("", [])
    for span in queue:
        queue += children.pop(span.id, ())
        yield span


def _read(step: TraceStep, reading: SpanContent, span: Span, *, question: bool, answer: bool) -> None:
    match step.role:
        case SpanRole.CHAIN:
            if question:
                _take_question(step, shapes.question_in(reading.get("input")))
            if answer:
                step.answer = shapes.answer_in(reading.get("output"))
        case SpanRole.MODEL:
            _read_model(step, reading, question=question, answer=answer)
        case SpanRole.RETRIEVER | SpanRole.RERANKER:
            if question and step.role is SpanRole.RETRIEVER:
                _take_question(step, shapes.question_in(reading.get("input")))
            if found := _documents(reading, span):
                step.passages, step.document_ids, step.titles = found
        case SpanRole.TOOL:
            name = reading.get("tool_name") or span.name.removeprefix("execute_tool ")
            arguments, result = (
                shapes.tool_arguments_in(reading.get("input")),
                shapes.tool_result_in(reading.get("output")),
            )
            step.calls = tool_calls_in([{"name": str(name), "arguments": arguments, "result": result}])


def _take_question(step: TraceStep, asked: shapes.Asked | None) -> None:
    if asked and len(asked.question) <= MAX_QUESTION_CHARACTERS:
        step.question, step.history = asked


def _read_model(step: TraceStep, reading: SpanContent, *, question: bool, answer: bool) -> None:
    given, said = reading.get("messages_in", "input"), reading.get("messages_out", "output")
    _take_question(step, shapes.question_in(given))
    if not question:
        step.question = None  # it is the prompt, passages and all
    if answer:
        step.answer = shapes.answer_in(said)
    messages = given.get("messages") if isinstance(given, dict) else given
    if isinstance(messages, list) and any(isinstance(each, dict) and each.get("role") == "tool" for each in messages):
        step.calls = tool_calls_in([each for each in messages if isinstance(each, dict)])
    reason = reading.get("finish_reason")
    step.finish_reason = _word(reason[-1] if isinstance(reason, list) and reason else reason)
    step.model = _word(reading.get("model"))
    step.prompt_tokens = _tokens(reading.get("prompt_tokens"))
    step.completion_tokens = _tokens(reading.get("completion_tokens"))


def _documents(reading: SpanContent, span: Span) -> shapes.Documents | None:
    """A span that has lost attributes has lost documents, and an answer must not be held against the rest."""
    listed = reading.get("output") if span.lost_attributes else reading.get("documents", "output")
    if listed is not None or span.lost_attributes:
        return shapes.documents_in(listed)
    # OpenInference has no attribute for an empty list. With content capture off, the query is missing too.
    found_none = "input.value" in span.attributes and shapes.question_in(reading.get("input"))
    return shapes.Documents((), ()) if found_none else None


def _word(value: Any) -> str | None:
    return storable(value[:200]) if isinstance(value, str) and value else None


def _tokens(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < _MAX_TOKENS else None
