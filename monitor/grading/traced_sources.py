"""The passages and tool calls that a reply does not show, out of the trace of its question."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from monitor.config.targets import TargetSettings
from monitor.domain.answers import Answer, Reply
from monitor.domain.cases import Case
from monitor.domain.traces import is_probe
from monitor.domain.traffic import RECENT_DAYS
from monitor.store import traces
from monitor.store.database import Database
from monitor.traces.joining import Trace
from monitor.traces.shapes import is_uuid

# An SDK sends every five seconds, and a Collector may hold spans for as long again.
WAIT_SECONDS = 15
_OTHER_SERVICES_SECONDS, _POLL_SECONDS = 6, 0.25
_CLOCK_SKEW_SECONDS = 2


class TracedSources:
    """For one run. It waits for traces only where some are known to come."""

    def __init__(self, database: Database, target: TargetSettings) -> None:
        self._database, self._target = database, target
        self._any_arrived = self._asked_before = False

    async def added_to(self, cases: Sequence[Case], replies: Sequence[Reply]) -> list[Reply]:
        lacking = {
            place: (case, reply, reply.trace_id.lower().removeprefix("tr-"))  # as MLflow writes one
            for place, (case, reply) in enumerate(zip(cases, replies, strict=True))
            if isinstance(reply, Answer) and reply.trace_id and _lacks(case, reply)
        }
        completed, started = list(replies), time.monotonic()
        deadlines = dict.fromkeys(lacking, started + WAIT_SECONDS)
        while lacking:
            arrived = await self._database.fetch(traces.documents, {trace_id for *_, trace_id in lacking.values()})
            self._any_arrived |= bool(arrived)
            now = time.monotonic()
            for place, (case, reply, trace_id) in list(lacking.items()):
                trace = Trace.of(arrived.get(trace_id, ()))
                if is_probe(trace_id) and reply.latency_seconds is not None:
                    # What began after the reply may be a user's, which some tracers put in the same trace.
                    trace = Trace(trace.begun_within(reply.latency_seconds + _CLOCK_SKEW_SECONDS))
                answer = _completed(case, reply, trace.sources())
                if trace.has_entry:
                    deadlines[place] = min(deadlines[place], now + _OTHER_SERVICES_SECONDS * _lacks(case, answer))
                if now >= deadlines[place]:
                    completed[place] = answer
                    del lacking[place]
            if not lacking or not await self._is_worth_waiting():
                break
            await asyncio.sleep(_POLL_SECONDS)
        self._asked_before = True
        return completed

    async def _is_worth_waiting(self) -> bool:
        if self._any_arrived or self._asked_before:
            return self._any_arrived
        since = (datetime.now(UTC) - timedelta(days=RECENT_DAYS)).date()
        named = self._target.traffic.service_names
        return bool(named or await self._database.fetch(traces.outcomes, self._target.name, since))


def _lacks(case: Case, answer: Answer) -> bool:
    return (
        answer.contexts is None
        or (answer.document_ids is None and bool(case.relevant_document_ids))
        or (answer.tool_calls is None and bool(case.expected_tools))
    )


def _completed(case: Case, answer: Answer, traced: Answer) -> Answer:
    """What the reply itself shows stays."""
    names = [name for name in ("contexts", "document_ids", "tool_calls") if getattr(answer, name) is None]
    # A framework's own ids for chunks would be scored as so many wrong documents.
    if any(map(is_uuid, traced.document_ids or ())) and not any(map(is_uuid, case.relevant_document_ids)):
        traced = replace(traced, document_ids=None)
    found = {name: value for name in names if (value := getattr(traced, name)) is not None}
    return replace(
        answer,
        **found,
        titles=traced.titles if "document_ids" in found else answer.titles,
        cut=(*answer.cut, *(name for name in traced.cut if name in found)),
        from_trace=tuple(found) or None,
    )
