"""xlsx -> rows."""

import re
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from monitor.datasets.rows import BadRow, Row, Unreadable, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.tables import HEADER_ROWS, best_header, column_names, no_header
from monitor.datasets.workbook_xml import CellFormats, scan_workbook

_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$€£¥₹])")


def visible_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """The rows of each that holds anything, from cell A1."""
    try:
        with ZipFile(path) as archive:
            formats = scan_workbook(archive, wanted=lambda code: _formatted(1, code))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return {
                sheet.name: grid
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
                if (grid := _grid(book, sheet.name, formats[sheet.name]))
            }
    except (BadZipFile, zlib.error, CalamineError, ParseError, EOFError, RuntimeError, LookupError, ValueError):
        raise Unreadable("it is damaged, has a password, or is not a workbook. Save it again as .xlsx") from None


def workbook_rows(path: Path, columns: Columns, note: Callable[[str], None]) -> Iterator[Row | BadRow]:
    sheets = visible_sheets(path)
    headers = {name: best_header(grid[:HEADER_ROWS], columns) for name, grid in sheets.items()}
    best = max((score for score, _ in headers.values()), default=1)
    for name, grid in sheets.items():
        score, start = headers[name]
        if not best:
            raise no_header(grid[start])
        # A sheet of instructions may hold the word "question" too, but not beside other column names.
        if score < min(best, 2):
            note(f"Sheet {quoted(name)} is ignored: it has no header like that of the cases.")
            continue
        where = f" of sheet {quoted(name)}" if len(sheets) > 1 else ""
        if where:
            note(f"Sheet {quoted(name)} is read.")
        names = column_names(grid[start])
        for number, cells in enumerate(grid[start + 1 :], start + 2):
            shown = [cell if type(cell) is str else _cell_text(cell) for cell in cells]
            if cells != grid[start] and any(not isinstance(cell, str) or cell.strip() for cell in shown):
                yield Row(f"row {number}{where}", dict(zip(names, shown, strict=True)), True)


def _grid(book: CalamineWorkbook, name: str, formats: CellFormats) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    budget = len(grid) * len(grid[0]) if grid else 0  # ranges cannot overlap, except in a damaged file
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        # A cell merged downwards shows one value for all of its rows.
        for cells in grid[top + 1 : min(bottom + 1, top + 1 + budget)]:
            budget -= 1
            if left < len(cells):
                cells[left] = grid[top][left]
    # Typing 15% or $25 stores 0.15 or 25, and only the cell's format gives back what was typed.
    for (row, column), code in formats.items():
        if 0 <= row < len(grid) and column < len(grid[row]) and isinstance(number := grid[row][column], float):
            grid[row][column] = _formatted(number, code) or number
    return grid


def _cell_text(cell: object) -> str | Unreadable:
    match cell:
        case bool():
            return str(cell).upper()
        case float():
            return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e18 else f"{cell:.15g}"
        case CellError():
            return Unreadable(f"holds the spreadsheet error {cell.value}")  # raised only if its column is read
        case datetime():
            return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(cell)


def _formatted(number: float, code: str) -> str | None:
    code = code.partition(";")[0]
    if re.fullmatch("00+", code) and number % 1 == 0:
        return f"{number:0{len(code)}.0f}"
    if code.endswith("%") and not code.endswith("\\%"):
        return f"{number * 100:.12g}%"
    if symbol := _CURRENCY.search(code):
        amount = f"{number:.0f}" if number % 1 == 0 else f"{number:.2f}" if round(number, 2) == number else str(number)
        sign = symbol[1] or symbol[2]
        return f"{amount} {sign}" if re.search("[#0]", code[: symbol.start()]) else f"{sign}{amount}"
    return None
