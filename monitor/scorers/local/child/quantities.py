"""Numbers, units, dates and times of day, which entailment models read poorly."""

import math
import re
import unicodedata
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 20 + 10 * place for place, word in enumerate(_TENS.split())
}
_RANKS = {word: rank for rank, word in enumerate(_ORDINALS.split(), 1)}
_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALE = "|".join(_SCALES)
_DIGIT = "|".join(_SMALL.split()[1:10])
# The patterns are ASCII, so that Chinese ends a word. But an accented letter does not: "Geräten" holds no "ten".
_START, _END = r"\b(?<![À-ÖØ-ɏ])", r"\b(?![À-ÖØ-ɏ])"
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS.split())})(?:[- ](?:{_DIGIT}))?|{'|'.join(_SMALL.split())}){_END}"
# A plain space also parts two numbers, so it groups thousands only in a round figure or a price.
_FIGURE = (
    r"(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)(?:\.\d+)?"
    r"|\d{1,3}(?:(?:\.\d{3}){2,6}(?!\d)(?:,\d{1,2})?|\.\d{3},\d{1,2}(?!\d))"
    r"|\d{1,3}(?:[ \xa0\u202f]\d{3}){1,6}(?:,\d{1,2})?(?!\d)(?:(?<=000)|(?=[ \xa0\u202f]?(?:€|eur)))"
    r"|\d+(?:\.\d+|,\d{1,2}(?![\d,]))?)"
)
# "$4.2M" is millions, and "4.2m" metres.
_SHORT_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion"}
_SHORT_AMOUNT = re.compile(rf"([$€£] ?\d[\d.,]{{0,20}})({'|'.join(_SHORT_SCALES)})\b", re.IGNORECASE)
_FOREIGN_SCALE = re.compile(r"(?<=\d )(?:(millionen|millions|millones|millón|mio)|milliarden?|milliards?|mrd)\b", re.I)
_NUMBER = (
    rf"(?:(?<![\d]){_FIGURE}(?: (?:{_SCALE})\b)?"
    rf"|{_START}(?:{_BELOW_100}|a(?= (?:{_SCALE})\b))(?: (?:{_SCALE})\b(?:(?: and)? {_BELOW_100})?){{0,4}})"
)

# Each unit's names, and its size in the first unit of its kind.
_KINDS: dict[str, dict[str, float]] = {
    "time": {
        "second seconds sec secs": 1,
        "millisecond milliseconds ms": 0.001,
        "minute minutes min mins": 60,
        "hour hours hr hrs h": 3600,
        "day days": 86400,
        "week weeks": 7 * 86400,
        "month months": 30.42 * 86400,
        "year years yr yrs": 365 * 86400,
    },
    "length": {
        "metre metres meter meters m": 1,
        "millimetre millimetres millimeter millimeters mm": 0.001,
        "centimetre centimetres centimeter centimeters cm": 0.01,
        "kilometre kilometres kilometer kilometers km": 1000,
        "inch inches": 0.0254,
        "foot feet ft": 0.3048,
        "mile miles mi": 1609.34,
    },
    "mass": {
        "gram grams g": 1,
        "milligram milligrams mg": 0.001,
        "kilogram kilograms kg": 1000,
        "ounce ounces oz": 28.35,
        "lb lbs": 453.59,
    },
    "volume": {"litre litres liter liters l": 1, "millilitre millilitres milliliter milliliters ml": 0.001},
    "data": {
        "kb kilobyte kilobytes": 1,
        "mb megabyte megabytes": 1e3,
        "gb gigabyte gigabytes": 1e6,
        "tb terabyte terabytes": 1e9,
    },
    "share": {"% percent": 1},
    "dollars": {"$ usd dollar dollars": 1},
    "euros": {"€ eur euro euros": 1},
    "sterling": {"£ gbp": 1},
    "celsius": {"°c celsius": 1},
    "fahrenheit": {"°f fahrenheit": 1},
}
_UNITS = {
    name: (kind, size) for kind, units in _KINDS.items() for names, size in units.items() for name in names.split()
}
_UNIT = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]}|t?\\.?)" for name in _MONTHS)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
# A year is a number of its own, so that "2011" is part of "March 3, 2011" and no rival to it.
_DATE = rf"\b(?:(?-i:{_MONTH}) {_DAY}\b(?![.,:]\d)|{_DAY} (?:of )?(?:{_MONTH})(?![a-z]))"
_CLOCK = r"\b(?:(?:1[0-2]|0?[1-9])(?:[:.][0-5]\d)? ?[ap](?:m\b|\.m\.)|(?:2[0-3]|[01]?\d):[0-5]\d(?![\d:]))"
_QUANTITY = re.compile(
    rf"(?P<date>{_DATE})|(?P<clock>{_CLOCK})"
    rf"|(?P<minus>(?<![^\s(])[-\u2212](?=[$€£]?\d))?(?:(?P<before>[$€£]|\b(?:usd|eur|gbp)) ?)?(?P<number>{_NUMBER})"
    rf"(?:[- ]?(?:(?:business|working|calendar|degrees) )?(?P<after>{_UNIT})(?![a-zß-ÿ]))?",
    re.IGNORECASE | re.ASCII,
)
_ANY_NUMBER = re.compile(rf"(?P<number>{_NUMBER})(?:(?:st|nd|rd|th)\b)?|{_START}(?:{'|'.join(_RANKS)}){_END}", re.ASCII)
_DOTTED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d.])")
_YEARS = re.compile(r"\b(1\d|20)(\d\d)(?:\u2013| -- )(\d\d)\b")
_ISO_DATE = re.compile(r"(?<![\w-])(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2])-(?P<day>[0-3]\d)(?![\d-])", re.ASCII)
_DOTTED_DATE = re.compile(r"(?<![\d.])(?P<day>[0-3]?\d)\.(?P<month>0?[1-9]|1[0-2])\.(?P<year>(?:19|20)\d\d)\b")
_BARE_POINT = re.compile(r"(?<![^\s($€£])\.(?=\d)")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_URL = re.compile(r"https?://\S+")
_MOMENTS = ("date", "clock")
_ROUNDING = 0.03  # a month of 30 days, a gigabyte of 1,024 megabytes, a mile of 1.6 km


class Quantity(NamedTuple):
    text: str
    value: float
    kind: str | None = None
    size: float = 1

    def equals(self, other: "Quantity") -> bool:
        if self.kind in _MOMENTS or other.kind in _MOMENTS:
            if self.kind == other.kind:
                return not self._readings().isdisjoint(other._readings())
            # The 3 of "3. März", whose month is not read, or the 6 of "from 6 to 8 pm".
            moment, number = (self, other) if self.kind in _MOMENTS else (other, self)
            return number.kind is None and number.value in map(float, re.findall(r"\d+", moment.text))
        if self.kind is None or other.kind is None or (self.kind, self.size) == (other.kind, other.size):
            return not self._readings().isdisjoint(other._readings())
        converted = math.isclose(self.value * self.size, other.value * other.size, rel_tol=_ROUNDING)
        return self.kind == other.kind and converted

    def _readings(self) -> set[float]:
        """In much of Europe, "1.500" is fifteen hundred. And "6:00" may be in the evening."""
        if self.kind == "clock":
            return {self.value, self.value + 12} if re.fullmatch(r"[1-9]\d?:\d\d", self.text) else {self.value}
        return {self.value, round(self.value * 1000)} if _DOTTED.search(self.text) else {self.value}

    def rivals(self, other: "Quantity") -> bool:
        """Whether the two could be different answers to one question."""
        if self.kind != other.kind and (self.kind in _MOMENTS or other.kind in _MOMENTS):
            return False
        return None in (self.kind, other.kind) or self.kind == other.kind or self.value == other.value


def quantities(text: str) -> list[Quantity]:
    # "One" alone is seldom a number: "one of them", "no one".
    return [
        _quantity(found) for found in _QUANTITY.finditer(spelled_out(_URL.sub("", text))) if found[0].lower() != "one"
    ]


def in_units_of(model: str, text: str) -> str:
    """The text with each quantity written as the model text writes it: "14 days" becomes "two weeks"."""
    known = [quantity for quantity in quantities(model) if quantity.kind]

    def rewritten(found: re.Match[str]) -> str:
        own = _quantity(found)
        same = [other for other in known if own.kind and own.equals(other)]
        return own.text if not same or own in same else same[0].text

    return _QUANTITY.sub(rewritten, spelled_out(text)) if known else text


def with_digits(lower_case: str) -> str:
    """The text with each number written one way: "1,000", "1000.0" and "one thousand" all become "1000"."""
    return _ANY_NUMBER.sub(
        lambda found: f" {_value(found['number']) if found['number'] else _RANKS[found[0]]:.15g} ",
        spelled_out(lower_case),
    )


def spelled_out(text: str) -> str:
    """The text with its dates, digits and short amounts in the one form that the patterns read."""
    text = _BARE_POINT.sub("0.", _OTHER_DIGIT.sub(lambda found: str(unicodedata.digit(found[0])), text))
    for date in _ISO_DATE, _DOTTED_DATE:
        text = date.sub(lambda found: f"{_MONTHS[int(found['month']) - 1]} {int(found['day'])}, {found['year']}", text)
    text = _SHORT_AMOUNT.sub(lambda found: f"{found[1]} {_SHORT_SCALES[found[2].lower()]}", text)
    text = _FOREIGN_SCALE.sub(lambda found: "million" if found[1] else "billion", text)
    return _YEARS.sub(r"\1\2 to \1\3", text)


def _quantity(found: re.Match[str]) -> Quantity:
    if text := found["date"] or found["clock"]:
        first, *minutes = map(int, re.findall(r"\d+", text))
        if found["date"]:
            month = next(number for number, name in enumerate(_MONTHS, 1) if name[:3].lower() in text.lower())
            return Quantity(text, month * 100 + first, "date")
        hour = first % 12 + 12 * ("p" in text.lower()) if "m" in text.lower() else first
        return Quantity(text, hour + sum(minutes) / 60, "clock")
    unit = found["before"] or found["after"]
    value = _value(found["number"].lower()) * (-1 if found["minus"] else 1)
    return Quantity(found[0], value, *_UNITS[unit.lower()]) if unit else Quantity(found[0], value)


def _value(number: str) -> float:
    total = group = 0.0
    for part in re.split("[- ]", re.sub(r"(?<=\d)\s(?=\d)", "", number)):
        if part == "hundred":
            group *= 100
        elif part in _SCALES:
            total, group = total + group * _SCALES[part], 0.0
        elif part[0].isdigit():
            dots_group = part.count(".") > 1 or -1 < part.find(".") < part.find(",")
            grouped = re.sub(r",(?=\d{3})", "", part.replace(".", "") if dots_group else part)
            group += float(grouped.replace(",", "."))
        elif part != "and":
            group += _VALUES.get(part, 1)
    return round(total + group, 9)


def unmatched(text: str, source: str) -> list[Quantity]:
    """The quantities of the text that the source does not give."""
    given = quantities(source)
    return [quantity for quantity in quantities(text) if not any(map(quantity.equals, given))]
