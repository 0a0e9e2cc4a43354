"""What an answer says, once its Markdown and citations are read for what they are."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from monitor.scorers.local.child.text import bounded, sentences, words

# Models indent prose far more often than code, and "<region>" is more often a placeholder than a tag.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("code")
_TIMES = re.compile(r"(?<=\d)\*(?=\d)")  # "2*3*4" holds no emphasis
_BREAK = re.compile(r"</?(?:p|li|ul|ol|div|h\d)>|<br ?/?>")
_SOURCE = r"(?:passages?|documents?|sources?|contexts?|excerpts?)(?: ?#?\d+(?:(?:, and|,| and| &) (?:passage )?\d+)*)"
_GIVEN = r"(?:the )?(?:(?:given|provided|retrieved|above|available|three) )*"
_SOURCES = rf"{_GIVEN}(?:{_SOURCE}?|information|text)(?: (?:provided|given))?(?: in {_GIVEN}{_SOURCE}?)?"
_CITATION = re.compile(
    r"\[\^?(?:doc ?)?\d+(?:[,-] ?\d+)*\^?\]|\[[^\[\]]{1,120}\.(?:pdf|md|txt|html|docx)[^\[\]]{0,30}\]"
    r"|\[(?:id|source|ref|cite):[^\[\]]{1,200}\]|<sup>[\d, ]{1,20}</sup>|</?(?:b|i|em|strong)>"
    rf"|【[^】]{{0,80}}】|[(\[](?:see |from |in )?{_SOURCE}[)\]]|\(source:[^()]{{0,200}}\)",
    re.IGNORECASE,
)
# Words about where a claim comes from are no part of the claim.
_ATTRIBUTION = re.compile(
    rf"\b(?:based on|according to|as (?:stated|mentioned|described|noted) in) {_SOURCES}(?:,|(?=[.:]))"
    rf"|\b{_SOURCE} (?:\w+ly |also |further )?(?:states?|mentions?|says?|notes?|explains?|suggests?)(?: that)?\b"
    r"|(?<=passage) \d\b|(?<=passages) \d(?:(?:, and|,| and) \d\b)*|\(step \d+\)|^(?:sure|certainly|of course)[,!]",
    re.IGNORECASE,
)
_LABEL = r"(?:sources?|references?|citations?|quellen?|fuentes?)"
_SOURCES_LABEL = re.compile(rf"{_LABEL} ?(?::|$)", re.IGNORECASE)
_BEFORE_SOURCES = re.compile(rf"\n(?=\**{_LABEL}[:* ]*\n)", re.IGNORECASE)  # the blank line is often left out
_FOOTNOTE = re.compile(r"\[\^?\d+\]")


def statements(text: str) -> list[str]:
    """The sentences, table rows and pieces of code of a text. A heading ends in a colon, like any other lead-in."""
    found: list[str] = []
    tree = SyntaxTreeNode(_PARSER.parse(_BEFORE_SOURCES.sub("\n\n", _TIMES.sub(r"\\*", text))))
    for block in _without_sources(tree.children):
        found += _read(block)
    # "3. Mai 2020" and "24." are lists to a parser.
    return [text.strip()] if len(text.split()) <= 3 and re.match(r" *\d+\.(?: \w.* \d+)?\s*$", text) else found


def _without_sources(blocks: list[SyntaxTreeNode]) -> Iterator[SyntaxTreeNode]:
    """Leaves out a label such as "Sources:" and the list under it, unless they open the text."""
    listing = False
    for place, block in enumerate(blocks):
        opening = _inline(block.children[0]) if block.type in ("heading", "paragraph") else ""
        if place and _SOURCES_LABEL.match(opening):
            listing = True
        elif not (listing and (block.type.endswith("_list") or _FOOTNOTE.match(opening))):
            listing = False
            yield block


def _read(block: SyntaxTreeNode) -> list[str]:
    match block.type:
        case "fence":
            return bounded(code) if words(code := " ".join(block.content.split())) else []
        case "table":
            head, *body = ([_prose(cell) for cell in row.children] for part in block.children for row in part.children)
            rows = (
                ", ".join(f"{name}: {cell}".lstrip(": ") for name, cell in zip(head, row, strict=False) if cell)
                for row in body
            )
            return [piece for row in rows if words(row) for piece in bounded(f"{row}.")]
        case "heading" | "paragraph" if _is_heading(block):
            return [f"{sentence.rstrip(':')}:" for sentence in _sentences(block)]
        case "paragraph":
            return _sentences(block)
    return [statement for child in block.children for statement in _read(child)]


def _is_heading(block: SyntaxTreeNode) -> bool:
    """A heading, or a line in bold over a list."""
    parts = [part.type for part in block.children[0].children if part.type != "text" or part.content]
    over_a_list = block.next_sibling is not None and block.next_sibling.type.endswith("_list")
    return block.type == "heading" or (parts == ["strong"] and over_a_list)


def _sentences(block: SyntaxTreeNode) -> list[str]:
    bare = (_ATTRIBUTION.sub("", sentence) for sentence in sentences(_prose(block)))
    tidy = (re.sub(r",? ?([.,])(?!\w)", r"\1", " ".join(sentence.split()).lstrip(",:; ")) for sentence in bare)
    return [sentence for sentence in tidy if words(sentence)]


def _prose(block: SyntaxTreeNode) -> str:
    return _CITATION.sub("", _BREAK.sub("\n", _inline(block))).replace("()", "").strip()


def _inline(node: SyntaxTreeNode) -> str:
    match node.type:
        case "text" | "code_inline":
            return node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "image" | "s":
            return ""
    text = "".join(map(_inline, node.children))
    return "" if node.type == "link" and _is_citation(node, text) else text


def _is_citation(link: SyntaxTreeNode, text: str) -> bool:
    """A link that is a footnote or a file's name, or stands in brackets of its own."""
    before, after = (
        node.content if node and node.type == "text" else "" for node in (link.previous_sibling, link.next_sibling)
    )
    return bool(_CITATION.fullmatch(f"[{text.strip('[]^')}]")) or (before.endswith("(") and after.startswith(")"))
