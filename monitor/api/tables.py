"""Results as tables: text for a terminal or a test's failure, HTML for a notebook. Untrusted text stays text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from monitor.domain.text import UNPRINTABLE, Document, short

CASES_LISTED = 20
_ROWS_SHOWN = 20
_TEXT_WIDTH = 600
_CELL_WIDTH = 80
_CELL_STYLE = "text-align: left; padding: .2em .6em"


@dataclass(frozen=True)
class TextTable:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = str | TextTable


class Displayed(ABC):
    @abstractmethod
    def _blocks(self) -> Iterable[Block]: ...

    def __repr__(self) -> str:
        return "\n".join(map(_text, self._blocks()))

    def _repr_html_(self) -> str:
        return _page(self._blocks())


class PassOrFail(Displayed):
    """A result that passes or fails, and is true only if it passed."""

    @property
    @abstractmethod
    def passed(self) -> bool: ...

    def __bool__(self) -> bool:
        return self.passed

    def assert_passed(self) -> None:
        """Raise an AssertionError that says why it did not pass, and lists the cases."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(repr(self))


class RowList(list[Document]):
    """Dicts, as `pandas.DataFrame` takes them. A notebook shows the columns that hold text or numbers."""

    def _repr_html_(self) -> str:
        first = self[:_ROWS_SHOWN]
        flat = (name for row in first for name, value in row.items() if isinstance(value, str | int | float))
        columns = list(dict.fromkeys(flat))
        shown = TextTable(columns, [[row.get(name) for name in columns] for row in first])
        return _page([shown, f"{len(shown.rows)} of {len(self):,} rows"])


def case_blocks(cases: Sequence[tuple[str, Sequence[tuple[str, str]]]], total: int) -> Iterator[Block]:
    """Each case's title and its labelled lines."""
    for title, lines in cases:
        yield f"- {title}"
        yield from (f"    {label}: {text}".removesuffix(": ") for label, text in lines)
    if total > len(cases):
        yield f"… and {total - len(cases):,} more."


def _page(blocks: Iterable[Block]) -> str:
    # The classes keep a notebook from reading the text between two prices as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, blocks))}</div>'


def _text(block: Block) -> str:
    if isinstance(block, str):
        return " " * (len(block) - len(block.lstrip(" "))) + _cell(block, _TEXT_WIDTH)
    rows = [[_cell(value, _CELL_WIDTH) for value in row] for row in (block.columns, *block.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _html(block: Block) -> str:
    if isinstance(block, str):
        indent = "2em" if block.startswith(" ") else "0"
        return f'<div style="margin: .3em 0 .3em {indent}">{escape(_cell(block, _TEXT_WIDTH))}</div>'

    def row(tag: str, values: Sequence[object]) -> str:
        cells = (f'<{tag} style="{_CELL_STYLE}">{escape(_cell(each, _CELL_WIDTH))}</{tag}>' for each in values)
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", each) for each in block.rows)
    return f"<table><thead>{row('th', block.columns)}</thead><tbody>{body}</tbody></table>"


def _cell(value: Any, width: int) -> str:
    text = "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    return UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", short(text, width))
