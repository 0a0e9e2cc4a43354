"""What was said, out of the messages, call arguments and API replies in which tracing tools record it."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from monitor.datasets.columns import ANSWER_MEANINGS, best_name, normalized_name
from monitor.datasets.json_files import DECODER
from monitor.datasets.rows import Unreadable
from monitor.datasets.values import ROLES, first_value, parse_literal, plain_message, turns

_ESCAPED = re.compile(r"\\u[0-9a-fA-F]{4}")
_HOLDS_QUESTION = ("contents", "message", "text", "content", "value", "request", "body")
_HOLDS_ANSWER = (
    *("choices", "generations", "candidates", "replies", "messages", "message"),
    *("output_text", "completion", "result", "content", "parts", "text", "value"),
)
_NOT_SAID = ("reasoning", "thinking", "tool_use", "function_call", "web_search_call", "file_search_call")
_LAYERS = 12


def is_escaped(value: object) -> bool:
    """Whether this is JSON's spelling of a text, which nobody types."""
    return isinstance(value, str) and value.startswith('"') and _ESCAPED.search(value) is not None


def decoded(value: object) -> Any:
    """The text, list or object that a cell spells, even if it was encoded twice. Anything else comes back as it is."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip().startswith('"'):
            with suppress(ValueError):
                value = DECODER.decode(value)
    return parse_literal(value)


def named_arguments(value: dict[str, Any]) -> dict[str, Any]:
    """A traced function's `{"args": [...], "kwargs": {...}}` as if every argument had been passed by name."""
    args, kwargs = value.get("args", []), value.get("kwargs", {})
    if not (value.keys() <= {"args", "kwargs"} and isinstance(args, list) and isinstance(kwargs, dict)):
        return value
    if best_name(kwargs, ["question"]):
        return kwargs
    said = [found for argument in args if (found := question_in(argument, plain=True))]
    # Beside an id or a setting, the question is the argument that has words.
    said = [each for each in said if len(said) == 1 or not isinstance(each, str) or re.search(r"\w \w|[^ -~]", each)]
    return kwargs | ({"question": said[0]} if len(said) == 1 else {"args": args} if args else {})


def question_in(value: object, *, plain: bool = False) -> str | list[Any] | None:
    """The question or the messages inside; None if it is no wrapper that we know. With `plain`, a text is itself."""
    return _unwrapped(value, _question_layer, plain=plain)


def answer_in(value: object, *, plain: bool = False) -> str | None:
    """The same for an answer. Of several messages it is the assistant's last, and of several choices the first."""
    return found if isinstance(found := _unwrapped(value, _answer_layer, plain=plain), str) else None


def _unwrapped(value: object, peel: Callable[[Any], object], *, plain: bool) -> str | list[Any] | None:
    """`peel` gives what a list or an object holds, or the very list if there is nothing more to take off."""
    if isinstance(value := decoded(value), str):
        return value if plain else None
    for _ in range(_LAYERS):
        if not value or not isinstance(value, list | dict):
            return None
        if isinstance(inner := peel(value), str):
            return inner
        if inner is value and isinstance(value, list):
            return value
        value = inner
    return None


def _question_layer(value: list[Any] | dict[str, Any]) -> object:
    if isinstance(value, list):
        return value if all(map(_role, value)) else _parts(value) or (value[0] if len(value) == 1 else None)
    if _role(value):
        return [value]
    value = named_arguments(value)
    return value[name] if (name := best_name(value, ["question"])) else first_value(value, _HOLDS_QUESTION)


def _answer_layer(value: list[Any] | dict[str, Any]) -> object:
    if isinstance(value, dict):
        if _role(value):
            return [value]
        return value[name] if (name := best_name(value, ANSWER_MEANINGS)) else first_value(value, _HOLDS_ANSWER)
    value = [item for item in value if not (isinstance(item, dict) and item.get("type") in _NOT_SAID)]
    if all(map(_role, value)):
        with suppress(Unreadable):
            last = turns(value)[-1:]
            return last[0].content if last and last[0].role == "assistant" else ""
        return None
    is_first = len(value) == 1 or (isinstance(value[0], dict) and {"message", "finish_reason"} & value[0].keys())
    return _parts(value) or (value[0] if is_first else None)


def flattened(items: list[Any]) -> list[Any]:
    """A path through several lists finds a list of lists."""
    return [each for item in items for each in (flattened(item) if isinstance(item, list) else [item])]


def _role(item: object) -> str | None:
    role = item[0] if isinstance(item, list) and len(item) == 2 else None  # as in ["user", "Hello"]
    if isinstance(item, dict):
        role = first_value(plain_message(item), ("role", "type", "speaker", "from"))
    return ROLES.get(normalized_name(role)) if isinstance(role, str) else None


def _parts(items: list[Any]) -> str | None:
    """The text of a message's content that comes in parts, some of which may be images."""
    if not all(isinstance(item, dict) and ("type" in item or item.keys() == {"text"}) for item in items):
        return None
    return "\n".join(item["text"] for item in items if isinstance(item.get("text"), str)) or None
