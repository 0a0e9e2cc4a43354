"""What every file format is reduced to, and the limits that they share."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from monitor.domain.nesting import is_deeper_than

MAX_FILE_BYTES = 500_000_000  # of a file held in memory whole, and of a workbook once unpacked
MAX_ROW_CHARACTERS = 10_000_000
MAX_RECORDS = 1_000_000
MAX_DEPTH = 32
MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
MAX_ALIASED_CHARACTERS = 100_000_000

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
TOO_LONG = f"it is longer than {MAX_ROW_CHARACTERS:,} characters"
TOO_LARGE = f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB. Split it into several files"


class Unreadable(Exception):
    """The cause of a fault. Whoever knows the file and the row adds them."""


@dataclass(frozen=True, slots=True)
class Row:
    """`place` is where a person would look for it: "line 3", "row 3" or "item 3"."""

    place: str
    values: Mapping[str, object]
    from_table: bool = False  # a cell is flat text, so it may spell out a list or an object


@dataclass(frozen=True, slots=True)
class BadRow:
    place: str
    cause: str


def bounded_lines(file: TextIO) -> Iterator[str | None]:
    """The file's lines, with None in place of one that is too long to hold."""
    read = partial(file.readline, MAX_ROW_CHARACTERS + 1)
    for line in iter(read, ""):
        if len(line) <= MAX_ROW_CHARACTERS:
            yield line
            continue
        while line and line[-1] not in "\r\n":
            line = read()
        yield None


def check_width(names: Sized) -> None:
    if len(names) > MAX_COLUMNS:
        raise Unreadable(f"it has more than {MAX_COLUMNS:,} columns")


def too_deep(value: object) -> bool:
    return is_deeper_than(MAX_DEPTH, value)


def quoted(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value[:60] if isinstance(value, str) else value)
    return text if len(text) <= 60 else text[:59] + "…"
