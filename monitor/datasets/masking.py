"""Taking email addresses, phone, card and account numbers, and credentials out of text.

Numbers are told by their shape, since a log does not say each caller's country. Of 244 regions' example mobile numbers
in national notation, this finds 180 and `phonenumbers` 9.0 none. Told to assume the US, it finds 132 and masks the
amount 1 250 000; told to assume Germany, it finds all, and masks dates and years too.
"""

import re

from monitor.datasets.credentials import without_evident_credentials

_DASHES = r"\-\u2010-\u2015\u2212\uff0d"
_UNSPACED = r"\u0e00-\u0e7f\u2e80-\u9fff"  # scripts in which the words around an address touch it
_EMAILS = [
    re.compile(
        rf"(?<!{letter})(?<![.+'=&-])(?:{letter}|[.+'=&-])++(?:[@\uff20]|%40)(?:{letter}|-)++(?:\.(?:{letter}|-)++)++"
    )
    for letter in (rf"[^\W{_UNSPACED}]", r"\w")
]
_GAP = rf"[^\S\n]|[./()\uff08\uff09\u200b{_DASHES}]"
# It starts with the digit, which lets the engine skip through prose.
_DIGITS = re.compile(rf"\d(?:(?:{_GAP}){{0,3}}+\d){{6,}}+")
_IBAN = re.compile(r"[A-Z][A-Z]\d\d(?:[A-Z\d]{11,30}|(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3})?)\b", re.A)
_OPENING = re.compile(r"(?:\(?[+\uff0b] ?)?[(\uff08]?\Z")
_PHONE_WORD = re.compile(
    r"(?:phone|\bt[eé]l|\bcall|mobil|\bcell|\bfax|whatsapp|\bsms|\btlf|\breach|电话|電話|手机)\D{0,25}\Z", re.I
)
_LOCAL_PHONE = re.compile(rf"[2-9]\d\d[{_DASHES}]\d{{4}}|0\d{{1,4}}[ /{_DASHES}]+\d[\d ]+|\d\d(?: \d\d){{3}}")
_YEAR = r"(?:1\d|20)\d\d"
_DAY, _MONTH = r"(?:[0-2]?\d|3[01])", r"(?:0?\d|1[0-2])"
_DATE = rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}|(?:{_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.]{_YEAR}"
_DATE_OR_AMOUNT = re.compile(
    rf"(?:{_DATE})(?:[ /(){_DASHES}]+(?:{_DATE}))*(?:[ .(]+\d\d?)?"  # dates, up to the colon of a time
    rf"|(?:\d\d?[ .]+)?{_YEAR}(?:[ /().{_DASHES}]+{_YEAR})*(?:[ .(){_DASHES}]+\d\d?)?"
    r"|(?:[1-9]\d?(?:[\s.]\d{3}){2}|[1-9]\d{0,2}(?:[\s.]\d{3})+[\s.]000)(?:\.\d\d?)?"  # 1 250 000
    r"|\d\.\d+|[1-9]\d{0,7}\.\d\d?"  # but 4155552671.0 is a phone number that has been through a spreadsheet
)
_HASH = re.compile(r"(?<![0-9a-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*+[a-f])[0-9a-f]{24,64})\b", re.I)
_LONGEST_HASH = 65
_ID_PREFIX = re.compile(r"(?:[A-Za-z][-_]|\b[A-Z]{2,5})\Z")
_CONTACT = re.compile(
    r"(?:\b|_)(?:me|my|at|ph|mob|no|nr|num|number|contact|user|customer|card|acc\w*|ssn)[-_]?\Z", re.I
)
_SURE_PHONE_DIGITS = 9  # fewer digits are a phone number only if something else says so
_MAX_PHONE_DIGITS, _CARD_LENGTHS = 15, range(13, 20)


def masked(text: str) -> str:
    text = _IBAN.sub(lambda found: "[number]" if _is_iban(found[0]) else found[0], without_evident_credentials(text))
    if "@" in text or "\uff20" in text or "%40" in text:
        for pattern in _EMAILS:
            text = pattern.sub("[email]", text)
    pieces, done = list[str](), 0
    for match in _DIGITS.finditer(text):
        before = text[max(match.start() - 40, done) : match.start()]
        opening = found[0] if (found := _OPENING.search(before[-4:])) else ""
        if not _is_in_identifier(match, before) and (name := _placeholder(match[0], before, opening)):
            closed_inside = ")" in match[0] or "\uff09" in match[0]
            opening = opening if closed_inside else opening.lstrip("(\uff08")
            pieces += text[done : match.start() - len(opening)], name
            done = match.end()
    return "".join([*pieces, text[done:]]) if pieces else text


def masked_message(message: str) -> str:
    """For errors, which quote input with escapes and may cut it off in the middle of an address or number."""
    plain = re.sub(r"\\(?:x[0-9a-f]{0,2}|u[0-9a-f]{0,4}|[nt])", " ", message[:3000])
    return masked(re.sub(rf"(?:\d|{_GAP})*\S*…", "…", plain))


def _is_in_identifier(match: re.Match[str], before: str) -> bool:
    """As in `doc-1234567890` or a UUID. A card number is masked even there, and so is one that is called a phone's."""
    start = max(match.start() - _LONGEST_HASH, 0)
    hashes = _HASH.finditer(match.string, start, match.end() + _LONGEST_HASH)
    if any(found.start() <= match.start() and match.end() <= found.end() for found in hashes):
        return True
    digits = match[0]
    if not (digits.isdecimal() and _ID_PREFIX.search(before)) or _PHONE_WORD.search(before) or _CONTACT.search(before):
        return False
    return _placeholder(digits, "", "") != "[card]"


def _placeholder(number: str, before: str, opening: str) -> str | None:
    digits = [int(each) for each in number if each.isdecimal()]
    if "+" in opening or "\uff0b" in opening:
        return "[phone]"
    if len(digits) in _CARD_LENGTHS and digits[0] > 1 and not number.startswith("20") and _passes_luhn(digits):
        return "[card]"
    if len(number) < 200 and _DATE_OR_AMOUNT.fullmatch(number):
        return None
    if len(digits) > _MAX_PHONE_DIGITS:
        return "[number]"  # a card with its expiry date or a slip in it, or two phone numbers in a row
    if len(digits) >= _SURE_PHONE_DIGITS or _LOCAL_PHONE.fullmatch(number) or _PHONE_WORD.search(before):
        return "[phone]"
    return None


def _passes_luhn(digits: list[int]) -> bool:
    return (sum(digits[-1::-2]) + sum(sum(divmod(2 * each, 10)) for each in digits[-2::-2])) % 10 == 0


def _is_iban(text: str) -> bool:
    """By its check digits."""
    return int("".join(str(int(each, 36)) for each in text[4:] + text[:4] if each != " ")) % 97 == 1
