"""YAML -> plain values, built from the parser's events.

`yaml.safe_load` turns `007` into 7 and `no` into False, and the Rust parsers turn `1.10` into 1.1. `yaml.CBaseLoader`
keeps text, but drops repeated keys and `<<`, and took 2.4 s of CPU for 10,000 cases where this takes 0.4 s.
"""

from collections.abc import Callable
from typing import Any

import yaml

from monitor.datasets.rows import MAX_ALIASED_CHARACTERS, MAX_DEPTH, TOO_DEEP, Unreadable, quoted

_NULLS = frozenset(("", "~", "null", "Null", "NULL", ".nan"))
_NODE_WEIGHT = 16  # so that aliases of empty values count too


class _Mapping(dict[str, Any]):
    __slots__ = ("line",)
    line: int


def yaml_documents(
    text: str,
    unquoted: Callable[[str], object] = str,
    max_aliased: int = MAX_ALIASED_CHARACTERS,
    shown: Callable[[str], str] = quoted,
) -> list[object]:
    """`shown` gives what an error may say of a key."""
    try:
        return _build(text, unquoted, max_aliased, shown)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the scanner looks ahead, and may get there before we do
            raise Unreadable(TOO_DEEP) from None
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = "".join(text.split("\n", number)[max(number - 2, 0) : number])
        hint = "Check its indentation, and quote text that holds ': ' or starts with punctuation"
        if "\t" in nearby or "\N{NO-BREAK SPACE}" in nearby:
            hint = "Replace tabs and no-break spaces with plain spaces"
        raise Unreadable(f"line {number} is not valid YAML ({error.problem}). {hint}") from None
    except yaml.YAMLError as error:
        raise Unreadable(f"it is not valid YAML ({' '.join(str(error).split())})") from None


def _build(text: str, unquoted: Callable[[str], object], max_aliased: int, shown: Callable[[str], str]) -> list[object]:
    children: list[Any] = []
    parents: list[tuple[list[Any], Any, int]] = []
    anchors: dict[str, tuple[object, int]] = {}
    size = aliased = 0
    value: object
    event: Any
    for event in yaml.parse(text, Loader=yaml.CBaseLoader):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = event.value
            opening, before = event, size
            size += len(event.value) + _NODE_WEIGHT
            if not event.style:
                value = None if value in _NULLS else unquoted(event.value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(parents) > MAX_DEPTH:
                raise Unreadable(f"line {_line(event)}: {TOO_DEEP}")
            parents.append((children, event, size))
            children, size = [], size + _NODE_WEIGHT
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            members = children
            children, opening, before = parents.pop()
            value = members if kind is yaml.SequenceEndEvent else _mapping(members, _line(opening), shown)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise Unreadable(f"line {_line(event)}: an alias names no anchor. Quote text that starts with *")
            value, weight = anchors[event.anchor]
            size, aliased = size + weight, aliased + weight
            if aliased > max_aliased:
                raise Unreadable(f"its aliases expand to more than {max_aliased:,} characters")
            children.append(value)
            continue
        else:
            continue
        if opening.anchor:
            anchors[opening.anchor] = value, size - before
        children.append(value)
    return children


def _mapping(members: list[Any], line: int, shown: Callable[[str], str]) -> _Mapping:
    mapping = _Mapping()
    mapping.line = line
    for key, value in zip(members[::2], members[1::2], strict=True):
        if not isinstance(key, str):
            raise Unreadable(f"line {line}: a key is not text. Quote text that starts with a brace")
        if key in mapping:
            raise Unreadable(f"line {line}: the key {shown(key)} is given twice. Does the next item lack its dash?")
        mapping[key] = value
    if merged := mapping.pop("<<", None):
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise Unreadable(f"line {line}: << must be given a mapping")
            mapping.update({key: value for key, value in defaults.items() if key not in mapping})
    return mapping


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
