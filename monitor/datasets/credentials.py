"""Taking passwords, tokens and keys out of text. They are told by their name or prefix."""

import json
import re
from typing import Any

from monitor.domain.text import storable
from monitor.domain.tools import parsed_json

_PLACEHOLDER = "[secret]"
_NAMES = (
    r"pass(?:word|wd|phrase|code)|pwd|secret|credentials?|authorization|cookie|jwt"
    r"|(?:api|access|secret|private|subscription)[-_]?key|(?:api|access|refresh|auth|session|bearer)[-_]?token"
)
# These also name a coin, a word or a row, so only a long value without spaces counts.
_VAGUE_NAMES, _LONG_VALUE = r"token|key", r"[\w.+/=~-]{16,}+"
_NAME, _VAGUE_NAME = (re.compile(rf"(?:{names})\Z", re.I) for names in (_NAMES, _VAGUE_NAMES))
_PREFIXES = r"sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|xox[abps]-|AKIA|AIza|eyJ"
_SCHEME = r"(?:(?:bearer|basic|token) )?"
_NAMED_IN_PROSE = r"pass(?:word|wd|phrase|code|wort)|secret|(?:api|access)[-_ ]?(?:key|token)"


def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    """What the first group matches stays."""
    return [re.compile(pattern, re.I | re.M) for pattern in patterns]


_BY_NAME = _compiled(
    rf"""((?:{_NAMES})["']? ?[:=] ?")(?:\\.|[^"\\])++""",
    rf"""((?:{_NAMES})["']? ?[:=] ?')(?:\\.|[^'\\])++""",
    # After a colon, a plain word that others follow is prose: "Forgot your password: click here".
    rf"""((?:{_NAMES})["']?(?: ?= ?|: ?(?={_SCHEME}[a-z]*+(?:[^\sa-z.,]|$)))){_SCHEME}+[^\s"'&,;{{}}\[]++""",
    rf"""((?:{_VAGUE_NAMES})["']? ?[:=] ?["']?){_LONG_VALUE}""",
)
# Each with the lower-case words of which it needs one. Most text has none, and looking for them is far quicker.
_BY_SHAPE = [
    (hints.split("|"), _compiled(pattern)[0])
    for hints, pattern in (
        ("bearer", rf"(\bbearer ){_LONG_VALUE}"),
        ("://", r"(://[^\s:/@]*+:)[^\s/@]++(?=@)"),
        ("-----begin", r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:Proc-Type:|DEK-Info: ?[\w-]++|[^-])++"),
        (
            "sk-|k_live|k_test|ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|xox|akia|aiza|eyj",
            rf"()(?<![\w-])(?-i:{_PREFIXES})[\w-]{{16,}}+(?:\.[\w-]++)*+",
        ),
        # Answers often talk of passwords, so the value must have a digit, and be no "8-character" or address.
        (
            "passw|passp|passc|secret|key|token",
            rf"""((?:{_NAMED_IN_PROSE})["']?(?: ?[:=]| ist?:? | was ) ?["'`]?)(?!\d+-[a-z]|https?:)"""
            r"""(?=[^\s"'`\[]{0,99}\d)(?:[^\s"'`\[.,]|[.,](?=\w)){6,}+""",
        ),
    )
]
_HINT = re.compile(f"{_NAMES}|{_VAGUE_NAMES}|{_PREFIXES.lower()}|passwort|bearer|://")


def without_evident_credentials(text: str) -> str:
    """For prose, where a name such as "password" is seldom followed by one."""
    lower = text.lower()
    for hints, pattern in _BY_SHAPE:
        if any(map(lower.__contains__, hints)):
            text = pattern.sub(rf"\1{_PLACEHOLDER}", text)
    return text


def without_credentials(text: str) -> str:
    """For a tool's arguments and results. JSON stays JSON, and text that holds none stays as it is."""
    if not _HINT.search(text.lower()):
        return text
    if text.lstrip().startswith(("{", "[")) and isinstance(document := parsed_json(text), dict | list):
        try:
            cleaned = _cleaned(document)
            return text if cleaned == document else storable(json.dumps(cleaned, ensure_ascii=False))
        except RecursionError:
            return _PLACEHOLDER
    for pattern in _BY_NAME:
        text = pattern.sub(rf"\1{_PLACEHOLDER}", text)
    return without_evident_credentials(text)


def _cleaned(value: Any) -> Any:
    match value:
        case dict():
            return {
                name: _PLACEHOLDER if _is_credential(name, each) else _cleaned(each) for name, each in value.items()
            }
        case list():
            return [_cleaned(each) for each in value]
        case str():
            return without_credentials(value)
    return value


def _is_credential(name: str, value: object) -> bool:
    if _NAME.search(name):
        return bool(value) and value is not True
    return bool(_VAGUE_NAME.search(name) and isinstance(value, str) and re.fullmatch(_LONG_VALUE, value))
