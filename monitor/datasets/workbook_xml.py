"""What the workbook library does not tell: how large a workbook is before it is opened, and its number formats."""

import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree
from zipfile import ZipFile, ZipInfo

from monitor.datasets.rows import MAX_CELLS, MAX_FILE_BYTES, Unreadable

# A cell that holds something: its column, its row, and the number of its shared text.
_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?=(?:[^<>]*?\br=["']([A-Za-z]+)(\d{1,12}))?+)(?=([^<>]*?\bt=["']s["'])?+)[^<>]*+(?<!/)>"""
    rb"""(?(3)\s*<(?:\w+:)?v>(\d{1,12}))"""
)
_STYLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?=[^<>]*?\bs=["'](\d{1,9}))[^<>]*?\br=["']([A-Za-z]+)(\d{1,12})""")
_BUILT_IN_FORMATS = dict.fromkeys(("9", "10"), "0%") | dict.fromkeys(("5", "6", "7", "8", "42", "44"), "$0")
_TOO_LARGE = f"it unpacks to more than {MAX_FILE_BYTES // 1_000_000} MB"


def check_workbook_size(archive: ZipFile) -> None:
    """The library holds a sheet's whole rectangle, with shared text copied into each cell."""
    parts = archive.infolist()
    size = sum(part.file_size for part in parts)
    if size > MAX_FILE_BYTES:
        raise Unreadable(_TOO_LARGE)
    shared = b"".join(
        chunk
        for part in parts
        if part.filename.lower().endswith("sharedstrings.xml")
        for chunk in _chunks(archive, part)
    )
    lengths = [len(text) for text in re.split(rb"<(?:\w+:)?si\b", shared)[1:]]
    size -= len(shared)  # counted below, once for each use
    cells = 0
    for part in parts:
        height = width = 0
        for chunk in _chunks(archive, part):
            if found := _CELL.findall(chunk):
                letters, rows, _, texts = zip(*found, strict=True)
                height = max(height, *(int(row or 0) for row in set(rows)))
                width = max(width, *map(_column_number, set(letters)))
                size += sum(lengths[index] for index in map(int, filter(None, texts)) if index < len(lengths))
        cells += height * width
    if size > MAX_FILE_BYTES:
        raise Unreadable(_TOO_LARGE)
    if cells > MAX_CELLS:
        raise Unreadable(f"its sheets span more than {MAX_CELLS:,} cells. Delete stray cells far from the table")


def number_formats(archive: ZipFile) -> dict[int, str]:
    """Each cell style's format code."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = _BUILT_IN_FORMATS | {
        code.get("numFmtId", ""): code.get("formatCode", "") for code in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return dict(enumerate(codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/{*}xf")))


def formatted_cells(archive: ZipFile, sheet: str, codes: Mapping[int, str]) -> Iterator[tuple[int, int, str]]:
    """The row, column (both from 0) and format code of a sheet's cells that have one of these styles."""
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = {entry.get("name"): entry for entry in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    link = [value for key, value in entry.items() if key.endswith("}id")].pop()
    target = {link.get("Id"): link.get("Target", "") for link in links}[link]
    for chunk in _chunks(archive, archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")):
        for style, letters, row in _STYLED_CELL.findall(chunk):
            if code := codes.get(int(style)):
                yield int(row) - 1, _column_number(letters) - 1, code


def _chunks(archive: ZipFile, part: ZipInfo) -> Iterator[bytes]:
    """A part in pieces that end where a cell does. Reading to the end also checks its declared size, by checksum."""
    with archive.open(part) as stream:
        rest = b""
        while chunk := stream.read(1 << 20):
            whole, end, rest = (rest + chunk).rpartition(b"c>")
            if not end:
                whole, rest = rest, b""
            yield whole + end
        yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[:-8:-1]))
