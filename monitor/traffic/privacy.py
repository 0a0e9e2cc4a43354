"""What may be kept of users' text. Records and the spans that wait to become one are masked here, and nowhere else."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from monitor.datasets.masking import masked
from monitor.domain.answers import Answer
from monitor.domain.cases import Case, Turn
from monitor.domain.digest import digest
from monitor.domain.tools import ToolCall
from monitor.domain.traffic import Query
from monitor.traces.steps import Step

MAX_GROUP_CHARACTERS, MAX_LABEL_CHARACTERS = 60, 128

_CACHED_CHARACTERS = 4000
# A UUID, a commit or a trace id, in which nine digits in a row are chance.
_HEX_ID = re.compile(r"(?=.*[a-f])(?:[0-9a-f]{16,64}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|\d{32}", re.I)
# A model or a release, as in `gpt-4.1-2025-04-14` or `bot@1.42.0-20270104`. Its digits are dates and builds.
_SOFTWARE = re.compile(r"\w[\w.:/+-]*(?:@v?\d+(?:\.\d+)*(?:[-+][\d.]+)?)?")
_cached = lru_cache(maxsize=2048)(masked)  # the same few passages are retrieved again and again


def fit_to_keep(query: Query, *, mask: bool) -> Query:
    """Masking twice changes nothing."""
    query = _masked_query(query) if mask else query
    return replace(
        query,
        user_group=_label(query.user_group, MAX_GROUP_CHARACTERS),
        version=_label(query.version, MAX_GROUP_CHARACTERS),
        model=_label(query.model),
        session=_label(query.session),
        trace_id=_label(query.trace_id),
    )


def mask_step(step: Step) -> None:
    step.labels = step.labels and _masked_labels(step.labels)
    step.question = step.question and masked(step.question)
    step.history = step.history and _masked_turns(step.history)
    step.answer = step.answer and masked(step.answer)
    step.passages, step.titles = _masked_passages(step.passages), _masked_passages(step.titles)
    step.document_ids = _masked_ids(step.document_ids)
    step.calls = _masked_calls(step.calls) or ()
    step.model, step.finish_reason = _software(step.model), _pseudonym(step.finish_reason)


def only_sources(step: Step) -> Step:
    """Of a probe. Its passages are held against its reply, so they stay unmasked.

    Nothing reads the rest, which may be a user's: some tracers go on putting later questions in the same trace.
    """
    return replace(step, question=None, history=(), answer=None, labels={})


def _masked_query(query: Query) -> Query:
    case = query.case
    return replace(
        query,
        case=Case(id=case.id, question=masked(case.question), history=_masked_turns(case.history)),
        answer=query.answer and _masked_answer(query.answer),
        user_group=query.user_group and masked(query.user_group),
        version=_software(query.version),
        model=_software(query.model),
        session=_pseudonym(query.session),
        trace_id=_pseudonym(query.trace_id),
    )


def _masked_labels(labels: dict[str, str]) -> dict[str, str]:
    ways: dict[str, Callable[[str], str | None]] = {"user_group": masked, "version": _software}
    return {name: ways.get(name, _pseudonym)(text) or "" for name, text in labels.items()}


def _masked_turns(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
    return tuple(Turn(_recurring(role), masked(content)) for role, content in turns)


def _masked_passages(texts: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return texts and tuple(map(_recurring, texts))


def _masked_ids(ids: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """A long number is hashed, or all such documents would be the one called [phone]."""
    return ids and tuple(
        (_pseudonym(each) or each) if each.isdecimal() or _HEX_ID.fullmatch(each) else _recurring(each) for each in ids
    )


def _masked_calls(calls: tuple[ToolCall, ...] | None) -> tuple[ToolCall, ...] | None:
    return calls and tuple(
        ToolCall(_recurring(call.name), masked(call.arguments), call.result and masked(call.result)) for call in calls
    )


def _pseudonym(label: str | None) -> str | None:
    """A label that holds something personal is hashed, as a placeholder would make all such labels one."""
    if not label or _HEX_ID.fullmatch(label) or _recurring(label) == label:
        return label
    return digest(label)[:15] + "f"  # the letter keeps it from being taken for a number


def _software(name: str | None) -> str | None:
    """An alert names the version that fell, which a hash would not."""
    return name if name and _SOFTWARE.fullmatch(name) else _pseudonym(name)


def _masked_answer(answer: Answer) -> Answer:
    return replace(
        answer,
        text=masked(answer.text),
        contexts=_masked_passages(answer.contexts),
        document_ids=_masked_ids(answer.document_ids),
        titles=_masked_passages(answer.titles),
        tool_calls=_masked_calls(answer.tool_calls),
    )


def _recurring(text: str) -> str:
    return _cached(text) if len(text) <= _CACHED_CHARACTERS else masked(text)


def _label(text: str | None, characters: int = MAX_LABEL_CHARACTERS) -> str | None:
    return (text and " ".join(text.split())[:characters]) or None
