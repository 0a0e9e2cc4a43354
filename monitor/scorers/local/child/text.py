"""Sentences and words, in any script."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Set
from functools import lru_cache

import regex
import Stemmer

from monitor.scorers.local.child.quantities import with_digits

_SENTENCE_BYTES = 600
_PHRASE_TERMS = 8
_STEM_LETTERS = 7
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
_WRAPPED = regex.compile(r"(?<=[\p{Ll},]) ?\n(?=\p{Ll})")  # a line that was broken only to fit a page
_NAME = regex.compile(r"(?<=[\p{L}\d,] )\p{Lu}[\p{L}\p{M}]+")
_NAME_SPAN = regex.compile(r"\b\p{Lu}[\p{L}\p{M}]+(?: \p{Lu}[\p{L}\p{M}]+)*")
_LABEL = re.compile(r"^[^:.]{1,60}:(?: |$)")
_NEGATION = re.compile(
    r"\b(?:no|not|never|neither|nor|cannot|without|rather than|instead of"
    r"|nicht|kein\w*|nie|pas|jamais|nunca|não|non|не)\b"
    r"|n['’]t\b|不|没|非|ない|ません",  # noqa: RUF001
    re.IGNORECASE,
)
_NO_DENIAL = re.compile(r" (?:only|just|limited)\b")
_MEASURE = re.compile(r"\bhow (?:long|many|much|often)\b", re.IGNORECASE)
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
    for line in _WRAPPED.sub(" ", text).splitlines():
        joined = False
        for part in _BOUNDARY.split(" ".join(_BULLET.sub("", line).split())):
            found.append(f"{found.pop()} {part}" if joined else part)
            joined = _ORDINAL_DOT.search(part[-8:]) is not None and len(found[-1]) < _SENTENCE_BYTES
    return [piece for sentence in found if _WORD.search(sentence) for piece in bounded(sentence)]


def bounded(sentence: str) -> list[str]:
    """The sentence, in pieces if it is very long."""
    count = -(-len(sentence.encode()) // _SENTENCE_BYTES)
    return [sentence] if count == 1 else textwrap.wrap(sentence, len(sentence) // count + 20)


def words(text: str) -> list[str]:
    """Without case or accents, and with numbers as digits. In a script without spaces, each character is a word."""
    plain = regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", unicodedata.normalize("NFKD", text.casefold()))
    return _WORD.findall(with_digits(_CLITIC.sub("", plain)).lower())


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    letters = re.findall(r"(?<=[a-z] )A\b", text)  # "plan A" holds no article
    return [_stem(word) for word in words(text) if word not in _FILLER] + letters


def keywords(text: str, without: Set[str] = frozenset()) -> str:
    """The words that say what the text is about."""
    found = re.findall(r"\w+", _MEASURE.sub("", text))
    return " ".join(word for word in found if (own := terms(word)) and without.isdisjoint(own))


def share(wanted: Set[str], found: Set[str]) -> float:
    """How much of the wanted terms is among those found. Long words count most: they are the rare ones."""
    return mass(wanted & found) / mass(wanted) if wanted else 0.0


def dice(one: Set[str], other: Set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other)) if one or other else 0.0


def mass(found: Iterable[str]) -> float:
    """Roughly how many telling words the terms amount to."""
    return sum(1.0 if term[0].isdigit() else max(min(len(term), 6) - 2, 1) / 4 for term in found)


def uninflected(found: Iterable[str], language: str) -> set[str]:
    """Terms without the endings of another language, where Snowball knows it: "Tagen" and "Tage" are one."""
    try:
        return set(Stemmer.Stemmer(language, 0).stemWords(list(found)))
    except KeyError:
        return set(found)


def names(text: str) -> set[str]:
    """The terms that are capitalised inside a sentence, and not in a label that opens it."""
    return set(terms(" ".join(_NAME.findall(_LABEL.sub("", text)))))


def name_spans(text: str) -> list[str]:
    """Runs of capitalised words, but for a label or a single word that opens the sentence."""
    return [found[0] for found in _NAME_SPAN.finditer(_LABEL.sub("", text)) if found.start() or " " in found[0]]


def negates(text: str) -> bool:
    return _NEGATION.search(text) is not None


def denied_terms(text: str) -> set[str]:
    """The term that follows each "not" and the like, within its clause."""
    clauses = (re.split(r"[,;:.]", after, maxsplit=1)[0] for after in _NEGATION.split(text)[1:])
    return {term for clause in clauses if not _NO_DENIAL.match(clause) for term in terms(clause)[:1]}


def is_phrase(text: str) -> bool:
    """Whether the text is a name, a date or the like, which needs its question to mean anything."""
    reads_as_sentence = _VERB.search(text) or (text.endswith(".") and len(text.split()) > 3)
    return len(terms(text)) <= _PHRASE_TERMS and not reads_as_sentence


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    """Cut short too, which takes most endings off the words of other languages."""
    return str(Stemmer.Stemmer("english", 0).stemWord(word))[: _STEM_LETTERS if word.isalpha() else None]
