"""Traces that have waited long enough -> records, each counted once however often or late its spans come."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

from pydantic import TypeAdapter
from sqlalchemy import Connection

from monitor.config.targets import Target, TargetSettings
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.traces import TraceOutcome, is_probe
from monitor.domain.traffic import Query
from monitor.store import traces, traffic
from monitor.store.counted_traces import CountedTraces
from monitor.store.database import Database
from monitor.store.traces import NO_TARGET, TraceState
from monitor.traces.joining import Trace, record_key
from monitor.traffic.intake import admit, amend, restore
from monitor.traffic.own_questions import OwnQuestions
from monitor.traffic.side_calls import SideCalls

# Longer than a Collector goes on retrying; and for a probe, than a slow run takes to ask its questions.
REMEMBERED_FOR, PROBES_REMEMBERED_FOR = timedelta(minutes=15), timedelta(hours=6)
_AT_ONCE, _FORGOTTEN_AT_ONCE = 500, 4000  # few enough for flat memory, and for a run to get the write lock in between
_CHARACTERS_AT_ONCE = 8_000_000
_QUERY = TypeAdapter(Query)


@dataclass
class Finished:
    outcomes: Counter[TraceOutcome] = field(default_factory=Counter)
    seen_before: int = 0
    past_retention: int = 0


def finish_due(
    database: Database,
    targets: Sequence[TargetSettings],
    loaded: Mapping[str, Target],
    now: datetime,
    finished: Finished | None = None,
    *,
    due_by: datetime | None = None,
) -> None:
    """`loaded` has the eval sets. Traces of a target that is not ours are left to its own daemon for a while."""
    finished, by_name, due_by = finished or Finished(), {each.name: each for each in targets}, due_by or now
    with database.read() as connection:
        waiting, any_expired = traces.targets_due(connection, due_by), traces.any_expired(connection, now)
    for name in waiting:
        target, more = by_name.get(name), True
        until = due_by if target or name == NO_TARGET else now - REMEMBERED_FOR
        while more:
            with database.write() as connection:
                if target:  # which also makes replicas take turns with the target's sample and counts
                    traffic.keep_for(connection, name, target.traffic.retention_days)
                states, more = traces.due(connection, name, until, limit=_AT_ONCE, room=_CHARACTERS_AT_ONCE)
                if target and states:
                    _Batch(connection, target, loaded.get(name), now, finished).finish(states)
                elif states:
                    traces.settle(connection, name, [(each, now + PROBES_REMEMBERED_FOR) for each in states])
    if any_expired:
        with database.write() as connection:
            traces.forget(connection, now, limit=_FORGOTTEN_AT_ONCE)


class _Batch:
    def __init__(
        self, connection: Connection, target: TargetSettings, loaded: Target | None, now: datetime, finished: Finished
    ) -> None:
        self._connection, self._target, self._now, self._finished = connection, target, now, finished
        self._own_questions = loaded and OwnQuestions(connection, loaded)
        self._counted = CountedTraces(connection, target.name)
        self._side_calls = SideCalls(connection, target.name)
        self._new: list[Query] = []
        self._again: list[Query] = []  # counted before, and not stored now
        self._changes: list[tuple[Query, Query]] = []
        self._counts: Counter[tuple[date, str]] = Counter()

    def finish(self, states: Sequence[TraceState]) -> None:
        connection, name = self._connection, self._target.name
        arrivals = traces.documents(connection, [each.trace_id for each in states], name)
        keys = {each.trace_id: record_key(each.trace_id) for each in states}
        stored = traffic.ids_by_key(connection, name, keys.values())
        records = {each.key: each for each in traffic.load(connection, stored.values()).values()}
        joined = [(each, Trace.of(arrivals[each.trace_id])) for each in states]
        joined.sort(key=lambda pair: not pair[1].has_sources)  # answers first, as they allow for side calls
        states = [
            self._join(each, trace, arrivals[each.trace_id], records.get(keys[each.trace_id])) for each, trace in joined
        ]
        if self._new:
            admit(connection, self._target, self._new, sampled=True, now=self._now)
        if self._changes:
            amend(connection, self._target, self._changes)
        traces.count(connection, name, self._counts)
        self._counted.save()
        self._side_calls.save()
        for record in restore(connection, self._target, self._again):
            self._finished.seen_before -= 1
            self._finished.outcomes[TraceOutcome.RECORDED] += 1
            self._finished.past_retention += self._is_past_retention(record)
        kept = traffic.ids_by_key(connection, name, (each.key for each in self._new))
        left_out = {each.trace_id: each for each in self._new if each.key not in kept}
        traces.settle(connection, name, [self._settled(each, left_out.get(each.trace_id)) for each in states])

    def _join(self, state: TraceState, trace: Trace, arrivals: Sequence[str], stored: Query | None) -> TraceState:
        seen_before = True
        result = TraceOutcome.PROBE if is_probe(state.trace_id) else trace.record(state.trace_id, self._now)
        if state.stub or (stored and state.outcome != TraceOutcome.RECORDED):
            record = stored or _QUERY.validate_json(state.stub or "")
            # Late steps alone begin later than their trace did, and would give only part of a record.
            whole = result if isinstance(result, Query) and result.at == record.at else None
            state = self._add_feedback(state, trace, record)
        else:
            whole = result if isinstance(result, Query) else None
            if state.outcome == TraceOutcome.RECORDED:
                self._correct(stored or Trace.of(arrivals[: state.joined]).record(state.trace_id, self._now), result)
            elif trace.is_only_feedback:
                seen_before = False
            else:
                state = self._count(state, trace, result)
                seen_before = state.stub is not None
            state = state._replace(joined=len(arrivals))
        self._finished.seen_before += seen_before
        if seen_before and whole and not stored:
            self._again.append(whole)
        return state

    def _count(self, state: TraceState, trace: Trace, result: Query | TraceOutcome) -> TraceState:
        """In place of what fewer of its spans were counted as. One that was counted long ago gets a stub instead."""
        if state.outcome and state.counted_on:
            self._counts[state.counted_on, state.outcome] -= 1
        if not isinstance(result, Query):
            outcome, day = result, self._now.date()
        elif self._own_questions and self._own_questions.includes(result):
            outcome, day = TraceOutcome.PROBE, self._now.date()
        elif self._side_calls.includes(trace):
            outcome, day = TraceOutcome.SIDE_CALL, self._now.date()
        elif self._counted.add(result):
            self._new.append(result)
            self._finished.past_retention += self._is_past_retention(result)
            outcome, day = TraceOutcome.RECORDED, result.at.date()
        else:
            return state._replace(outcome=TraceOutcome.RECORDED, stub=self._stub(result))
        self._counts[day, outcome] += 1
        self._finished.outcomes[outcome] += 1
        return state._replace(outcome=outcome, counted_on=day)

    def _is_past_retention(self, record: Query) -> bool:
        return (self._now - record.at).days >= self._target.traffic.retention_days

    def _correct(self, earlier: Query | TraceOutcome, later: Query | TraceOutcome) -> None:
        """It keeps the time by which it was sampled and counted."""
        if isinstance(earlier, Query) and isinstance(later, Query):
            self._changes.append((earlier, replace(later, at=earlier.at)))

    def _add_feedback(self, state: TraceState, late: Trace, record: Query) -> TraceState:
        """With the earlier steps gone, that is all that late ones can add."""
        if late.thumbs_down is not None:
            self._changes.append((record, record := replace(record, thumbs_down=late.thumbs_down)))
        return state._replace(stub=self._stub(record))

    def _settled(self, state: TraceState, left_out: Query | None) -> tuple[TraceState, datetime]:
        """No text is kept of a whole trace that is not in the sample."""
        if left_out and state.has_entry:
            state = state._replace(stub=self._stub(left_out))
        return state, self._now + (PROBES_REMEMBERED_FOR if state.outcome == TraceOutcome.PROBE else REMEMBERED_FOR)

    def _stub(self, record: Query) -> str:
        stub = Query(
            key=record.key,
            at=record.at,
            case=Case(id="", question=""),
            answer=Answer(text=""),
            user_group=record.user_group,
            thumbs_down=record.thumbs_down,
            version=record.version,
        )
        return _QUERY.dump_json(stub, exclude_defaults=True).decode()
