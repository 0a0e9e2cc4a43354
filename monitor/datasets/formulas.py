"""Which of a workbook's formulas depend on cells that have changed. Nothing is calculated."""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.datasets.workbook_xml import column_number

_EVERY = range(1, 2**31)
_CELL, _COLUMN, _ROW = r"\$?[A-Z]{1,3}\$?\d+", r"\$?[A-Z]{1,3}", r"\$?\d+"
_REFERENCE = re.compile(
    rf"(?<![\w.$])(?:('(?:[^']|'')+'|[\w.]+)!)?({_CELL}(?::{_CELL})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(!])"
)
_TEXT = re.compile(r'"[^"]*"')
# A name, a table's column, or an address that is itself calculated.
_HIDDEN_REFERENCE = re.compile(r"\b(?!TRUE\b|FALSE\b)[^\W\d][\w.]*+(?!\()|\b(?:INDIRECT|OFFSET)\(")


class CellAddress(NamedTuple):
    sheet: str
    row: int
    column: int


class CellRange(NamedTuple):
    rows: range
    columns: range


class Formula(NamedTuple):
    text: str
    # How far it was filled from the cell whose text it shares.
    down: int = 0
    across: int = 0

    @property
    def hides_references(self) -> bool:
        return bool(_HIDDEN_REFERENCE.search(_REFERENCE.sub("0", _TEXT.sub("0", self.text))))

    def references(self, own_sheet: str) -> list[tuple[str, CellRange]]:
        found = _REFERENCE.findall(_TEXT.sub("0", self.text))
        return [
            (sheet.removeprefix("'").removesuffix("'").replace("''", "'") or own_sheet, cell_range(cells, *self[1:]))
            for sheet, cells in found
        ]


def cell_range(reference: str, down: int = 0, across: int = 0) -> CellRange:
    """Such as B2, $B$2:C9 or B:B. Only the parts without a $ move."""
    rows = [int(row) + down * (not fixed) for fixed, row in re.findall(r"(\$?)(\d+)", reference)]
    columns = [column_number(name) + across * (not fixed) for fixed, name in re.findall(r"(\$?)([A-Za-z]+)", reference)]
    return CellRange(*(range(min(ends), max(ends) + 1) if ends else _EVERY for ends in (rows, columns)))


def dependents(formulas: Mapping[CellAddress, Formula], changed: Iterable[CellAddress]) -> list[CellAddress]:
    """The formulas that read a changed cell, directly or through other formulas."""
    rows_by_column: defaultdict[str, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))

    def note(cell: CellAddress) -> None:
        insort(rows_by_column[cell.sheet][cell.column], cell.row)

    def has_changed(sheet: str, cells: CellRange) -> bool:
        return any(
            bisect_left(rows, cells.rows.start) < bisect_left(rows, cells.rows.stop)
            for column, rows in rows_by_column[sheet].items()
            if column in cells.columns
        )

    for cell in changed:
        note(cell)
    waiting = {cell: formula.references(cell.sheet) for cell, formula in formulas.items()}
    found: list[CellAddress] = []
    while True:
        known = len(found)
        # Chains run down a sheet or up it, and one pass each way follows them to their end.
        for cell in [*waiting, *reversed(waiting)]:
            if any(has_changed(*each) for each in waiting.get(cell, ())):
                del waiting[cell]
                note(cell)
                found.append(cell)
        if len(found) == known:
            return found
