"""Dates and times in their usual spellings. Whether 01/02/2024 is in January is never guessed."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from dateutil import parser

from monitor.datasets.rows import Unreadable, quoted

# These say which spellings dateutil may read. Left to itself it takes 32/01/24 for a day in 2032, and, once told that
# the day comes first, 2024-02-01 for 2 January.
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)(?:[ ,T日](?P<clock>.*))?")
_YEAR_LAST = re.compile(r"(?!00|3[2-9]|[4-9]\d)((\d\d?)([-/.]) ?(\d\d?)\3 ?(?:\d{4}|\d\d))(?:[ ,T](?P<clock>.*))?")
_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}){0,3}(?:\.[0-9]+)?")  # in seconds, down to nanoseconds
_NO_DATE = frozenset(("", "-", "\u2013", "\u2014", "na", "n/a", "nan", "nat", "none", "null", "never", "tbd"))
_SERIAL = re.compile(r"(\d{5})(?:[.,](\d+))?")
# dateutil reads GMT+1 as POSIX does, an hour behind. JavaScript adds the zone's name, and web servers a colon.
_AS_DATEUTIL_WANTS = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|\([^()]*\)$|(?<=[a-z]/\d{4}):|[\u00a0\u202f]| Uhr$| @ ")
# Not CST, IST or BST, each of which names several zones.
_ZONE_HOURS = {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}
_TIME_HINT = "Write it like 2024-01-31T09:30+01:00"
_SPREADSHEET_EPOCH = date(1899, 12, 30)


class AmbiguousDate(Unreadable):
    """Another date of the same file may settle it."""


def day_comes_first(values: Iterable[object]) -> bool | None:
    """What a file's own dates prove: one 25/03/2024 settles the rest. None if they prove nothing, or disagree."""
    matches = (_YEAR_LAST.fullmatch(value.strip()) for value in values if isinstance(value, str))
    pairs = ((int(match[2]), int(match[4])) for match in matches if match)
    proofs = {first > 12 for first, second in pairs if (first > 12) != (second > 12)}
    return proofs.pop() if len(proofs) == 1 else None


@lru_cache(maxsize=4096)
def read_date(text: str, day_first: bool | None) -> date | None:
    """The day as written, whatever time and offset follow it."""
    if text.lower() in _NO_DATE:
        return None
    if len(text) < 60:
        with suppress(ValueError, OverflowError):
            return _parse(text, day_first)
    raise Unreadable(f"holds {quoted(text)}, which is not a whole date. Write it like 2024-01-31")


def read_time(text: str, day_first: bool | None = None) -> datetime | None:
    """In UTC, which is also what a time without an offset is taken to be in."""
    if match := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    try:
        written = datetime.fromisoformat(text)
    except ValueError:
        plain = _AS_DATEUTIL_WANTS.sub(" ", text[:200]).strip()
        if (day := read_date(plain, day_first)) is None:
            return None
        written = _at_its_time(day, plain)
    with suppress(OverflowError):
        return written.astimezone(UTC) if written.tzinfo else written.replace(tzinfo=UTC)
    raise Unreadable(f"holds {quoted(text)}, which is not a time. {_TIME_HINT}")


def _at_its_time(day: date, text: str) -> datetime:
    midnight = datetime.combine(day, time())
    if match := _SERIAL.fullmatch(text):
        return midnight + timedelta(seconds=round(float(f"0.{match[2] or 0}") * 86400))

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None and name not in _ZONE_HOURS:
            raise Unreadable(f"holds {quoted(text)}, whose time zone could be one of several. {_TIME_HINT}")
        return _ZONE_HOURS[name] * 3600 if name and offset is None else offset

    numeric = _YEAR_FIRST.fullmatch(text) or _YEAR_LAST.fullmatch(text)
    clock = (numeric["clock"] or "") if numeric else text
    # 9.30 would be taken for a day.
    clock = re.sub(r"^\W*(\d\d?)\.(\d\d)(?:\.(\d\d))?\b", lambda at: ":".join(filter(None, at.groups())), clock)
    with suppress(ValueError, OverflowError):
        parsed = parser.parse(clock, default=midnight, tzinfos=zone) if clock else midnight
        if parsed.date() == day or not numeric:
            return datetime.combine(day, parsed.timetz())
    raise Unreadable(f"holds {quoted(text)}, whose time of day cannot be read. {_TIME_HINT}")


def _parse(text: str, day_first: bool | None) -> date:
    if match := _YEAR_FIRST.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)(?:T.*)?", text):
        return date(*map(int, match.groups()[:3]))
    if match := _SERIAL.fullmatch(text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(match[1]))
    if match := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(match[1]), UTC).date()
    if match := _YEAR_LAST.fullmatch(text):
        # Wherever dates are written with dots, the day comes first.
        if day := _only_reading(match[1], True if day_first is None and match[3] == "." else day_first):
            return day
        raise AmbiguousDate(
            f"holds {quoted(text)}, whose day and month could be either way round. Write it like 2024-01-31"
        )
    if any(map(parser.parserinfo().month, re.findall("[A-Za-z]+", text))) and (day := _only_reading(text, True)):
        return day
    raise ValueError(text)


@lru_cache(maxsize=4096)
def _only_reading(text: str, day_first: bool | None) -> date | None:
    """dateutil guesses the order and fills in what is missing, so it is asked twice, with opposite guesses."""
    guesses = {datetime(2000, 1, 1, tzinfo=UTC): day_first is not False, datetime(2004, 3, 3, tzinfo=UTC): day_first}
    with warnings.catch_warnings(action="ignore"):
        one, other = (parser.parse(text, default=day, dayfirst=order, ignoretz=True) for day, order in guesses.items())
    return one.date() if one.date() == other.date() else None
