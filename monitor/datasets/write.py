"""Writing files whole: cases in our own column names, JSON Lines, and CSV that is safe to open in a spreadsheet."""

import csv
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any, TextIO
from uuid import uuid4

from monitor.domain.cases import Case
from monitor.domain.errors import InputError

_OF_TURNS = ("conversation", "turn")  # a file says these by the place of a case under `turns`
CASE_COLUMNS = tuple(part.name for part in fields(Case) if part.name not in _OF_TURNS)
# Those of the first release. Ids are made from them and our own files known by them, so new fields go after `history`.
CORE_COLUMNS = CASE_COLUMNS[: CASE_COLUMNS.index("history") + 1]

# Text that already starts with an apostrophe gets another, so that taking one off always undoes the escape.
FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def case_document(case: Case) -> dict[str, Any]:
    """Every field of the case, as JSON values."""
    document = {name: getattr(case, name) for name in CASE_COLUMNS}
    return document | {
        **{name: list(value) for name, value in document.items() if isinstance(value, tuple)},
        "created_at": case.created_at and case.created_at.isoformat(),
        "last_verified": case.last_verified and case.last_verified.isoformat(),
        "history": [turn._asdict() for turn in case.history],
        "expected_tools": [call.document for call in case.expected_tools],
        **{name: getattr(case, name) for name in _OF_TURNS if case.turn},
    }


def as_rows(documents: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Cases' documents as a file holds them: the turns of a conversation go in one row."""
    rows: list[dict[str, Any]] = []
    for document in documents:
        if not (turn := document.get("turn")):
            rows.append(document)
            continue
        name, history = document["conversation"], document["history"]
        opening, asked = history[: len(history) - turn + 1], history[len(history) - turn + 1 :]
        if not (rows and rows[-1]["id"] == name and 0 < len(rows[-1].get("turns", ())) < turn):
            rows.append({"id": name, "history": opening, "turns": []})
        turns = rows[-1]["turns"]
        # A turn that was taken out must still be asked, for the later ones to make sense.
        turns += [{"question": each["content"]} for each in asked[len(turns) :]]
        turns.append({key: value for key, value in document.items() if value and key not in (*_OF_TURNS, "history")})
    return rows


def write_csv_rows(file: TextIO, rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    """Write rows to a file opened with `newline=""`. Text that a spreadsheet would run gets a leading apostrophe."""
    # All text is quoted, or a spreadsheet that splits at semicolons would find a formula in `a;=b`.
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, (float, int)):
        return value
    if isinstance(value, (list, tuple, dict)):
        return _as_json(value) if value else ""
    return f"'{value}" if FORMULA.match(str(value)) else str(value)


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def writable_suffix(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".jsonl", ".csv"):
        raise InputError(f"{path}: its name must end in .jsonl or .csv.")
    return suffix


def write_cases(path: Path, cases: Iterable[Case], extra: Mapping[str, Sequence[object]] | None = None) -> None:
    """Write JSON Lines or CSV, by the file's name. A daemon that is watching the file never sees half of it.

    `extra` holds further columns, with a value for each case. They follow the reference.
    """
    suffix, extra = writable_suffix(path), extra or {}
    columns = (*CASE_COLUMNS[:3], *extra, *CASE_COLUMNS[3:])
    documents = (
        dict.fromkeys(columns) | case_document(case) | {name: cells[row] for name, cells in extra.items()}
        for row, case in enumerate(cases)
    )
    try:
        rows = as_rows(documents)
        # Excel reads CSV as UTF-8 only after a byte-order mark.
        with atomic_write(path, encoding="utf-8-sig" if suffix == ".csv" else "utf-8") as file:
            if suffix == ".csv":
                columns += ("turns",) * any("turns" in row for row in rows)
                write_csv_rows(file, chain([columns], (map(row.get, columns) for row in rows)))
            else:
                file.writelines(as_json_lines(rows))
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror}).") from None


def as_json_lines(documents: Iterable[object]) -> Iterator[str]:
    return (_as_json(document) + "\n" for document in documents)


@contextmanager
def atomic_write(path: Path, *, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file that takes the place of `path` once it is whole. A link stays a link, and a private file private."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            yield file
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("x", encoding=encoding, errors="replace", newline="") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
