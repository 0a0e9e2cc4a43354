"""What promptfoo's plain assertions say about a good answer."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from monitor.datasets.rows import quoted
from monitor.datasets.values import parse_literal, text

_WHOLE_ANSWER = ("equals", "similar", "factuality", "model-graded-factuality")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TYPED = re.compile(
    r"((?:not-)?(?:equals|i?contains(?:-[a-z]+)?|is-[a-z-]+|similar|factuality|regex|starts-with|javascript|python|fn|"
    r"eval|grade|llm-rubric|g-eval|model-graded-[a-z]+|answer-relevance|context-[a-z]+|latency|cost|levenshtein|"
    r"rouge-n|bleu|perplexity|classifier|moderation|webhook|file))(?:\([\d.]+\))?(?::(.*))?",
    re.S,
)


class Expectations(NamedTuple):
    references: list[str]
    failure_indicators: list[str]
    should_decline: bool


def expectations(cells: Iterable[object], row: Mapping[str, object], note: Callable[[str], None]) -> Expectations:
    def variable(match: re.Match[str]) -> str:
        value = row.get(f"vars.{match[1]}", row.get(match[1]))
        return text(value) if isinstance(value, str) else match[0]

    whole: list[str] = []
    required: list[str] = []
    options: list[str] = []
    forbidden: list[str] = []
    should_decline = False
    for cell in cells:
        for assertion in cell if isinstance(cell, list) else [cell]:
            kind, values = _assertion(assertion)
            values = list(filter(None, (_VARIABLE.sub(variable, value) for value in values)))
            if any(value.startswith("file://") or "{{" in value for value in values):
                note("promptfoo assertions that use a file, or a template beyond {{name}}, are ignored.")
            elif kind in _WHOLE_ANSWER:
                whole += values
            elif kind in ("contains", "contains-all"):
                required += values
            elif kind == "contains-any":
                options += values
            elif kind in ("not-contains", "not-contains-any"):
                forbidden += values
            elif kind == "is-refusal":
                should_decline = True
            else:
                note(f"promptfoo assertions of type {quoted(kind)} are ignored: they hold no reference answer.")
    return Expectations(whole or ([", ".join(required)] if required else options), forbidden, should_decline)


def _assertion(assertion: object) -> tuple[str, list[str]]:
    if isinstance(assertion, dict):
        kind, value = text(assertion.get("type")), assertion.get("value")
    elif match := _TYPED.fullmatch(text(assertion)):
        kind, value = match[1], match[2]
        if value and kind.endswith(("-any", "-all")):
            listed = parse_literal(value)
            value = listed if isinstance(listed, list) else _comma_separated(value)
    else:
        kind, value = "equals", assertion
    items = value if isinstance(value, list) else [value]
    texts = (text(item) for item in items if not isinstance(item, dict | list))
    return kind.replace("icontains", "contains"), list(filter(None, texts))


def _comma_separated(value: str) -> list[str]:
    """Quotes keep `"1,000"` whole."""
    return [item for row in csv.reader(value.splitlines(), skipinitialspace=True, escapechar="\\") for item in row]
