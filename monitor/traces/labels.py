"""What a span says of its whole trace: the session, the user's group, the system's version, and the user's feedback."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from monitor.datasets.rows import Unreadable
from monitor.datasets.settings import TrafficColumns
from monitor.datasets.traffic import is_thumbs_down
from monitor.domain.text import storable
from monitor.traces.otlp import Attributes
from monitor.traces.shapes import parsed, unflattened

_NAMES = {
    "session": "session.id gen_ai.conversation.id langfuse.session.id session_id conversation_id thread_id",
    "user_group": "user_group user.group user_segment user.segment",
    "version": "service.version langfuse.release langfuse.version app_version system_version",
    "feedback": "feedback user_feedback user.feedback thumbs",
}
# Under which the SDKs put a team's own keys. OpenInference has them as JSON in `metadata`.
_PREFIXES = ("", "traceloop.association.properties.", "langfuse.trace.metadata.", "langfuse.observation.metadata.")
_ANNOTATIONS = ("annotations", "trace.annotations")
_FROM_A_USER = re.compile("feedback|thumb|vote|like", re.I)


class LabelReader:
    def __init__(self, columns: TrafficColumns) -> None:
        """`columns` may name another attribute for a label, or none."""
        names = {label: usual.split() for label, usual in _NAMES.items()}
        names |= {label: [name] if name else [] for label, name in columns.items() if label in names}
        self._label_of = {prefix + name: label for label in names for name in names[label] for prefix in _PREFIXES}
        self.reads_feedback = bool(names["feedback"])
        self._in_metadata = lru_cache(maxsize=256)(self._read_metadata)

    def labels(self, attributes: Attributes) -> dict[str, str]:
        """Feedback is `up` or `down`."""
        found = self._read(attributes)
        if isinstance(metadata := attributes.get("metadata"), str) and len(metadata) < 10_000:
            found = self._in_metadata(metadata) | found
        if self.reads_feedback:
            for name, value in _judgements(attributes):
                if verdict := feedback(name, value):
                    found["feedback"] = verdict
        return found

    def _read_metadata(self, text: str) -> dict[str, str]:
        return self._read(metadata) if isinstance(metadata := parsed(text), dict) else {}

    def _read(self, attributes: Mapping[str, Any]) -> dict[str, str]:
        found = {}
        for name in sorted(attributes.keys() & self._label_of.keys(), reverse=True):
            label, value = self._label_of[name], parsed(attributes[name])
            if isinstance(value, str | int | float) and value != "":
                text = _up_or_down(name, value) if label == "feedback" else storable(str(value)[:1000])
                if text:
                    found[label] = text
        return found


def feedback(name: object, value: object) -> str | None:
    """Of a score or annotation. One from an evaluator, or on a scale such as one to five, is not a user's thumb."""
    return _up_or_down(str(name), value) if _FROM_A_USER.search(str(name)) else None


def _up_or_down(name: str, value: object) -> str | None:
    with suppress(Unreadable):
        if value is not None and (word := str(value).strip()):
            return "down" if is_thumbs_down(word, name) else "up"
    return None


def _judgements(attributes: Attributes) -> Iterator[tuple[object, object]]:
    if name := attributes.get("gen_ai.evaluation.name"):
        yield name, attributes.get("gen_ai.evaluation.score.value")
        yield name, attributes.get("gen_ai.evaluation.score.label")
    for prefix in _ANNOTATIONS:
        for each in unflattened(attributes, prefix) if f"{prefix}.0.annotation.name" in attributes else ():
            if each.get("annotation.annotator_kind") not in ("LLM", "CODE"):
                yield each.get("annotation.name"), each.get("annotation.score")
                yield each.get("annotation.name"), each.get("annotation.label")
