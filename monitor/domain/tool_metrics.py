"""Whether the tools that a case expects were called."""

from typing import Any

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.text import short
from monitor.domain.tools import ToolCall, parsed_json

TOOL_CALLS = "tool_calls"


def tool_calls(item: Item) -> Score:
    """The share of the expected calls that were made, in any order. Other calls and other arguments cost nothing."""
    expected, made = item.case.expected_tools, item.answer.tool_calls or ()
    missing = unmatched(expected, made)
    if not missing:
        return Score(1.0)
    reasons = (_why_missing(call, made) for call in missing[:5])
    return Score(1 - len(missing) / len(expected), " ".join(dict.fromkeys(reasons)))


def is_only_a_call(case: Case, answer: Answer) -> bool:
    """And rightly has no text, as its case expects none."""
    return bool(case.expected_tools and answer.tool_calls and not (answer.text or case.references))


def _why_missing(expected: ToolCall, made: tuple[ToolCall, ...]) -> str:
    alike = [call for call in made if call.name == expected.name]
    if not alike:
        return f"It did not call {short(expected.name)}."
    if any(_is_met(expected, call) for call in alike):
        return f"It called {short(expected.name)} less often than expected."
    return f"It called {short(str(alike[0]), 200)}, not {short(str(expected), 200)}."


def unmatched(expected: tuple[ToolCall, ...], made: tuple[ToolCall, ...]) -> list[ToolCall]:
    """Kuhn's matching: a call meets one expectation, and a loose one must not take what a strict one needs."""
    fitting = [[index for index, call in enumerate(made) if _is_met(wanted, call)] for wanted in expected]
    taken_by: dict[int, int] = {}

    def assign(wanted: int, tried: set[int]) -> bool:
        for index in fitting[wanted]:
            if index not in tried:
                tried.add(index)
                if index not in taken_by or assign(taken_by[index], tried):
                    taken_by[index] = wanted
                    return True
        return False

    return [call for wanted, call in enumerate(expected) if not assign(wanted, set())]


def _is_met(expected: ToolCall, call: ToolCall) -> bool:
    return expected.name == call.name and (
        not expected.arguments or _holds(expected.parsed_arguments, call.parsed_arguments)
    )


def _holds(expected: Any, given: Any) -> bool:
    if isinstance(expected, dict):
        return isinstance(given, dict) and all(_holds(value, given.get(key)) for key, value in expected.items())
    if isinstance(expected, list):
        return isinstance(given, list) and len(expected) == len(given) and all(map(_holds, expected, given))
    return bool(_typed(expected) == _typed(given))


def _typed(value: Any) -> Any:
    """Eval sets are read as text, so "7" must meet 7, and "true" True."""
    return parsed if isinstance(value, str) and isinstance(parsed := parsed_json(value.lower()), int | float) else value
