"""Guessing a request's body from a server's schema, from its complaint, or from what is usual."""

import copy
import re
from collections.abc import Iterator
from typing import Any

from monitor.endpoints.template import CARRY_THE_QUESTION, placeholders_in

QUESTION = "{{question}}"
USUAL_FIELDS = ("question", "query", "message", "messages", "input", "prompt", "text", "q", "user_input", "content")

_ASKS = re.compile(
    r"question|query|prompt|message|input|^(q|text|content|msg|utterance)$|^search(_?(text|term))?$", re.IGNORECASE
)
_NOT_ASKING = re.compile(r"system|template|id$|type$|mode|lang|tenant|index|collection|name|key|token", re.IGNORECASE)
_CONVERSATION = re.compile(r"(session|conversation|thread|chat|request)([-_]?id)?$", re.IGNORECASE)
_MAX_DEPTH = 6


def asks(body: Any) -> bool:
    return bool(CARRY_THE_QUESTION & placeholders_in(body))


def asking_in(field: str) -> dict[str, Any]:
    return {field: "{{messages}}" if field == "messages" else QUESTION}


def usual_value(name: str) -> Any:
    """What a required field of this name takes, or None if only the user can know."""
    if name == "messages":
        return "{{messages}}"
    if "history" in name.lower():
        return "{{history}}"
    if _CONVERSATION.search(name):
        return "{{nonce}}"
    if re.fullmatch(r"user([-_]?(id|name))?", name, re.IGNORECASE):
        return "rag-monitor"
    return 5 if re.fullmatch(r"(top[-_]?)?[kn]|limit", name, re.IGNORECASE) else None


def _only_unknown(required: list[str]) -> str | None:
    """A request must hold the question, so a lone required field of an unfamiliar name is probably for it."""
    unknown = [name for name in required if usual_value(name) is None]
    return unknown[0] if len(unknown) == 1 and not _NOT_ASKING.search(unknown[0]) else None


def _question_field(names: list[str]) -> str | None:
    likely = [name for name in names if _ASKS.search(name) and not _NOT_ASKING.search(name)]
    return next((name for name in USUAL_FIELDS if name in names), likely[0] if likely else None)


def from_openapi(document: Any, path: str) -> dict[str, Any] | None:
    """The method and body of the operation at a path, which a proxy may have put under a prefix."""
    try:
        path = path.rstrip("/")
        known = {key: re.sub(r"\\\{.*?\\\}", "[^/]+", re.escape(key.rstrip("/"))) for key in document["paths"]}
        matches = [key for key, pattern in known.items() if re.search(f"{pattern}$" if pattern else "^$", path)]
        operations = document["paths"][max(matches, key=lambda key: (key.count("/"), -key.count("{")))]
        method = "post" if "post" in operations else "get"
        if method == "post" and "requestBody" in operations[method]:
            body = _example(operations[method]["requestBody"]["content"]["application/json"]["schema"], document)
            return {"body": body} if asks(body) else None
        query = [item for item in operations[method]["parameters"] if item.get("in") == "query"]
        required = [item["name"] for item in query if item.get("required")]
        properties = {item["name"]: item["schema"] for item in query}
        body = _example({"properties": properties, "required": required}, document)
    except (LookupError, TypeError, ValueError, AttributeError):  # Not OpenAPI, or silent on this path.
        return None
    return {"method": method.upper(), "query": body} if isinstance(body, dict) and asks(body) else None


def _resolved(schema: Any, document: Any) -> Any:
    for _ in range(_MAX_DEPTH):
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            schema = next((choice for choice in choices if choice.get("type") != "null"), {})
        elif reference := schema.get("$ref"):
            schema = document
            for key in reference.split("/")[1:]:
                schema = schema[key]
    return schema


def _example(schema: Any, document: Any, depth: int = 0) -> Any:
    """The smallest value of a schema that holds the question."""
    schema = _resolved(schema, document)
    if schema.get("type") == "array":
        is_text = _resolved(schema.get("items", {}), document).get("type") == "string"
        return [QUESTION] if is_text else "{{messages}}"
    fields = {name: _resolved(field, document) for name, field in schema.get("properties", {}).items()}
    if not fields or depth >= _MAX_DEPTH:
        return {} if schema.get("type") == "object" else QUESTION
    required = [name for name in schema.get("required", ()) if name in fields]
    free = [name for name in required if "enum" not in fields[name]]
    asked = _question_field(required) or _question_field(list(fields)) or _only_unknown(free)
    body = {asked: _example(fields[asked], document, depth + 1)} if asked else {}
    for name, field in fields.items():
        if name == asked:
            continue
        takes_turns = "role" in _resolved(field.get("items", {}), document).get("properties", {})
        if takes_turns and "{{messages}}" not in body.values():
            body[name] = "{{history}}"
        elif name in required and (value := _filler(name, field)) is not None:
            body[name] = value
    return body


def _filler(name: str, schema: Any) -> Any:
    empty = {"array": [], "object": {}, "boolean": False}.get(str(schema.get("type")))
    choices = schema.get("default"), schema.get("const"), *schema.get("enum", ()), empty, usual_value(name)
    return next((choice for choice in choices if choice is not None), None)


def from_complaint(said: Any, sent: Any) -> Iterator[dict[str, Any]]:
    """Requests that might satisfy a server which refused the body that was sent."""
    problems = said.get("detail") if isinstance(said, dict) else None
    if isinstance(problems, list):
        yield from _from_validation([item for item in problems if isinstance(item, dict)], sent)
        return
    # Error replies call their own text `message`, which is no hint.
    words = re.findall(r"\b[a-z]\w{0,40}", str(said)[:2000].replace("'message':", ""))
    for name in list(dict.fromkeys(word for word in words if _question_field([word])))[:3]:
        yield {"body": asking_in(name)}


def _from_validation(problems: list[dict[str, Any]], sent: Any) -> Iterator[dict[str, Any]]:
    """FastAPI and LangServe name each field that is missing or of the wrong type."""
    missing: dict[tuple[str, ...], list[str]] = {}
    for problem in problems:
        where, kind = problem.get("loc"), str(problem.get("type"))
        if not (isinstance(where, list) and where and all(isinstance(key, str) for key in where)):
            continue
        if "missing" in kind:
            missing.setdefault(tuple(where[:-1]), []).append(where[-1])
        elif re.search("model|dict", kind) and isinstance(sent, dict) and sent.get(where[-1]) == QUESTION:
            yield {"body": sent | {where[-1]: {"question": QUESTION}}}
    for parent, names in missing.items():
        values = {name: usual_value(name) for name in names}
        fillers = {name: value for name, value in values.items() if value is not None}
        asked = _question_field(names) or _only_unknown(names)
        if parent == ("query",):
            yield {"query": fillers | asking_in(asked or names[0])}
            continue
        body = holder = copy.deepcopy(sent) if isinstance(sent, dict) else {}
        for key in parent[1:] if parent[:1] == ("body",) else parent:
            holder[key] = holder[key] if isinstance(holder.get(key), dict) else {}
            holder = holder[key]
        if asked:
            for key in [key for key, value in holder.items() if asks(value)]:
                del holder[key]
            holder |= asking_in(asked)
        elif len(fillers) < len(names):
            continue
        holder |= fillers
        yield {"body": body}
