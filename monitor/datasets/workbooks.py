"""xlsx -> rows."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from monitor.datasets.rows import BadRow, Row, Unreadable, quoted
from monitor.datasets.settings import Columns
from monitor.datasets.tables import HEADER_ROWS, best_header, column_names, no_header
from monitor.datasets.values import Broken
from monitor.datasets.workbook_size import check_workbook_size

_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$€£¥₹])")
_UNIT_FORMATS = {"5", "6", "7", "8", "9", "10", "42", "44"}  # the built-in currencies and percentages


def workbook_rows(path: Path, columns: Columns, note: Callable[[str], None]) -> Iterator[Row | BadRow]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_workbook_size(archive)
            formatted = _has_meaningful_formats(archive)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                sheet.name: _grid(book, sheet.name)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
            }
    except (zipfile.BadZipFile, zlib.error, CalamineError, ElementTree.ParseError, EOFError, RuntimeError):
        raise Unreadable("it is damaged, has a password, or is not a workbook. Save it again as .xlsx") from None

    sheets = {name: grid for name, grid in sheets.items() if grid}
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
        if formatted and any(isinstance(cell, float) for cells in grid for cell in cells):
            _apply_formats(path, name, grid)
        where = ""
        if len(sheets) > 1:
            where = f" of sheet {quoted(name)}"
            note(f"Sheet {quoted(name)} is read.")
        names = column_names(grid[start])
        for number, cells in enumerate(grid[start + 1 :], start + 2):
            shown = [cell if type(cell) is str else _shown(cell) for cell in cells]
            if cells != grid[start] and any(not isinstance(cell, str) or cell.strip() for cell in shown):
                yield Row(f"row {number}{where}", dict(zip(names, shown, strict=True)), True)


def _grid(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    budget = len(grid) * len(grid[0]) if grid else 0  # ranges cannot overlap, except in a damaged file
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        # A cell merged downwards shows one value for all of its rows.
        for cells in grid[top + 1 : min(bottom + 1, top + 1 + budget)]:
            budget -= 1
            if left < len(cells):
                cells[left] = grid[top][left]
    return grid


def _shown(cell: object) -> object:
    match cell:
        case bool():
            return str(cell).upper()
        case float():
            return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e18 else f"{cell:.15g}"
        case CellError():
            return Broken(f"holds the spreadsheet error {cell.value}")
        case datetime():
            return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(cell)


def _has_meaningful_formats(archive: zipfile.ZipFile) -> bool:
    if "xl/styles.xml" not in archive.namelist():
        return False
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    used = {style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/{*}xf")}
    custom = (style.get("formatCode", "") for style in styles.iterfind(".//{*}numFmt") if style.get("numFmtId") in used)
    return bool(used & _UNIT_FORMATS) or any(_formatted(1, code) for code in custom)


def _apply_formats(path: Path, sheet: str, grid: list[list[Any]]) -> None:
    """Typing 15% or $25 stores 0.15 or 25. Only the slower library sees the format that gives back what was typed."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            styled: Any = load_workbook(file, read_only=True, data_only=True)[sheet]
            for cells, styles in zip(grid, styled.iter_rows(1, len(grid), 1, len(grid[0])), strict=False):
                for index, (cell, style) in enumerate(zip(cells, styles, strict=False)):
                    if isinstance(cell, float):
                        cells[index] = _formatted(cell, style.number_format or "") or cell
        except (ValueError, TypeError, LookupError, ElementTree.ParseError):
            raise Unreadable("its cell formats are damaged. Save it again as .xlsx") from None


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
