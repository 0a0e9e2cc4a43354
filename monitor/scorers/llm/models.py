"""The model that we suggest, and those that OpenAI is about to shut down, as its SDK lists them."""

import re
from datetime import date

SUGGESTED_MODEL = "gpt-5.4-mini-2026-03-17"

_SHUTDOWNS = {
    date(2026, 10, 23): ("gpt-3.5-turbo", "gpt-4", "gpt-4-turbo", "gpt-4.1-nano", "o1", "o3-mini", "o4-mini"),
    date(2026, 12, 11): ("gpt-5", "gpt-5-mini", "gpt-5-nano", "o3"),
    date(2027, 1, 14): ("gpt-4.1", "gpt-4.1-mini", "gpt-4o", "gpt-4o-mini"),
    date(2027, 4, 1): ("gpt-5.1", "gpt-5.4-nano"),
}


def shutdown_notice(model: str) -> str | None:
    """For a model on OpenAI's own API."""
    family = re.sub(r"-\d{4}-\d\d-\d\d$", "", model)
    day = next((day for day, models in _SHUTDOWNS.items() if family in models), None)
    if day is None:
        return None
    return f"OpenAI's shutdown date for {family} is {day}. Set judge.model to another, such as {SUGGESTED_MODEL}."
