"""The citations in an answer, and whether each points at something that was retrieved."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from monitor.domain.answers import Answer

_MOST_CITATIONS = 200
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,200}`", re.DOTALL)
MARK = re.compile(
    r"\[[^\[\]\n]{0,200}\]\((?P<link>[^()\s]{1,500})\)"
    r"|[\[【]{1,2}(?P<bracketed>[^\[\]【】\n]{1,300})[\]】]{1,2}"
    r"|\((?:sources?|see|ref):? (?P<aside>[^()\n]{1,300})\)"
    r"|(?:^|(?<=[.!?] ))\**(?:sources?|references?|citations?|quellen?|fuentes?)\**: ?(?P<labelled>[^\[\]【\n]{2,300})",
    re.IGNORECASE | re.MULTILINE,
)
_IN_EVERY_MARK = re.compile(r"[\[【(:]")  # far quicker to look for
_LABEL = re.compile(r"^(?:sources?|see|refs?|id|citations?|cite|quellen?)\s?:\s?", re.IGNORECASE)
_NUMBERED = re.compile(
    r"(?:\^|#|(?:doc|document|source|passage|context|ref|chunk)\s?)?(\d{1,3})(?:\s?[-\u2013]\s?(\d{1,3}))?"
)
_FILE = re.compile(r".*[^\s.]\.(?:pdf|mdx?|txt|rst|html?|docx?|pptx?|xlsx?|csv|json|xml|ya?ml|aspx)(?:#.*)?")
_DIGITS, _PAGE = re.compile(r"\d+"), re.compile(r"(?i)(?:pp?\.|pages?|section|§) ?\d")
_ADDRESS = re.compile(r"https?://\S+")
# Row numbers, UUIDs, hashes and the like: a model that cites by name is not citing these.
_OPAQUE = re.compile(r"[\d\W_]+|.*[0-9a-f]{8}.*|.*(?=[a-z]*\d)[a-z0-9]{16}.*")


def citations(answer: Answer) -> list[str]:
    """What each mark names. Brackets that name no source, as in "[sic]" or `rows[0]`, are none."""
    if not (answer.removed or _IN_EVERY_MARK.search(answer.text)):
        return []
    return list(_cited(answer.text, tuple(answer.removed or ()), _source_names(answer)))


@lru_cache(maxsize=1)  # several metrics read an answer in turn
def _cited(said: str, removed: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    text = " ".join([_CODE.sub(" ", said), *removed])
    shapes = set(map(_shape, known))
    found: dict[str, None] = {}
    for mark in MARK.finditer(text):
        is_labelled = bool(mark["labelled"] or (mark["bracketed"] and _LABEL.match(mark["bracketed"])))
        for name in _names_in(mark[mark.lastgroup or 0], known):
            key = name.casefold()
            if (
                is_labelled
                or _NUMBERED.fullmatch(key)
                or _is_file_or_address(key)
                or "†" in key
                or (_shape(key) in shapes and (key in known or not key.isdigit()))
            ):
                found[name] = None
        if len(found) >= _MOST_CITATIONS:
            break
    return tuple(found)


def checked_citations(answer: Answer) -> dict[str, bool]:
    """Whether each citation was retrieved. One that the reply gives no way to check is left out."""
    cited, known = citations(answer), _source_names(answer)
    retrieved = [len(each) for each in (answer.contexts, answer.document_ids, answer.titles) if each is not None]
    if not cited or not retrieved or answer.cut:
        return {}
    has_names = not max(retrieved) or not all(map(_OPAQUE.fullmatch, known))
    shapes, passages = set(map(_shape, known)), "\n".join(answer.contexts or ()).casefold()
    checked = {}
    for name in cited:
        key = name.casefold()
        if key in known:
            checked[name] = True
        elif number := _NUMBERED.fullmatch(key):
            # Where the ids themselves read "doc7", "[doc2]" is an id and not a place in the list.
            is_an_id = key[0].isalpha() and _shape(key) in shapes
            checked[name] = not is_an_id and bool(max(retrieved)) and int(number[2] or number[1]) <= max(retrieved)
        elif any(_same_source(key, each) for each in known) or key in passages:
            checked[name] = True
        elif _shape(key) in shapes or (has_names and (_is_file_or_address(key) or (answer.titles and "†" not in key))):
            checked[name] = False  # words of the model's own, as in "Source: the handbook", name no id
    return checked


def without_marks(text: str) -> str:
    """The prose alone, with no code, citation marks or addresses."""
    return _ADDRESS.sub(" ", MARK.sub(" ", _CODE.sub(" ", text)))


def _names_in(mark: str, known: Sequence[str]) -> Iterator[str]:
    mark = _LABEL.sub("", mark).strip(" .*")
    whole = mark.casefold()
    parts = [mark] if whole in known else [_LABEL.sub("", part.strip()) for part in re.split("[,;]", mark)]
    # A page or a section belongs to the source before it.
    return (part for part in parts if part and not _PAGE.match(part))


def _source_names(answer: Answer) -> tuple[str, ...]:
    names = (*(answer.document_ids or ())[:_MOST_CITATIONS], *(answer.titles or ()))
    return tuple(name[:300].casefold() for name in dict.fromkeys(names) if name)


def _is_file_or_address(name: str) -> bool:
    return bool(_FILE.fullmatch(name) or _ADDRESS.fullmatch(name))


def _shape(name: str) -> str:
    return _DIGITS.sub("#", name)


def _same_source(cited: str, retrieved: str) -> bool:
    """Either may leave out the folder, the file's ending or the page. Two pages that differ are two sources."""
    (one, one_page), (other, other_page) = (name.partition("#")[::2] for name in (cited, retrieved))
    if one_page and other_page and one_page != other_page:
        return False
    shorter, longer = sorted((one.rstrip("/"), other.rstrip("/")), key=len)
    return len(shorter) > 2 and bool(re.search(rf"(?<![\w-]){re.escape(shorter)}(?![\w-])", longer))
