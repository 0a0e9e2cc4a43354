"""How much of an answer is kept. Of a part that is too long only the start is kept, for people to look at."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from monitor.domain.answers import Answer
from monitor.domain.grades import Failed
from monitor.domain.metrics import metric_named
from monitor.domain.tools import ToolCall

EXCERPT_CHARACTERS = 4000
_ITEM_CHARACTERS = 50  # what each item of a list counts for beside its text, so that empty ones count too


class _Limit(NamedTuple):
    what: str
    characters: int


# By the field of `Answer`.
_LIMITS = {
    "text": _Limit("answer", 200_000),
    "contexts": _Limit("passages", 1_000_000),
    "document_ids": _Limit("document ids", 200_000),
    "tool_calls": _Limit("tool calls and their results", 1_000_000),
}


def size_of(answer: Answer) -> int:
    return sum(_size(getattr(answer, part)) for part in _LIMITS)


def within_limits(answer: Answer) -> Answer:
    return _cut(answer, {part: limit.characters for part, limit in _LIMITS.items()})


def excerpt_of(answer: Answer) -> Answer:
    return _cut(answer, dict.fromkeys(_LIMITS, EXCERPT_CHARACTERS))


def cut_short(metrics: Iterable[str], answer: Answer) -> Failed | None:
    """Why these metrics cannot score the answer, if one of them reads a part that was cut."""
    for part in answer.cut:
        read_as = {part, "contexts"} if part == "tool_calls" else {part}  # results are passages too
        if any(read_as.intersection(metric_named(name).answer_fields(answer)) for name in metrics):
            what, characters = _LIMITS[part]
            return Failed(f"Too long to keep or score: over {characters:,} characters of {what}.")
    return None


def _cut(answer: Answer, limits: Mapping[str, int]) -> Answer:
    starts: dict[str, Any] = {}
    for part, limit in limits.items():
        if _size(value := getattr(answer, part)) > limit:
            starts[part] = start_of(value, EXCERPT_CHARACTERS) if isinstance(value, str) else tuple(_first(value))
    return replace(answer, **starts, cut=tuple(dict.fromkeys([*answer.cut, *starts]))) if starts else answer


def _size(value: str | ToolCall | tuple[str | ToolCall, ...] | None) -> int:
    if isinstance(value, ToolCall):
        return len(value.name) + len(value.arguments) + len(value.result or "")
    return len(value) if isinstance(value, str) else sum(_size(item) + _ITEM_CHARACTERS for item in value or ())


def start_of(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}…"


def _first(items: Iterable[str | ToolCall]) -> Iterator[str | ToolCall]:
    room = EXCERPT_CHARACTERS
    for item in items:
        if isinstance(item, ToolCall):
            yield ToolCall(
                start_of(item.name, room), start_of(item.arguments, room), item.result and start_of(item.result, room)
            )
        else:
            yield start_of(item, room)
        if (room := room - _size(item) - _ITEM_CHARACTERS) <= 0:
            return
