"""What is remembered beside a generated eval set: how documents are named, and which passages are no longer new."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.datasets.write import atomic_write
from monitor.domain.errors import InputError


def state_file(eval_set: Path) -> Path:
    return eval_set.with_name(f"{eval_set.name}.seen")


@contextmanager
def read_state(eval_set: Path) -> Iterator[tuple[str, Iterator[tuple[str, int]]]]:
    """The format of ids, and each passage's hash with its number of tries."""
    path = state_file(eval_set)
    try:
        with path.open(encoding="utf-8-sig") as file:
            id_format = str(json.loads(file.readline())["id_format"])
            yield id_format, ((key, abs(int(tries))) for key, tries in filter(None, map(str.split, file)))
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        raise InputError(f"{path} cannot be read. Restore it, or delete it: no case is lost.") from None


def write_state(eval_set: Path, id_format: str, seen: Iterable[tuple[str, int]]) -> None:
    path = state_file(eval_set)
    try:
        with atomic_write(path) as file:
            file.write(json.dumps({"id_format": id_format}) + "\n")
            file.writelines(f"{key} {tries}\n" for key, tries in seen)
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror}).") from None
