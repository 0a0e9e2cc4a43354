"""A file of any format -> numbered rows. JSON Lines, CSV and TSV are streamed."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

from monitor.datasets.json_files import DECODER, document_rows, json_documents, json_lines
from monitor.datasets.rows import MAX_FILE_BYTES, TOO_LARGE, BadRow, Row, Unreadable, bounded_lines
from monitor.datasets.settings import Columns
from monitor.datasets.tables import csv_rows
from monitor.datasets.workbooks import workbook_rows
from monitor.datasets.yaml_files import yaml_documents
from monitor.domain.errors import InputError

TABLES, WORKBOOKS = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson")


def read_rows(
    path: Path, columns: Columns | None = None, note: Callable[[str], None] = lambda _: None
) -> Iterator[Row | BadRow]:
    """A row that cannot be parsed is a BadRow, and the rest follow. A fault of the whole file is an InputError."""
    try:
        yield from _rows(path, columns or {}, note)
    except Unreadable as error:
        raise InputError(f"{path}: {error}.") from None
    except UnicodeDecodeError:
        raise InputError(
            f'{path}: it is not UTF-8 text. Save it as UTF-8; in Excel, choose "CSV UTF-8" or keep it as .xlsx.'
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror or error}).") from None


def check_size(path: Path) -> None:
    """For files that will be held in memory whole."""
    with suppress(OSError):  # reading it gives the better message
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: {TOO_LARGE}.")


def is_json_lines(path: Path) -> bool:
    suffix = path.suffix.lower()
    with path.open(encoding="utf-8-sig") as file:
        return suffix in (".json", *_JSON_LINES) and _is_line_by_line(file, by_name=suffix in _JSON_LINES)


def _rows(path: Path, columns: Columns, note: Callable[[str], None]) -> Iterator[Row | BadRow]:
    suffix = path.suffix.lower()
    with path.open(encoding="utf-8-sig") as file:
        if suffix in WORKBOOKS:
            check_size(path)
            yield from workbook_rows(path, columns, note)
        elif suffix in TABLES:
            yield from csv_rows(file, columns)
        elif suffix in (".yaml", ".yml"):
            yield from document_rows(yaml_documents(_whole_text(path, file)), columns)
        elif suffix not in (".json", *_JSON_LINES):
            raise Unreadable("its name must end in .jsonl, .json, .yaml, .csv, .tsv or .xlsx")
        elif _is_line_by_line(file, by_name=suffix in _JSON_LINES):
            yield from json_lines(file)
        else:
            yield from document_rows(json_documents(_whole_text(path, file)), columns)


def _whole_text(path: Path, file: TextIO) -> str:
    """Without the code fence of text copied from a chat, but with its line numbers."""
    check_size(path)
    text = file.read()
    return re.sub(r"\A```\w*", "", text).rstrip().removesuffix("```") if text.startswith("```") else text


def _is_line_by_line(file: TextIO, *, by_name: bool) -> bool:
    """Tools mix up the two names: Hugging Face writes JSON Lines to .json."""
    first, *more = [line.strip() if line else "" for line in islice(bounded_lines(file), 2)] or [""]
    file.seek(0)
    if by_name:
        return first not in ("{", "[") and not first.startswith("[{")
    if any(more):
        with suppress(ValueError, RecursionError, Unreadable):
            return isinstance(DECODER.decode(first), dict)
    return False
