"""Metrics that compare the answer's characters with the case."""

import re
import unicodedata

from monitor.domain.answers import Item
from monitor.domain.grades import Score

# A decimal point or a minus sign is part of its number: 1.5 is not 15, and -5 is not 5.
_SIGNIFICANT = re.compile(r"(?<=\d)\.(?=\d)|(?<!\w)-(?=\d)|(?<=\d),(?=\d{1,2}(?!\d))|(\W|_)")
# Scripts written without spaces have no word boundaries to look for.
_SPACED_WORD = r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"
_WORD_EDGE = f"(?:(?<!{_SPACED_WORD})|(?!{_SPACED_WORD}))"


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())


def _bare(text: str) -> str:
    """Without case, punctuation and spacing. Symbols and accents stay: C++ is not C."""
    return _SIGNIFICANT.sub(
        lambda match: "" if match[1] and unicodedata.category(match[1])[0] in "PZ" else match[0], _folded(text)
    )


def exact_match(item: Item) -> Score:
    answer = _bare(item.answer.text)
    if answer and any(answer == _bare(reference) for reference in item.case.references):
        return Score(1.0)
    return Score(0.0, "The answer differs from every reference.")


def no_failure_indicator(item: Item) -> Score:
    answer = _folded(item.answer.text)
    for indicator in item.case.failure_indicators:
        # Whole words, or "30 days" would be found in "130 days".
        if (wanted := _folded(indicator)) and wanted in answer:
            whole = re.search(_WORD_EDGE + re.escape(wanted) + _WORD_EDGE, answer)
            if whole:
                return Score(0.0, f'The answer contains "{indicator}".')
    return Score(1.0)
