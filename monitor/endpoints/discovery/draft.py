"""The text of a first configuration."""

import math
from collections.abc import Mapping
from typing import Any

import yaml

_COMMENTS = {
    "preset": "Gives the request and the mappings. Any of them can be overridden here.",
    "body": "The request. {{question}} is filled in as a JSON value; add {{nonce}} if the service caches answers.",
    "answer": "Where the answer is in the reply (JMESPath).",
    "contexts": "The retrieved passages, for faithfulness and context relevance.",
    "document_ids": "The retrieved documents, to compare with the eval set's relevant_document_ids.",
    "titles": "Shown in place of the documents' ids.",
    "finish_reason": "Tells when an answer was cut off.",
    "usage": "For the alert that tokens or cost rose.",
    "version": "Alerts say when this changed.",
    "version_header": "Alerts say when this changed.",
    "replace_when": "Each frame holds the whole answer so far.",
    "end_marker": "A stream that closes before this is unanswered.",
    "end_when": "A stream that closes before this is unanswered.",
}
_ORDER = [
    "url",
    "preset",
    "method",
    "headers",
    "oauth",
    "identity",
    "ca_file",
    "body",
    "stream",
    "answer",
    "answer_event",
    "replace_when",
]

_REST = """\
      # concurrency: 8
      # timeout_seconds: 60
    # schedule: "0 6 * * *"
    # timezone: UTC
    # sample_size: 100
    # Between runs, ask a few stable cases and start a run if the replies have changed. It needs no judge.
    # canary: {schedule: "*/15 * * * *", size: 5}

# Local models judge the answers. To use an LLM instead:
# judge:
#   model: SUGGESTED_MODEL
#   api_key: ${OPENAI_API_KEY}

# Where alerts go:
# alerts:
#   slack: {webhook_url: "${SLACK_WEBHOOK_URL}"}
#   email: {host: smtp.example.com, from: rag@example.com, to: [oncall@example.com]}
"""


def configuration(
    name: str,
    dataset: str,
    endpoint: Mapping[str, Any],
    to_set: Mapping[str, str],
    columns: Mapping[Any, str | None] | None = None,
    *,
    judge_model: str,
    canary: bool = False,
) -> str:
    lines = ["# `rag-monitor check` tries everything here, `rag-monitor run` measures once, `rag-monitor serve` daily."]
    lines += [f"# Set {variable} to {' '.join(meaning.split())}." for variable, meaning in to_set.items()]
    lines += ["targets:", f"  - {_entry('name', name)[0]}", f"    {_entry('dataset', dataset)[0]}"]
    lines += [f"    {line}" for line in _entry("columns", dict(columns))] if columns else []
    lines.append("    endpoint:")
    for key in dict.fromkeys([*(key for key in _ORDER if key in endpoint), *endpoint]):
        comment = [f"# {_COMMENTS[key]}"] if key in _COMMENTS else []
        lines += [f"      {line}" for line in comment + _entry(key, endpoint[key])]
    rest = _REST.replace("SUGGESTED_MODEL", judge_model)
    return "\n".join([*lines, rest.replace("# canary:", "canary:") if canary else rest])


class _Dumper(yaml.SafeDumper):
    """Quotes with `"`, so that JMESPath's own `'` stays readable and every value is on one line."""

    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        return '"' if style else style


def _entry(key: str, value: Any) -> list[str]:
    return yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf).splitlines()
