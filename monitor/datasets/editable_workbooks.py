"""An xlsx file, changed in a few cells of its XML.

A library that writes the workbook anew drops what it does not know, such as shapes and the results of formulas.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from monitor.datasets.columns import field_of
from monitor.datasets.editable_tables import Cells, last_number
from monitor.datasets.formulas import CellAddress, dependents
from monitor.datasets.records import DESCRIBING_FIELDS
from monitor.datasets.rows import Unreadable, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.sheet_xml import SheetXml, column_letters, without_unused_text
from monitor.datasets.tables import HEADER_ROWS, best_header, column_names
from monitor.datasets.workbook_comments import without_comments
from monitor.datasets.workbook_xml import sheet_parts
from monitor.datasets.workbooks import visible_sheets

# Of a formula, a chart's series, and whatever else names cells and would not move with them.
_REFERS_TO_CELLS = re.compile(
    rb"<(?:\w+:)?(?:f|mergeCell|tablePart|hyperlink|drawing|legacyDrawing|rowBreaks|definedName|sqref)[ />]"
    rb"|<(?!(?:\w+:)?selection\b)[^<>]*\ssqref="
)
_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
_FORMULA_ORDER = "xl/calcChain.xml"  # must list exactly the cells with formulas, and is made again if it is missing


class EditableWorkbook:
    is_table = True

    def __init__(self, path: Path, columns: Columns, last_place: str) -> None:
        self._path, self._columns, self._grids = path, columns, visible_sheets(path)
        self._tops = {sheet: best_header(grid[:HEADER_ROWS], columns)[1] for sheet, grid in self._grids.items()}
        self._rows: defaultdict[str, dict[int, Cells | None]] = defaultdict(dict)  # by sheet and row number
        self._last_sheet, _ = self._find(last_place)
        self._last_row = len(self._grids[self._last_sheet])
        self.names = self._names(self._last_sheet)

    def row(self, place: str) -> Cells:
        sheet, number = self._find(place)
        return self._rows[sheet].setdefault(number, self._as_it_was(sheet, number)) or {}

    def remove(self, place: str) -> None:
        sheet, number = self._find(place)
        self._rows[sheet][number] = None

    def append(self, row: Cells) -> None:
        self._last_row += 1
        self._rows[self._last_sheet][self._last_row] = row

    def content(self) -> bytes:
        with ZipFile(self._path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist() if name != _FORMULA_ORDER}
            part_of = {sheet: f"xl/{name}" for sheet, name in sheet_parts(archive).items()}
        rows_may_move = not any(_REFERS_TO_CELLS.search(part) for name, part in parts.items() if name.endswith(".xml"))
        sheets = {
            sheet: SheetXml(parts[part])
            for sheet, part in part_of.items()
            if sheet in self._rows or _FORMULA.search(parts.get(part, b""))
        }
        for sheet, rows in self._rows.items():
            gone = {number for number, row in rows.items() if row is None}
            self._edit(sheet, sheets[sheet], gone)
            parts |= without_comments(parts, part_of[sheet], gone)
            if rows_may_move:
                sheets[sheet].close_up(gone)
        self._forget_stale_results(sheets)
        parts |= {part_of[sheet]: xml.content() for sheet, xml in sheets.items()}
        for name in [name for name in parts if name.lower() == "xl/sharedstrings.xml"]:
            parts[name] = without_unused_text(parts[name], (parts[part] for part in part_of.values() if part in parts))
        for name in "[Content_Types].xml", "xl/_rels/workbook.xml.rels":
            parts[name] = re.sub(rb"<[^<>]*calcChain\.xml[^<>]*/>", b"", parts[name])
        if b"fullCalcOnLoad" not in (book := parts["xl/workbook.xml"]):  # formulas may read the cells that changed
            parts["xl/workbook.xml"] = re.sub(rb"<(?:\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"', book)
        with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
            for name, part in parts.items():
                archive.writestr(name, part)
        return file.getvalue()

    def _edit(self, sheet: str, xml: SheetXml, gone: set[int]) -> None:
        names = self._names(sheet)
        for number, row in self._rows[sheet].items():
            was = self._as_it_was(sheet, number)
            if row is None:
                for column, name in enumerate(was, 1):
                    # A row without a question is passed over only if what stays in it is no part of a case.
                    may_stay = field_of(name, self._columns) in ("", *DESCRIBING_FIELDS)
                    xml.clear(number, column, gone, may_stay=may_stay)
                continue
            for name, value in row.items():
                if name not in names:
                    names.append(name)
                    xml.write(self._tops[sheet] + 1, len(names), name)
                if value != was.get(name, ""):
                    xml.write(number, names.index(name) + 1, value)

    def _forget_stale_results(self, sheets: Mapping[str, SheetXml]) -> None:
        """A formula's saved result may hold text that was taken out. Cases are read from these, so theirs must stay."""
        formulas = {
            CellAddress(sheet, number, column): formula
            for sheet, xml in sheets.items()
            for number, column, formula in xml.formulas()
        }
        changed = [CellAddress(sheet, *cell) for sheet, xml in sheets.items() for cell in xml.changed]
        is_read = self._cells_read()
        unknown = [cell for cell, formula in formulas.items() if formula.hides_references and not is_read(cell)]
        for cell in dependents(formulas, changed):
            if is_read(cell):
                raise Unreadable(f"cell {column_letters(cell.column)}{cell.row} is calculated from one that changes")
        for cell in *unknown, *dependents(formulas, [*changed, *unknown]):
            if not is_read(cell):
                sheets[cell.sheet].forget_result(cell.row, cell.column)

    def _cells_read(self) -> Callable[[CellAddress], bool]:
        """Whether a cell is a field of a case that stays, or names its column."""
        fields = {
            (sheet, column)
            for sheet in self._grids
            for column, name in enumerate(self._names(sheet), 1)
            if field_of(name, self._columns)
        }
        return lambda cell: (
            (cell.sheet, cell.column) in fields
            and cell.row > self._tops[cell.sheet]
            and self._rows.get(cell.sheet, {}).get(cell.row, {}) is not None
        )

    def _names(self, sheet: str) -> list[str]:
        return column_names(self._grids[sheet][self._tops[sheet]])

    def _as_it_was(self, sheet: str, number: int) -> Cells:
        grid = self._grids[sheet]
        return dict(zip(self._names(sheet), grid[number - 1], strict=True)) if number <= len(grid) else {}

    def _find(self, place: str) -> tuple[str, int]:
        row, _, title = place.partition(" of sheet ")
        return next(sheet for sheet in self._grids if title in ("", quoted(sheet))), last_number(row)
