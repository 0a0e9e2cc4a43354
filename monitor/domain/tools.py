"""A call of a tool, and reading calls from the forms that vendors and frameworks write them in."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor.domain.nesting import MAX_NESTING, is_deeper_than
from monitor.domain.schemas import ToolCallDocument
from monitor.domain.text import storable

_NAME_KEYS = ("name", "toolName", "tool_name", "tool")
_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "id")
_ARGUMENT_KEYS = ("arguments", "args", "input", "input_parameters", "inputParameters", "tool_input", "toolInput")
_RESULT_KEYS = ("result", "output", "response", "observation", "toolOutput", "errorText")
# Where a message, a step of an agent or an event of a stream keeps its parts.
_PART_KEYS = ("content", "parts", "tool_calls", "toolCalls", "toolResults", "function_call", "item", "content_block")
_MOST_IN_PARALLEL = 50
_USER_ROLES = ("user", "human")
_OTHER_ROLES = ("assistant", "ai", "AIMessageChunk", "system", "developer", "message")
# The tools that OpenAI runs itself have a type and no name.
_HOSTED = {f"{name}_call": name for name in ("file_search", "web_search", "code_interpreter")}


@dataclass(frozen=True, slots=True)
class ToolCall:
    """What a system called, or what a case expects it to call."""

    name: str
    arguments: str = ""  # JSON with sorted keys, or as sent if that was not JSON; empty if none are given
    result: str | None = None

    def __str__(self) -> str:
        if not isinstance(arguments := self.parsed_arguments, dict):
            return f"{self.name}({self.arguments})"
        return f"{self.name}({', '.join(f'{key}={_as_text(value)}' for key, value in arguments.items())})"

    @property
    def parsed_arguments(self) -> Any:
        return parsed_json(self.arguments) if self.arguments else {}

    @property
    def document(self) -> ToolCallDocument:
        """As JSON values, which `tool_calls_in` reads back."""
        call: ToolCallDocument = {"name": self.name, "arguments": self.parsed_arguments}
        return call if self.result is None else call | {"result": self.result}


def tool_calls_in(value: Any) -> tuple[ToolCall, ...]:
    """The calls in a list of names, calls, content blocks or messages, each with its result if that is there too."""
    reader = ToolCallReader()
    reader.take(value)
    return reader.calls


@dataclass(slots=True)
class _PartialCall:
    name: str = ""
    arguments: Any = None
    pieces: list[str] = field(default_factory=list)  # of arguments that are streamed
    result: Any = None


class TooManyCallsError(Exception):
    """More than the `most` that a reader was given."""


class ToolCallReader:
    """Gathers calls from one document or from the frames of a stream. A call that is sent again is kept once.

    It knows OpenAI's chat and Responses forms, Anthropic's, LangChain's, the Vercel AI SDK's, OpenTelemetry's message
    parts and plain `{name, arguments, result}`. Anything else is passed over.
    """

    def __init__(self, most: float = math.inf) -> None:
        self._most = most
        self._calls: list[_PartialCall] = []
        self._by_id: dict[str, _PartialCall] = {}
        self._by_index: dict[int, _PartialCall] = {}
        self._seen_in_frame: Counter[str] = Counter()

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(
                storable(call.name),
                _arguments_text("".join(call.pieces) or call.arguments),
                None if call.result is None else storable(_as_text(call.result)),
            )
            for call in self._calls
            if call.name
        )

    def take(self, value: Any) -> None:
        self._seen_in_frame.clear()
        self._take_part(value, None, listed=True)

    def _take_part(self, part: Any, index: int | None, *, listed: bool = False) -> None:
        if isinstance(part, list):
            for each in part:
                self._take_part(each, index, listed=listed)
            return
        if isinstance(part, str) and listed:  # inside a message, a string is what was said
            part = {"name": part}
        if not isinstance(part, dict):
            return
        index = part["index"] if isinstance(part.get("index"), int) else index
        kind = str(part.get("role") or part.get("type") or "")
        if kind in _USER_ROLES and not _holds_results(part):
            # A reply may repeat the whole conversation, and the calls before this answered another question.
            self._calls, self._by_id, self._by_index = [], {}, {}
        elif kind in _OTHER_ROLES or _holds_results(part):
            self._take_parts_of(part, index)
        elif isinstance(delta := part.get("delta"), dict) and delta.get("type") == "input_json_delta":
            if index in self._by_index:
                self._by_index[index].pieces.append(str(delta.get("partial_json") or ""))
        elif not self._take_call(part, kind, index):
            self._take_parts_of(part, index)

    def _take_parts_of(self, holder: Mapping[str, Any], index: int | None) -> None:
        for key in _PART_KEYS:
            self._take_part(holder.get(key), index if key == "content_block" else None)

    def _take_call(self, part: Mapping[str, Any], kind: str, index: int | None) -> bool:
        function = part["function"] if isinstance(part.get("function"), dict) else None
        name = _first(function or part, _NAME_KEYS) or _HOSTED.get(kind)
        name = name.strip() if isinstance(name, str) else ""
        call_id = str(_first(part, _ID_KEYS) or "")
        result = _first(part, (*_RESULT_KEYS, "content") if _is_result(kind) else _RESULT_KEYS)
        arguments = _first(function or part, _ARGUMENT_KEYS)
        if call_id:
            call = self._by_id.get(call_id)
        elif function is not None and index is not None:
            call = self._by_index.get(index)
        elif _is_result(kind):
            latest = self._calls[-_MOST_IN_PARALLEL:]
            call = next((each for each in latest if each.result is None and name in ("", each.name)), None)
        else:
            # Without an id, a call is known again in a later frame by what it says.
            self._seen_in_frame[said := f"{name}({arguments})"] += 1
            call = self._by_id.get(call_id := f"{said} {self._seen_in_frame[said]}")
        if call is None:
            if not name:
                return False
            if len(self._calls) >= self._most:
                raise TooManyCallsError
            self._calls.append(call := _PartialCall())
        if call_id:
            self._by_id[call_id] = call
        call.name = call.name or name
        call.result = call.result if result is None else result
        if function is not None and index is not None and isinstance(arguments, str):
            call.pieces.append(arguments)
        elif arguments not in (None, "", {}):
            call.arguments, call.pieces = arguments, []
        if index is not None:
            self._by_index[index] = call
        return True


def _is_result(kind: str) -> bool:
    return kind == "tool" or kind.endswith(("tool_result", "tool-result", "_call_output", "tool_call_response"))


def _holds_results(message: Mapping[str, Any]) -> bool:
    """Anthropic sends a tool's result in the user's name."""
    parts = message.get("content") or message.get("parts")
    return isinstance(parts, list) and any(isinstance(p, dict) and _is_result(str(p.get("type"))) for p in parts)


def _first(document: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((document[key] for key in keys if document.get(key) is not None), None)


def parsed_json(text: str) -> Any:
    """What is not JSON, or is nested too deeply to be shown, comes back as it is."""
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    return text if is_deeper_than(MAX_NESTING, value, text) else value


def _arguments_text(arguments: Any) -> str:
    parsed = parsed_json(arguments) if isinstance(arguments, str) else arguments
    if parsed in (None, {}):
        return ""
    if not isinstance(parsed, dict | list):
        return storable(str(arguments))
    # YAML has keys and values, such as dates, that JSON has not.
    plain = json.loads(json.dumps(parsed, default=str, skipkeys=True))
    return storable(json.dumps(plain, sort_keys=True, ensure_ascii=False))


def _as_text(result: Any) -> str:
    match result:
        case str():
            return result
        case {"type": "text" | "json", "value": value} | {"type": "text" | "input_text", "text": value}:
            return _as_text(value)
        case [{"type": "text" | "input_text"}, *_]:
            return "\n".join(map(_as_text, result))
    return json.dumps(result, ensure_ascii=False, default=str)
