"""Which language a text is in."""

import math
from collections.abc import Collection
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

ENGLISH = "en"
_READ_AS_ENGLISH = ("zxx", "pcm")  # code and figures; Nigerian Pidgin, which terse English is often taken for
_SAMPLE_CHARACTERS = 1000
_BENEFIT_OF_DOUBT = math.exp(4.5)


def language_of(text: str, readable: Collection[str]) -> str:
    """Its ISO 639 code. A few words or names can look like anything, so English, then `readable`, win any doubt."""
    chances: dict[str, float] = dict(_identifier().rank(text[:_SAMPLE_CHARACTERS]))
    likeliest = max(chances, key=chances.__getitem__)
    plausible = [code for code, chance in chances.items() if chance * _BENEFIT_OF_DOUBT >= chances[likeliest]]
    if ENGLISH in plausible or likeliest in _READ_AS_ENGLISH:
        return ENGLISH
    return next((code for code in plausible if code in readable), likeliest)


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
