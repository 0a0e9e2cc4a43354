"""JSON and JSON Lines -> rows, and the shapes in which a JSON or YAML document holds its cases."""

import json
import re
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, TextIO

from monitor.datasets.columns import find_column, is_question, listed, normalized_name
from monitor.datasets.rows import TOO_DEEP, TOO_LONG, BadRow, Row, Unreadable, bounded_lines, quoted, too_deep
from monitor.datasets.settings import Columns

_WRAPPERS = ("cases", "testcases", "tests", "examples", "goldens", "questions", "samples", "records", "rows", "data")
_GAP = re.compile(r"\s*")


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: dict[str, object] = {}
        for key, value in pairs:
            if seen.setdefault(key, value) != value:
                raise Unreadable(f"the key {quoted(key)} is given twice in one object")
    return members


# Numbers stay as typed, since 1.10 is not the version 1.1. NaN is how pandas writes a missing value.
DECODER = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda _: None,
    object_pairs_hook=_unique_keys,
    strict=False,
)


def json_lines(file: TextIO) -> Iterator[Row | BadRow]:
    for number, line in enumerate(bounded_lines(file), 1):
        place = f"line {number}"
        if line is None:
            yield BadRow(place, TOO_LONG)
        elif (text := line.strip().removeprefix("\ufeff").removesuffix(",")) and not text.startswith(
            ("#", "//", "```")
        ):
            try:
                yield as_row(place, DECODER.decode(text))
            except json.JSONDecodeError as error:
                yield BadRow(place, f"it is not valid JSON ({_hint(error)}: column {error.colno})")
            except RecursionError:
                yield BadRow(place, TOO_DEEP)
            except Unreadable as error:
                yield BadRow(place, str(error))


def json_documents(text: str) -> list[object]:
    """Usually one, but `jq` writes objects one after another."""
    documents, end = [], 0
    try:
        while (gap := _GAP.match(text, end)) and gap.end() < len(text):
            document, end = DECODER.raw_decode(text, gap.end())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise Unreadable(f"line {error.lineno}, column {error.colno} is not valid JSON ({_hint(error)})") from None
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    return documents


def _hint(error: json.JSONDecodeError) -> str:
    before, at = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if before == "," and at in ("]", "}"):
        return "remove the comma before the closing bracket"
    return {
        "": "it ends too early",
        **dict.fromkeys("/#", "JSON has no comments"),
        **dict.fromkeys("'\u201c\u201d", "JSON needs straight double quotes"),
    }.get(at, error.msg)


def as_row(place: str, value: object) -> Row | BadRow:
    """One parsed JSON value as a row, whether it came from a file or from a request."""
    if not isinstance(value, dict):
        return BadRow(place, "it is not an object with a question")
    return BadRow(place, TOO_DEEP) if too_deep(value) else Row(place, value)


def document_rows(documents: Iterable[object], columns: Columns) -> Iterator[Row | BadRow]:
    items = [item for document in documents for item in _items(document, columns) if item is not None]
    # A list may be of bare questions, but among objects a bare string is a slip, or promptfoo's link to a file.
    bare = all(isinstance(item, str) and not item.startswith("file://") for item in items)
    for number, item in enumerate(items, 1):
        line = getattr(item, "line", None)
        yield as_row(f"line {line}" if line else f"item {number}", {"question": item} if bare else item)


def _items(document: Any, columns: Columns, depth: int = 0) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("queries"), dict) and isinstance(relevant := document.get("relevant_docs"), dict):
        # LlamaIndex's retrieval set
        return [
            {"id": key, "query": text, "relevant_docs": relevant.get(key)} for key, text in document["queries"].items()
        ]
    if isinstance(names := document.get("columns"), list) and _is_list_of(document.get("data"), list):
        return [dict(zip(map(str, names), cells, strict=False)) for cells in document["data"]]  # pandas, split

    wanted = columns.get("question")
    mapped = find_column(wanted, document) if wanted else None
    key = mapped[0] if mapped else next(filter(is_question, document), None)
    lists = [name for name, value in document.items() if _is_list_of(value, dict)]
    known = [name for name in lists if normalized_name(name) in _WRAPPERS]
    if not known and (key is not None or "vars" in document or _is_conversation(document)):
        return _transposed(document, key) or [document]
    if len(holders := known or lists) == 1:
        return [_with_defaults(item, document.get("defaultTest")) for item in document[holders[0]]]
    if holders:
        raise Unreadable(f"it holds several lists ({listed(holders)}). Keep the cases in one")
    nested = {name: value for name, value in document.items() if isinstance(value, dict)}
    wrappers = [value for value in nested.values() if any(normalized_name(name) in _WRAPPERS for name in value)]
    if len(wrappers) == 1 and depth < 3:
        return _items(wrappers[0], columns, depth + 1)
    if any(any(map(is_question, value)) or (wanted and find_column(wanted, value)) for value in nested.values()):
        return [{"id": name, **nested[name]} if name in nested else value for name, value in document.items()]
    return [] if [] in document.values() else [document]


def _is_conversation(document: dict[str, Any]) -> bool:
    return isinstance(document.get("turns"), list)


def _with_defaults(test: object, default: object) -> object:
    """A promptfoo test with the variables and assertions of its file's `defaultTest`."""
    if not isinstance(test, dict) or not default:
        return test
    if not isinstance(default, dict):
        default = {"assert": [{"type": "file", "value": default}]}  # which earns it a note
    merged = copy(test)  # with its line number
    if isinstance(shared := default.get("vars"), dict) and isinstance(own := test.get("vars") or {}, dict):
        merged["vars"] = shared | own
    options = test.get("options")
    if not (isinstance(options, dict) and str(options.get("disableDefaultAsserts")).lower() == "true"):
        merged["assert"] = [*_listed(test.get("assert")), *_listed(default.get("assert"))]
    return merged


def _listed(assertions: object) -> list[object]:
    return assertions if isinstance(assertions, list) else [assertions] if assertions else []


def _transposed(document: dict[str, Any], key: str | None) -> list[dict[str, object]] | None:
    """Rows from a column for each field, as Haystack, Hugging Face and pandas write them."""
    questions = document.get(key or "")
    if isinstance(questions, dict) and questions and all(index.isdigit() for index in questions):
        table = {name: cells for name, cells in document.items() if isinstance(cells, dict)}
        return [{name: cells.get(index) for name, cells in table.items()} for index in questions]
    if not _is_list_of(questions, str):
        return None
    lists = {name: cells for name, cells in document.items() if isinstance(cells, list)}
    if len({len(cells) for cells in lists.values()}) > 1:
        raise Unreadable(f"its lists ({listed(lists)}) are not all the same length")
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]


def _is_list_of(value: object, kind: type) -> bool:
    """Whether this is a list of that kind. Only the first item decides, so a bad one later is reported by itself."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)
