"""Taking passwords, tokens and keys out of a tool's arguments and results. They are told by their name or prefix."""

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
# What the first group matches stays.
_IN_TEXT = [
    re.compile(pattern, re.I | re.M)
    for pattern in (
        rf"""((?:{_NAMES})["']? ?[:=] ?")(?:\\.|[^"\\])++""",
        rf"""((?:{_NAMES})["']? ?[:=] ?')(?:\\.|[^'\\])++""",
        # After a colon, a plain word that others follow is prose: "Forgot your password: click here".
        rf"""((?:{_NAMES})["']?(?: ?= ?|: ?(?={_SCHEME}[a-z]*+(?:[^\sa-z.,]|$)))){_SCHEME}+[^\s"'&,;{{}}\[]++""",
        rf"""((?:{_VAGUE_NAMES})["']? ?[:=] ?["']?|\bbearer ){_LONG_VALUE}""",
        r"(://[^\s:/@]*+:)[^\s/@]++(?=@)",
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]++",
        rf"()(?<![\w-])(?-i:{_PREFIXES})[\w-]{{16,}}+(?:\.[\w-]++)*+",
    )
]
# Most text has none of these, and one search of its lower case is far quicker than the patterns.
_HINT = re.compile(f"{_NAMES}|{_VAGUE_NAMES}|{_PREFIXES.lower()}|bearer|://")


def without_credentials(text: str) -> str:
    """JSON stays JSON, and text that holds none stays as it is."""
    if not _HINT.search(text.lower()):
        return text
    if text.lstrip().startswith(("{", "[")) and isinstance(document := parsed_json(text), dict | list):
        try:
            cleaned = _cleaned(document)
            return text if cleaned == document else storable(json.dumps(cleaned, ensure_ascii=False))
        except RecursionError:
            return _PLACEHOLDER
    for pattern in _IN_TEXT:
        text = pattern.sub(rf"\1{_PLACEHOLDER}", text)
    return text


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
