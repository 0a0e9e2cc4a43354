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
def read_state(eval_set: Path, writer: str) -> Iterator[tuple[str, Iterator[tuple[str, int]]]]:
    """The format of ids, and each passage's hash with its number of tries. Another writer's do not count."""
    path = state_file(eval_set)
    try:
        with path.open(encoding="utf-8-sig") as file:
            header, rows = json.loads(file.readline()), filter(None, map(str.split, file))
            id_format, is_own = str(header["id_format"]), header.get("writer") == writer
            yield id_format, ((key, abs(int(tries)) if is_own else 0) for key, tries in rows)
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        raise InputError(f"{path} cannot be read. Restore it, or delete it: no case is lost.") from None


def write_state(eval_set: Path, id_format: str, writer: str, seen: Iterable[tuple[str, int]]) -> None:
    path = state_file(eval_set)
    try:
        with atomic_write(path) as file:
            file.write(json.dumps({"id_format": id_format, "writer": writer}) + "\n")
            file.writelines(f"{key} {tries}\n" for key, tries in seen)
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror}).") from None
