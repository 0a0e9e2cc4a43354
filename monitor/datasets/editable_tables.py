"""CSV and TSV files, changed in a few rows and otherwise left as they are."""

import csv
import re
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

from monitor.datasets.settings import Columns
from monitor.datasets.tables import HEADER_ROWS, column_names, find_header
from monitor.datasets.write import FORMULA

Cells = dict[str, Any]


class EditableCsv:
    """Rows that were not edited keep their very characters."""

    is_table = True

    def __init__(self, path: Path, columns: Columns) -> None:
        with path.open(encoding="utf-8", newline="") as file:
            text = file.read()
        self._mark, self._lines = (
            "\ufeff" * text.startswith("\ufeff"),
            list(StringIO(text.removeprefix("\ufeff"), newline="")),
        )
        separator, self._top = find_header(self._lines[:HEADER_ROWS], columns)
        self._separator = (
            separator if separator.isprintable() or separator == "\t" else "\t" if path.suffix == ".tsv" else ","
        )
        self._read_with = separator
        self._ending = "\r\n" if self._lines[0].endswith("\r\n") else "\n"
        self.names = column_names(self._record(self._top)[0])
        self._rows: dict[int, Cells | None] = {}
        self._added: list[Cells] = []

    def row(self, place: str) -> Cells:
        start = last_number(place) - 1
        if (row := self._rows.get(start)) is None:
            row = self._rows[start] = dict(zip(self.names, self._record(start)[0], strict=False))
        return row

    def remove(self, place: str) -> None:
        self._rows[last_number(place) - 1] = None

    def append(self, row: Cells) -> None:
        self._added.append(row)

    def content(self) -> bytes:
        new = [name for name in _names_in([*self._rows.values(), *self._added]) if name not in self.names]
        written, start = self._lines[: self._top], self._top
        while start < len(self._lines):
            cells, end = self._record(start)
            text = "".join(self._lines[start:end]).rstrip("\r\n")
            if start in self._rows:
                row = self._rows[start]
                written += [self._line(row.get(name, "") for name in (*self.names, *new))] if row else []
            elif cells and (new or self._read_with != self._separator):
                more = new if start == self._top else [""] * (len(self.names) + len(new) - len(cells))
                # A file of one column may hold unquoted commas, which would now part its cells.
                as_it_was = self._read_with == self._separator
                written.append(
                    self._separator.join([text, *more]) + self._ending if as_it_was else self._line([*cells, *more])
                )
            else:
                written.append(text + self._ending)
            start = end
        written += [self._line(row.get(name, "") for name in (*self.names, *new)) for row in self._added]
        return (self._mark + "".join(written)).encode()

    def _record(self, start: int) -> tuple[list[str], int]:
        lines = map(self._lines.__getitem__, range(start, len(self._lines)))
        reader = csv.reader(lines, delimiter=self._read_with, skipinitialspace=True)
        return next(reader), start + reader.line_num

    def _line(self, cells: Iterable[object]) -> str:
        return self._separator.join(map(self._cell, cells)) + self._ending

    def _cell(self, value: object) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if isinstance(value, NewText) and FORMULA.match(text):
            text = f" {text}"  # which no spreadsheet runs. An apostrophe would be read back as part of the text.
        return '"{}"'.format(text.replace('"', '""')) if re.search(r'[",;|\t\r\n]|^ ', text) else text


class NewText(str):
    """Text that comes from an edit, and not from the file."""

    __slots__ = ()


def last_number(place: str) -> int:
    return int(re.findall(r"\d+", place)[-1])


def _names_in(rows: Iterable[Cells | None]) -> list[str]:
    return list(dict.fromkeys(name for row in rows if row for name in row))
