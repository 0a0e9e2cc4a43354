"""What may be kept of users' text. Records and the spans that wait to become one are masked here, and nowhere else."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import Connection

from monitor.datasets.credentials import without_credentials
from monitor.datasets.masking import masked
from monitor.domain.answers import Answer
from monitor.domain.cases import Turn
from monitor.domain.digest import digest
from monitor.domain.tools import ToolCall
from monitor.domain.traffic import Query
from monitor.domain.updating import updated
from monitor.store import secrets
from monitor.traces.steps import TraceStep

MAX_GROUP_CHARACTERS, MAX_LABEL_CHARACTERS = 60, 128

_CACHED_CHARACTERS = 4000
# A UUID, a commit or a trace id, in which nine digits in a row are chance.
_HEX_ID = re.compile(r"(?=.*[a-f])(?:[0-9a-f]{16,64}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|\d{32}", re.I)
# A model or a release, as in `gpt-4.1-2025-04-14` or `bot@1.42.0-20270104`. Its digits are dates and builds.
_SOFTWARE = re.compile(r"\w[\w.:/+-]*(?:@v?\d+(?:\.\d+)*(?:[-+][\d.]+)?)?")
_cached = lru_cache(maxsize=2048)(masked)  # the same few passages are retrieved again and again


def pseudonym_salt(connection: Connection) -> str:
    """Phone numbers are few enough to try them all against a plain hash. Needs a connection that may write."""
    return secrets.shared(connection, "pseudonym salt").hex()


def fit_to_keep(query: Query, salt: str, *, mask: bool) -> Query:
    """Masking twice changes nothing."""
    query = _masked_query(query, salt) if mask else query
    return updated(
        query,
        user_group=_label(query.user_group, MAX_GROUP_CHARACTERS),
        version=_label(query.version, MAX_GROUP_CHARACTERS),
        model=_label(query.model),
        session=_label(query.session),
        trace_id=_label(query.trace_id),
    )


def mask_step(step: TraceStep, salt: str) -> None:
    step.labels = step.labels and _masked_labels(step.labels, salt)
    step.question = step.question and masked(step.question)
    step.history = step.history and _masked_turns(step.history)
    step.answer = step.answer and masked(step.answer)
    step.passages, step.titles = _masked_passages(step.passages), _masked_passages(step.titles)
    step.document_ids = _masked_ids(step.document_ids, salt)
    step.calls = _masked_calls(step.calls) or ()
    step.model, step.finish_reason = _software(step.model, salt), _pseudonym(step.finish_reason, salt)


def only_sources(step: TraceStep) -> TraceStep:
    """Of a probe. Its passages are held against its reply, so they stay unmasked. Its tools' credentials go.

    Nothing reads the rest, which may be a user's: some tracers go on putting later questions in the same trace.
    """
    calls = tuple(map(_without_credentials, step.calls))
    return replace(step, question=None, history=(), answer=None, model=None, finish_reason=None, labels={}, calls=calls)


def _masked_query(query: Query, salt: str) -> Query:
    case = query.case
    return updated(
        query,
        case=updated(case, question=masked(case.question), history=_masked_turns(case.history)),
        answer=query.answer and _masked_answer(query.answer, salt),
        user_group=query.user_group and masked(query.user_group),
        version=_software(query.version, salt),
        model=_software(query.model, salt),
        session=_pseudonym(query.session, salt),
        trace_id=_pseudonym(query.trace_id, salt),
    )


def _masked_labels(labels: dict[str, str], salt: str) -> dict[str, str]:
    ways: dict[str, Callable[[str, str], str | None]] = {
        "user_group": lambda text, _: masked(text),
        "version": _software,
    }
    return {name: ways.get(name, _pseudonym)(text, salt) or "" for name, text in labels.items()}


def _masked_turns(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
    return tuple(Turn(_recurring(role), masked(content)) for role, content in turns)


def _masked_passages(texts: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return texts and tuple(map(_recurring, texts))


def _masked_ids(ids: tuple[str, ...] | None, salt: str) -> tuple[str, ...] | None:
    """A long number is hashed, or all such documents would be the one called [phone]."""
    return ids and tuple(
        (_pseudonym(each, salt) or each) if each.isdecimal() or _HEX_ID.fullmatch(each) else _recurring(each)
        for each in ids
    )


def _masked_calls(calls: tuple[ToolCall, ...] | None) -> tuple[ToolCall, ...] | None:
    return calls and tuple(
        ToolCall(_recurring(call.name), masked(call.arguments), call.result and masked(call.result))
        for call in map(_without_credentials, calls)
    )


def _without_credentials(call: ToolCall) -> ToolCall:
    return ToolCall(call.name, without_credentials(call.arguments), call.result and without_credentials(call.result))


def _pseudonym(label: str | None, salt: str) -> str | None:
    """A label that holds something personal is hashed, as a placeholder would make all such labels one."""
    if not label or _HEX_ID.fullmatch(label) or _recurring(label) == label:
        return label
    return digest(salt, label)[:15] + "f"  # the letter keeps it from being taken for a number


def _software(name: str | None, salt: str) -> str | None:
    """An alert names the version that fell, which a hash would not."""
    return name if name and _SOFTWARE.fullmatch(name) else _pseudonym(name, salt)


def _masked_answer(answer: Answer, salt: str) -> Answer:
    return updated(
        answer,
        text=masked(answer.text),
        contexts=_masked_passages(answer.contexts),
        document_ids=_masked_ids(answer.document_ids, salt),
        titles=_masked_passages(answer.titles),
        tool_calls=_masked_calls(answer.tool_calls),
    )


def _recurring(text: str) -> str:
    return _cached(text) if len(text) <= _CACHED_CHARACTERS else masked(text)


def _label(text: str | None, characters: int = MAX_LABEL_CHARACTERS) -> str | None:
    return (text and " ".join(text.split())[:characters]) or None
