"""Text made fit to store or to show, and the phrases that pages, messages and commands share."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

Document = dict[str, Any]  # a JSON object

# Controls other than tab and line feed, the marks that reverse the text around them, and lone surrogates.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Chinese and Japanese have no spaces, so each character stands for a word.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def storable(text: str) -> str:
    """Without NUL, which databases refuse, or half a surrogate pair, which UTF-8 does. Split halves are rejoined."""
    text = text.replace("\0", "")
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def short(text: str, width: int = 80) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown_change(value: float, expected: float, places: int = 2) -> float:
    """The difference of two scores as they are printed, so that the three figures add up wherever they stand."""
    return round(round(value, places) - round(expected, places), places)


def moment(at: datetime, *, weekday: bool = False) -> str:
    at = at.astimezone(UTC)
    return f"{at:%a} " * weekday + f"{at.day} {at:%b %Y, %H:%M} UTC"


def listed(names: Sequence[str], conjunction: str = "or") -> str:
    shown = [short(name) for name in names[:3]]
    if len(names) > 3:
        shown[2:] = [f"{len(names) - 2} others"]
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else shown[0]


def day(at: datetime) -> str:
    return f"{at.day} {at:%B}"
