"""Taking the comments off some rows of a sheet."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from typing import cast
from xml.dom.minidom import Element, parseString
from xml.etree.ElementTree import fromstring

from monitor.datasets.formulas import cell_range

_COMMENT_TAGS = {"comments": "comment", "threadedComment": "threadedComment"}  # by the kind of part
# The box that shows a comment. Excel's VML is not always well-formed XML.
_SHAPE = re.compile(rb"<(\w+):shape\b[^<>]*(?<!/)>.*?</\1:shape>", re.DOTALL)
_NOTE_ROW = re.compile(rb"ObjectType=.Note.*?<\w+:Row>\s*(\d+)", re.DOTALL)


def without_comments(parts: Mapping[str, bytes], sheet_part: str, rows: Collection[int]) -> dict[str, bytes]:
    """The parts of the workbook that change. Rows count from 1."""

    def kept(shape: re.Match[bytes]) -> bytes:
        note = _NOTE_ROW.search(shape[0])
        return b"" if note and int(note[1]) + 1 in rows else shape[0]

    changed = {}
    for kind, name in _linked(parts, sheet_part):
        if kind == "vmlDrawing":
            changed[name] = _SHAPE.sub(kept, parts[name])
        elif tag := _COMMENT_TAGS.get(kind):
            document = parseString(parts[name])
            for comment in document.getElementsByTagNameNS("*", tag):
                if cell_range(comment.getAttribute("ref")).rows[0] in rows:
                    cast(Element, comment.parentNode).removeChild(comment)
            changed[name] = document.toxml("UTF-8", standalone=True)
    return changed


def _linked(parts: Mapping[str, bytes], part: str) -> Iterator[tuple[str, str]]:
    """The kind and name of each part that this one links to."""
    folder, file = posixpath.split(part)
    for link in fromstring(parts.get(f"{folder}/_rels/{file}.rels", b"<none/>")):
        if (name := posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")) in parts:
            yield posixpath.basename(link.get("Type", "")), name
