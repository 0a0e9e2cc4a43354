"""The rules that a check can be written in without code."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn

import regex

from monitor.domain.answers import Item
from monitor.domain.grades import Score
from monitor.domain.text import short
from monitor.scorers.checks.settings import CheckSettings, validator_for

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+")
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")


class Rules:
    def __init__(self, settings: CheckSettings, schema: Any) -> None:
        self._settings = settings
        self._validator: Any = None if schema is None else validator_for(schema)

    def __call__(self, item: Item) -> Score:
        faults = list(self._faults(item.answer.text))
        return Score(float(not faults), " ".join(faults))

    def _faults(self, text: str) -> Iterator[str]:
        settings = self._settings
        if settings.matches and not regex.search(settings.matches, text, timeout=settings.timeout_seconds):
            yield f"Nothing in the answer matches {short(settings.matches)}."
        if settings.not_matches and (
            found := regex.search(settings.not_matches, text, timeout=settings.timeout_seconds)
        ):
            yield f'The answer contains "{short(found[0])}".'
        if settings.min_words or settings.max_words is not None:
            words = sum(bool(_LETTER_OR_DIGIT.search(word)) for word in _WORD.findall(text))
            yield from _out_of_range(words, "words", settings.min_words, settings.max_words)
        yield from _out_of_range(len(text), "characters", settings.min_characters, settings.max_characters)
        if self._validator is not None:
            yield from self._schema_faults(text)

    def _schema_faults(self, text: str) -> Iterator[str]:
        try:
            document = json.loads(text, parse_constant=_not_json)
        except (ValueError, RecursionError):
            yield (
                "The answer is in a code fence, not bare JSON." if text.startswith("```") else "The answer is not JSON."
            )
            return
        if error := next(self._validator.iter_errors(document), None):
            yield f"At {short(error.json_path)}, {short(error.message, 200)}."


def _out_of_range(count: int, unit: str, least: int | None, most: int | None) -> Iterator[str]:
    if least is not None and count < least:
        yield f"The answer has too few {unit}: {count:,}, under {least:,}."
    if most is not None and count > most:
        yield f"The answer has too many {unit}: {count:,}, over {most:,}."


def _not_json(constant: str) -> NoReturn:
    """Python would take NaN and Infinity."""
    raise ValueError(constant)
