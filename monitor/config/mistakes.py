"""Saying what is wrong with the configuration without quoting it.

One slip of punctuation can turn a secret into a key or into another setting's value, and these errors are logged and
sent as alerts. So they give a line, and hold only words of our own and misspellings of them.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

import yaml
from pydantic import ValidationError

from monitor.config.settings import Config, suggestion
from monitor.datasets.settings import FIELDS, TRAFFIC_FIELDS
from monitor.domain.alert_kinds import Kind
from monitor.domain.errors import InputError
from monitor.domain.metrics import DEFAULT_METRICS

Place = tuple[str | int, ...]

_MISTAKES_SHOWN = 10
_LIKE_A_SETTING = re.compile(r"[a-z_]{1,40}(@[0-9]{1,4})?")
# By pydantic's name for the error, where its own words are unclear or quote the input.
_PROBLEMS = {
    "missing": "this setting is required",
    "string_type": "expected text; put it in quotes",
    "model_type": "expected a mapping of settings",
    "dict_type": "expected a mapping of settings",
    "tuple_type": "expected a list",
    "zoneinfo_str": "expected a time zone, such as Europe/Berlin",
}


@dataclass(eq=False)
class Mistake(InputError):
    place: Place
    problem: str

    def __str__(self) -> str:
        return self.at_line(None)

    def at_line(self, line: int | None) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{shown_key(part)}" for part in self.place)
        where = "".join(parts).lstrip(".")
        return f"{where}: " * bool(where) + self.problem + f" (line {line})" * bool(line)


def mistakes_in(error: ValidationError) -> Iterator[Mistake]:
    for details in error.errors()[:_MISTAKES_SHOWN]:
        place = tuple(part for part in details["loc"] if part != "[key]")
        if details["type"] == "extra_forbidden":
            yield Mistake(place, _why_unknown(str(place[-1])))
        else:
            yield Mistake(place, _PROBLEMS.get(details["type"], details["msg"].removeprefix("Value error, ")))


def explained(mistakes: Iterable[Mistake], text: str) -> str:
    """Each with its line in `text`, which has been read as YAML already."""
    root = yaml.compose(text, yaml.CBaseLoader)
    return "\n  ".join(mistake.at_line(_line_of(root, mistake.place)) for mistake in mistakes)


def shown_key(key: str) -> str:
    ours = [*_settings(), *DEFAULT_METRICS, *Kind, *FIELDS, *TRAFFIC_FIELDS]
    return key if _LIKE_A_SETTING.fullmatch(key) and get_close_matches(key, ours, n=1, cutoff=0.8) else "<key>"


def _why_unknown(key: str) -> str:
    if ":" in key:
        return "unknown setting; put a space after the colon"
    return f"unknown setting{suggestion(key, _settings())}"


@cache
def _settings() -> frozenset[str]:
    schema = Config.model_json_schema()
    return frozenset(key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ()))


def _line_of(node: yaml.Node | None, place: Place) -> int | None:
    """That of the last part of the place that is written."""
    line = None
    for part in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = named = node.value[part]
        elif isinstance(part, int):
            continue  # a lone item that stands for a list of one
        elif isinstance(node, yaml.MappingNode) and (pairs := [pair for pair in node.value if pair[0].value == part]):
            named, node = pairs[0]
        else:
            break
        line = named.start_mark.line + 1
    return line
