"""What calamine does not tell: how large a workbook is before it is read, and its cells' number formats.

openpyxl tells both, but took 1.6 s of CPU for 10,000 rows where this and calamine together take 0.5 s.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from string import digits
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from monitor.datasets.rows import MAX_CELLS, MAX_FILE_BYTES, Unreadable

CellFormats = dict[tuple[int, int], str]  # row and column, both from 0 -> format code

_BUILT_IN_FORMATS = dict.fromkeys(("9", "10"), "0%") | dict.fromkeys(("5", "6", "7", "8", "42", "44"), "$0")
_TOO_LARGE = f"it unpacks to more than {MAX_FILE_BYTES // 1_000_000} MB"
_TOO_MANY_CELLS = f"its sheets span more than {MAX_CELLS:,} cells. Delete stray cells far from the table"


def scan_workbook(archive: ZipFile, wanted: Callable[[str], object]) -> dict[str, CellFormats]:
    """Each sheet's cells that have a wanted format. A workbook that is too large for calamine is refused.

    calamine holds a sheet's whole rectangle, with shared text copied into each cell.
    """
    size, area = sum(part.file_size for part in archive.infolist()), 0
    if size > MAX_FILE_BYTES:
        raise Unreadable(_TOO_LARGE)
    lengths = [len("".join(text.itertext()).encode()) for text in _elements(archive, "sharedStrings.xml", "si")]
    size -= sum(lengths)  # counted below, once for each use
    codes = {str(style): code for style, code in enumerate(_format_codes(archive)) if wanted(code)}
    formats: dict[str, CellFormats] = {}
    for name, part in sheet_parts(archive).items():
        formats[name], height, width = {}, 0, 0
        for cell in (cell for row in _elements(archive, part, "row") for cell in row if len(cell)):
            letters = (place := cell.get("r", "")).rstrip(digits)
            row, column = int(place[len(letters) :] or 0), column_number(letters)
            height, width = max(height, row), max(width, column)
            if cell.get("t") == "s" and (index := cell.findtext("{*}v")):
                size += lengths[int(index)]
            elif code := codes.get(cell.get("s", "")):
                formats[name][row - 1, column - 1] = code
            if size > MAX_FILE_BYTES:
                raise Unreadable(_TOO_LARGE)
            if area + height * width > MAX_CELLS:
                raise Unreadable(_TOO_MANY_CELLS)
        area += height * width
    return formats


def _format_codes(archive: ZipFile) -> Iterator[str]:
    """The format code of each cell style, in order."""
    for styles in _elements(archive, "styles.xml", "styleSheet"):
        own = {code.get("numFmtId"): code.get("formatCode", "") for code in styles.iterfind("{*}numFmts/{*}numFmt")}
        codes = _BUILT_IN_FORMATS | own
        yield from (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    links = _elements(archive, "_rels/workbook.xml.rels", "Relationship")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.get("name", ""): targets.get(link, "").removeprefix("/").removeprefix("xl/")
        for sheet in _elements(archive, "workbook.xml", "sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _elements(archive: ZipFile, name: str, tag: str) -> Iterator[Element]:
    """Stream a part's elements of one kind. Reading to the end also checks the part's declared size, by checksum."""
    for part in archive.infolist():
        if part.filename.lower() == f"xl/{name}".lower():
            with archive.open(part) as stream:
                for _, element in iterparse(stream):
                    if element.tag.rpartition("}")[2] == tag:
                        yield element
                        element.clear()


@lru_cache(maxsize=1024)
def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters.upper()[:-8:-1]))
