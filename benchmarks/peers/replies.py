"""What the stand-in judge tells the peers: a reply that is usable at the first attempt, so that none pays for a retry.

Asked to split a text into statements or to rule on them, it gives one for each sentence.
"""

import json
import re
from typing import Any

from benchmarks.peers.workload import case_in

_REASON = "The passages say the same in other words."


def reply_to(request: dict[str, Any], prompt: str) -> str:
    statements = _statements(prompt)
    if schema := _schema(request, prompt):
        return json.dumps(_filled(schema, schema.get("$defs", {}), statements))
    # Haystack, DeepEval's G-Eval and promptfoo describe the reply in words.
    by_phrase = {
        '"statement_scores"': json.dumps({"statements": statements, "statement_scores": [1] * len(statements)}),
        '"relevant_statements"': json.dumps({"relevant_statements": statements[:2]}),
        '"score"': json.dumps({"score": 1, "reason": _REASON}),
        '"category"': json.dumps({"category": "C", "reason": _REASON}),
        "Final verdict": "Final verdict for each statement in order:" + " Yes." * len(statements),
    }
    return next((reply for phrase, reply in by_phrase.items() if phrase in prompt), "\n".join(statements))


def _statements(prompt: str) -> list[str]:
    """The answer's sentences if the prompt has them, or else the reference's, or else the passages'."""
    case = case_in(prompt)
    texts = (case.answer, case.reference, [line for passage in case.passages for line in passage]) if case else ()
    return next(filter(None, ([line for line in text if line in prompt] for text in texts)), [])


def _schema(request: dict[str, Any], prompt: str) -> dict[str, Any] | None:
    """DeepEval sends it as the response format, and Ragas in the prompt."""
    if spec := request.get("response_format", {}).get("json_schema"):
        return spec["schema"]
    start = re.search(r'\{\s*"(\$defs|description|properties)"', prompt)
    return json.JSONDecoder().raw_decode(prompt, start.start())[0] if start else None


def _filled(schema: dict[str, Any], definitions: dict[str, Any], statements: list[str], name: str = "") -> Any:
    match schema:
        case {"$ref": reference}:
            return _filled(definitions[reference.rpartition("/")[2]], definitions, statements, name)
        case {"anyOf": [first, *_]}:
            return _filled(first, definitions, statements, name)
        case {"enum": [first, *_]}:
            return first
        case {"properties": properties}:
            return {key: _filled(each, definitions, statements, key) for key, each in properties.items()}
        case {"items": item}:
            faults = name in ("FP", "FN")
            return [] if faults else [_filled(item, definitions, [statement]) for statement in statements]
        case {"type": "string"}:
            return {"reason": _REASON, "verdict": "yes"}.get(name) or statements[0]
    return 1
