"""Metrics that compare the answer's characters with the case."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from monitor.domain.answers import Item
from monitor.domain.grades import Score

# Scripts written without spaces have no word boundaries to look for.
_SPACED_WORD = r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"
_WORD_EDGE = f"(?:(?<!{_SPACED_WORD})|(?!{_SPACED_WORD}))"

# Punctuation that is part of a value, with the digits that it joins.
_VALUE = re.compile(
    rf"""(
        (?: (?<![\w.]) \. )? \d+ (?: (?: [.,:] | \s?[-/*]\s? ) \d+ )*   # .5, 1,5, 10:30, 3-5, 1/2
      | (?<!\w) - (?=[^\s-]) | (?<!{_SPACED_WORD}) - (?=\d)           # a sign: -5, -$200
      | (?<=[a-z]) (?: \# | -(?=\W*$) )                              # C#, grade A-
      | [%\u2030\u2032]                                              # per cent, per mille, feet
    )""",
    re.VERBOSE,
)
_GROUPED_DIGITS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[, ']\d{3})+(?!\d)")
_DASH = re.compile("[\u2010-\u2013\u2212]")
# Folding would make 102 of ten squared.
_BEFORE_SMALL_DIGITS = re.compile(r"(?<=\d)(?=[\xb2\xb3\xb9\xbc-\xbe\u2070-\u2079\u2150-\u215e])")


class _Dropping(dict[int, int | None]):
    """A table for `str.translate` that drops these Unicode categories, filled in as characters are met."""

    def __init__(self, categories: str) -> None:
        self._categories = categories

    def __missing__(self, code: int) -> int | None:
        self[code] = None if unicodedata.category(chr(code))[0] in self._categories else code
        return self[code]


_DROPPED = _Dropping("PZ"), _Dropping("Z")  # from wording, and from values
_ALL_BUT_LETTERS = _Dropping("CMNPSZ")


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())


def _letters(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_ALL_BUT_LETTERS)


def _bare(text: str) -> list[str]:
    """Wording and values by turns. Wording loses its case, punctuation and spacing, but not symbols or accents."""
    if text.isascii():
        text = _folded(text)
    else:
        text = _DASH.sub("-", _folded(_BEFORE_SMALL_DIGITS.sub(" ", text)))
        text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)
    text = _GROUPED_DIGITS.sub(lambda number: re.sub(r"\D", "", number[0]), text)
    return [part.translate(_DROPPED[place % 2]) for place, part in enumerate(_VALUE.split(text))]


def exact_match(item: Item) -> Score:
    # Most answers already differ in their letters, which is far quicker to see.
    letters = _letters(item.answer.text)
    alike = [reference for reference in item.case.references if _letters(reference) == letters]
    if alike and any(answer := _bare(item.answer.text)) and answer in map(_bare, alike):
        return Score(1.0)
    return Score(0.0, "The answer differs from every reference.")


def no_failure_indicator(item: Item) -> Score:
    for indicator in indicators_in(item.answer.text, item.case.failure_indicators):
        # One that a corrected reference has come to say would fail every right answer.
        if not any(any(indicators_in(reference, [indicator])) for reference in item.case.references):
            return Score(0.0, f'The answer contains "{indicator}".')
    return Score(1.0)


def indicators_in(text: str, indicators: Iterable[str]) -> Iterator[str]:
    text = _folded(text)
    for indicator in indicators:
        wanted = _folded(indicator)
        # Whole words, or "30 days" would be found in "130 days".
        if wanted and wanted in text and re.search(_WORD_EDGE + re.escape(wanted) + _WORD_EDGE, text):
            yield indicator
