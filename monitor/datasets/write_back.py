"""An eval set's own file with some cases changed, taken out or added: the same format, layout and columns."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from monitor.datasets.columns import field_of, find_column, normalized_name
from monitor.datasets.editable_documents import Cells, EditableDocument, EditableJsonLines
from monitor.datasets.editable_tables import EditableCsv, NewText
from monitor.datasets.editable_workbooks import EditableWorkbook
from monitor.datasets.files import TABLES, WORKBOOKS, is_json_lines, read_rows
from monitor.datasets.load import Dataset, load_eval_set
from monitor.datasets.records import case_id
from monitor.datasets.rows import Unreadable
from monitor.datasets.settings import Columns
from monitor.datasets.values import parse_literal, spelling_key
from monitor.datasets.write import CASE_COLUMNS, case_document
from monitor.domain.cases import Case
from monitor.domain.edits import CaseEdit, EditedSet, apply_edits, asked
from monitor.domain.errors import InputError
from monitor.domain.text import short

_REFERENCES = ("reference_answer", "acceptable_answer_variants")
_CHECKED = ("references", "failure_indicators", "relevant_document_ids", "should_decline", "must_pass", "turn")


class EditableFile(Protocol):
    is_table: bool
    names: list[str]  # the columns of a row that is added

    def row(self, place: str) -> Cells:
        """To be changed in place."""

    def remove(self, place: str) -> None: ...

    def append(self, row: Cells) -> None: ...

    def content(self) -> bytes: ...


def with_edits_written(path: Path, columns: Columns, edits: Iterable[CaseEdit]) -> bytes:
    """The file as it is now, with the edits. What comes out is read again, and must give the cases in force."""
    dataset = load_eval_set(path, columns)
    edited = apply_edits(dataset.cases, edits)
    if not edited.differences:
        return path.read_bytes()
    try:
        file = _opened(path, columns)
        _RowWriter(file, dataset, columns).write(edited.differences)
        _check(content := file.content(), path, columns, edited)
    except (Unreadable, ValueError, LookupError, AttributeError, TypeError, StopIteration) as error:
        cause = error if isinstance(error, Unreadable) else "its layout can be read and not written"
        other = ".csv" if path.suffix.lower() == ".jsonl" else ".jsonl"
        raise InputError(
            f"The edits cannot be written into {path.name}: {cause}. Change the file by hand, or write the standard "
            f"columns with `rag-monitor review eval-set --out FILE{other}`."
        ) from None
    return content


def _opened(path: Path, columns: Columns) -> EditableFile:
    if path.suffix.lower() in TABLES:
        return EditableCsv(path, columns)
    places = [row.place for row in read_rows(path, columns)]
    if path.suffix.lower() in WORKBOOKS:
        return EditableWorkbook(path, columns, places[-1])
    return EditableJsonLines(path, places) if is_json_lines(path) else EditableDocument(path, columns, places)


def _check(content: bytes, path: Path, columns: Columns, edited: EditedSet) -> None:
    def told_apart(cases: Iterable[Case]) -> Counter[tuple[Any, ...]]:
        return Counter((*asked(case), *(getattr(case, name) for name in _CHECKED)) for case in cases)

    with TemporaryDirectory() as folder:
        (copy := Path(folder, path.name)).write_bytes(content)
        try:
            found = load_eval_set(copy, columns).cases
        except InputError as error:
            raise Unreadable(
                f"it could then not be read ({str(error).replace(str(copy), path.name).rstrip('.')})"
            ) from None
    for question, *_ in set(told_apart(edited.cases)) ^ set(told_apart(found)):
        raise Unreadable(f'"{short(question)}" would not be read back as it is meant')
    touched, read_back = {new for _, new in edited.differences}, set(map(_as_written, found))
    for case in edited.cases:
        if case not in touched and _as_written(case) not in read_back:
            raise Unreadable(f'"{short(case.question)}" was not edited, and would be read differently')


def _as_written(case: Case) -> Case:
    """Without what other rows have a say in: an id that was made up, and a tag's usual spelling."""
    is_made_up = case.turn or case.id.startswith(case_id(case.question, case.history))
    slices = tuple(spelling_key(str(each)) for each in case.slices)
    return replace(
        case, id="" if is_made_up else case.id, conversation=None, query_type=None, difficulty=None, tags=slices
    )


class _RowWriter:
    def __init__(self, file: EditableFile, dataset: Dataset, columns: Columns) -> None:
        self._file, self._found_in = file, dataset.columns
        self._mapping: Mapping[str, str | None] = {str(field): name for field, name in columns.items()}
        self._rows: defaultdict[object, list[tuple[str, Case]]] = defaultdict(list)
        for place, case in dataset.rows:
            self._rows[asked(case)].append((place, case))

    def write(self, differences: Sequence[tuple[Case | None, Case | None]]) -> None:
        # From the end, so that taking a turn out of a conversation renumbers none that is still to come.
        for old, new in [(old, new) for old, new in differences if old][::-1]:
            for place in self._places(old):
                self._change(place.removesuffix(f", turn {old.turn}"), old, new)
        for case in (new for old, new in differences if new and not old):
            row: Cells = {}
            self._set_fields(row, Case(id=case_id(case.question, case.history), question=""), case)
            if "id" in self._found_in:
                self._set(row, "id", case.id)
            self._file.append({name: row[name] for name in self._file.names if name in row} | row)

    def _places(self, case: Case) -> list[str]:
        """A case that is repeated has several. Rows that share a question and have no id were given one each."""
        return [
            place
            for place, read in self._rows[asked(case)]
            if read.id == case.id or (read.id == case_id(read.question, read.history) and case.id.startswith(read.id))
            if replace(read, id=case.id, must_pass=case.must_pass) == case
        ]

    def _change(self, place: str, old: Case, new: Case | None) -> None:
        if new is None and (old.turn or 1) == 1:
            self._file.remove(place)
            return
        row = self._file.row(place)
        if not old.turn:
            assert new is not None
            self._set_fields(row, old, new)
            return
        column = next(name for name in row if name in self._found_in["turns"] or field_of(name, {}) == "turns")
        turns = parse_literal(row[column])
        if new is None:
            del turns[old.turn - 1]
        else:
            if isinstance(turns[old.turn - 1], str):
                turns[old.turn - 1] = {self._mapping.get("question") or "question": turns[old.turn - 1]}
            self._set_fields(turns[old.turn - 1], old, new, nested=True)
        row[column] = json.dumps(turns, ensure_ascii=False) if isinstance(row[column], str) else turns

    def _set_fields(self, row: Cells, old: Case, new: Case, *, nested: bool = False) -> None:
        document = case_document(new)
        changed = {name: document[name] for name in CASE_COLUMNS if getattr(old, name) != getattr(new, name)}
        self._set_assertions(row, old, new, changed)
        if any(name in changed for name in _REFERENCES):
            changed |= {name: document[name] for name in _REFERENCES}
            column, _ = self._column(row, "reference_answer") or ("", ())
            if isinstance(cell := row.get(column), list) or (
                normalized_name(column).endswith("s") and isinstance(parse_literal(cell), list)
            ):
                changed |= {"reference_answer": list(new.references), "acceptable_answer_variants": []}
        for field, value in changed.items():
            self._set(row, field, value, nested=nested)

    def _set_assertions(self, row: Cells, old: Case, new: Case, changed: dict[str, Any]) -> None:
        """promptfoo's. What they take is no longer among the `changed`."""
        dropped = set(old.failure_indicators) - set(new.failure_indicators)
        for name in [name for name in row if field_of(name, {}) == "assertion"]:
            holders = [(each, "value") for each in row[name]] if isinstance(row[name], list) else [(row, name)]
            for holder, key in holders:
                kind, value = ("", holder.get(key)) if key == "value" else _kind_and_value(holder[key])
                if value and value == old.reference_answer and changed.get("reference_answer"):
                    holder[key] = kind + changed.pop("reference_answer")
                elif isinstance(value, str) and value in dropped:
                    row[name] = "" if holder is row else [each for each in row[name] if each is not holder]
                    if (
                        set(new.failure_indicators) <= set(old.failure_indicators)
                        and "failure_indicators" not in self._found_in
                    ):
                        changed.pop("failure_indicators", None)

    def _column(self, row: Cells, field: str) -> tuple[str, tuple[str, ...]] | None:
        """The column and a path inside it. None for a field that the mapping leaves unread."""
        if field in self._mapping and not self._mapping[field]:
            return None
        known = [name for name in self._found_in.get(field, ()) if field_of(name, {}) != "assertion"]
        found = (find_column(name, names) for names in (row, self._file.names) for name in known)
        return next(filter(None, found), (known[0] if known else field, ()))

    def _set(self, row: Cells, field: str, value: Any, *, nested: bool = False) -> None:
        if (place := self._column(row, field)) is None:
            return
        column, path = place
        # In a turn, an empty value is still needed: it overrides what stands beside `turns`.
        if not (value or column in row or (nested and field in self._found_in)):
            return
        is_cell = self._file.is_table and not nested
        if path:
            whole = _with_value(parse_literal(row.get(column)), path, value)
            row[column] = (
                json.dumps(whole, ensure_ascii=False) if is_cell or isinstance(row.get(column), str) else whole
            )
        else:
            row[column] = _as_cell(value, field) if is_cell else value


def _kind_and_value(assertion: object) -> tuple[str, str]:
    kind, value = re.fullmatch(r"([a-z-]+(?:\([\d.]+\))?:\s*)?(.*)", str(assertion or ""), re.S).groups("")  # type: ignore[union-attr]
    return kind, value


def _with_value(holder: Any, path: Sequence[str], value: object) -> Any:
    if not path:
        return value
    if isinstance(holder, list):
        holder[int(path[0])] = _with_value(holder[int(path[0])], path[1:], value)
        return holder
    holder = holder if isinstance(holder, dict) else {}
    key, _ = find_column(path[0], holder) or (path[0], ())
    holder[key] = _with_value(holder.get(key), path[1:], value)
    return holder


def _as_cell(value: object, field: str) -> object:
    if not isinstance(value, list):
        return value if isinstance(value, bool) else NewText(value or "")
    is_plain = field != "reference_answer" and all(
        isinstance(each, str) and not re.search(r"[|;,\n[{(]", each) for each in value
    )
    return NewText("; ".join(value) if is_plain else json.dumps(value, ensure_ascii=False))
