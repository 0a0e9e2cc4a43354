"""HTML, Markdown and plain text -> paragraphs, each under its headings."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from bs4 import BeautifulSoup
from bs4.element import NavigableString, PageElement, Tag
from markdown_it import MarkdownIt

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = frozenset(("p", "div", "section", "article", "blockquote", "main", "body", "figure", "details", *_HEADINGS))
_LINES = frozenset(("li", "tr", "br", "dt", "dd", "pre", "ul", "ol", "table", "summary", "caption"))
_NOT_CONTENT = frozenset(("title", "script", "style", "nav", "footer", "noscript", "template", "svg", "button"))
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n){0,100}?---\n")
_HEADING_CHARACTERS, _HEADING_WORDS = 200, 7
_PLAIN_HEADING = re.compile(r"(?:\d[\d.]* )?(?P<name>.{2,60})(?<![.,;:!?。])")
_UNDERLINE = re.compile(r"[=~^*-]{3,}")
_SENTENCE_END = re.compile(r"[.!?。]")


class Paragraph(NamedTuple):
    text: str  # a list or a table has a line for each item or row
    headings: tuple[str, ...] = ()  # from the document's title down
    section: str = ""  # where there are no headings to tell


def plain_paragraphs(text: str, title: str = "") -> list[Paragraph]:
    headings = (title[:_HEADING_CHARACTERS],) if title else ()
    return [Paragraph(part, headings) for part in re.split(r"\n\s*\n", text) if part.strip()]


def under_headings(paragraphs: Iterable[Paragraph]) -> list[Paragraph]:
    """For text without markup. A short line that is no sentence is the title, or a heading if it stands amid prose."""
    lines = [
        (number, paragraph.section, line)
        for number, paragraph in enumerate(paragraphs)
        for line in map(str.strip, paragraph.text.splitlines())
        if line and not _UNDERLINE.fullmatch(line)
    ]
    texts = [line for *_, line in lines]
    title, heading, may_head = "", "", True
    found: defaultdict[tuple[int, tuple[str, ...], str], list[str]] = defaultdict(list)
    for place, ((number, section, line), following) in enumerate(zip(lines, [*texts[1:], ""], strict=False)):
        name = _heading_in(line) if following[:1].isupper() or following[:1].isdigit() else None
        if name and not place:
            title = name
        elif name and may_head and _SENTENCE_END.search(following) and not re.search(r"\d", name):
            heading = name
        else:
            found[number, tuple(dict.fromkeys(filter(None, (title, heading)))), section].append(line)
            may_head = _SENTENCE_END.match(line[-1]) is not None
    return [Paragraph("\n".join(own), headings, section) for (_, headings, section), own in found.items()]


def _heading_in(line: str) -> str | None:
    found = _PLAIN_HEADING.fullmatch(line)
    return found["name"] if found and found["name"][0].isupper() and len(line.split()) <= _HEADING_WORDS else None


def markdown_paragraphs(text: str) -> list[Paragraph]:
    return html_paragraphs(_markdown().render(_FRONT_MATTER.sub("", text)))


@cache
def _markdown() -> MarkdownIt:
    return MarkdownIt().enable("table")


def html_paragraphs(html: str | bytes) -> list[Paragraph]:
    with warnings.catch_warnings(action="ignore"):  # it remarks on markup that looks like a URL or like XML
        page = BeautifulSoup(html, "html.parser")
    above = {"h0": page.title.get_text(" ", strip=True)[:_HEADING_CHARACTERS]} if page.title else {}
    paragraphs = []
    for tag, text in _blocks(page.main or page):
        if tag in _HEADINGS:
            above = {level: name for level, name in above.items() if level < tag}
            above[tag] = " ".join(text.split())[:_HEADING_CHARACTERS]
        else:
            paragraphs.append(Paragraph(text, tuple(dict.fromkeys(filter(None, above.values())))))
    page.decompose()  # its parts refer to each other, and would wait for the garbage collector
    return paragraphs


def _blocks(root: Tag) -> Iterator[tuple[str, str]]:
    """Each run of text between block tags, with the tag that it ends. Not recursive: unclosed tags nest very deep."""
    pieces: list[str] = []
    waiting: list[PageElement | tuple[str]] = [("body",), *reversed(root.contents)]
    while waiting:
        node, ended = waiting.pop(), None
        if isinstance(node, tuple):
            ended = node[0]
        elif type(node) is NavigableString:  # and not a comment, which is a kind of one
            pieces.append(re.sub(r"\s+", " ", node))
        elif isinstance(node, Tag) and node.name not in _NOT_CONTENT and not node.has_attr("hidden"):
            if node.name in _BLOCKS:
                ended = ""
            elif node.name in _LINES:
                pieces.append("\n")
            elif node.name in ("td", "th") and node.find_previous_sibling():
                pieces.append(" | ")
            waiting += [(node.name,), *reversed(node.contents)]
        if ended in _LINES:
            pieces.append("\n")
        elif ended == "" or ended in _BLOCKS:
            if text := "".join(pieces).strip():
                yield ended or "", text
            pieces.clear()
