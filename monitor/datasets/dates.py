"""Dates in their usual spellings. Whether 01/02/2024 is in January is never guessed."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from monitor.datasets.rows import Unreadable, quoted

_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?:[ ,T].*)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d{1,2})[-/.月] ?(\d{1,2})(?:[ ,T日].*)?")
_NO_DATE = frozenset(("", "-", "\u2013", "\u2014", "na", "n/a", "nan", "nat", "none", "null", "never", "tbd"))
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def day_comes_first(values: Iterable[object]) -> bool | None:
    """What a file's own dates prove: one 25/03/2024 settles the rest. None if they prove nothing, or disagree."""
    texts = {value.strip() for value in values if isinstance(value, str)}
    pairs = [(int(match[1]), int(match[3])) for match in map(_YEAR_LAST.fullmatch, texts) if match]
    proofs = {first > 12 for first, second in pairs if (first > 12) != (second > 12)}
    return proofs.pop() if len(proofs) == 1 else None


def read_date(text: str, day_first: bool | None) -> date | None:
    """The day as written, whatever time and offset follow it."""
    if text.lower() in _NO_DATE:
        return None
    if len(text) < 60:
        with suppress(ValueError, OverflowError):
            return _parse(text, day_first)
    raise Unreadable(f"holds {quoted(text)}, which is not a whole date. Write it like 2024-01-31")


@lru_cache(maxsize=4096)
def _parse(text: str, day_first: bool | None) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, match.groups()))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if first > 12 or second > 12 or first == second:
            day_first = first > 12
        elif day_first is None and match[2] == ".":
            day_first = True  # wherever dates are written with dots
        elif day_first is None:
            raise Unreadable(
                f"holds {quoted(text)}, whose day and month could be either way round. Write it like 2024-01-31"
            )
        day, month = (first, second) if day_first else (second, first)
        return date(year + 2000 if year < 100 else year, month, day)
    if match := re.fullmatch(r"(\d{5})(?:[.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(match[1]))
    if match := re.fullmatch(r"(\d{10})(?:\d{3})?(?:\.\d+)?", text):  # Unix seconds, or pandas' milliseconds
        return datetime.fromtimestamp(int(match[1]), UTC).date()
    if re.fullmatch(r"\d{8}(T.*)?", text):
        return date.fromisoformat(text[:8])
    return _with_month_name(text)


def _with_month_name(text: str) -> date:
    from dateutil import parser

    if not any(parser.parserinfo().month(word) for word in re.findall("[A-Za-z]+", text)):
        raise ValueError(text)
    # The parser fills gaps from its default, so only a whole date reads the same under two of them.
    with warnings.catch_warnings(action="ignore"):
        one, other = (
            parser.parse(text, default=default, ignoretz=True, dayfirst=True).date()
            for default in (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
        )
    if one != other:
        raise ValueError(text)
    return one
