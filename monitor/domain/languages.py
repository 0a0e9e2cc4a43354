"""Which languages a text may be in."""

import math
import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

ENGLISH = "en"
_READ_AS_ENGLISH = ("zxx", "pcm")  # code and figures; Nigerian Pidgin, which terse English is often taken for
_SAMPLE_CHARACTERS = 1000
_BENEFIT_OF_DOUBT = math.exp(4.5)
_FEWEST_BYTES = 12
_WORD = re.compile(r"[^\W\d_]+")
# Words that hardly any other language has.
_ENGLISH_WORDS = frozenset((
    "the", "and", "with", "what", "which", "who", "how", "when", "where", "why", "does", "you", "your", "this", "that",
    "they", "from", "should", "can", "not", "it", "are", "have",
))  # fmt: skip
_PLAINLY_ENGLISH = 0.1
_NAMES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English", "es": "Spanish",
    "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian",
    "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian", "pl": "Polish",
    "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "th": "Thai", "tr": "Turkish",
    "uk": "Ukrainian", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip


def plausible_languages(text: str) -> tuple[str, ...]:
    """ISO 639 codes, the likeliest first. A few words or names can look like anything."""
    return _plausible(text[:_SAMPLE_CHARACTERS])


@lru_cache(maxsize=1024)  # an answer is read by several metrics, and again beside those of the next runs
def _plausible(sample: str) -> tuple[str, ...]:
    ranked = _identifier().rank(sample)
    plausible = [code for code, chance in ranked if chance * _BENEFIT_OF_DOUBT >= ranked[0][1]]
    return (ENGLISH,) if plausible[0] in _READ_AS_ENGLISH else tuple(plausible)


def language_of(text: str, readable: Collection[str]) -> str:
    """One of them. English, then `readable`, win any doubt."""
    plausible = plausible_languages(text)
    return ENGLISH if ENGLISH in plausible else next((code for code in plausible if code in readable), plausible[0])


def evident_languages(text: str) -> tuple[str, ...]:
    """The plausible ones, or none for a text too short to tell."""
    words = _WORD.findall(text[:_SAMPLE_CHARACTERS])
    # A row of names is in no language.
    if len(" ".join(word for word in words if not word[0].isupper()).encode()) < _FEWEST_BYTES:
        return ()
    # The model takes most of a second and 100 MB to load, which a target that speaks only English can be spared.
    english = sum(map(_ENGLISH_WORDS.__contains__, (words[0].lower(), *words[1:])))
    if english >= _PLAINLY_ENGLISH * len(words) and "".join(words).isascii():
        return (ENGLISH,)
    return plausible_languages(text)


def language_name(code: str) -> str:
    return _NAMES.get(code, f'the language "{code}"')


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
