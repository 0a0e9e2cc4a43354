"""JSON Lines, JSON and YAML files, changed in a few rows and otherwise left as they are."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from io import StringIO
from pathlib import Path
from typing import Any

from monitor.datasets.json_files import document_rows
from monitor.datasets.rows import Row, Unreadable
from monitor.datasets.settings import Columns

Cells = dict[str, Any]


class EditableJsonLines:
    """Lines that were not edited keep their very characters."""

    is_table = False

    def __init__(self, path: Path, places: Sequence[str]) -> None:
        self._mark, text, self._ending = _text_of(path)
        self._lines: list[str | Cells | None] = [*text.removesuffix("\n").split("\n")]
        self._added: list[Cells] = []
        self.names = list(_parsed(str(self._lines[_index(places[-1])])))

    def row(self, place: str) -> Cells:
        if not isinstance(row := self._lines[_index(place)], dict):
            row = self._lines[_index(place)] = _parsed(str(row))
        return row

    def remove(self, place: str) -> None:
        self._lines[_index(place)] = None

    def append(self, row: Cells) -> None:
        self._added.append(row)

    def content(self) -> bytes:
        lines = (_dumped(line) if isinstance(line, dict) else line for line in (*self._lines, *self._added))
        return (self._mark + "".join(line + self._ending for line in lines if line is not None)).encode()


class EditableDocument:
    """JSON keeps its indentation, and YAML its comments, quotes and anchors too."""

    is_table = False

    def __init__(self, path: Path, columns: Columns, places: Sequence[str]) -> None:
        self._mark, text, self._ending = _text_of(path)
        self._format = _JsonText(text) if path.suffix.lower() == ".json" else _YamlText(text)
        self._documents = self._format.documents
        rows = [row.values for row in document_rows(self._documents, columns) if isinstance(row, Row)]
        if len(rows) != len(places):
            raise Unreadable("its rows cannot be told apart")
        self._holders = {id(item): holder for holder in _containers(self._documents) for item in _members(holder)}
        self._columnar: list[Any] | None = None
        if id(rows[0]) not in self._holders:
            rows = self._own_rows(rows)
        self._rows: dict[str, Any] = dict(zip(places, rows, strict=True))
        self._last_holder = self._holders[id(rows[-1])]
        self.names = list(rows[-1])

    def _own_rows(self, rows: list[Any]) -> list[Any]:
        """For layouts whose rows the reader has to put together."""
        holders = [each for each in _containers(self._documents) if len(each) == len(rows)]
        questions = [row["question"] for row in rows if [*row] == ["question"]]
        if bare := next((each for each in holders if each == questions), None):
            bare[:], holder = rows, bare
        elif keyed := next(
            (each for each in holders if isinstance(each, dict) and [*each] == [row.get("id") for row in rows]), None
        ):
            holder, rows = keyed, list(keyed.values())
        elif all(
            isinstance(self._documents[0].get(name), list) and name not in ("columns", "data") for name in rows[0]
        ):
            holder = self._columnar = list(rows)
        else:
            raise Unreadable("its layout can be read and not written")
        self._holders |= dict.fromkeys(map(id, rows), holder)
        return rows

    def row(self, place: str) -> Cells:
        row: Cells = self._rows[place]
        return row

    def remove(self, place: str) -> None:
        holder = self._holders[id(row := self._rows[place])]
        keys = holder if isinstance(holder, dict) else range(len(holder))
        del holder[next(key for key in keys if holder[key] is row)]

    def append(self, row: Cells) -> None:
        if isinstance(self._last_holder, dict):
            self._last_holder[row.pop("id")] = row
        else:
            self._last_holder.append(row)

    def content(self) -> bytes:
        for name in dict.fromkeys(name for row in self._columnar or () for name in row):
            self._documents[0][name] = [row.get(name) for row in self._columnar or ()]
        return (self._mark + self._format.text().replace("\n", self._ending)).encode()


class _JsonText:
    def __init__(self, text: str) -> None:
        self.documents = [_parsed(text)]
        self._indent = match[1] if (match := re.search(r"\n([ \t]+)\S", text)) else None

    def text(self) -> str:
        return _dumped(self.documents[0], self._indent) + "\n"


class _YamlText:
    def __init__(self, text: str) -> None:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 2**20
        if nested := re.search(r"^( *)[^ #\n-].*:\n(?: *(?:#.*)?\n)*\1( +)- ", text, re.M):
            # ruamel indents every list alike, even one at the top, which `text` then moves back.
            self._yaml.indent(sequence=len(nested[2]) + 2, offset=len(nested[2]))
        self._shift = nested[2] if nested and re.match(r"(?: *(?:#.*|---)?\n)*- ", text) else ""
        try:
            self.documents = list(self._yaml.load_all(text))
        except YAMLError as error:
            raise Unreadable(" ".join(str(error).split())) from None

    def text(self) -> str:
        self._yaml.dump_all(self.documents, file := StringIO())
        return re.sub(rf"(?m)^{self._shift}", "", file.getvalue())


def _text_of(path: Path) -> tuple[str, str, str]:
    """Its byte-order mark, its text with plain line ends, and its own line end."""
    text = path.read_bytes().decode()
    return (
        "\ufeff" * text.startswith("\ufeff"),
        text.removeprefix("\ufeff").replace("\r\n", "\n"),
        "\r\n" if "\r\n" in text else "\n",
    )


def _index(place: str) -> int:
    return int(place.removeprefix("line ")) - 1


def _parsed(text: str) -> Any:
    return json.loads(text.strip().removesuffix(","), parse_float=Decimal, strict=False)


def _dumped(value: object, indent: str | None = None) -> str:
    """Numbers stay as typed, since 1.10 is not 1.1. `json` writes a Decimal only as text, so that is unwrapped."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=lambda number: f"\0{number}\0")
    return re.sub(r'"\\u0000([-+.\dE]+)\\u0000"', r"\1", text)


def _containers(value: object) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield value
        for member in _members(value):
            yield from _containers(member)


def _members(holder: Any) -> Any:
    return holder.values() if isinstance(holder, dict) else holder
