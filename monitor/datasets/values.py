"""A cell or JSON value -> text, a flag, a list, turns or labels. Each Unreadable completes "column X ..."."""

import ast
import math
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from monitor.datasets.columns import normalized_name
from monitor.datasets.json_files import DECODER
from monitor.datasets.rows import Unreadable, quoted, too_deep
from monitor.domain.cases import Turn
from monitor.domain.text import storable
from monitor.domain.tools import ToolCall, tool_calls_in

TEXT_KEYS = ("text", "content", "page_content", "context", "chunk", "passage", "answer")
ID_KEYS = ("document_id", "doc_id", "id")

CONTENT_KEYS = ("content", "text", "message", "value")
_CALL_KEYS = ("tool_calls", "function_call")
_PIECE = re.compile(r".{1,500}[^ \n。]{0,500}", re.S)
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_NUMPY_LIST = re.compile(rf"\[\s*{_STRING}(?:\s+{_STRING})++\s*\]", re.S)
_NUMPY_ITEM = re.compile(rf"np\.\w+\(({_STRING}|[\d.]+)\)", re.S)
_NUMBERS = re.compile(r"\[\s*+(?:\d++(?:\.\d*+)?[\s,]*+)++\]")
_MAX_PYTHON_LITERAL = 1_000_000  # Python's parser takes hundreds of bytes for each character of a dense literal
_MAX_EXPECTED_TOOLS = 100
_TOOLS_HINT = 'Write ["search"], or [{"name": "get_order", "arguments": {"id": 7}}]'
_YES = frozenset(("true", "yes", "y", "t", "1", "1.0", "x", "✓", "✔", "✅", "on", "wahr", "ja", "vrai", "oui", "sí"))
_NO = frozenset(("false", "no", "n", "f", "0", "0.0", "off", "falsch", "nein", "faux", "non"))
UNSET = frozenset(("", "-", "na", "n/a", "nan", "none", "null"))
ROLES = {"user": "user", "human": "user", "system": "system", "tool": "tool"}
ROLES |= dict.fromkeys(("assistant", "ai", "bot", "agent", "gpt", "model"), "assistant")


def exact_text(value: object) -> str:
    """For document ids, which must stay equal to the endpoint's, accents included."""
    if isinstance(value, str):
        return storable(value).strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | float):
        return str(value).lower()
    if isinstance(value, Unreadable):  # a spreadsheet's #REF!
        raise value
    kind = "a list" if isinstance(value, list | tuple) else "an object"
    raise Unreadable(f"holds {kind} where text belongs. Quote the text, or map the field to a path inside it")


def text(value: object) -> str:
    """The same text however it was saved: trimmed, with plain line ends and composed accents."""
    result = exact_text(value)
    if "\r" in result:
        result = result.replace("\r\n", "\n").replace("\r", "\n")
    if result.isascii():
        return result
    # In pieces, because normalizing takes quadratic time on a long run of accents.
    return "".join(unicodedata.normalize("NFC", piece) for piece in _PIECE.findall(result))


def spelling_key(name: str) -> str:
    """The same for `Billing`, `billing` and `billing.`, which are one tag, type or user group."""
    return unicodedata.normalize("NFKC", name[:500]).casefold().rstrip(".")


def flag(value: object) -> bool:
    word = unicodedata.normalize("NFKC", text(value)[:20]).lower().removesuffix(".")
    if word not in _YES and word not in _NO and word not in UNSET:
        raise Unreadable(f"holds {quoted(value)}, which is neither true nor false")
    return word in _YES


def answerable(value: object) -> bool:
    word = normalized_name(text(value)[:30])
    if word in ("unanswerable", "notanswerable"):
        return False
    return word in ("answerable", "partly", "partial", "partially") or text(value).lower() in UNSET or flag(value)


def parse_literal(value: object) -> Any:
    """The list or object that a text spells in JSON or Python. Anything else comes back as it is."""
    if not isinstance(value, str) or (source := value.strip())[:1] + source[-1:] not in ("[]", "{}", "()"):
        return value
    parsed = None
    try:
        parsed = DECODER.decode(source)
    except (ValueError, RecursionError):
        source = _NUMPY_ITEM.sub(r"\1", source) if source.startswith("[np.") else source
        if _NUMBERS.fullmatch(source):  # [7 8 9] and [7. 8.], as NumPy prints them
            parsed = [number.removesuffix(".") for number in re.findall(r"[\d.]+", source)]
        elif _NUMPY_LIST.fullmatch(source):  # ['a' 'b'], which Python would read as ['ab']
            source = f"[{','.join(re.findall(_STRING, source, re.S))}]"
        if len(source) <= _MAX_PYTHON_LITERAL and ("'" in source or '"' in source):
            faults = ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError
            with suppress(*faults), warnings.catch_warnings(action="ignore"):
                parsed = ast.literal_eval(source)
    parsed = list(parsed) if isinstance(parsed, tuple | set) else parsed
    if isinstance(parsed, list) and source[0] == "{":
        parsed.sort(key=str)  # a set has no order, and a case must not change between loads
    return parsed if isinstance(parsed, list | dict) and not too_deep(parsed) else value


def as_list(value: object) -> list[Any] | str:
    """A list however it is spelled, or the plain text that the value is."""
    value = parse_literal(value)
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return [value]
    plain = exact_text(value)
    if re.match(rf"\[\s*(?:{_STRING}\s*(?:,|$)|['\"][^\]]*$)", plain, re.S):
        raise Unreadable(f"holds {quoted(plain)}, which starts as a list but is not one. Check its quotes and brackets")
    return plain


def split(plain: str, separators: Sequence[str]) -> list[str]:
    """Split at the first of the separators that occurs. A Markdown table is one item."""
    if "|" in plain and re.search(r"^\s?\||\| ?:?--|--:? ?\|", plain):
        return [plain]
    separator = next((separator for separator in separators if separator in plain), None)
    if separator == "\n":
        return [re.sub(r"^\s*[-*•] ", "", line) for line in plain.split("\n")]
    return plain.split(separator) if separator else [plain]


def first_value(item: Mapping[Any, Any], keys: Sequence[str]) -> Any:
    members = {normalized_name(key): value for key, value in item.items() if isinstance(key, str) and value is not None}
    return next((members[name] for key in keys if (name := normalized_name(key)) in members), None)


def value_at(value: object, path: Sequence[str]) -> object:
    """Take the steps of a dotted path. In a list, a number picks an item and a name is taken from every item."""
    for index, step in enumerate(path):
        value = parse_literal(value)
        if isinstance(value, dict):
            value = value[step] if step in value else first_value(value, [step])
        elif not isinstance(value, list):
            return None
        elif re.fullmatch(r"-?[0-9]{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            found = [value_at(item, path[index:]) for item in value if isinstance(item, dict)]
            return found if not value or any(item is not None for item in found) else None
    return value


def turns(value: object) -> tuple[Turn, ...]:
    items = as_list(value)
    if isinstance(items, str):
        if items.lower() in UNSET:
            return ()
        # A transcript, in which a line such as "User: ..." starts each turn.
        before, *parts = re.split(rf"(?im)^({'|'.join(ROLES)}):", items)
        items = [*([before] if before.strip() else []), *zip(parts[::2], parts[1::2], strict=True)]
    found: list[Turn] = []
    for item in _without_tool_use([plain_message(item) if isinstance(item, dict) else item for item in items]):
        if isinstance(item, dict) and (content := first_value(item, CONTENT_KEYS)) is not None:
            role = text(first_value(item, ("role", "type", "speaker", "from"))).lower() or _next_role(found)
            pieces = content if isinstance(content, list) else [content]
            said = (text(_said_in_part(piece) if isinstance(piece, dict) else piece) for piece in pieces)
            found.append(Turn(ROLES.get(role, role), "\n".join(filter(None, said))))
        elif isinstance(item, dict) and (asked := first_value(item, ("user", "human", "question"))) is not None:
            reply = text(first_value(item, ("assistant", "ai", "bot", "answer")))
            found += [Turn("user", text(asked)), *([Turn("assistant", reply)] if reply else [])]
        elif isinstance(item, dict) and (reply := text(first_value(item, ("assistant", "ai", "bot")))):
            found.append(Turn("assistant", reply))
        elif isinstance(item, list | tuple) and len(item) == 2:
            first, second = map(text, item)
            speaker = ROLES.get(first.lower())
            found += [Turn(speaker, second)] if speaker else [Turn("user", first), Turn("assistant", second)]
        elif isinstance(item, str):
            found.append(Turn(_next_role(found), text(item)))
        else:
            raise Unreadable("holds a turn that is not an object with `role` and `content`")
    return tuple(found)


def plain_message(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain's two ways to save a message, and a message of `parts`, as `role` and `content`."""
    if "lc" in item and isinstance(inner := item.get("kwargs"), dict) and isinstance(path := item.get("id"), list):
        return {"role": re.sub("Message(Chunk)?$", "", str(path[-1:] and path[-1])).lower(), **inner}
    if item.keys() == {"type", "data"} and isinstance(inner := item["data"], dict):
        return {**inner, "role": item["type"]}
    return {"content": item["parts"], **item} if "parts" in item else item


def _said_in_part(part: Mapping[str, Any]) -> object:
    return part.get("text", part.get("content") if part.get("type") == "text" else None)


def _without_tool_use(items: list[Any]) -> Iterator[Any]:
    """A turn that only calls tools has no text, and their results cannot be sent without it."""
    calling = False
    for item in items:
        is_message = isinstance(item, dict)
        if is_message and first_value(item, CONTENT_KEYS) is None and first_value(item, _CALL_KEYS):
            calling = True
        elif not (calling and is_message and first_value(item, ("role", "type")) in ("tool", "function")):
            calling = False
            yield item


def _next_role(found: Sequence[Turn]) -> str:
    return "assistant" if found and found[-1].role == "user" else "user"


def tool_calls(value: object) -> tuple[ToolCall, ...]:
    items = as_list(value)
    if isinstance(items, str):
        if re.search(r"[][{}()]", items):
            raise Unreadable(f"holds {quoted(items)}, which is not a list of tools. {_TOOLS_HINT}")
        items = [] if items.lower() in UNSET else split(items, ("\n", "|", ";", ","))
    return tool_calls_in(items)


def expected_tools(value: object) -> tuple[ToolCall, ...]:
    calls, items = tool_calls(value), as_list(value)
    if isinstance(items, list) and not all(map(tool_calls_in, items)):
        raise Unreadable(f"holds a tool without a name. {_TOOLS_HINT}")
    if len(calls) > _MAX_EXPECTED_TOOLS:
        raise Unreadable(f"holds more than {_MAX_EXPECTED_TOOLS} tools")
    return tuple(ToolCall(call.name, call.arguments) for call in calls)


def verdict(value: object) -> float | None:
    word = text(value).lower()
    if word in UNSET:
        return None
    if word in _YES or word in _NO or word in ("pass", "fail"):
        return float(word in _YES or word == "pass")
    with suppress(ValueError):
        number = float(word.removesuffix("%").replace(",", ".")) / (100 if word.endswith("%") else 1)
        if 0 <= number <= 1:
            return number
    raise Unreadable(f"holds the verdict {quoted(value)}, which is not from 0 to 1")


def labels(value: object) -> dict[str, float]:
    value = parse_literal(value)
    if not isinstance(value, dict):
        if value and (not isinstance(value, str) or value.strip()):
            raise Unreadable(
                'must map metrics to verdicts, like {"correctness": 1}. To ignore it, use --column labels='
            )
        return {}
    return {text(metric): number for metric, given in value.items() if (number := verdict(given)) is not None}
