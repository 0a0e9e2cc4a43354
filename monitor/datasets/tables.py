"""CSV and TSV -> rows, and how the header of any table is found."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, tee
from typing import TextIO

from monitor.datasets.columns import header_score, how_to_map, listed
from monitor.datasets.rows import (
    MAX_COLUMNS,
    MAX_ROW_CHARACTERS,
    TOO_LONG,
    BadRow,
    Row,
    Unreadable,
    bounded_lines,
    check_width,
)
from monitor.datasets.settings import Columns
from monitor.datasets.write import CORE_COLUMNS, unescape_formula

HEADER_ROWS = 50  # how far down a header is looked for
UNNAMED = "(unnamed column"
_NO_SEPARATOR = "\x1f"
_SEPARATORS = (_NO_SEPARATOR, ",", ";", "\t", "|")
_MAX_RESTARTS = 100  # each reads some lines again, so without a bound a file of stray quotes takes quadratic time
_BAD_QUOTE = 'a quotation mark is not closed, or stands inside a quoted cell without being doubled ("")'

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


def best_header(rows: Iterable[Sequence[object]], columns: Columns) -> tuple[int, int]:
    """The score and index of the row that names the most fields. The wider wins a tie, since a title is narrow."""
    best, found, widest = (0, 0), 0, 1
    for index, cells in enumerate(rows):
        names = [cell.strip() for cell in cells[:MAX_COLUMNS] if isinstance(cell, str) and cell.strip()]
        score = header_score(names, columns)
        if score == 1 and 1 < len(names) <= widest and "question" not in columns:
            score = 0  # a cell that says "question", under a header that we do not know
        if (rank := (score, min(len(names), 2))) > best:
            best, found = rank, index
        widest = max(widest, len(names))
    return best[0], found


def no_header(cells: Iterable[object]) -> Unreadable:
    seen = listed(str(cell).strip() for cell in cells if cell)
    return Unreadable(f"no column holds the question (found {seen}). {how_to_map('question')}")


def column_names(header: Sequence[object]) -> list[str]:
    check_width(header)
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = str(cell or "").strip() or f"{UNNAMED} {number})"
        while name in names:
            name += "'"  # still the same name to `normalized_name`, so a field given twice is noticed
        names[name] = None
    return list(names)


def csv_rows(file: TextIO, columns: Columns) -> Iterator[Row | BadRow]:
    lines = bounded_lines(file)
    head = list(islice(lines, HEADER_ROWS))
    if None in head[:1]:
        raise Unreadable(f"line 1: {TOO_LONG}")
    if not any(line and line.strip() for line in head):
        return
    separator, start = find_header([line or "" for line in head], columns)
    records = _records(chain(head[start:], lines), separator)
    _, header = next(records)
    if isinstance(header, str):
        raise Unreadable(f"line {start + 1}: {header}")
    names = column_names(header)
    escaped = set(CORE_COLUMNS) <= set(names)  # we wrote it, so a leading apostrophe is ours

    for number, (line, cells) in enumerate(records, start + 2):
        line += start
        place = f"row {number}" if number == line else f"row {number} (line {line})"
        if isinstance(cells, str):
            yield BadRow(place, cells)
        elif "".join(cells).strip() in ("", "```") or cells == header:
            continue
        elif len(cells) > len(header) and "".join(cells[len(header) - (not header[-1].strip()) :]).strip():
            cause = (
                f"it has more cells than the header's {len(header)}. Put quotes around text that holds {separator!r}"
            )
            yield BadRow(place, cause)
        elif len(cells) == 1 < len(header) and cells[0].startswith("#"):
            yield BadRow(place, "it looks like a comment, and a table has none. Remove it, or give it all its cells")
        else:
            yield Row(place, dict(zip(names, map(unescape_formula, cells) if escaped else cells, strict=False)), True)


def find_header(head: list[str], columns: Columns) -> tuple[str, int]:
    tables = {separator: [_cells(line[:100_000], separator) for line in head] for separator in _SEPARATORS}
    found = {separator: best_header(rows, columns) for separator, rows in tables.items()}

    def rank(separator: str) -> tuple[int, int]:
        score, index = found[separator]
        return score, len(tables[separator][index])

    separator = max(_SEPARATORS, key=rank)
    score, index = found[separator]
    if not score:
        raise no_header(max(map(_likely_header, tables.values()), key=lambda found: found[0])[1])
    if separator == "|" and head[index].lstrip().startswith("|"):
        raise Unreadable("it is a Markdown table. Paste it into a spreadsheet and save that as CSV")
    return separator, index


def _likely_header(rows: list[list[str]]) -> tuple[tuple[bool, int], list[str]]:
    """The first row of the commonest width, and how well the rows agree on that width."""
    [(width, count)] = Counter(len(cells) for cells in rows if any(cells)).most_common(1) or [(0, 0)]
    header = next((cells for cells in rows if len(cells) == width and any(cells)), [])
    return (width > 1 and count > 1, count), header


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return []


def _records(lines: Iterator[str | None], separator: str) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's first line, and its cells or what is wrong with it. A stray quote costs one line, not the rest.

    After an unclosed quote, lenient `csv` and CleverCSV 0.8 both take the following rows into one cell, with no error.
    """
    number, width, restarts = 1, 0, 0
    after_quote = re.compile(rf'(?<=")[^\S{re.escape(separator)}\n]++(?={re.escape(separator)}|$)')
    while True:
        lines, unpadded, from_start = tee(lines, 3)
        # Spaces after a closing quote are an error to a strict reader, so a record that fails is tried without them.
        for source, tried in (lines, lines), (unpadded, (line and after_quote.sub("", line) for line in unpadded)):
            reader = csv.reader(_within_row_limit(tried), delimiter=separator, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                cells, lines = next(reader, None), source
                break
        else:
            restarts += reader.line_num > 1
            if restarts > _MAX_RESTARTS:
                raise Unreadable(f"in more than {_MAX_RESTARTS} rows {_BAD_QUOTE}")
            first, lines = next(from_start), from_start
            yield number, TOO_LONG if first is None else _split_unquoted(first, separator, width) or _BAD_QUOTE
            number += 1
            continue
        if cells is None:
            return
        yield number, cells
        number, width = number + reader.line_num, width or len(cells)


def _within_row_limit(lines: Iterator[str | None]) -> Iterator[str]:
    size = 0
    for line in lines:
        if line is None or (size := size + len(line)) > MAX_ROW_CHARACTERS:
            raise csv.Error
        yield line


def _split_unquoted(line: str, separator: str, width: int) -> list[str] | None:
    """A line such as `"Gold" means what?,A plan`, whose quotes are part of its text."""
    cells = [cell.strip() for cell in line.split(separator)]
    if len(cells) != width or any(cell.count('"') % 2 for cell in cells):
        return None
    return [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells]
