"""Sentences and words, in any script."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex
import Stemmer

from monitor.scorers.local.child.quantities import with_digits

_SENTENCE_BYTES = 600
_PHRASE_TERMS = 8
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|can|cannot|must|may|will|do|does|ist|sind|est|es)\b|n't|[。，]")  # noqa: RUF001
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"\d+(?:\.\d+)?|[{_UNSPACED}]|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+(?:\+\+|#)?", regex.V1)
_BOUNDARY = regex.compile(
    r"""
    (?<! \b (?: \p{Lu} | \p{L}\.\p{L} | Mrs? | Ms | Dr | Prof | St | Mt | Jr | Sr | vs | approx | bzw | ca ) \. )
    (?<= [.!?؟।] ["'”)\]]? ) \ + (?! \p{Ll}\p{L}*\) | (?<=\b(?:No|Nr|Fig|Art|pp?)\.\ )\d )
    | (?<= [。！？] )
    """,  # noqa: RUF001
    regex.VERBOSE,
)
_ORDINAL_DOT = regex.compile(r"(?:^|\b(?:[Aa]m|[Ii]m|[Dd]e[mnrs]|[Dd]as|[Dd]ie|vom|zum|bis) )\d{1,2}\.$")
_CLITIC = re.compile(r"(?<=\w)['’](?:s|d|m|ll|re|ve)\b|n['’]t\b")  # noqa: RUF001
_BULLET = re.compile(r"^\s*(?:(?:[-*•+>]|#+|(?:step )?\d{1,2}[.):])\s+|[•*](?=\w))+", re.IGNORECASE)
_SOURCE = r"(?:passages?|documents?|sources?|contexts?|excerpts?)(?: ?#?\d+(?:(?:, and|,| and| &) (?:passage )?\d+)*)"
_GIVEN = r"(?:the )?(?:(?:given|provided|retrieved|above|available|three) )*"
_SOURCES = rf"{_GIVEN}(?:{_SOURCE}?|information|text)(?: (?:provided|given))?(?: in {_GIVEN}{_SOURCE}?)?"
# Words about where a claim comes from are no part of the claim.
_ASIDES = re.compile(
    rf"\*\*|`|\[\^?(?:doc ?)?\d+(?:[,-] ?\d+)*\]|\[[^\[\]]{{1,120}}\.(?:pdf|md|txt|html|docx)[^\[\]]{{0,30}}\]"
    r"|\[(?:id|source|ref|cite):[^\[\]]{1,200}\]|<sup>[\d, ]{1,20}</sup>"
    rf"|【[^】]{{0,80}}】|\((?:see |from |in )?{_SOURCE}\)|\(source:[^()]{{0,200}}\)"
    rf"|\b(?:based on|according to|as (?:stated|mentioned|described|noted) in) {_SOURCES}(?:,|(?=[.:]))"
    rf"|\b{_SOURCE} (?:\w+ly |also |further )?(?:states?|mentions?|says?|notes?|explains?|suggests?)(?: that)?\b"
    r"|(?<=passage) \d\b|(?<=passages) \d(?:(?:, and|,| and) \d\b)*|\(step \d+\)|^(?:sure|certainly|of course)[,!]",
    re.IGNORECASE,
)
# A heading and the list under it, up to the next paragraph.
_SOURCE_LIST = re.compile(
    r"\n[#* ]{0,8}(?:sources?|references?|citations?|quellen?|fuentes?)[:* ]{0,6}\n?(?:\n *(?:[-*•[]|\d+[.)]).*)+",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:no|not|never|neither|nor|cannot|without|rather than|instead of"
    r"|nicht|kein\w*|nie|pas|jamais|nunca|não|non|не)\b"
    r"|n['’]t\b|不|没|非|ない|ません",  # noqa: RUF001
    re.IGNORECASE,
)
_FILLER = frozenset(
    """a about additionally all also although am an and another any are as at be because been being both but by can
    could did do does each either for from furthermore had has have he her here him his how however i if in include
    includes including into is it its just me might moreover most my of on or other our overall passage passages she
    should since so some such than that the their them then there therefore these they this those thus to too very was
    we were what when where whether which while who whom whose why will with would you your""".split()  # noqa: SIM905
)


def encodable(text: str) -> str:
    """JSON can carry half a surrogate pair, which tokenizers refuse."""
    return text.encode(errors="replace").decode()


def quoted(text: str) -> str:
    text = " ".join(encodable(text).split())
    return f'"{text}"' if len(text) <= 160 else f'"{text[:159]}…"'


def sentences(text: str) -> list[str]:
    """Sentences and list items, none so long that it would fill a model's window."""
    found: list[str] = []
    for line in text.splitlines():
        joined = False
        for part in _BOUNDARY.split(" ".join(_BULLET.sub("", line).split())):
            found.append(f"{found.pop()} {part}" if joined else part)
            joined = _ORDINAL_DOT.search(part[-8:]) is not None and len(found[-1]) < _SENTENCE_BYTES
    return [piece for sentence in found if _WORD.search(sentence) for piece in _bounded(sentence)]


def _bounded(sentence: str) -> list[str]:
    count = -(-len(sentence.encode()) // _SENTENCE_BYTES)
    return [sentence] if count == 1 else textwrap.wrap(sentence, len(sentence) // count + 20)


def statements(text: str) -> list[str]:
    """The sentences of an answer, without markup and citations."""
    said = sentences(_SOURCE_LIST.sub("", text))
    bare = (" ".join(_ASIDES.sub("", sentence).split()).lstrip(",:; ") for sentence in said)
    return [re.sub(r",? ?([.,])(?!\w)", r"\1", sentence) for sentence in bare if _WORD.search(sentence)]


def words(text: str) -> list[str]:
    """Without case or accents, and with numbers as digits. In a script without spaces, each character is a word."""
    plain = regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", unicodedata.normalize("NFKD", text.casefold()))
    return _WORD.findall(with_digits(_CLITIC.sub("", plain)))


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    letters = re.findall(r"(?<=[a-z] )A\b", text)  # "plan A" holds no article
    return [_stem(word) for word in words(text) if word not in _FILLER] + letters


def uninflected(found: Iterable[str], language: str) -> set[str]:
    """Terms without the endings of another language, where Snowball knows it: "Tagen" and "Tage" are one."""
    try:
        return set(Stemmer.Stemmer(language, 0).stemWords(list(found)))
    except KeyError:
        return set(found)


def names(text: str) -> set[str]:
    """The terms that are capitalised inside a sentence."""
    return set(terms(" ".join(regex.findall(r"(?<=[\p{L}\d,] )\p{Lu}[\p{L}\p{M}]+", text))))


def negates(text: str) -> bool:
    return _NEGATION.search(text) is not None


def is_phrase(text: str) -> bool:
    """Whether the text is a name, a date or the like, which needs its question to mean anything."""
    reads_as_sentence = _VERB.search(text) or (text.endswith(".") and len(text.split()) > 3)
    return len(terms(text)) <= _PHRASE_TERMS and not reads_as_sentence


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word))
