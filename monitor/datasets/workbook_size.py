"""Measures a workbook before it is opened. The reader holds a sheet's whole rectangle, with shared text copied in."""

import re
from collections.abc import Iterator
from zipfile import ZipFile, ZipInfo

from monitor.datasets.rows import MAX_CELLS, MAX_FILE_BYTES, Unreadable

# A cell that holds something: its column, its row, and the number of its shared text.
_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?=(?:[^<>]*?\br=["']([A-Za-z]+)(\d{1,12}))?+)(?=([^<>]*?\bt=["']s["'])?+)[^<>]*+(?<!/)>"""
    rb"""(?(3)\s*<(?:\w+:)?v>(\d{1,12}))"""
)
_TOO_LARGE = f"it unpacks to more than {MAX_FILE_BYTES // 1_000_000} MB"


def check_workbook_size(archive: ZipFile) -> None:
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
