"""JMESPath, changed in one way: a list whose items all lack the field asked for gives null, not an empty list.

Otherwise `sources[].text` would read a renamed field as "nothing was retrieved".
"""

import json
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError
from jmespath.visitor import Options, TreeInterpreter

Node = Any  # jmespath does not export the type of its syntax tree.
_PART = re.compile(r"(?:#.*|[-_:./ ?]{1,3}(?:(?:chunk|part|page|pages|split|p|c)[-_= ]?)?\d{1,6})$", re.I | re.S)


def without_part(document_id: str) -> str:
    """Without a page, chunk or anchor at its end: `guide.pdf#page=3` and `guide.pdf_chunk_7` are `guide.pdf`."""
    return _PART.sub("", document_id)


def without_parts(document_ids: str | None) -> str:
    """The mapping that gives the ids of this one, each without its page or chunk."""
    return f"map(&without_part(@), {document_ids})"


def differ_by_parts(returned: Collection[str], expected: Collection[str]) -> bool:
    """Whether an endpoint names pages or chunks of the documents that an eval set names whole."""
    return set(expected).isdisjoint(returned) and not set(expected).isdisjoint(map(without_part, returned))


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]})
    def _func_without_part(self, document_id: str) -> str:
        return without_part(document_id)

    @functions.signature({"types": ["string"]}, {"types": ["string"]})
    def _func_before(self, text: str, separator: str) -> str:
        return text.partition(separator)[0]

    @functions.signature({"types": ["array-string"]})
    def _func_unique(self, texts: list[str]) -> list[str]:
        return list(dict.fromkeys(texts))


class _Interpreter(TreeInterpreter):
    def visit(self, node: Node, value: Any) -> Any:
        """Most nodes are fields, and a stream pays for each in every frame."""
        if node["type"] == "field":
            return value.get(node["value"]) if isinstance(value, dict) else None
        return getattr(self, "visit_" + node["type"])(node, value)

    def visit_projection(self, node: Node, value: Any) -> Any:
        source, field = node["children"]
        items = self.visit(source, value)
        return self._project(field, items) if isinstance(items, list) else None

    def visit_filter_projection(self, node: Node, value: Any) -> Any:
        source, field, condition = node["children"]
        items = self.visit(source, value)
        if not isinstance(items, list):
            return None
        return self._project(field, [item for item in items if is_true(self.visit(condition, item))])

    def _project(self, field: Node, items: list[Any]) -> list[Any] | None:
        found = [result for item in items if (result := self.visit(field, item)) is not None]
        return None if items and not found else found


_INTERPRETER = _Interpreter(Options(custom_functions=_Functions()))


def is_true(value: Any) -> bool:
    """JMESPath's truth, in which 0 is true."""
    return not (value is None or value is False or value in ("", [], {}))


@lru_cache(maxsize=1024)
def parse(expression: str) -> Node:
    """Raises ValueError for anything that could never be evaluated."""
    try:
        tree: Node = jmespath.compile(expression).parsed
        calls = list(_calls(tree))
    except JMESPathError as error:
        # Its own words quote the expression.
        raise ValueError(f"not valid JMESPath, at character {getattr(error, 'lex_position', 0) + 1}") from None
    except RecursionError:
        raise ValueError("not valid JMESPath: it is nested too deeply") from None
    for call in calls:
        function = _Functions.FUNCTION_TABLE.get(call["value"])
        if function is None:
            raise ValueError("not valid JMESPath: it calls an unknown function")
        wanted, given = function["signature"], len(call["children"])
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"not valid JMESPath: {call['value']}() takes {len(wanted)} argument(s)")
    return tree


def _calls(node: Node) -> Iterator[Node]:
    if node["type"] == "function_expression":
        yield node
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _calls(child)


def search(expression: str | None, document: Any) -> Any:
    if expression is None:
        return None
    try:
        return _INTERPRETER.visit(parse(expression), document)
    except (ValueError, TypeError, OverflowError):  # A function met a value of another shape: that is no match.
        return None


def as_key(key: str) -> str:
    """The expression for one key of an object."""
    return key if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", key) else json.dumps(key)


def is_kind(kind: tuple[str, str]) -> str:
    """The expression that is true of a frame with this field and value."""
    return f"{kind[0]}=='{re.sub(r'[^ -&(-[^-~]', '', kind[1])}'"
