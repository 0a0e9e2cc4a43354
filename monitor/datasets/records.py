"""A row -> a Record."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from typing import Any

from monitor.datasets import values
from monitor.datasets.cells import containers_among, opened, unwrapped
from monitor.datasets.columns import (
    ColumnMap,
    Purpose,
    field_of,
    how_to_map,
    map_columns,
    normalized_name,
)
from monitor.datasets.dates import read_date
from monitor.datasets.promptfoo import expectations
from monitor.datasets.rows import BadRow, Row, Unreadable, check_width, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.values import ID_KEYS, TEXT_KEYS, as_list, exact_text, first_value, parse_literal, split, text
from monitor.datasets.wrappers import answer_in, flattened
from monitor.domain.answers import Answer, Record
from monitor.domain.cases import Case, Turn
from monitor.domain.digest import digest

_ANSWER_FIELDS = frozenset(("generated_answer", "contexts", "retrieved_document_ids", "tool_calls", "labels"))
DESCRIBING_FIELDS = {"id", "query_type", "difficulty", "tags", "annotator_notes", "created_at", "last_verified"}
_KEYWORDS = {
    normalized_name(word): word
    for word in ("factual_lookup", "policy_procedural", "synthesis", "edge_case", "easy", "medium", "hard")
}
_DEEPEVAL_WRAPPER = re.compile(r"deepeval_source=.*?,deepeval_context=", re.S)
_FILE_NAME = re.compile(r"\.[A-Za-z]\w{1,4}(#.*)?\s*$")


@lru_cache(maxsize=1)  # a log's reader asks again, to tell whether the row had an id
def case_id(question: str, history: tuple[Turn, ...] = ()) -> str:
    """The name of a case that has none. Stored histories are keyed by it, so the recipe must never change."""
    return "q-" + digest(" ".join(question.split()), history)[:12]


class _NoCase(Exception):
    """A spreadsheet's section heading, footnote, or row that is numbered but not filled in."""


class RecordReader:
    """Reads the rows of one file or request, and remembers how it understood them.

    Where the whole file is at hand, set `names_in_file` and `day_first` from it before reading.
    """

    def __init__(self, purpose: Purpose, columns: Columns | None = None) -> None:
        self.purpose: Purpose = purpose
        self.columns = columns or {}
        self.names_in_file: Collection[str] = ()
        self.day_first: bool | None = None
        self.used: dict[str, dict[str, None]] = {}  # field -> the columns it came from
        self.notes: dict[str, None] = {}
        self.column_map: Callable[[tuple[str, ...]], ColumnMap] = lru_cache(maxsize=1024)(self._map_columns)
        self._containers = lru_cache(maxsize=1024)(partial(containers_among, self.columns))
        self.turns_and_question = lru_cache(maxsize=1024)(self._find_turns_and_question)

    def note(self, message: str) -> None:
        if len(self.notes) < 100:
            self.notes[message] = None

    def read(self, row: Row | BadRow) -> Record | BadRow | None:
        """None for a row that is no case: the file marks it as retired, or it is a heading or a footnote."""
        if isinstance(row, BadRow):
            return row
        try:
            if row.values.get("status") == "ARCHIVED" and "input" in row.values:
                self.note("Langfuse items with the status ARCHIVED are left out.")
                return None
            return self._record(self.cells(row), row.from_table)
        except _NoCase:
            self.note(f"Left out, as it has neither a question nor an answer: {row.place}.")
            return None
        except Unreadable as error:
            return BadRow(row.place, str(error))

    def cells(self, row: Row) -> Mapping[str, object]:
        containers = self._containers(tuple(row.values))
        return opened(row, containers) if containers else row.values

    def _find_turns_and_question(self, names: tuple[str, ...]) -> tuple[str | None, str | None]:
        columns = {field_of(name, self.columns): name for name in reversed(names)}
        return columns.get("turns"), columns.get("question")

    def _map_columns(self, names: tuple[str, ...]) -> ColumnMap:
        check_width(names)
        column_map = map_columns(names, self.purpose, self.columns, self.names_in_file)
        sources = [(field, column) for field, (column, _) in column_map.fields.items()]
        sources += [("reference_answer", column) for column in column_map.assertions]
        for field, column in (*sources, *(("labels", column) for column in column_map.labels.values())):
            if len(known := self.used.setdefault(field, {})) < 100:
                known[column] = None
        for message in column_map.notes:
            self.note(message)
        return column_map

    def _record(self, cells: Mapping[str, object], from_table: bool) -> Record:
        column_map = self.column_map(tuple(cells))
        found: dict[str, Any] = {}
        for field, column, value in unwrapped(cells, column_map, self.note):
            try:
                if value is not None and (value != "" or field == "generated_answer"):
                    found[field] = self._convert(field, value, column, from_table)
            except Unreadable as error:
                # An eval set is not refused over a recorded answer, which it does not need.
                if field == "answerable" and field not in self.columns:
                    self.note(f"Where {quoted(column)} is neither yes nor no, the case is taken to be answerable.")
                elif self.purpose != "eval_set" or field not in _ANSWER_FIELDS:
                    raise Unreadable(f"{quoted(column)} {error}") from None

        question, earlier = found.pop("question", ("", ()))
        labelled = self.purpose == "answers" and found.get("labels") and found.get("generated_answer")
        if not question and labelled and "question" in column_map.fields:
            self.note("Some labelled answers have an empty question, as the opening turn of a dialogue does.")
        elif not question:
            only_describes = from_table and self.purpose == "eval_set" and found.keys() <= DESCRIBING_FIELDS
            if only_describes and not any(text(cells[column]) for column in column_map.assertions):
                raise _NoCase
            hint = "" if "question" in column_map.fields else f". {how_to_map('question')}"
            raise Unreadable(f"the question is missing{hint}")
        if not found.pop("answerable", True):
            found["should_decline"] = True
        references = found.pop("reference_answer", ())
        if column_map.assertions:
            expected = expectations((cells[column] for column in column_map.assertions), cells, self.note)
            references = references or expected.references
            found["failure_indicators"] = (*found.get("failure_indicators", ()), *expected.failure_indicators)
            found.setdefault("should_decline", expected.should_decline)
        if len(references) > 1:
            found["acceptable_answer_variants"] = (*references[1:], *found.get("acceptable_answer_variants", ()))

        labels = found.pop("labels", {})
        if column_map.labels and self.purpose != "eval_set":
            try:
                labels |= values.labels({metric: cells[column] for metric, column in column_map.labels.items()})
            except Unreadable as error:
                raise Unreadable(f"a label column {error}") from None
        contexts, their_ids = found.pop("contexts", (None, None))
        document_ids = found.pop("retrieved_document_ids", their_ids)
        said = found.pop("generated_answer", None)
        history, called = found.pop("history", ()) or earlier, found.pop("tool_calls", None)
        if earlier and column_map.fields.get("expected_tools") == ("reference_tool_calls", ()):
            found.pop("expected_tools", None)  # Ragas expects them of the whole conversation, not of its last turn
        case = Case(
            id=found.pop("id", None) or case_id(question, history),
            question=question,
            reference_answer=references[0] if references else None,
            history=history,
            **found,
        )
        if said is None and not contexts and document_ids is None:
            return Record(case=case, labels=labels)
        answer = Answer(text=said or "", contexts=contexts, document_ids=document_ids, tool_calls=called)
        if said is None:
            return Record(case=case, retrieval=answer, labels=labels)
        return Record(case=case, answer=answer, labels=labels)

    def _convert(self, field: str, value: object, column: str, from_table: bool) -> object:
        match field:
            case "question":
                return _question(value, from_table)
            case "reference_answer":
                return _references(value, column)
            case "id" | "annotator_notes":
                return text(value) or None
            case "query_type" | "difficulty":
                word = text(value)
                return _KEYWORDS.get(normalized_name(word[:100]), word) or None
            case "relevant_document_ids" | "retrieved_document_ids":
                return _document_ids(self._items(value, column, ("\n", "|", ";", ",")), field)
            case "tags":
                return tuple(filter(None, map(text, self._items(value, column, ("\n", "|", ";", ",")))))
            case "acceptable_answer_variants" | "failure_indicators":
                # These are prose, so commas never part them, and a format that has real lists is taken at its word.
                items = self._items(value, column, ("|", "\n", ";") if from_table else ())
                return tuple(filter(None, map(text, items)))
            case "quotations":
                return tuple(filter(None, map(text, self._items(value, column, ()))))
            case "should_decline" | "must_pass":
                return values.flag(value)
            case "answerable":
                return values.answerable(value)
            case "created_at" | "last_verified":
                return read_date(text(value), self.day_first)
            case "history":
                return values.turns(value)
            case "expected_tools":
                return values.expected_tools(value)
            case "tool_calls":
                return values.tool_calls(value)
            case "generated_answer":
                if isinstance(value, float) and value != value:  # NaN, pandas' missing value
                    return None
                return text(value[0] if isinstance(value, list) and len(value) == 1 else value)
            case "contexts":
                return _passages(value, column)
        return values.labels(value)

    def _items(self, value: object, column: str, separators: tuple[str, ...]) -> list[Any]:
        plain = as_list(value)
        if isinstance(plain, list):
            return flattened(plain)
        if "," in separators and re.fullmatch(r"\[[^][]*\]", plain):
            plain = plain[1:-1]
        items = split(plain, separators)
        if len(items) == 1 or (",".join(items) == plain and _is_one_name(items)):
            return [plain]
        self.note(f'Cells of {quoted(column)} are split into lists. To keep one whole, write it as ["a, b"].')
        return items


def _is_one_name(parts: list[str]) -> bool:
    """`Terms, 2024.pdf` and `Washington,_D.C.` are not two names each."""
    one_file = _FILE_NAME.search(parts[-1][-200:]) and not any("." in part for part in parts[:-1])
    return bool(one_file) or any(part.startswith("_") for part in parts[1:])


def _question(value: object, from_table: bool) -> tuple[str, tuple[Turn, ...]]:
    """Of a conversation, the user's last turn is the question and what came before it is the history."""
    if from_table and isinstance(value, str) and value.startswith("[{") and "content" in value:
        value = parse_literal(value)
    if not isinstance(value, list):
        return text(value), ()
    if not all(isinstance(item, dict | list) for item in value):
        raise Unreadable("holds a list where one question belongs. Quote text that starts with a bracket")
    turns = values.turns(value)
    last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
    return ("", ()) if last is None else (turns[last].content, turns[:last])


def _references(value: object, column: str) -> tuple[str, ...]:
    # Only a column with a plural name spells out a list. Elsewhere, ["a", "b"] may be the very answer expected.
    if isinstance(value, str) and normalized_name(column).endswith("s"):
        value = parse_literal(value)
    if isinstance(value, dict) and (inner := first_value(value, TEXT_KEYS)) is not None:
        value = inner
    if not isinstance(value, list):
        return (reference,) if (reference := text(value)) else ()
    said = (
        (answer_in(item) or first_value(item, TEXT_KEYS) or item) if isinstance(item, dict) else item
        for item in flattened(value)
    )
    return tuple(filter(None, map(text, said)))


def _document_ids(items: list[Any], field: str) -> tuple[str, ...] | None:
    if items == [""] and field == "retrieved_document_ids":
        return None
    ids = []
    for item in _ranked(items):
        if isinstance(item, dict):
            if exact_text(item.get("query_relevance_label")) in ("0", "0.0"):  # Azure lists irrelevant ones too
                continue
            if (item := first_value(item, ID_KEYS)) is None:
                raise Unreadable("holds an object without `document_id` or `id`")
        ids.append(exact_text(item))
    return tuple(filter(None, ids))


def _ranked(items: list[Any]) -> list[Any]:
    """Azure ranks retrieved documents by their score, not by their order."""
    if not (items and isinstance(items[0], dict)):
        return items
    try:
        return sorted(items, key=lambda item: -float(item["relevance_score"]))
    except (KeyError, ValueError, TypeError, OverflowError):
        return items


def _passages(value: object, column: str) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """The passages' texts, and their ids where they are objects that have them."""
    items = as_list(value)
    items = flattened(items) if isinstance(items, list) else items
    if isinstance(value, str) and isinstance(items, list) and not _are_passages(items, value):
        items = value
    if isinstance(items, str):
        if not items:
            return None, None
        items = split(items, "|") if normalized_name(column) == "retrievalcontext" else [items]  # DeepEval joins with |
    items = _ranked(items)
    ids = [first_value(item, ID_KEYS) if isinstance(item, dict) else None for item in items]
    texts = [first_value(item, TEXT_KEYS) if isinstance(item, dict) else item for item in items]
    known_ids = tuple(map(exact_text, ids)) if ids and None not in ids else None
    if any(isinstance(item, dict) for item in items) and all(passage is None for passage in texts):
        if known_ids is None:
            raise Unreadable("holds objects without `text` or `content`. Map the field to a path inside them")
        return None, known_ids
    passages = (text(passage) for passage in texts)
    bare = (passage[match.end() :] if (match := _DEEPEVAL_WRAPPER.match(passage)) else passage for passage in passages)
    return tuple(filter(None, bare)), known_ids


def _are_passages(items: list[Any], source: str) -> bool:
    """A passage may itself be JSON, or a citation such as [1]."""
    if items and "'" not in source and '"' not in source:
        return False
    objects = source.lstrip().startswith("[") and all(
        isinstance(item, dict) and first_value(item, (*TEXT_KEYS, "document_id")) is not None for item in items
    )
    return objects or all(isinstance(item, str) or item is None for item in items)
