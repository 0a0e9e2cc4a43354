"""Paragraphs -> passages of a size to write a case from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from monitor.datasets.values import text as clean
from monitor.generation.documents import Document
from monitor.scorers.local.child.text import sentences

_SHORTEST, _LONGEST = 300, 1500
_PIECE = re.compile(rf".{{1,{_LONGEST}}}(?: |\Z)|.{{{_LONGEST}}}", re.S)


@dataclass(frozen=True, slots=True, kw_only=True)
class SourcePassage:
    document: str
    headings: str
    text: str
    number: int = 0  # in the index
    tries: int = 0  # how often a writer has had it before


def passages_of(document: Document) -> Iterator[tuple[str, SourcePassage]]:
    """Each with its section. They end where paragraphs do, so that an edit changes only the passages around it."""
    for (headings, section), paragraphs in groupby(document.paragraphs, lambda each: (each.headings, each.section)):
        title, waiting = clean(" > ".join(headings)), ""
        for paragraph in paragraphs:
            for part in _parts(clean(paragraph.text)):
                # A line that ends in a colon belongs with the list that follows it.
                if len(waiting) >= (_LONGEST if waiting.endswith(":") else _SHORTEST):
                    yield section or title, SourcePassage(document=document.id, headings=title, text=waiting)
                    waiting = ""
                waiting = f"{waiting}\n{part}".strip()
        if waiting:
            yield section or title, SourcePassage(document=document.id, headings=title, text=waiting)


def _parts(paragraph: str) -> Iterator[str]:
    lines = [" ".join(line.split()) for line in paragraph.splitlines() if line.strip()]
    if len(whole := "\n".join(lines)) <= _LONGEST:
        yield whole
        return
    part = ""
    for line in lines:
        for place, piece in enumerate([line] if len(line) <= _LONGEST else _pieces(line)):
            if len(part) + len(piece) > _LONGEST:
                yield part
                part = ""
            part += (" " if place else "\n") + piece
    yield part


def _pieces(line: str) -> Iterator[str]:
    """Its sentences. Text with no full stop, such as embedded data, must not go into one prompt whole."""
    for sentence in sentences(line):
        yield from (found[0].strip() for found in _PIECE.finditer(sentence))


def flat(text: str) -> str:
    """As quotations are compared: a line that is wrapped anew says the same."""
    return " ".join(text.split())
