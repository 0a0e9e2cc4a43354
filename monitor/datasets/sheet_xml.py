"""The XML of one sheet of a workbook, changed cell by cell."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from string import digits
from typing import cast
from xml.dom.minidom import Element, parseString
from xml.etree.ElementTree import fromstring

from monitor.datasets.formulas import CellRange, Formula, cell_range
from monitor.datasets.rows import MAX_COLUMNS, Unreadable
from monitor.datasets.workbook_xml import column_number
from monitor.domain.text import UNPRINTABLE


class SheetXml:
    """minidom keeps namespace prefixes, which Excel refers to by name. ElementTree would rename them."""

    def __init__(self, content: bytes) -> None:
        self._document = parseString(content)
        self._root = cast(Element, self._document.documentElement)
        [self._data] = _children(self._root, "sheetData")
        self._rows = {int(row.getAttribute("r")): row for row in _children(self._data, "row")}
        self._merged: defaultdict[int, list[CellRange]] = defaultdict(list)  # by each column that they span
        groups = _children(self._root, "mergeCells")
        ranges = (cell_range(each.getAttribute("ref")) for group in groups for each in _children(group, "mergeCell"))
        for merged in sorted(ranges, key=_top):
            for column in merged.columns[:MAX_COLUMNS]:
                self._merged[column].append(merged)
        self.changed: set[tuple[int, int]] = set()  # rows and columns
        for size in list(_children(self._root, "dimension")):  # optional, and may no longer be true
            self._root.removeChild(size)

    def write(self, number: int, column: int, value: object) -> None:
        """Rows and columns count from 1. The cell keeps its style, and text is never a formula."""
        cell, merged = self._cell(number, column), self._merged_with(number, column)
        if len(merged.rows) > 1 or column != merged.columns[0]:
            raise _merged_error(cell)
        _empty(cell, keep_shared_formula=False)
        self.changed.add((number, column))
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
            self.changed.add((number, column))
        elif not may_stay:
            raise _merged_error(cell)

    def formulas(self) -> Iterator[tuple[int, int, Formula]]:
        """By row and column. Of a formula that is filled down or spills over, only the first cell has the text."""
        shared: dict[str, tuple[int, int, str]] = {}
        spills: list[tuple[CellRange, Formula]] = []
        for number, row in sorted(self._rows.items()):
            spills = [(cells, formula) for cells, formula in spills if number in cells.rows]
            for column, cell in _cells(row).items():
                if (element := next(_children(cell, "f"), None)) is None:
                    yield from ((number, column, formula) for cells, formula in spills if column in cells.columns)
                    continue
                top, left, text = number, column, "".join(each.nodeValue or "" for each in element.childNodes)
                if (kind := element.getAttribute("t")) == "shared":
                    top, left, text = shared.setdefault(element.getAttribute("si"), (top, left, text))
                elif kind == "array":
                    spills.append((cell_range(element.getAttribute("ref")), Formula(text)))
                yield number, column, Formula(text, number - top, column - left)

    def forget_result(self, number: int, column: int) -> None:
        """A spreadsheet calculates it again when it opens the file."""
        cell = self._cell(number, column)
        for result in list(_children(cell, "v")):
            cell.removeChild(result)
        cell.setAttribute("t", "n")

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
        cells = _cells(row)
        return cells.get(column) or self._insert(row, "c", f"{column_letters(column)}{number}", column, cells)

    def _merged_with(self, number: int, column: int) -> CellRange:
        """Ranges cannot overlap, so only the last that begins at or above the cell can hold it."""
        ranges = self._merged[column]
        if (above := bisect_right(ranges, number, key=_top)) and number in ranges[above - 1].rows:
            return ranges[above - 1]
        return CellRange(range(number, number + 1), range(column, column + 1))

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


def _cells(row: Element) -> dict[int, Element]:
    return {column_number(cell.getAttribute("r").rstrip(digits)): cell for cell in _children(row, "c")}


def _top(cells: CellRange) -> int:
    return cells.rows.start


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


def without_unused_text(shared_strings: bytes, sheets: Iterable[bytes]) -> bytes:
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


def column_letters(column: int) -> str:
    return column_letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
