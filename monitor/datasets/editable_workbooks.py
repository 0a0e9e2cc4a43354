"""An xlsx file, changed in a few cells of its XML.

A library that writes the workbook anew drops what it does not know, such as shapes and the results of formulas.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from string import digits
from typing import NamedTuple, cast
from xml.dom.minidom import Element, parseString
from xml.etree.ElementTree import fromstring
from zipfile import ZIP_DEFLATED, ZipFile

from monitor.datasets.columns import field_of
from monitor.datasets.editable_tables import Cells, last_number
from monitor.datasets.records import DESCRIBING_FIELDS
from monitor.datasets.rows import Unreadable, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.tables import HEADER_ROWS, best_header, column_names
from monitor.datasets.workbook_xml import column_number, sheet_parts
from monitor.datasets.workbooks import visible_sheets
from monitor.domain.text import UNPRINTABLE

# Of a formula, a chart's series, and whatever else names cells and would not move with them.
_REFERS_TO_CELLS = re.compile(
    rb"<(?:\w+:)?(?:f|mergeCell|tablePart|hyperlink|drawing|legacyDrawing|rowBreaks|definedName|sqref)[ />]"
    rb"|<(?!(?:\w+:)?selection\b)[^<>]*\ssqref="
)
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
        for sheet in self._rows:
            parts[part_of[sheet]] = self._edited(sheet, _SheetXml(parts[part_of[sheet]]), rows_may_move=rows_may_move)
        for name in [name for name in parts if name.lower() == "xl/sharedstrings.xml"]:
            parts[name] = _without_unused_text(parts[name], (parts[part] for part in part_of.values() if part in parts))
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
        gone = {number for number, row in rows.items() if row is None}
        for number, row in rows.items():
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
        if rows_may_move:
            xml.close_up(gone)
        return xml.content()

    def _names(self, sheet: str) -> list[str]:
        return column_names(self._grids[sheet][self._tops[sheet]])

    def _as_it_was(self, sheet: str, number: int) -> Cells:
        grid = self._grids[sheet]
        return dict(zip(self._names(sheet), grid[number - 1], strict=True)) if number <= len(grid) else {}

    def _find(self, place: str) -> tuple[str, int]:
        row, _, title = place.partition(" of sheet ")
        return next(sheet for sheet in self._grids if title in ("", quoted(sheet))), last_number(row)


class _Range(NamedTuple):
    rows: range
    columns: range


class _SheetXml:
    """minidom keeps namespace prefixes, which Excel refers to by name. ElementTree would rename them."""

    def __init__(self, content: bytes) -> None:
        self._document = parseString(content)
        self._root = cast(Element, self._document.documentElement)
        [self._data] = _children(self._root, "sheetData")
        self._rows = {int(row.getAttribute("r")): row for row in _children(self._data, "row")}
        self._merged = [
            _range(merged.getAttribute("ref"))
            for group in _children(self._root, "mergeCells")
            for merged in _children(group, "mergeCell")
        ]
        for size in list(_children(self._root, "dimension")):  # optional, and may no longer be true
            self._root.removeChild(size)

    def write(self, number: int, column: int, value: object) -> None:
        """Rows and columns count from 1. The cell keeps its style, and text is never a formula."""
        cell, merged = self._cell(number, column), self._merged_with(number, column)
        if len(merged.rows) > 1 or column != merged.columns[0]:
            raise _merged_error(cell)
        _empty(cell, keep_shared_formula=False)
        if isinstance(value, bool):
            cell.setAttribute("t", "b")
            self._append(cell, "v").appendChild(self._document.createTextNode(str(int(value))))
        elif text := UNPRINTABLE.sub("", str(value or "")):
            cell.setAttribute("t", "inlineStr")
            self._append(self._append(cell, "is"), "t").appendChild(self._document.createTextNode(text))

    def clear(self, number: int, column: int, gone: set[int], *, may_stay: bool) -> None:
        """Of a row that is among the `gone`. What other rows need of the cell stays, or else is refused."""
        cell = self._cell(number, column)
        if all(each in gone for each in self._merged_with(number, column).rows):
            _empty(cell, keep_shared_formula=may_stay)
        elif not may_stay:
            raise _merged_error(cell)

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

    def _cell(self, number: int, column: int) -> Element:
        if (row := self._rows.get(number)) is None:
            row = self._rows[number] = self._insert(self._data, "row", str(number), number, self._rows)
        if row.hasAttribute("spans"):
            row.removeAttribute("spans")
        cells = {column_number(cell.getAttribute("r").rstrip(digits)): cell for cell in _children(row, "c")}
        return cells.get(column) or self._insert(row, "c", f"{_letters(column)}{number}", column, cells)

    def _merged_with(self, number: int, column: int) -> _Range:
        alone = _Range(range(number, number + 1), range(column, column + 1))
        return next((each for each in self._merged if number in each.rows and column in each.columns), alone)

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


def _empty(cell: Element, *, keep_shared_formula: bool) -> None:
    shared = [formula for formula in _children(cell, "f") if formula.hasAttribute("ref")]
    if shared and not keep_shared_formula:
        raise Unreadable(f"cell {cell.getAttribute('r')} holds a formula that other cells share")
    for child in list(cell.childNodes):
        if child not in shared:
            cell.removeChild(child)
    cell.setAttribute("t", "n")


def _merged_error(cell: Element) -> Unreadable:
    return Unreadable(f"cell {cell.getAttribute('r')} is merged with others, and cannot change alone")


def _range(reference: str) -> _Range:
    corners = re.findall(r"([A-Za-z]+)\$?(\d+)", reference)
    rows, columns = [int(row) for _, row in corners], [column_number(letters) for letters, _ in corners]
    return _Range(range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1))


def _without_unused_text(shared_strings: bytes, sheets: Iterable[bytes]) -> bytes:
    """Cells name their text by its position in this list, so an item is emptied and not removed."""
    used = {int(v.text) for sheet in sheets for v in fromstring(sheet).iterfind(".//{*}c[@t='s']/{*}v") if v.text}
    document = parseString(shared_strings)
    for index, item in enumerate(_children(cast(Element, document.documentElement), "si")):
        if index not in used:
            for child in list(item.childNodes):
                item.removeChild(child)
            item.appendChild(document.createElementNS(item.namespaceURI, item.tagName.removesuffix("si") + "t"))
    return document.toxml("UTF-8", standalone=True)


def _children(parent: Element, name: str) -> Iterator[Element]:
    return (each for each in parent.childNodes if isinstance(each, Element) and each.localName == name)


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
