"""An xlsx file, changed in a few cells of its XML.

A library that writes the workbook anew drops what it does not know, such as shapes and the results of formulas.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from string import digits
from typing import cast
from xml.dom.minidom import Element, parseString
from zipfile import ZIP_DEFLATED, ZipFile

from monitor.datasets.editable_tables import Cells, last_number
from monitor.datasets.rows import Unreadable, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.tables import HEADER_ROWS, best_header, column_names
from monitor.datasets.workbook_xml import column_number, sheet_parts
from monitor.datasets.workbooks import visible_sheets
from monitor.domain.text import UNPRINTABLE

# Of a formula, a chart's series, and whatever else names cells and would not move with them.
_REFERS_TO_CELLS = re.compile(
    rb"<(?:\w+:)?(?:f|mergeCell|tablePart|hyperlink|legacyDrawing|rowBreaks)[ />]| sqref=\"[^\"]*:"
)
_FORMULA_ORDER = "xl/calcChain.xml"  # must list exactly the cells with formulas, and is made again if it is missing


class EditableWorkbook:
    is_table = True

    def __init__(self, path: Path, columns: Columns, last_place: str) -> None:
        self._path, self._grids = path, visible_sheets(path)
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
        for sheet in self._rows:
            parts[part_of[sheet]] = self._edited(sheet, _SheetXml(parts[part_of[sheet]]), rows_may_move=rows_may_move)
        for name in "[Content_Types].xml", "xl/_rels/workbook.xml.rels":
            parts[name] = re.sub(rb"<[^<>]*calcChain\.xml[^<>]*/>", b"", parts[name])
        if b"fullCalcOnLoad" not in (book := parts["xl/workbook.xml"]):  # formulas may read the cells that changed
            parts["xl/workbook.xml"] = re.sub(rb"<(?:\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"', book)
        with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
            for name, part in parts.items():
                archive.writestr(name, part)
        return file.getvalue()

    def _edited(self, sheet: str, xml: "_SheetXml", *, rows_may_move: bool) -> bytes:
        names, rows = self._names(sheet), self._rows[sheet]
        for number, row in rows.items():
            was = self._as_it_was(sheet, number)
            for name, value in (dict.fromkeys(was) if row is None else row).items():
                if name not in names:
                    names.append(name)
                    xml.write(self._tops[sheet] + 1, len(names), name)
                if row is None or value is not was.get(name):
                    xml.write(number, names.index(name) + 1, value)
        if rows_may_move:
            xml.close_up({number for number, row in rows.items() if row is None})
        return xml.content()

    def _names(self, sheet: str) -> list[str]:
        return column_names(self._grids[sheet][self._tops[sheet]])

    def _as_it_was(self, sheet: str, number: int) -> Cells:
        grid = self._grids[sheet]
        return dict(zip(self._names(sheet), grid[number - 1], strict=True)) if number <= len(grid) else {}

    def _find(self, place: str) -> tuple[str, int]:
        row, _, title = place.partition(" of sheet ")
        return next(sheet for sheet in self._grids if title in ("", quoted(sheet))), last_number(row)


class _SheetXml:
    """minidom keeps namespace prefixes, which Excel refers to by name. ElementTree would rename them."""

    def __init__(self, content: bytes) -> None:
        self._document = parseString(content)
        self._root = cast(Element, self._document.documentElement)
        [self._data] = _children(self._root, "sheetData")
        self._rows = {int(row.getAttribute("r")): row for row in _children(self._data, "row")}
        for size in list(_children(self._root, "dimension")):  # optional, and may no longer be true
            self._root.removeChild(size)

    def write(self, number: int, column: int, value: object) -> None:
        """Rows and columns count from 1. The cell keeps its style, and text is never a formula."""
        if (row := self._rows.get(number)) is None:
            row = self._rows[number] = self._insert(self._data, "row", str(number), number, self._rows)
        if row.hasAttribute("spans"):
            row.removeAttribute("spans")
        cells = {column_number(cell.getAttribute("r").rstrip(digits)): cell for cell in _children(row, "c")}
        cell = cells.get(column) or self._insert(row, "c", f"{_letters(column)}{number}", column, cells)
        if any(formula.hasAttribute("ref") for formula in _children(cell, "f")):
            raise Unreadable(f"cell {cell.getAttribute('r')} holds a formula that other cells share")
        for child in list(cell.childNodes):
            cell.removeChild(child)
        cell.setAttribute("t", "n")
        if isinstance(value, bool):
            cell.setAttribute("t", "b")
            self._append(cell, "v").appendChild(self._document.createTextNode(str(int(value))))
        elif text := UNPRINTABLE.sub("", str(value or "")):
            cell.setAttribute("t", "inlineStr")
            self._append(self._append(cell, "is"), "t").appendChild(self._document.createTextNode(text))

    def close_up(self, gone: set[int]) -> None:
        removed = 0
        for number, row in sorted(self._rows.items()):
            if number in gone:
                removed += 1
                self._data.removeChild(row)
            elif removed:
                for each in row, *_children(row, "c"):
                    each.setAttribute("r", f"{each.getAttribute('r').rstrip(digits)}{number - removed}")

    def content(self) -> bytes:
        return self._document.toxml("UTF-8", standalone=True)

    def _insert(self, parent: Element, name: str, place: str, position: int, others: Mapping[int, Element]) -> Element:
        element = self._append(parent, name)
        element.setAttribute("r", place)
        if following := min((each for each in others if each > position), default=None):
            parent.insertBefore(element, others[following])
        return element

    def _append(self, parent: Element, name: str) -> Element:
        prefix = f"{self._root.prefix}:" if self._root.prefix else ""
        element = self._document.createElementNS(self._root.namespaceURI, prefix + name)
        parent.appendChild(element)
        return element


def _children(parent: Element, name: str) -> Iterator[Element]:
    return (each for each in parent.childNodes if isinstance(each, Element) and each.localName == name)


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
