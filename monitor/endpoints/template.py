"""Filling `{{placeholders}}` in a request. Values go in as JSON values, so a question can never change its shape."""

import re
from collections.abc import Callable, Iterator, Mapping
from string import punctuation
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from pydantic import SecretStr

from monitor.domain.cases import Case
from monitor.domain.text import storable

PLACEHOLDERS = ("question", "messages", "ui_messages", "history", "session_id", "case_id", "nonce")
CARRY_THE_QUESTION = frozenset({"question", "messages", "ui_messages"})
CARRY_THE_HISTORY = frozenset({"history", "messages", "ui_messages"})

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")

Values = Mapping[str, str | int | list[dict[str, Any]] | None]


def strings_in(template: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string of a JSON value, with the key that leads to it."""
    if isinstance(template, str):
        yield key, template
    elif isinstance(template, dict):
        for name, value in template.items():
            yield from strings_in(value, f"{key}.{name}")
    elif isinstance(template, list):
        for index, value in enumerate(template):
            yield from strings_in(value, f"{key}[{index}]")


def placeholders_in(template: Any) -> set[str]:
    return {name for _, text in strings_in(template) for name in _PLACEHOLDER.findall(text)}


def literal_parts(text: str) -> list[str]:
    return _PLACEHOLDER.split(text)[::2]


def values_for(case: Case, session_id: str | int | None = None) -> Values:
    history = [{"role": turn.role, "content": turn.content} for turn in case.history]
    messages = [*history, {"role": "user", "content": case.question}]
    return {
        "question": case.question,
        "history": history,
        "messages": messages,
        "ui_messages": [
            {"id": f"m{number}", **message, "parts": [{"type": "text", "text": message["content"]}]}
            for number, message in enumerate(messages)
        ],
        "session_id": session_id,
        "case_id": case.id,
        "nonce": str(uuid4()),
    }


def fill(template: Any, values: Values) -> Any:
    """A string that is one placeholder becomes its value; turns are spliced into a list that holds them."""
    if isinstance(template, dict):
        return {name: fill(value, values) for name, value in template.items() if not is_unset(value, values)}
    if isinstance(template, list):
        filled: list[Any] = []
        for item in template:
            value = fill(item, values)
            filled.extend(value if isinstance(item, str) and isinstance(value, list) else [value])
        return filled
    if not isinstance(template, str):
        return template
    whole = _PLACEHOLDER.fullmatch(template)
    return values[whole[1]] if whole else _fill_text(template, values, lambda _name, text: text)


def is_unset(template: Any, values: Values) -> bool:
    """A key or header that would hold only a session's id is left out until there is one."""
    whole = _PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return whole is not None and values[whole[1]] is None


def fill_escaped(template: str, values: Values, *, in_header: bool = False) -> str:
    """For a URL or a header, where values are percent-encoded. A header gives a session's id back as it came."""

    def escape(name: str, text: str) -> str:
        return quote(storable(text), safe=punctuation if in_header and name == "session_id" else "")

    return _fill_text(template, values, escape)


def _fill_text(template: str, values: Values, escape: Callable[[str, str], str]) -> str:
    def text_of(placeholder: re.Match[str]) -> str:
        value = values[placeholder[1]]
        if isinstance(value, list):
            return escape(placeholder[1], "\n".join(f"{turn['role']}: {turn['content']}" for turn in value))
        return "" if value is None else escape(placeholder[1], str(value))

    return _PLACEHOLDER.sub(text_of, template)


def revealed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: revealed(item) for name, item in value.items()}
    return value.get_secret_value() if isinstance(value, SecretStr) else value
