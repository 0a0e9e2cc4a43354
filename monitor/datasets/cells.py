"""A row -> its cells, with other tools' containers opened; and the cells -> each field's value, unwrapped."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from monitor.datasets import values
from monitor.datasets.columns import ANSWER_MEANINGS, ColumnMap, best_name, find_column, normalized_name
from monitor.datasets.rows import Row, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.values import parse_literal
from monitor.datasets.wrappers import answer_in, decoded, is_escaped, named_arguments, question_in

_WRAPPED = frozenset(("question", "generated_answer", "reference_answer"))
_OUTPUT_CONTAINERS = ("outputs", "output", "referenceoutputs", "expectedoutput")
_CONTAINERS = ("inputs", "input", "vars", "attributes", "metadata", "additionalmetadata", *_OUTPUT_CONTAINERS)


def containers_among(columns: Columns, names: Collection[str]) -> list[str]:
    """The input comes first, since its form says how the others are written."""
    mapped = [find_column(wanted, names) for wanted in columns.values() if wanted]
    found = (name for name in names if normalized_name(name) in _CONTAINERS and (name, ()) not in mapped)
    return sorted(found, key=lambda name: normalized_name(name) not in ("input", "inputs"))


def opened(row: Row, containers: Sequence[str]) -> dict[str, object]:
    """The row's values, with objects such as LangSmith's `inputs` opened into `inputs.question`."""
    cells, encoded = dict(row.values), False
    for name in containers:
        value, kind = cells[name], normalized_name(name)
        is_input = kind in ("input", "inputs")
        # Beside a plain question, an output that is JSON may be the very answer, and is then to stay as typed.
        if isinstance(value, str) and (encoded or kind not in ("output", "expectedoutput")):
            parsed = decoded(value)
            if isinstance(parsed, dict) and (row.from_table or encoded or question_in(parsed)):
                value = parsed
        if not isinstance(value, dict):
            continue
        encoded = encoded or is_input
        members = named_arguments(value) if is_input else value
        children = {f"{name}.{key}": inner for key, inner in members.items()}
        # A message, or a provider's request or reply, is read as a whole.
        if is_input and not best_name(members, ["question"]) and isinstance(question_in(value), list):
            cells[name] = value
            continue
        cells |= children
        unnamed = kind in _OUTPUT_CONTAINERS and not best_name(children, (*ANSWER_MEANINGS, "reference_answer"))
        if unnamed and (kind == "output" or answer_in(value) is not None):
            cells[name] = value
        else:
            del cells[name]
    return cells


def unwrapped(
    cells: Mapping[str, object], column_map: ColumnMap, note: Callable[[str], None]
) -> Iterator[tuple[str, str, object]]:
    """Each field, its column and its value, with the question and the answers out of any wrapping."""
    found = {
        field: values.value_at(cells[column], path) if path else cells[column]
        for field, (column, path) in column_map.fields.items()
    }
    asked = found.get("question")
    traced = "question" in found and _is_traced(column_map.fields["question"][0])
    # A tool that writes the question as JSON writes the rest so too.
    encoded = is_escaped(asked) or (traced and decoded(asked) != asked) or (traced and not isinstance(asked, str))
    # Where the reference is an object as typed, so is a right answer.
    reference = found.get("reference_answer")
    structured = not encoded and isinstance(reference, str) and isinstance(parse_literal(reference), dict | list)
    for field, value in found.items():
        column = column_map.fields[field][0]
        # Our own columns hold text as it is.
        if field not in _WRAPPED or (isinstance(value, str) and column == field and not is_escaped(value)):
            yield field, column, value
            continue
        quotes_are_json = encoded or is_escaped(value)
        if field == "question":
            value = _first_found(question_in(value, plain=quotes_are_json), value)
        elif field == "generated_answer" and not (structured and isinstance(value, str)):
            value = _first_found(answer_in(value, plain=quotes_are_json or _is_traced(column)), value)
        elif field == "reference_answer" and (quotes_are_json or isinstance(value, dict)):
            value = _first_found(answer_in(value, plain=True), value)
        if field in ("question", "generated_answer") and not structured and _is_object_text(value):
            note(f"Some cells of {quoted(column)} are JSON, and are read as typed. To read a part, map {field} to it.")
        yield field, column, value


@lru_cache(maxsize=1024)
def _is_traced(column: str) -> bool:
    """Whether tracing tools use this name."""
    return re.fullmatch("(attributes)?(in|out)puts?(value)?", normalized_name(column)) is not None


def _first_found(inner: object, value: object) -> object:
    return value if inner is None else inner


def _is_object_text(value: object) -> bool:
    return isinstance(value, str) and value.startswith("{") and isinstance(parse_literal(value), dict)
