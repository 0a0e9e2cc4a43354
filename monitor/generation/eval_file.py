"""Adding cases to the end of an eval set, with every line that it has left as it is."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.datasets.load import load_eval_set
from monitor.datasets.write import (
    as_json_lines,
    atomic_write,
    case_document,
    writable_suffix,
    write_cases,
    write_csv_rows,
)
from monitor.domain.cases import GENERATED, Case
from monitor.domain.errors import InputError

_EXAMPLE = Case(
    id="example-to-append",
    question="Would a generated case fit?",
    reference_answer="Yes",
    relevant_document_ids=("a.md",),
    tags=(GENERATED,),
    quotations=("It would.",),
)


def cases_in(path: Path) -> tuple[Case, ...]:
    """Empty if there is no file yet. Raises InputError, before any work is done, if cases could not be added to it."""
    suffix = writable_suffix(path)
    if not _has_content(path):
        return ()
    cases = load_eval_set(path).cases
    with TemporaryDirectory() as folder:
        trial = Path(folder, f"trial{suffix}")
        trial.write_text(_extended(path, [_EXAMPLE]), encoding="utf-8", newline="")
        try:
            fits = load_eval_set(trial).cases == (*cases, _EXAMPLE)
        except InputError:
            fits = False
    if not fits:
        raise InputError(f"{path} has a layout of its own, so generated cases cannot be added. Name another file.")
    return cases


def add_cases(path: Path, cases: Sequence[Case]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _has_content(path):
            write_cases(path, cases)
        elif cases:
            text = _extended(path, cases)
            with atomic_write(path) as file:
                file.write(text)
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror}).") from None


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _extended(path: Path, cases: Sequence[Case]) -> str:
    old = path.read_bytes().decode()
    new = io.StringIO(newline="")
    new.write(old if old.endswith("\n") else old + "\n")
    documents = map(case_document, cases)
    if writable_suffix(path) == ".csv":
        first_line = old.removeprefix("\ufeff").splitlines()[0]
        separator = max(",;\t", key=first_line.count)  # a spreadsheet may have saved it again
        header = next(csv.reader([first_line], delimiter=separator))
        write_csv_rows(new, (map(document.get, header) for document in documents), separator)
    else:
        new.writelines(as_json_lines(documents))
    return new.getvalue()
