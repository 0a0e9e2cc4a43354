"""Columns that are not read but look useful, and the mapping that would read each."""

import re
from collections.abc import Collection, Iterable, Mapping

from monitor.datasets.rows import quoted

# A guess is only offered, never acted on, so it can be loose. The first that fits a name is taken.
_IN_AN_EVAL_SET = {
    # Not "#" or "No": a history is kept under its id, and a new row would renumber all those below it.
    "id": r"^(ref|key|(test|case|question) (#|no|number))$|^(test|case|ticket).* id$",
    "query_type": r"topic|categor|intent|theme|subject|\b(type|kind|area|domain)\b",
    "difficulty": r"difficult|complexity|^level$",
    "answerable": r"answerable|in scope|can (be )?answer|has (an )?answer",
    "should_decline": r"declin|refus|out of scope|impossible|unanswerable|no answer",
    "history": r"history|(previous|prior|earlier) .*(conversation|turn|message|chat|question)|^(conversation|chat)$",
    "failure_indicators": r"(must|should) not|forbidden|banned|red flag",
    "must_pass": r"critical|must pass|blocker",
    "retrieved_document_ids": r"(retrieved|returned) .*(doc|source|file|id|url)",
    "relevant_document_ids": r"\b(sources?|docs?|documents?|files?|articles?|urls?|links?|citations?)\b(?!.* text)",
    "acceptable_answer_variants": r"(alternat|accept|other|also).* (answer|correct|right)|alias",
    "generated_answer": r"(bot|system|actual|our|llm|rag|ai|assistant)( s)? .*(answer|response|reply|output|said)",
    "reference_answer": r"answer|expected|truth|gold|solution|reply|response",
    "question": r"question|\bask|quer(y|ies)|utterance|(customer|user) (message|said|wrote)",
    "tags": r"\btags?\b|keyword|product",
    "last_verified": r"verified|reviewed|checked",
    "annotator_notes": r"remark|\bnotes?\b|comment",
}
_IN_A_LOG = {
    "time": r"\b(time|date|when|at)$",
    "feedback": r"feedback|thumb|helpful|liked",
    "user_group": r"\b(plan|tier|region|segment|tenant|team|department)\b",
    "contexts": r"passage|chunk|context",
    "retrieved_document_ids": _IN_AN_EVAL_SET["relevant_document_ids"],
    "history": _IN_AN_EVAL_SET["history"],
    "generated_answer": r"(answer|response|reply|completion)( text)?$",
}


def suggested_columns(ignored: Iterable[str], settled: Collection[str], *, in_log: bool = False) -> dict[str, str]:
    """Field -> column, for the fields that are not `settled`: neither read nor mapped to nothing."""
    patterns = _IN_A_LOG if in_log else _IN_AN_EVAL_SET
    found: dict[str, str] = {}
    for name in ignored:
        words = " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100]).lower()))
        field = next((each for each, pattern in patterns.items() if re.search(pattern, words)), None)
        if field and field not in settled:
            found.setdefault(field, name)
    return found


def suggestion_note(how: str) -> str:
    return f"Some columns look useful but are not read. To read them, {how}."


def as_options(suggested: Mapping[str, str]) -> str:
    return " ".join(f"--column {quoted(f'{field}={name}')}" for field, name in suggested.items())


def as_setting(suggested: Mapping[str, str], setting: str = "columns") -> str:
    entries = ", ".join(f"{field}: {quoted(name)}" for field, name in suggested.items())
    return f"put {{{entries}}} under the target's `{setting}`, with null for any that you do not want"
