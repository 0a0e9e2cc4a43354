"""Where each vendor's convention puts things. A span may follow several at once, so the first that has a thing wins."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from monitor.traces.otlp import Attributes, Span
from monitor.traces.shapes import parsed, unflattened


class SpanRole(StrEnum):
    CHAIN = "chain"  # takes a question and gives an answer, or is a part of something that does
    MODEL = "model"
    RETRIEVER = "retriever"
    RERANKER = "reranker"
    TOOL = "tool"
    OTHER = "other"  # such as an embedding or a guardrail
    PLAIN = "plain"  # follows no convention, such as an HTTP request


# An attribute's name, or a function for what takes more than looking one up.
Source = str | Callable[[Attributes], Any]


class Convention(NamedTuple):
    marks: tuple[str, ...]  # the attribute that holds the kind, and others by which its spans are known
    roles: Mapping[str, SpanRole]  # by kind, in lower case; a kind that is not here is a chain
    input: tuple[Source, ...]
    output: tuple[Source, ...]
    messages_in: tuple[Source, ...] = ()  # of a model, in place of its input
    messages_out: tuple[Source, ...] = ()
    documents: tuple[Source, ...] = ()  # of a retriever or reranker, in place of its output
    tool_name: tuple[Source, ...] = ()
    model: tuple[Source, ...] = ()
    prompt_tokens: tuple[Source, ...] = ()
    completion_tokens: tuple[Source, ...] = ()
    finish_reason: tuple[Source, ...] = ()


def _roles(**kinds: str) -> dict[str, SpanRole]:
    return {kind: SpanRole(role) for role, names in kinds.items() for kind in names.split()}


# Three conventions name their kinds alike.
_USUAL_ROLES = _roles(
    model="llm chat_model generation",
    retriever="retriever",
    reranker="reranker",
    tool="tool",
    other="embedding prompt parser memory event guardrail evaluator",
)


def _inside(attribute: str, *keys: str) -> Source:
    """The first of these keys in the JSON object that an attribute holds."""

    def read(attributes: Attributes) -> Any:
        document = parsed(attributes.get(attribute))
        return next((document[key] for key in keys if key in document), None) if isinstance(document, dict) else None

    return read


def _flat_messages(prefix: str, inner: str = "", call: str = "") -> Source:
    def message(fields: Attributes) -> dict[str, Any]:
        parts = [each.get("message_content.text") for each in unflattened(fields, f"{inner}contents")]
        calls = [
            {key: each.get(f"{call}{key}") for key in ("name", "arguments")}
            | {"id": each.get("tool_call.id") or each.get("id")}
            for each in unflattened(fields, f"{inner}tool_calls")
        ]
        return {
            "role": fields.get(f"{inner}role") or ("user" if "input" in prefix or "prompt" in prefix else "assistant"),
            "content": fields.get(f"{inner}content") or parts,
            "tool_calls": calls,
            "tool_call_id": fields.get(f"{inner}tool_call_id"),
        }

    return lambda attributes: [message(each) for each in unflattened(attributes, prefix)] or None


def _flat_documents(prefix: str) -> Source:
    def document(fields: Attributes) -> dict[str, Any]:
        return {key: fields.get(f"document.{key}") for key in ("id", "content", "metadata")}

    return lambda attributes: [document(each) for each in unflattened(attributes, prefix)] or None


def _streamed_input(attributes: Attributes) -> Any:
    """LangChain learns a streamed chain's input only at its end, so OpenLLMetry writes it beside the output."""
    if '"input": ""' not in str(attributes.get("traceloop.entity.input"))[:30]:
        return None
    match parsed(attributes.get("traceloop.entity.output")):
        case {"kwargs": {"inputs": inputs}}:
            return inputs
    return None


OPENINFERENCE = Convention(
    marks=("openinference.span.kind", "input.value"),
    roles=_USUAL_ROLES,
    input=("input.value",),
    output=("output.value",),
    messages_in=(_flat_messages("llm.input_messages", "message.", "tool_call.function."),),
    messages_out=(_flat_messages("llm.output_messages", "message.", "tool_call.function."),),
    documents=(_flat_documents("reranker.output_documents"), _flat_documents("retrieval.documents")),
    tool_name=("tool.name",),
    model=("llm.model_name",),
    prompt_tokens=("llm.token_count.prompt",),
    completion_tokens=("llm.token_count.completion",),
    finish_reason=("llm.finish_reason",),
)
MLFLOW = Convention(
    marks=("mlflow.spanType", "mlflow.spanInputs"),
    roles=_USUAL_ROLES,
    input=("mlflow.spanInputs",),
    output=("mlflow.spanOutputs",),
    tool_name=("name",),
    model=("mlflow.llm.model",),
    prompt_tokens=(_inside("mlflow.chat.tokenUsage", "input_tokens"),),
    completion_tokens=(_inside("mlflow.chat.tokenUsage", "output_tokens"),),
)
LANGFUSE = Convention(
    marks=("langfuse.observation.type", "langfuse.observation.input", "langfuse.trace.input"),
    roles=_USUAL_ROLES,
    input=("langfuse.observation.input", "langfuse.trace.input"),
    output=("langfuse.observation.output", "langfuse.trace.output"),
    model=("langfuse.observation.model.name",),
    prompt_tokens=(_inside("langfuse.observation.usage_details", "input", "input_tokens", "prompt_tokens"),),
    completion_tokens=(_inside("langfuse.observation.usage_details", "output", "output_tokens", "completion_tokens"),),
)
GEN_AI = Convention(
    marks=("gen_ai.operation.name", "gen_ai.input.messages", "gen_ai.request.model"),
    roles=_roles(
        model="chat text_completion generate_content",
        retriever="retrieval vector_db_retrieve",
        tool="execute_tool",
        other="embeddings create_agent",
    ),
    input=("gen_ai.input.messages", "gen_ai.retrieval.query.text", "gen_ai.tool.call.arguments"),
    output=("gen_ai.output.messages", "gen_ai.retrieval.documents", "gen_ai.tool.call.result"),
    tool_name=("gen_ai.tool.name",),
    model=("gen_ai.response.model", "gen_ai.request.model"),
    prompt_tokens=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    completion_tokens=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    finish_reason=("gen_ai.response.finish_reasons",),
)
OPENLLMETRY = Convention(
    marks=("traceloop.span.kind", "traceloop.entity.input", "llm.request.type", "gen_ai.prompt.0.content"),
    roles=_roles(tool="tool"),
    input=(_streamed_input, "traceloop.entity.input"),
    output=("traceloop.entity.output",),
    messages_in=(_flat_messages("gen_ai.prompt"),),
    messages_out=(_flat_messages("gen_ai.completion"),),
    tool_name=(_inside("traceloop.entity.output", "tool_name"), "traceloop.entity.name"),
    finish_reason=("gen_ai.completion.0.finish_reason",),
)
_CONVENTIONS = (OPENINFERENCE, MLFLOW, LANGFUSE, GEN_AI, OPENLLMETRY)
_MARKS = [(frozenset(each.marks), each) for each in _CONVENTIONS]
# OpenLLMetry calls every part of LlamaIndex, and any function that it decorates, a task.
_TASKS = (("retriev", SpanRole.RETRIEVER), ("rerank", SpanRole.RERANKER), ("tool.task", SpanRole.TOOL))


class SpanContent:
    """One span, as its conventions describe it."""

    __slots__ = ("_conventions", "attributes", "role")

    def __init__(self, span: Span) -> None:
        self.attributes = span.attributes
        self._conventions = [each for marks, each in _MARKS if not span.attributes.keys().isdisjoint(marks)]
        self.role = self._role(span.name) if self._conventions else SpanRole.PLAIN

    def get(self, *things: str) -> Any:
        """The first of these fields of `Convention` that the span has, with JSON parsed."""
        for thing in things:
            for convention in self._conventions:
                for source in getattr(convention, thing):
                    found = parsed(self.attributes.get(source)) if isinstance(source, str) else source(self.attributes)
                    if found is not None:
                        return found
        return None

    def _role(self, name: str) -> SpanRole:
        attributes, has_kind = self.attributes, False
        for convention in self._conventions:
            if kind := attributes.get(convention.marks[0]):
                if role := convention.roles.get(str(kind).strip('"').lower()):
                    return role
                has_kind = True
        if not has_kind and ("gen_ai.request.model" in attributes or "gen_ai.prompt.0.content" in attributes):
            return SpanRole.OTHER if attributes.get("llm.request.type") in ("embedding", "rerank") else SpanRole.MODEL
        if attributes.get("traceloop.span.kind") == "task" and name.endswith(".task") and "Engine" not in name:
            return next((role for word, role in _TASKS if word in name.lower()), SpanRole.CHAIN)
        return SpanRole.CHAIN
