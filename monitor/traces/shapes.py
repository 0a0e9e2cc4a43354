"""Finding a question, an answer, documents or a tool's result in whatever a framework wrote as input or output."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from monitor.domain.cases import Turn
from monitor.domain.text import storable
from monitor.traces.otlp import has_too_many_values

# In order of preference. A value that holds no question, such as an empty one, leaves it to the next.
_QUESTION_KEYS = """question query query_str user_msg user_input user_message message messages input inputs prompt
    str_or_query_bundle query_bundle q request body payload kwargs args text content""".split()  # noqa: SIM905
_ANSWER_KEYS = """answer generated_answer response reply output outputs result generation completion output_text
    message messages choices generations text content""".split()  # noqa: SIM905
_HISTORY_KEYS = ("history", "chat_history", "messages")
_DOCUMENT_LISTS = (
    "documents",
    "docs",
    "results",
    "nodes",
    "passages",
    "chunks",
    "matches",
    "hits",
    "context",
    "outputs",
)
_DOCUMENT_TEXTS = ("page_content", "pageContent", "content", "text", "chunk", "passage", "document")
_DOCUMENT_IDS, _SOURCES = ("id", "id_", "document_id", "doc_id"), ("doc_uri", "source", "id", "file_name", "url")
_QUESTION_WORD = re.compile("^(?!system).*(?:question|query|prompt|message)(?:_?(?:text|str))?$", re.I)
_ROLES = dict.fromkeys(("user", "human", "HumanMessage"), "user")
_ROLES |= dict.fromkeys(("assistant", "ai", "model", "unknown", "AIMessage", "AIMessageChunk"), "assistant")
_ROLES |= dict.fromkeys(("system", "developer", "tool", "function"), "other")
# What a tracer writes for what it hides or cannot serialise, and JSON that a length limit has cut.
_NOT_TEXT = re.compile(r"""__REDACTED__|<[\w.]*(?: object|\(\w+=)|[A-Z]\w+\((?:\w+=|\)$)|\[?\{["']\w""")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HIDDEN = "__REDACTED__"
_MAX_DEPTH = 8


class Asked(NamedTuple):
    question: str
    history: tuple[Turn, ...] = ()


class Documents(NamedTuple):
    """Each is None unless the span gives it."""

    texts: tuple[str, ...] | None
    ids: tuple[str, ...] | None
    titles: tuple[str, ...] | None = None


def parsed(value: Any) -> Any:
    """Attributes hold JSON as text."""
    if isinstance(value, str) and (value.startswith(("{", "[", '"')) or value == "null"):
        try:
            return None if has_too_many_values(value) else json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def question_in(value: Any, depth: int = 0) -> Asked | None:
    if isinstance(value, str):
        return Asked(text) if (text := _text(value)) else None
    if isinstance(value, list):
        if (found := turns_in(value)) or depth > _MAX_DEPTH:
            last = max((index for index, turn in enumerate(found) if turn.role == "user"), default=None)
            return None if last is None else Asked(found[last].content, found[:last])
        arguments = filter(None, (question_in(each, depth + 1) for each in value[:10]))
        return max(arguments, key=lambda each: len(each.question), default=None)  # the others are ids and options
    if not isinstance(value, dict) or depth > _MAX_DEPTH:
        return None
    for key in (*filter(value.__contains__, _QUESTION_KEYS), *filter(_QUESTION_WORD.search, value)):
        if asked := question_in(value[key], depth + 1):
            earlier = (turns_in(value.get(name)) for name in _HISTORY_KEYS if name != key)
            history = asked.history or next(filter(None, earlier), ())
            return Asked(asked.question, history[:-1] if history[-1:] == (("user", asked.question),) else history)
    return None


def answer_in(value: Any, depth: int = 0) -> str | None:
    """An empty answer is one; None is for output that holds no answer."""
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, list):
        is_structured = value and not isinstance(value[-1], str)  # a list of texts is more likely passages
        return answer_in(value[-1], depth + 1) if is_structured and depth <= _MAX_DEPTH else None
    if not isinstance(value, dict) or depth > _MAX_DEPTH:
        return None
    if message := _message(value):
        return message.content if message.role == "assistant" and not _calls_tools(value) else None
    found = (answer_in(value[key], depth + 1) for key in _ANSWER_KEYS if key in value)
    return next((each for each in found if each is not None), None)


def turns_in(value: Any) -> tuple[Turn, ...]:
    """What the user and the assistant said, out of a list of messages."""
    if not isinstance(value, list):
        return ()
    return tuple(turn for each in value if (turn := _message(each)) and turn.content and turn.role != "other")


def documents_in(value: Any) -> Documents | None:
    if isinstance(value, dict):
        value = next((value[key] for key in _DOCUMENT_LISTS if isinstance(value.get(key), list)), None)
    if not isinstance(value, list):
        return None
    if not value:
        return Documents((), ())
    texts, ids, titles = zip(*map(_document, value), strict=True)
    found = Documents(
        tuple(filter(None, texts)) or None,
        ids if all(ids) else None,
        titles if all(ids) and any(titles) else None,
    )
    return found if any(found) else None


def tool_arguments_in(value: Any) -> Any:
    """Without the wrapping of a call to a Python function."""
    if isinstance(value, dict) and "input_str" in value:
        return value.get("inputs") or value["input_str"]
    if isinstance(value, dict) and "kwargs" in value and value.keys() <= {"args", "kwargs"}:
        return value["kwargs"] or value.get("args")
    return value


def tool_result_in(value: Any) -> Any:
    """Without the message or wrapper that a framework puts it in."""
    match value:
        case {"output": inner, "kwargs": _} | {"tool_output": inner}:
            return tool_result_in(inner)
        case {"raw_output": result} | {"type": "tool", "content": result}:
            return result
        case {"type": "tool", "data": {"content": result}} | {"lc": 1, "kwargs": {"content": result}}:
            return result
    return value


def is_uuid(name: str) -> bool:
    """Frameworks give a chunk a random id, which says less than its document's name."""
    return bool(_UUID.fullmatch(name))


def unflattened(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """The list that is spelled as `PREFIX.0.a.b`, `PREFIX.1.a.b` and so on, with items like `{"a.b": ...}`."""
    items: dict[int, dict[str, Any]] = {}
    start = len(prefix := f"{prefix}.")
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[start:].partition(".")
            if index.isdecimal() and len(index) < 9:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def _text(value: Any) -> str | None:
    return storable(value).strip() if isinstance(value, str) and not _NOT_TEXT.match(value) else None


def _unwrapped(value: dict[str, Any]) -> dict[str, Any]:
    """LangChain serialises an object's fields under `kwargs` or `data`, and LlamaIndex a hit's under `node`."""
    inner = value.get("kwargs") if "lc" in value else value.get("data") if "type" in value else value.get("node")
    return inner if isinstance(inner, dict) else value


def _message(value: Any) -> Turn | None:
    if isinstance(value, list) and len(value) == 2:
        value = {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return None
    fields = _unwrapped(value)
    class_name = value["id"][-1] if "lc" in value and isinstance(value.get("id"), list) and value["id"] else None
    if not (role := _ROLES.get(str(fields.get("role") or fields.get("type") or class_name))):
        return None
    content = fields.get("content") or fields.get("parts") or fields.get("blocks")
    said = "\n".join(_pieces(content if isinstance(content, list) else [content])).strip()
    return None if said == _HIDDEN else Turn(role, storable(said))


def _pieces(parts: Sequence[Any]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, dict) and str(part.get("type") or part.get("block_type") or "text").endswith("text"):
            part = part.get("text") or part.get("content")
        if isinstance(part, str):
            yield part


def _calls_tools(message: dict[str, Any]) -> bool:
    fields = _unwrapped(message)
    parts = fields["parts"] if isinstance(fields.get("parts"), list) else ()
    return bool(fields.get("tool_calls")) or any(isinstance(p, dict) and p.get("type") == "tool_call" for p in parts)


def _document(item: Any) -> tuple[str, str, str]:
    """Its text, id and title."""
    if isinstance(item, list) and item:  # with its score
        item = item[0]
    if not isinstance(fields := parsed(item), dict):
        return _text(item) or "", "", ""
    fields = _unwrapped(fields)
    metadata = found if isinstance(found := parsed(fields.get("metadata")), dict) else {}
    text = _first(fields, _DOCUMENT_TEXTS)
    own_id, source = _first(fields, _DOCUMENT_IDS), _first(metadata, _SOURCES)
    return (
        "" if text == _HIDDEN else text,
        (source or own_id) if is_uuid(own_id) else (own_id or source),
        _first(fields, ("title",)) or _first(metadata, ("title",)),
    )


def _first(fields: Mapping[str, Any], keys: Sequence[str]) -> str:
    for key in keys:
        if isinstance(value := fields.get(key), str | int) and value != "":
            return storable(str(value)).strip()
    return ""
